"""Reads a Responses stream."""

from typing import Any

from msgspec import Struct, json

from proxy.conversation.view import Call
from proxy.protocols.rawjson import Json, word
from proxy.protocols.reply import Ending
from proxy.protocols.responses import items
from proxy.protocols.stream import Event, Kind, Reader

TERMINAL = ("response.completed", "response.incomplete", "response.failed", "response.done")
OPENING = ("response.created", "response.in_progress", "response.queued")
TEXT_CLOSERS = ("response.output_text.done", "response.content_part.done", "response.output_item.done")


class Head(Struct, gc=False):
    type: str = ""
    sequence_number: int | None = None
    output_index: int | None = None
    content_index: int | None = None
    delta: Any = None
    item: Json | None = None
    response: Json | None = None
    error: Any = None


_decode_head = json.Decoder(Head).decode


class ResponsesReader(Reader):
    def __init__(self) -> None:
        super().__init__(keep=False)  # each item arrives whole when it is done
        self._output: list[Json] = []
        self._kinds: dict[int | None, Kind] = {}
        self._calls: dict[int | None, Call] = {}

    def _read(self, frame: bytes, data: bytes) -> Event:
        head = _decode_head(data)
        if head.type == "response.output_text.delta":
            return Event(Kind.TEXT, frame, head.delta + "", head)
        if head.type == "error" or head.error:
            return self._fail(frame, head)
        if head.response is not None:
            return Event(self._read_response(head.type, head.response), frame, "", head)
        if head.item is not None:
            self._read_item(head, head.item)
        kind = self._kinds.get(head.output_index, Kind.PING if head.type == "keepalive" else Kind.LIVE)
        if isinstance(head.delta, str):
            if head.output_index in self._calls:
                self._calls[head.output_index].arguments += head.delta
            elif kind is Kind.LIVE:
                self.reply.reasoning_chars += len(head.delta)
        return Event(Kind.CLOSE if kind is Kind.TEXT and head.type in TEXT_CLOSERS else kind, frame, "", head)

    def _read_response(self, name: str, response: Json) -> Kind:
        if name not in TERMINAL:
            self.reply.id = word(response, "id")
            return Kind.PING if name == "response.in_progress" else Kind.LIVE
        # The Codex backend leaves the output out of its final object.
        items.complete(self.reply, response, self._output or response.get("output") or [])
        if name == "response.failed":
            self.reply.ending = Ending.FAILED
        self.done = True
        return Kind.END

    def _read_item(self, head: Head, item: Json) -> None:
        if head.type == "response.output_item.done":
            self._output.append(item)
        if head.output_index in self._kinds:
            return
        kind = Kind.CALL if "call_id" in item else Kind.TEXT if item.get("type") == "message" else Kind.LIVE
        self._kinds[head.output_index] = kind
        if item.get("type") in items.CLIENT_CALLS:
            self._calls[head.output_index] = items.call_of(item)
            self.reply.calls.append(self._calls[head.output_index])
