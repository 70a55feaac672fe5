"""Writes one Chat stream to the client."""

from collections.abc import Callable
from typing import Any

from msgspec import structs

from proxy.errors import Refusal
from proxy.protocols import sse
from proxy.protocols.rawjson import Json, decode, edited, encode
from proxy.protocols.reply import Ornament
from proxy.protocols.stream import Event, Kind, Reader, Writer


class ChatWriter(Writer):
    def __init__(self, hide_usage: bool, error_body: Callable[[Refusal], Json]) -> None:
        super().__init__()
        self._hide_usage = hide_usage
        self._error_body = error_body
        self._first: Event | None = None  # the first chunk that the client got; later ones take its id
        self._role_shown = False

    def write(self, event: Event) -> bytes:
        if event.kind is Kind.END and self._hidden(event):
            return b""
        frame = event.frame
        if self._first is None:
            self._first = event if event.head and event.head.id else None
        elif self._continuing and event.head:
            frame = self._continued(event)
        if not self._role_shown:
            self._role_shown = b'"role"' in frame
        return frame

    def noop(self) -> bytes:
        return self._chunk(self._first, {}) if self._first else b": waiting"

    def error(self, refusal: Refusal) -> bytes:
        return sse.frame(encode(self._error_body(refusal)))

    def canned(self, reader: Reader, held: list[Event], text: str) -> list[bytes]:
        chunks = [event for event in held if event.head]
        usage = next((event.head.usage for event in reversed(chunks) if event.head.usage), None)
        like = chunks[0] if chunks else self._first or Event(Kind.LIVE, b"data: {}")
        frames = [self._chunk(like, {"role": "assistant", "content": text}), self._chunk(like, {}, "stop")]
        if usage:
            frames.append(sse.frame(encode(_envelope(like) | {"choices": [], "usage": usage})))
        return [*frames, sse.frame(b"[DONE]")]

    def _hidden(self, event: Event) -> bool:
        return self._hide_usage and bool(event.head) and not event.head.choices and not event.head.error

    def _continued(self, event: Event) -> bytes:
        assert self._first
        chunk = decode(sse.data_of(event.frame))
        chunk["id"] = self._first.head.id
        if self._role_shown:  # the SDKs' stream helpers would join the two roles into one word
            for choice in chunk.get("choices") or ():
                (choice.get("delta") or {}).pop("role", None)
        return sse.with_data(event.frame, encode(chunk))

    def _retexted(self, event: Event, text: str) -> Event:
        chunk = decode(sse.data_of(event.frame))
        chunk["choices"][0]["delta"]["content"] = text
        return structs.replace(event, frame=sse.with_data(event.frame, encode(chunk)), text=text)

    def _delta(self, like: Event, text: str) -> Event:
        return Event(Kind.TEXT, self._chunk(like, {"content": text}), text, like.head)

    def _closed(self, reader: Reader, held: list[Event], ornament: Ornament) -> list[Event]:
        shown = [
            i for i, event in enumerate(held) if event.head and not (event.kind is Kind.END and self._hidden(event))
        ]
        if not shown and self._first:  # some servers never send a finish reason
            held, shown = [Event(Kind.CLOSE, self.noop(), "", self._first.head), *held], [0]
        for index in shown[-1:]:
            data = edited(sse.data_of(held[index].frame), {"effortgate": ornament.summary})
            held[index] = structs.replace(held[index], frame=sse.with_data(held[index].frame, data))
        return held

    def _chunk(self, like: Event, delta: Json, finish: str | None = None) -> bytes:
        return sse.frame(encode(_envelope(like) | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}))


def _envelope(like: Event) -> dict[str, Any]:
    chunk = decode(sse.data_of(like.frame))
    return {name: chunk[name] for name in ("id", "object", "created", "model") if name in chunk}
