"""A request and a reply in no protocol's words."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

import msgspec
from msgspec import Struct

Json = dict[str, Any]
Kind = Literal["tools", "system", "user", "assistant", "thinking", "call", "result", "marker", "other"]
CHARS_PER_TOKEN = 4


class Item(Struct, gc=False):
    kind: Kind
    text: str  # a call's arguments; a marker's level
    ref: str = ""  # a call's or result's id; a thinking block's signature
    name: str = ""  # a call's tool; where a thinking block sits


class Prompt(Struct, kw_only=True):
    items: list[Item]
    tools: Sequence[str]
    effort: str  # the request-level one, which the cache is keyed by
    budget: int | None = None
    limit: int | None = None
    top_logprobs: int | None = None
    drop_blocks: bool = False


class Usage(Struct):
    input: int = 0  # includes `cached` and `written`
    cached: int = 0
    written: int = 0
    output: int = 0  # includes `reasoning`
    reasoning: int = 0


class Call(Struct):
    id: str
    name: str
    arguments: str
    custom: bool
    namespace: str | None


class Reply(Struct, kw_only=True):
    id: str
    text: str
    calls: Sequence[Call]
    reasoning: str | None
    truncated: bool
    usage: Usage | None = None
    signature: str = ""
    logprobs: list[Json] | None = None
    dropped: Sequence[str] = ()  # the thinking blocks that `drop_block` removed


class Invalid(Exception):
    """A request that the real provider would refuse."""

    def __init__(self, message: str, param: str | None = None, code: str | None = None, status: int = 400) -> None:
        super().__init__(message)
        self.message = message
        self.param = param
        self.code = code
        self.status = status


def count_tokens(text: str) -> int:
    return -(-len(text) // CHARS_PER_TOKEN)


def dumps(value: object) -> str:
    return msgspec.json.encode(value).decode()


def canonical(part: Json) -> str:
    return dumps({key: value for key, value in part.items() if key != "cache_control"})


def text_of(content: str | list[Json] | None) -> str:
    """The same for a string and for a list of parts that spells it."""
    if content is None or isinstance(content, str):
        return content or ""
    return "".join(part["text"] if "text" in part else canonical(part) for part in content)


def tools_item(tools: Sequence[Json]) -> Item:
    return Item("tools", "".join(map(canonical, tools)))


def pieces(text: str) -> Iterator[str]:
    """A text as stream deltas: short ones, but never very many."""
    size = max(8, len(text) // 16)
    return (text[start : start + size] for start in range(0, len(text), size))
