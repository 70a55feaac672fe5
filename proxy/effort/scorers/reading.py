"""What the local model sees of a prompt. Training imports this too, so the two cannot drift apart.

Only the two ends are read, since people put the request before or after what they paste. A megabyte then costs what
a page does. Sizes are in UTF-8 bytes, in which English and Chinese say about as much.
"""

import re
from itertools import islice
from math import log1p
from operator import add
from unicodedata import normalize

from msgspec import Struct

HEAD, TAIL = 700, 300
LONG = 2000  # beyond this, length says no more
TERSE = 40  # added to every length, so that among short prompts the words decide: "find the leak" is not easy
SENTENCE = 140
SHORT_LINE = 240
OUTER_SENTENCES, OUTER_LINES = 3, 8  # at each end
PASTED_FROM = 120  # anything shorter has little room for an instruction and material

# A Chinese character is a token, so pairs of tokens cover most Chinese words.
_TOKEN = re.compile(r"\\?[a-z]{1,24}|0+|\S")
_BREAK = re.compile(r"[\n。.?!:](?:(?<=[\n。])|(?![!-~])|(?<=[^ -~].))\s*")  # not inside a number, name or URL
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
    if not data.isascii():
        data = _plain(data.decode(errors="ignore")).encode()[: HEAD + TAIL + 1]
    data = data.lower().translate(_ZEROED)
    window = data.decode(errors="ignore")
    tokens = _TOKEN.findall(window)
    terms = {*tokens, *map(add, tokens, tokens[1:])}
    sentences = list(map(_terms, _outer_sentences(window))) if size >= PASTED_FROM else []
    return Reading(terms, _shape(size, data, window, tokens, terms), sentences)


def split_sentences(text: str) -> list[str]:
    """As `read` would spell and split them."""
    return _split(_plain(text).encode().lower().translate(_ZEROED).decode())


def sentence_terms(sentence: str) -> set[str]:
    return _terms(" ".join(split_sentences(sentence)))


def _plain(text: str) -> str:
    """Full-width forms, curly quotes and no-break spaces depend on the keyboard, and not on the request."""
    return normalize("NFKC", text).replace("’", "'").replace("‘", "'").replace("“", '"').replace("”", '"')


def _split(window: str) -> list[str]:
    return [sentence for sentence in _BREAK.split(window) if len(sentence) > 1]


def _terms(sentence: str) -> set[str]:
    tokens = _TOKEN.findall(sentence[: SENTENCE if sentence.isascii() else SENTENCE // 2])
    return {*tokens, *map(add, ["^", *tokens], tokens), f"#{min(len(tokens) // 4, 6)}"}


def _outer_sentences(window: str) -> list[str]:
    """The short lines at each end. A long line is likely material, so only its outer edge is looked at."""
    lines = window.split("\n")
    if len(lines) == 1:
        found = _split(window)
        return found[:2] + found[2:][-2:] if len(found) > 1 else []
    return list({*_inwards(lines, 1), *_inwards(lines[::-1], -1)})


def _inwards(lines: list[str], direction: int) -> list[str]:
    found: list[str] = []
    for line in islice(filter(None, lines), OUTER_LINES):
        sentences = _split(line)[::direction]
        if len(line.encode()) > SHORT_LINE:
            return found or sentences[:1]
        found += sentences
        if len(found) >= OUTER_SENTENCES:
            break
    return found[:OUTER_SENTENCES]


# The parts of `_shape`, each with what it says when it points to easy and to hard.
TRAITS = (
    (slice(0, 4), ("short", "long")),
    (slice(4, 6), ("few quantities", "several quantities")),
    (slice(6, 10), ("plain language", "formulas or code")),
    (slice(10, 13), ("a single request", "several parts or conditions")),
)


def _shape(size: int, data: bytes, window: str, tokens: list[str], terms: set[str]) -> tuple[float, ...]:
    count = data.translate(_KINDS).count
    numbers = len(data.translate(_NUMBERS).split())
    return (
        log1p(min(size, LONG) + TERSE),
        log1p(len(tokens) + TERSE / 5),
        log1p(len(terms) + TERSE / 2.5),
        1 - len(window) / len(data) if data else 0,  # how much is not ASCII, which offsets the token count of Chinese
        log1p(numbers),
        numbers / (len(tokens) + 1),
        log1p(count(b"$")),
        log1p(count(b"=")),
        log1p(count(b"(")),
        log1p(len(_VARIABLES & terms)),
        log1p(count(b"\n")),
        log1p(count(b",")),
        log1p(count(b". ") + window.count("。")),
    )
