"""What a test tells the simulator to do, and what the simulator tells it back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from proxy.simulator.prompt import Item, Json


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: Mapping[str, Any] | str = field(default_factory=dict)  # a string is sent as it is: a custom tool's input
    namespace: str | None = None


@dataclass(frozen=True)
class Say:
    text: str = ""
    calls: Sequence[ToolCall] = ()
    reasoning: str | None = None  # None: a line of the simulator's own, if the effort is above none
    difficulty: float = 1.0  # multiplies the reasoning tokens that the effort would give
    truncated: bool = False  # ends as if the output limit had been reached
    alternatives: Mapping[str, Mapping[str, float]] = field(default_factory=dict)  # tag: {letter: probability}


@dataclass(frozen=True, kw_only=True)
class Fault:
    """With `status`, an HTTP error. Otherwise `say` (or the agent's reply), delivered badly."""

    status: int | None = None
    message: str = "The simulator was told to fail."
    headers: Mapping[str, str] = field(default_factory=dict)
    say: Say | None = None
    stall: float = 0  # seconds of silence before the headers, or after `stall_after` events
    stall_after: int | None = None
    delay: float = 0  # seconds before each event
    cut_after: int | None = None  # drop the connection after this many events; negative counts from the end
    error_after: int | None = None  # end with the protocol's error event after this many events
    garbage: bool = False  # the body, or an event in mid-stream, is not JSON
    split: int | None = None  # write this many bytes at a time
    crlf: bool = False  # `data:{...}\r\n\r\n`, with no space
    no_usage: bool = False
    reported_input: int | None = None  # the usage claims this many input tokens, which makes an agent compact


@dataclass
class Seen:
    """One request, and what became of it."""

    path: str
    headers: dict[str, str]
    raw: bytes = field(repr=False)
    query: str = ""
    protocol: str = ""  # chat, responses or messages; empty on other routes
    body: Json = field(default_factory=dict, repr=False)
    items: Sequence[Item] = field(default=(), repr=False)  # the whole history, server-side part included
    tools: Sequence[str] = ()
    effort: str = ""  # the level that really applied, markers included: none, minimal, low, ... max
    is_judge: bool = False
    is_scorer: bool = False
    status: int = 200
    error: str = ""
    cancelled: bool = False
    effort_miss: bool = False
    prefix_break: bool = False
    cost: float = 0

    @property
    def key(self) -> str:
        return self.headers.get("x-api-key") or self.headers.get("authorization", "").removeprefix("Bearer ")

    def texts(self, kind: str) -> list[str]:
        return [item.text for item in self.items if item.kind == kind]
