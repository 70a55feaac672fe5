"""Single sentences, labelled as a routine instruction, a demanding one or neither."""

import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from proxy.effort.scorers.reading import sentence_terms, split_sentences
from training.corpus import LOW, LOW_BY_INSTRUCTION, Row, written

NEITHER, ROUTINE, DEMANDING = range(3)
VARIANTS = 8
_OBJECT = re.compile(
    r"\b(this|the following)( text| article| passage)?\b|\bthe (text|passage)\b|这段(话|文字)?|这篇文章"
)
_ENGLISH = (
    ("", "", "", "Please ", "Can you ", "Could you please ", "Now ", "I need you to ", "Help me ", "Then ", "Also "),
    (
        "this",
        "it",
        "the following",
        "the text below",
        "the above",
        "this article",
        "the following paragraph",
        "the passage above",
        "this email",
        "this document",
        "the following news story",
        "this conversation",
        "this abstract",
        "my essay",
        "these notes",
        "the review below",
        "this page",
        "the report",
    ),
    ("", "", "", "", " for me", " please", " in a few sentences", ", thanks"),
)
_CHINESE = (
    ("", "", "", "请", "帮我", "麻烦", "请把下面的内容", "上面这段，", "阅读下文，", "然后", "再"),
    ("这段话", "下面的文字", "以下内容", "上面的文章", "这篇新闻", "下文", "上述材料", "这封邮件", "以下对话"),
    ("", "", "", "，谢谢", "这段内容", "下面这篇文章"),
)


@dataclass(frozen=True)
class Sentence:
    terms: set[str]
    kind: int
    fold: int
    weight: float


def sentences(rows: Sequence[Row]) -> list[Sentence]:
    asks = written("parts/instructions")
    routine = {_opening(ask.prompt) for ask in asks if ask.tier == LOW}
    demanding = {_opening(ask.prompt) for ask in asks} - routine
    found = [*_instructions(asks), *_parts("material", 2), *_parts("framing", 4)]
    found += [sentence for row in rows for sentence in _of_prompt(row, demanding)]
    first = {(frozenset(sentence.terms), sentence.fold): sentence for sentence in reversed(found)}
    return list(first.values())


def _opening(text: str) -> str:
    return text.split(" ")[0].lower() if text.isascii() else text[:2]


def _of_prompt(row: Row, demanding: set[str]) -> Iterator[Sentence]:
    """No sentence of a hard prompt is a routine instruction, and none inside an abstract is an instruction at all."""
    parts, weight = split_sentences(row.prompt), 1.5 if row.own else 0.4
    if row.source in LOW_BY_INSTRUCTION:
        yield from (Sentence(sentence_terms(text), NEITHER, row.fold, weight) for text in parts[1:-1][:4])
    elif row.tier != LOW:
        for text in parts[:3] + parts[3:][-2:]:
            yield Sentence(
                sentence_terms(text), DEMANDING if _opening(text) in demanding else NEITHER, row.fold, weight
            )


def _instructions(asks: Sequence[Row]) -> Iterator[Sentence]:
    chance = random.Random(2)
    for row in asks:
        plain = max(split_sentences(row.prompt), key=len)
        openings, objects, endings = _ENGLISH if plain.isascii() else _CHINESE
        kind = ROUTINE if row.tier == LOW else DEMANDING
        yield Sentence(sentence_terms(plain), kind, row.fold, 3)
        for _ in range(VARIANTS):
            text = chance.choice(openings) + _OBJECT.sub(chance.choice(objects), plain, 1) + chance.choice(endings)
            yield Sentence(sentence_terms(text), kind, row.fold, 1)


def _parts(name: str, weight: float) -> Iterator[Sentence]:
    for row in written(f"parts/{name}"):
        yield from (Sentence(sentence_terms(text), NEITHER, row.fold, weight) for text in split_sentences(row.prompt))
