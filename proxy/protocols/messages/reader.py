"""Reads Messages replies, event by event or whole."""

from typing import Any

from msgspec import DecodeError, Raw, Struct, json

from proxy.conversation.view import Call, Usage
from proxy.protocols.rawjson import Json, count, decode, encode, raw, word
from proxy.protocols.reply import Ending
from proxy.protocols.stream import Event, Kind, Reader

_BLOCK_KINDS = {"text": Kind.TEXT, "tool_use": Kind.CALL}


class Delta(Struct, gc=False):
    text: str = ""
    thinking: str = ""
    partial_json: str = ""
    stop_reason: str | None = None


class Head(Struct, gc=False):
    type: str
    index: int | None = None
    delta: Delta | None = None
    content_block: Json | None = None
    message: Any = None
    usage: Json | None = None


_decode_head = json.Decoder(Head).decode


def usage_of(usage: Any) -> Usage | None:
    # Compaction is billed, and reported only among the iterations.
    extra = [step for step in (usage or {}).get("iterations") or () if word(step, "type") == "compaction"]

    def total(*path: str) -> int:
        return sum(count(part, *path) for part in (usage, *extra))

    cached, written = total("cache_read_input_tokens"), total("cache_creation_input_tokens")
    counted = Usage(
        input=total("input_tokens") + cached + written,
        cached=cached,
        cache_write=written,
        cache_write_long=total("cache_creation", "ephemeral_1h_input_tokens"),
        output=total("output_tokens"),
        reasoning=total("output_tokens_details", "thinking_tokens"),
    )
    return counted if counted.input or counted.output else None


def ending_of(reason: str | None) -> Ending:
    return Ending.NORMAL if reason in (None, "end_turn", "tool_use", "stop_sequence") else Ending.CUT


def call_of(block: Json) -> Call:
    return Call(word(block, "id"), word(block, "name"), encode(block["input"]).decode() if block.get("input") else "")


class MessagesReader(Reader):
    def __init__(self, keep: bool) -> None:
        super().__init__(keep)
        self.reply.rebuild = self._items
        self.usage: Json = {}
        self._stop_reason: str | None = None
        self._kinds: dict[int | None, Kind] = {}
        self._calls: dict[int | None, Call] = {}

    def _read(self, frame: bytes, data: bytes) -> Event:
        head = _decode_head(data)
        kind, text = Kind.LIVE, ""
        if head.type == "content_block_delta" and head.delta:
            kind, text = self._kinds.get(head.index, Kind.TEXT), head.delta.text
            self.reply.reasoning_chars += len(head.delta.thinking)
            if kind is Kind.CALL:
                self._calls[head.index].arguments += head.delta.partial_json
        elif head.type == "content_block_start" and head.content_block:
            kind = self._kinds[head.index] = _BLOCK_KINDS.get(head.content_block["type"], Kind.LIVE)
            if kind is Kind.CALL:
                self._calls[head.index] = call_of(head.content_block)
                self.reply.calls.append(self._calls[head.index])
            elif opening := word(head.content_block, "text"):
                self.reply.parts.append(opening)
        elif head.type == "content_block_stop":
            kind = self._kinds.get(head.index, Kind.TEXT)
            kind = Kind.CLOSE if kind is Kind.TEXT else kind
        elif head.type == "error":
            return self._fail(frame, head)
        else:
            kind = self._read_envelope(head)
        return Event(kind, frame, text, head)

    def _read_envelope(self, head: Head) -> Kind:
        if head.type == "message_start":
            self.reply.id = word(head.message, "id")
            self._count(head.message.get("usage"))
            return Kind.LIVE
        if head.type == "message_delta":
            self._stop_reason = (head.delta and head.delta.stop_reason) or self._stop_reason
            self._count(head.usage)
            return Kind.END
        if head.type == "message_stop":
            self.reply.ending, self.done = ending_of(self._stop_reason), True
            return Kind.END
        return Kind.PING if head.type == "ping" else Kind.LIVE

    def _count(self, usage: Json | None) -> None:
        """Each report is cumulative, and may restate the ones before."""
        self.usage |= {name: value for name, value in (usage or {}).items() if value is not None}
        self.reply.usage = usage_of(self.usage)

    def _items(self) -> list[Raw]:
        blocks: dict[int, Json] = {}
        for event in map(decode, self._kept or ()):
            if event["type"] == "content_block_start":
                blocks[event["index"]] = event["content_block"]
            elif event["type"] == "content_block_delta" and event["index"] in blocks:
                _extend(blocks[event["index"]], event["delta"])
        for block in blocks.values():
            if arguments := block.pop("partial_json", ""):
                try:
                    block["input"] = decode(arguments)
                except DecodeError:
                    block["input"] = {}
        return as_history(list(blocks.values()))


def as_history(content: list[Json]) -> list[Raw]:
    """The API refuses an empty text block as input."""
    blocks = [block for block in content if block.get("type") != "text" or block.get("text")]
    return [raw({"role": "assistant", "content": blocks})] if blocks else []


def _extend(block: Json, delta: Json) -> None:
    for name, value in delta.items():
        if name == "citation":
            block["citations"] = [*(block.get("citations") or ()), value]
        elif name != "type":
            block[name] = (block.get(name) or "") + value if isinstance(value, str) else value
