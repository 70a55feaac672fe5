"""Writes one Messages stream to the client."""

from collections.abc import Callable

from msgspec import structs

from proxy.errors import Refusal
from proxy.protocols import sse
from proxy.protocols.messages.reader import MessagesReader
from proxy.protocols.rawjson import Json, decode, edited, encode
from proxy.protocols.reply import Ornament
from proxy.protocols.stream import Event, Reader, Writer

# The client has the first attempt's counts from message_start, so the last attempt restates every one.
_NO_INPUT = {"input_tokens": 0, "cache_creation_input_tokens": 0, "cache_read_input_tokens": 0}


class MessagesWriter(Writer):
    def __init__(self, error_body: Callable[[Refusal], Json]) -> None:
        super().__init__()
        self._error_body = error_body
        self._started = False
        self._blocks = 0  # begun, in the client's stream
        self._offset = 0

    def next_attempt(self) -> None:
        super().next_attempt()
        self._offset = self._blocks

    def write(self, event: Event) -> bytes:
        head = event.head
        if head is None:
            return event.frame
        if head.type == "content_block_start":
            self._blocks += 1
        elif head.type == "message_start":
            if self._started:
                return b""
            self._started = True
        if self._offset and head.index is not None:
            return _changed(event, {"index": head.index + self._offset}).frame
        return event.frame

    def noop(self) -> bytes:
        return _frame({"type": "ping"})

    def error(self, refusal: Refusal) -> bytes:
        return _frame(self._error_body(refusal))

    def canned(self, reader: Reader, held: list[Event], text: str) -> list[bytes]:
        assert isinstance(reader, MessagesReader)
        stop = {"stop_reason": "end_turn", "stop_sequence": None}
        return [
            _frame({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}),
            _frame({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}}),
            _frame({"type": "content_block_stop", "index": 0}),
            _frame({"type": "message_delta", "delta": stop, "usage": reader.usage}),
            _frame({"type": "message_stop"}),
        ]

    def _retexted(self, event: Event, text: str) -> Event:
        delta = decode(sse.data_of(event.frame))["delta"] | {"text": text}
        return structs.replace(_changed(event, {"delta": delta}), text=text)

    def _closed(self, reader: Reader, held: list[Event], ornament: Ornament) -> list[Event]:
        assert isinstance(reader, MessagesReader)
        for index, event in enumerate(held):
            # In both, since the SDK's stream helper makes a message_stop of its own.
            if event.head and event.head.type in ("message_delta", "message_stop"):
                usage = {"usage": _NO_INPUT | reader.usage} if self._continuing and event.head.usage else {}
                held[index] = _changed(event, {**usage, "effortgate": ornament.summary})
        return held


def _frame(event: Json) -> bytes:
    return sse.frame(encode(event), event["type"])


def _changed(event: Event, changes: Json) -> Event:
    return structs.replace(event, frame=sse.with_data(event.frame, edited(sse.data_of(event.frame), changes)))
