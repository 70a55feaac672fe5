"""The twenty-letter scale: from a judge's answer to scores between 0 and 1.

Only a block of tags that ends the answer counts, so a tag that the judge quotes on its way there moves nothing.
"""

import math
import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple, Protocol

LETTERS = "ABCDEFGHIJKLMNOPQRST"
# Tokenizers merge the letter with what surrounds it: ">A", " A", "A</".
_LETTER_TOKEN = re.compile(r"[\s>*]*([A-Ta-t])[\s*</]*")
_NOT_IN_TOP = -9000  # providers write -9999 for a token whose probability they do not give


class TokenLike(Protocol):
    @property
    def text(self) -> str: ...

    @property
    def alternatives(self) -> Sequence[tuple[str, float]]: ...


class Mark(NamedTuple):
    score: float  # 1 for A, 0 for T
    from_logprobs: bool


class Unreadable(ValueError):
    """The answer does not end with the tags that were asked for."""


def letter_score(letter: str) -> float:
    return 1 - LETTERS.index(letter.upper()) / (len(LETTERS) - 1)


def expected_score(alternatives: Iterable[tuple[str, float]]) -> float | None:
    """The expectation over the letters among one position's (token, logprob) pairs, or None if there is no letter."""
    likeliest: dict[float, float] = {}
    for token, logprob in alternatives:
        if (match := _LETTER_TOKEN.fullmatch(token)) and _NOT_IN_TOP < logprob < math.inf:
            score = letter_score(match[1])
            likeliest[score] = max(logprob, likeliest.get(score, logprob))
    if not likeliest:
        return None
    top = max(likeliest.values())
    weights = {score: math.exp(logprob - top) for score, logprob in likeliest.items()}
    return sum(score * weight for score, weight in weights.items()) / sum(weights.values())


def read_marks(text: str, tokens: Sequence[TokenLike], tags: Sequence[str]) -> tuple[list[Mark], str]:
    """One mark for each tag, and the text before the first of them."""
    block = _last_block(text, tags)
    if block is None or any(character.isalnum() for character in text[block.end() :]):
        raise Unreadable(f"the answer does not end with <{tags[-1]}> and a letter from A to T")
    expectations = _expectations(tokens, tags, block.groups())
    marks = [
        Mark(letter_score(letter), False) if expected is None else Mark(expected, True)
        for letter, expected in zip(block.groups(), expectations, strict=True)
    ]
    return marks, text[: block.start()]


def _last_block(text: str, tags: Sequence[str]) -> re.Match[str] | None:
    start = text.rfind(f"<{tags[0]}>")
    # A label may stand between two tags.
    pattern = "[^<]{0,60}".join(rf"<{tag}>[\s*]*([A-Ta-t])[\s*]*</{tag}>" for tag in tags)
    return re.compile(pattern).match(text, start) if start >= 0 else None


def _expectations(tokens: Sequence[TokenLike], tags: Sequence[str], letters: Sequence[str]) -> list[float | None]:
    """The tokens are searched on their own: they may include thinking, or spell a character differently."""
    block = _last_block("".join(token.text for token in tokens), tags)
    if block is None or block.groups() != letters:
        return [None] * len(tags)
    ends = list(accumulate(len(token.text) for token in tokens))
    holders = (tokens[bisect_right(ends, block.start(group))] for group in range(1, len(tags) + 1))
    return [expected_score(token.alternatives) for token in holders]
