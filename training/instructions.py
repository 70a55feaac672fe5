"""Single sentences, labelled as a routine instruction, a demanding one or neither."""

import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from proxy.effort.scorers.reading import read, sentence_terms, split_sentences
from training.corpus import LOW, Row, written

NEITHER, ROUTINE, DEMANDING = range(3)
VARIANTS = 8
_OBJECT = re.compile(
    r"\b(this|the following)( text| article| passage)?\b|\bthe (text|passage)\b|这段(话|文字)?|这篇文章"
)
_ENGLISH = (
    ("", "", "", "Please ", "Can you ", "Could you please ", "Now ", "I need you to ", "Help me "),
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
    ("", "", "", "请", "帮我", "麻烦", "请把下面的内容", "上面这段，", "阅读下文，"),
    ("这段话", "下面的文字", "以下内容", "上面的文章", "这篇新闻", "下文", "上述材料", "这封邮件", "以下对话"),
    ("", "", "", "，谢谢", "这段内容", "下面这篇文章"),
)


@dataclass(frozen=True)
class Sentence:
    terms: set[str]
    kind: int
    source: str
    weight: float


def sentences(rows: Sequence[Row]) -> list[Sentence]:
    """No sentence of a hard prompt is a routine instruction, which gives the model its counter-examples."""
    found = [*_instructions(), *_parts("material", 1), *_parts("framing", 4)]
    for row in rows:
        if row.tier != LOW:
            candidates = read(row.prompt).sentences or [sentence_terms(row.prompt)]
            found += [Sentence(terms, NEITHER, row.source, 1.5 if row.own else 0.4) for terms in candidates]
    return list({(frozenset(sentence.terms), sentence.source): sentence for sentence in found}.values())


def _instructions() -> Iterator[Sentence]:
    chance = random.Random(2)
    for row in written("parts/instructions"):
        plain = max(split_sentences(row.prompt), key=len)
        openings, objects, endings = _ENGLISH if plain.isascii() else _CHINESE
        kind = ROUTINE if row.tier == LOW else DEMANDING
        yield Sentence(sentence_terms(plain), kind, row.source, 3)
        for _ in range(VARIANTS):
            text = chance.choice(openings) + _OBJECT.sub(chance.choice(objects), plain, 1) + chance.choice(endings)
            yield Sentence(sentence_terms(text), kind, row.source, 1)


def _parts(name: str, weight: float) -> Iterator[Sentence]:
    for row in written(f"parts/{name}"):
        yield from (Sentence(sentence_terms(text), NEITHER, row.source, weight) for text in split_sentences(row.prompt))
