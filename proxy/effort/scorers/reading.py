"""What the local model sees of a prompt. Training imports this too, so the two cannot drift apart.

Only the two ends are read, since people put the request before or after what they paste. A megabyte then costs what
a page does. Sizes are in UTF-8 bytes, in which English and Chinese say about as much.
"""

import re
from math import log1p
from operator import add

from msgspec import Struct

HEAD, TAIL = 560, 280
LONG = 2000  # beyond this, length says no more
SENTENCE = 140
PASTED_FROM = 80  # anything shorter has no room for an instruction and material

# A Chinese character is a token, so pairs of tokens cover most Chinese words.
_TOKEN = re.compile(r"\\?[a-z]{1,24}|0+|\S")
_BREAK = re.compile(r"[\n。？！：]\s*|[.?!:](?:\s+|$)")
_VARIABLES = frozenset("bcefghjknpqruvwxyz")  # not the letters that are words or follow an apostrophe
_ZEROED = bytes.maketrans(b"123456789", b"000000000")  # a number keeps only its size
_NUMBERS = bytes(byte if byte == ord("0") else ord(" ") for byte in range(256))
_KINDS = bytes.maketrans(b"\\^+<>[{_", b"$====(((")


class Reading(Struct):
    terms: set[str]
    shape: tuple[float, ...]
    sentences: list[set[str]]  # the terms of each sentence that may be an instruction about the rest


def read(text: str) -> Reading:
    if len(text) > 4 * LONG:
        text = text[: 2 * LONG] + text[-2 * LONG :]
    data = text.replace("\r\n", "\n").strip("\ufeff \t\n").encode(errors="replace")
    size = len(data)
    if size > HEAD + TAIL:
        data = data[:HEAD] + b" " + data[-TAIL:]
    data = data.lower().translate(_ZEROED)
    window = data.decode(errors="ignore")
    tokens = _TOKEN.findall(window)
    terms = {*tokens, *map(add, tokens, tokens[1:])}
    sentences = [sentence_terms(sentence) for sentence in _outer_sentences(window)] if size >= PASTED_FROM else []
    return Reading(terms, _shape(size, data, window, tokens, terms), sentences)


def split_sentences(text: str) -> list[str]:
    return [sentence for sentence in _BREAK.split(text) if len(sentence) > 1]


def sentence_terms(sentence: str) -> set[str]:
    tokens = _TOKEN.findall(sentence.encode()[:SENTENCE].lower().translate(_ZEROED).decode(errors="ignore"))
    return {*tokens, *map(add, ["^", *tokens], tokens), f"#{min(len(tokens) // 4, 6)}"}


def _outer_sentences(window: str) -> list[str]:
    sentences = split_sentences(window)
    return sentences[:2] + sentences[2:][-2:] if len(sentences) > 1 else []


# The parts of `_shape`, each with what it says when it points to easy and to hard.
TRAITS = (
    (slice(0, 2), "short", "long"),
    (slice(2, 4), "few quantities", "several quantities"),
    (slice(4, 8), "plain language", "formulas or code"),
    (slice(8, 11), "a single request", "several parts or conditions"),
)


def _shape(size: int, data: bytes, window: str, tokens: list[str], terms: set[str]) -> tuple[float, ...]:
    count = data.translate(_KINDS).count
    numbers = len(data.translate(_NUMBERS).split())
    return (
        log1p(min(size, LONG)),
        log1p(len(tokens)),
        log1p(numbers),
        numbers / (len(tokens) + 1),
        log1p(count(b"$")),
        log1p(count(b"=")),
        log1p(count(b"(")),
        log1p(len(_VARIABLES & terms)),
        log1p(count(b"\n")),
        log1p(count(b",") + window.count("，")),
        log1p(count(b". ") + window.count("。")),
        1 - len(window) / (len(data) + 1),  # how much is not ASCII, which offsets the token count of Chinese
    )
