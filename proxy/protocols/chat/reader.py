"""Reads Chat replies, chunk by chunk or whole."""

from typing import Any

from msgspec import Raw, Struct, json

from proxy.conversation.view import Call, Usage
from proxy.protocols.rawjson import Json, count, decode, dig, raw, word
from proxy.protocols.reply import Ending
from proxy.protocols.stream import Event, Kind, Reader
from proxy.protocols.wire import texts_of

NORMAL_ENDINGS = ("stop", "tool_calls", "function_call", "end_turn", "eos", "eos_token")
FAILED_ENDINGS = ("error", "network_error", "insufficient_system_resource")
DEAREST_CALL = 1e6  # USD; a stated cost above this is no cost
_STATED_ONCE = ("role", "id", "type", "name", "format")  # servers repeat these; other strings arrive in pieces


class Delta(Struct, gc=False):
    content: str | list[Any] | None = None
    tool_calls: list[Json] | None = None
    function_call: Json | None = None
    reasoning_content: Any = None
    reasoning: Any = None
    refusal: Any = None


class Choice(Struct, gc=False):
    index: int | None = 0
    delta: Delta | None = None
    finish_reason: str | None = None
    usage: Any = None


class Chunk(Struct, gc=False):
    id: Any = None
    choices: list[Choice] | None = None
    usage: Any = None
    error: Any = None


_decode_chunk = json.Decoder(Chunk).decode


def usage_of(usage: Any) -> Usage | None:
    prompt, output = count(usage, "prompt_tokens"), count(usage, "completion_tokens")
    if not prompt and not output:
        return None
    reasoning = count(usage, "completion_tokens_details", "reasoning_tokens") or count(usage, "reasoning_tokens")
    # Gemini and xAI count thinking outside completion_tokens, so that only the total holds it.
    outside = max(0, count(usage, "total_tokens") - prompt - output) or (reasoning if reasoning > output else 0)
    cached = count(usage, "prompt_tokens_details", "cached_tokens")
    cost = usage.get("cost")
    return Usage(
        input=prompt,
        cached=cached or count(usage, "prompt_cache_hit_tokens") or count(usage, "cached_tokens"),
        cache_write=count(usage, "prompt_tokens_details", "cache_write_tokens"),
        output=output + outside,
        reasoning=reasoning or outside,
        cost=float(cost) if isinstance(cost, int | float) and 0 <= cost < DEAREST_CALL else None,
    )


def ending_of(reason: str | None) -> Ending:
    if reason in FAILED_ENDINGS:
        return Ending.FAILED
    return Ending.NORMAL if not reason or reason in NORMAL_ENDINGS else Ending.CUT


def call_of(call: Json) -> Call:
    inner = call.get("function") or call.get("custom") or {}
    arguments = inner.get("arguments") or inner.get("input") or ""
    return Call(word(call, "id"), word(inner, "name"), arguments if isinstance(arguments, str) else str(arguments))


def as_history(message: Json) -> list[Raw]:
    """Strict servers refuse their own empty output fields as input."""
    kept = {name: value for name, value in message.items() if name == "content" or value not in (None, [])}
    if "tool_calls" in kept:
        kept["tool_calls"] = [{k: v for k, v in call.items() if k != "index"} for call in kept["tool_calls"]]
    return [raw({"role": "assistant", "content": ""} | kept)]


class ChatReader(Reader):
    def __init__(self, keep: bool) -> None:
        super().__init__(keep)
        self.reply.rebuild = self._items
        self._finish: str | None = None
        self._slots: dict[object, Call] = {}

    def end_of_input(self) -> None:
        if self._finish:
            self.reply.ending = ending_of(self._finish)

    def _read(self, frame: bytes, data: bytes) -> Event:
        if len(data) < 9 and data.strip() == b"[DONE]":
            self.reply.ending, self.done = ending_of(self._finish), True
            return Event(Kind.END, frame)
        chunk = _decode_chunk(data)
        if chunk.error:
            return self._fail(frame, chunk)
        if chunk.usage:
            self.reply.usage = usage_of(chunk.usage) or self.reply.usage
        if not chunk.choices:
            return Event(Kind.END if chunk.usage else Kind.LIVE, frame, "", chunk)
        choice = chunk.choices[0]
        kind, text = self._add(choice.delta) if choice.delta and not choice.index else (Kind.LIVE, "")
        if choice.finish_reason:
            self._finish = self._finish if self._finish == "refusal" else choice.finish_reason
            self.reply.usage = usage_of(choice.usage) or self.reply.usage
            kind = Kind.CLOSE
        elif kind is Kind.LIVE and self._finish and choice.delta in (None, Delta(), Delta("")):
            kind = Kind.END
        return Event(kind, frame, text, chunk)

    def _add(self, delta: Delta) -> tuple[Kind, str]:
        text = delta.content or ""
        if not isinstance(text, str):
            text = "".join(texts_of(text))
        if delta.tool_calls or delta.function_call:
            for piece in delta.tool_calls or [{"function": delta.function_call}]:
                self._add_call(piece)
            return Kind.CALL, text
        if text:
            return Kind.TEXT, text
        if delta.refusal:
            self._finish = "refusal"
        if isinstance(thought := delta.reasoning_content or delta.reasoning, str):
            self.reply.reasoning_chars += len(thought)
        return Kind.LIVE, ""

    def _add_call(self, piece: Json) -> None:
        part = call_of(piece)
        call = self._slots.get(piece.get("index"))
        # Gemini leaves out the index, and starts a new call with a new id.
        if call is None or (part.id and call.id and part.id != call.id and part.name):
            self._slots[piece.get("index")] = part
            self.reply.calls.append(part)
        else:
            call.id, call.name = call.id or part.id, call.name or part.name
            call.arguments += part.arguments

    def _items(self) -> list[Raw]:
        message: Json = {}
        for data in self._kept or ():
            choices = dig(decode(data), "choices") if b"{" in data else None
            if choices and choices[0].get("delta"):
                _merge(message, choices[0]["delta"])
        return as_history(message)


def _merge(whole: Json, piece: Json) -> None:
    for name, value in piece.items():
        known = whole.get(name)
        if isinstance(value, list) and isinstance(known, list | None):
            _merge_list(whole.setdefault(name, []), value)
        elif isinstance(value, dict) and isinstance(known, dict):
            _merge(known, value)
        elif isinstance(value, str) and isinstance(known, str) and name not in _STATED_ONCE:
            whole[name] = known + value
        elif value is not None and not (known and name in _STATED_ONCE):
            whole[name] = value


def _merge_list(whole: list[Any], pieces: list[Any]) -> None:
    for piece in pieces:
        if known := next((entry for entry in reversed(whole) if _continues(entry, piece)), None):
            _merge(known, piece)
        else:
            whole.append(piece)


def _continues(entry: Any, piece: Any) -> bool:
    if not isinstance(entry, dict) or not isinstance(piece, dict) or entry.get("index") != piece.get("index"):
        return False
    return all(not piece.get(name) or entry.get(name) in (None, piece[name]) for name in ("id", "type"))
