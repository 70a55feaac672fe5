"""A question that effortgate itself puts to a model: the judge's and the scorer's one way out."""

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct

from proxy.conversation.view import Usage


class Question(Struct, frozen=True):
    system: str
    prompt: str
    ending: str = ""  # follows the prompt and images; questions that differ only here share a prompt cache
    images: Sequence[str] = ()
    effort: str = "low"  # off, low, high or max; the client maps it to what the model takes
    max_tokens: int = 4096
    top_logprobs: int = 0


class Token(Struct):
    text: str
    alternatives: Sequence[tuple[str, float]]  # (text, logprob)


class Answer(Struct):
    text: str
    usage: Usage
    cost: float | None = None  # None: the price is unknown
    tokens: Sequence[Token] = ()  # empty where the model gave no logprobs
    truncated: bool = False


class AskFailed(Exception):
    """`status` is the upstream's, or 0 where no HTTP answer came. The message holds no key."""

    def __init__(self, status: int, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.message = message
        self.retry_after = retry_after


class ModelClient(Protocol):
    """One model, for one caller. It meters every call and holds it to the caller's budget."""

    @property
    def model(self) -> str: ...

    @property
    def identity(self) -> str:
        """The address, protocol and model: what a cache or a learned limit is keyed by."""

    async def ask(self, question: Question) -> Answer:
        """Makes one attempt. Raises AskFailed, or Refusal when the caller's budget is spent."""

    def price(self, usage: Usage) -> float | None: ...
