"""Writes one Responses stream to the client: one response id, and indexes and sequence numbers without a gap."""

from contextlib import suppress

from msgspec import structs

from proxy.errors import Refusal
from proxy.protocols import sse
from proxy.protocols.rawjson import ODD_SHAPE, Json, decode, edited, encode
from proxy.protocols.reply import Ornament
from proxy.protocols.responses import items
from proxy.protocols.responses.reader import OPENING, TERMINAL, TEXT_CLOSERS
from proxy.protocols.stream import Event, Reader, Writer


class ResponsesWriter(Writer):
    def __init__(self) -> None:
        super().__init__()
        self._opened: Json | None = None  # the response object that the client got first
        self._next_number: int | None = None
        self._shown: dict[int, Json] = {}
        self._earlier: list[Json] = []  # items of earlier attempts that the client has: their reasoning

    def next_attempt(self) -> None:
        super().next_attempt()
        self._earlier = list(self._shown.values())

    def write(self, event: Event) -> bytes:
        head = event.head
        if head is None:
            return event.frame
        changes: Json = {}
        if head.response is not None:
            if self._opened is None:
                self._opened = head.response
            elif self._continuing and head.type in OPENING:
                return b""
        if head.item is not None and head.output_index is not None:
            self._shown[head.output_index + len(self._earlier)] = head.item
        if self._earlier and head.output_index is not None:
            changes["output_index"] = head.output_index + len(self._earlier)
        if head.sequence_number is not None and (number := self._number(head.sequence_number)) != head.sequence_number:
            changes["sequence_number"] = number
        return sse.with_data(event.frame, edited(sse.data_of(event.frame), changes)) if changes else event.frame

    def noop(self) -> bytes:
        if self._opened is None:
            return b": waiting"
        return _frame({"type": "response.in_progress", "sequence_number": self._number(0), "response": self._opened})

    def error(self, refusal: Refusal) -> bytes:
        error = {"code": refusal.code, "message": refusal.message, "param": None}
        # The SDK raises on the `error` key; other clients read the flat fields.
        return _frame({"type": "error", **error, "error": error, "sequence_number": self._number(0)})

    def canned(self, reader: Reader, held: list[Event], text: str) -> list[bytes]:
        final: Json = next((event.head.response for event in reversed(held) if event.head and event.head.response), {})
        item = items.said(text, f"msg_{reader.reply.id.removeprefix('resp_')}")
        part, inside = item["content"][0], {"item_id": item["id"], "output_index": 0, "content_index": 0}
        events: list[Json] = [
            {"type": "output_item.added", "output_index": 0, "item": item | {"status": "in_progress", "content": []}},
            {"type": "content_part.added", **inside, "part": part | {"text": ""}},
            {"type": "output_text.delta", **inside, "delta": text, "logprobs": []},
            {"type": "output_text.done", **inside, "text": text, "logprobs": []},
            {"type": "content_part.done", **inside, "part": part},
            {"type": "output_item.done", "output_index": 0, "item": item},
            {"type": "completed", "response": final | {"output": [item]}},
        ]
        return [_frame(event | {"type": f"response.{event['type']}", "sequence_number": 0}) for event in events]

    def _number(self, first: int) -> int:
        number = first if self._next_number is None else self._next_number
        self._next_number = number + 1
        return number

    def _retexted(self, event: Event, text: str) -> Event:
        data = edited(sse.data_of(event.frame), {"delta": text})
        return structs.replace(event, frame=sse.with_data(event.frame, data), text=text)

    def _closed(self, reader: Reader, held: list[Event], ornament: Ornament) -> list[Event]:
        badged = reader.last_text.head if ornament.suffix and reader.last_text else None
        for index, event in enumerate(held):
            head = event.head
            closes_it = head and badged and head.type in TEXT_CLOSERS and head.output_index == badged.output_index
            if closes_it and badged and head.content_index in (None, badged.content_index):
                data = decode(sse.data_of(event.frame))
                with suppress(*ODD_SHAPE):
                    _add_suffix(data.get("item") or data.get("part") or data, ornament)
            elif head and head.type in TERMINAL and head.response is not None:
                data = decode(sse.data_of(event.frame)) | {"effortgate": ornament.summary}
                data["response"]["effortgate"] = ornament.summary  # the SDK's stream helper keeps only this one
                self._finalise(data["response"], ornament if badged else None)
            else:
                continue
            held[index] = structs.replace(event, frame=sse.with_data(event.frame, encode(data)))
        return held

    def _finalise(self, response: Json, badge: Ornament | None) -> None:
        output = response.get("output")
        if output and badge:
            with suppress(*ODD_SHAPE):  # some gateways leave the text out of the final object
                _add_suffix(output[items.last_text_index(output)], badge)
        if output and isinstance(output, list) and self._earlier:
            response["output"] = self._earlier + output
        if self._continuing and self._opened:
            response["id"] = self._opened.get("id")


def _add_suffix(holder: Json, ornament: Ornament) -> None:
    """`holder` has the text itself, or is an item with parts."""
    for part in [part for part in holder.get("content") or [holder] if part.get("text")][-1:]:
        part["text"] = ornament.apply(part["text"])


def _frame(event: Json) -> bytes:
    return sse.frame(encode(event), event["type"])
