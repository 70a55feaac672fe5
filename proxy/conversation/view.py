"""The neutral view: what a message says, whichever protocol carried it."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

IMAGE_TOKENS = 1600  # about what providers charge for a screenshot
Role = Literal["system", "user", "assistant", "tool"]


class Call(Struct):
    id: str
    name: str
    arguments: str


class Result(Struct):
    call_id: str
    text: str
    is_error: bool = False  # only the wire's own flag; `agents.failed` also reads the text


class Message(Struct, omit_defaults=True):
    """One history item, without its reasoning. A Messages user turn can hold both results and text."""

    role: Role
    texts: Sequence[str] = ()
    calls: Sequence[Call] = ()
    results: Sequence[Result] = ()
    images: Sequence[str] = ()  # data: or https: URLs, those inside tool results included
    marker: str | None = None  # the effort level that this item sets for what follows
    is_summary: bool = False  # a provider's compaction item, which stands for history that is gone

    @property
    def text(self) -> str:
        return "\n".join(self.texts)

    @property
    def content(self) -> str:
        """All that the model reads or writes of it, to count tokens in."""
        calls = [call.name + call.arguments for call in self.calls]
        return "\n".join([*self.texts, *calls, *[result.text for result in self.results]])


class Usage(Struct):
    """Tokens of one call. `input` includes the cached and written ones; `output` includes reasoning."""

    input: int = 0
    cached: int = 0
    cache_write: int = 0
    cache_write_long: int = 0  # the part of `cache_write` at the longer, dearer lifetime
    output: int = 0
    reasoning: int = 0
    cost: float | None = None  # USD, where the provider states it


class Work(Struct):
    """A task and what the agent did about it, without system prompts or the agent's wrappers."""

    task: str  # what the person asked, with their later approvals and additions
    earlier: Sequence[str] = ()  # their earlier requests, oldest first: context only
    steps: Sequence[Message] = ()  # assistant messages and tool results since the task began
    images: Sequence[str] = ()  # what the person attached to the task
