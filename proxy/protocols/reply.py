"""One upstream reply, whole or as far as it has arrived."""

from collections.abc import Callable, Sequence
from enum import Enum, auto

from msgspec import Raw, Struct, field

from proxy.conversation.view import Call, Message, Usage
from proxy.protocols.rawjson import ODD_SHAPE, raw


class Ending(Enum):
    NORMAL = auto()
    CUT = auto()  # a token limit, a filter, a refusal or a pause: whole on the wire, but no stop event
    FAILED = auto()


class Reply(Struct):
    id: str = ""
    parts: list[str] = field(default_factory=list)  # the answer's text, in pieces
    calls: list[Call] = field(default_factory=list)
    ending: Ending | None = None
    usage: Usage | None = None
    reasoning_chars: int = 0
    rebuild: Callable[[], Sequence[Raw]] = tuple
    # Set where the client holds the reply as several items.
    split: Sequence[Message] | None = None

    def items(self) -> Sequence[Raw]:
        """The reply as history for the upstream, built only for a splice. One of an odd shape goes back as its text."""
        try:
            return self.rebuild()
        except ODD_SHAPE:
            return [raw({"role": "assistant", "content": self.text})]

    @property
    def text(self) -> str:
        return "".join(self.parts)

    @property
    def message(self) -> Message:
        return Message("assistant", [self.text], self.calls)

    @property
    def messages(self) -> Sequence[Message]:
        return [self.message] if self.split is None else self.split


class Ornament(Struct):
    """What is added to the reply that the client gets."""

    summary: dict[str, object]  # the `effortgate` object
    suffix: str = ""
    cut: int = 0  # characters to drop before the suffix: a model's imitation of it

    def apply(self, text: str) -> str:
        return text[: max(0, len(text) - self.cut)] + self.suffix
