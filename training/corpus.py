"""The labelled prompts: public rows, our own model-labelled ones, and combinations of their parts."""

import gzip
import json
import random
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from zlib import crc32

from proxy.settings.effort import TIERS

PROMPTS = Path(__file__).parent / "prompts"
LOW, HIGH, MAX = range(3)
# Each fold mixes easy and hard sources. Our own files lie with the public source that they most resemble.
FOLDS = (
    "clinc150 gsm8k physics own/agent-en own/school own/everyday",
    "chatterbot leetcode lsat-lr own/maths own/puzzles own/agent-terse",
    "crosswoz math agent-entire-cli exercism own/chat-zh own/agent-talk own/agent-long",
    "nl2bash mmlu olympiadbench own/agent-zh own/coding own/shell",
    "self-instruct gaokao imo-bench swe-bench-verified own/science own/mixed own/reading",
    "scitldr csl mbpp cmath arena-hard olymmath own/chat-en own/work own/builders",
)
FOLD_OF = {source: fold for fold, sources in enumerate(FOLDS) for source in sources.split()}
# These are low because of their instruction. Their content would teach that science is easy.
LOW_BY_INSTRUCTION = ("scitldr", "csl")
LAYOUTS = (
    "{ask}\n\n{text}",
    "{ask}\n{text}",
    "{bare}: {text}",
    '{bare}:\n"""\n{text}\n"""',
    "{ask}\n\nText: {text}",
    "{text}\n\n{ask}",
    "{text}\n{ask}",
    "{text}\n\n---\n{ask}",
)


@dataclass(frozen=True)
class Row:
    prompt: str
    tier: int
    source: str
    fold: int
    made: bool = False  # combined from parts: trained on, never reported on

    @property
    def own(self) -> bool:
        return self.source.startswith("own/")


def read_lines(path: Path) -> list[Any]:
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def public(data: Path) -> list[Row]:
    rows = read_lines(data / "tiers.jsonl.gz")
    return [Row(row["prompt"], TIERS.index(row["tier"]), row["source"], FOLD_OF[row["source"]]) for row in rows]


def written(pattern: str) -> list[Row]:
    """Our own files hold one prompt a line, under [low], [high] and [max]. Each file counts as a source."""
    return [row for path in sorted(PROMPTS.glob(f"{pattern}.txt")) for row in _read_prompts(path)]


def _read_prompts(path: Path) -> Iterator[Row]:
    """The lines of a file that no fold names are spread over all, so each fold meets wordings that are new to it."""
    headings = {f"[{name}]": tier for tier, name in enumerate(TIERS)}
    tier, source = LOW, f"own/{path.stem}"
    for line in path.read_text(encoding="utf-8").splitlines():
        if line in headings:
            tier = headings[line]
        else:
            yield Row(line.replace("\\n", "\n"), tier, source, FOLD_OF.get(source, crc32(line.encode()) % len(FOLDS)))


def pasted(count: int) -> list[Row]:
    """An instruction around some material has the instruction's tier, even with a routine one beside it."""
    chance = random.Random(0)
    materials, asks = written("parts/material"), written("parts/instructions")
    made = []
    for ask in chance.choices(asks, k=count):
        unseen = [material.prompt for material in materials if material.fold == ask.fold]
        text = "\n\n".join([chance.choice(unseen)] * chance.choice((1, 1, 2, 4)))
        prompt = chance.choice(LAYOUTS).format(ask=ask.prompt, bare=ask.prompt.rstrip(".。"), text=text)
        if ask.tier != LOW and chance.random() < 0.4:
            routine = [
                each.prompt for each in asks if (each.tier, each.prompt.isascii()) == (LOW, ask.prompt.isascii())
            ]
            prompt += f"\n\n{chance.choice(routine)}"
        made.append(replace(ask, prompt=prompt, made=True))
    return made


def framed(rows: Sequence[Row], count: int) -> list[Row]:
    """A greeting or a note on the answer's format leaves the tier as it is."""
    chance = random.Random(1)
    frames = [row.prompt for row in written("parts/framing")]
    layouts = ("{frame} {text}", "{frame}\n\n{text}", "{text}\n\n{frame}")
    return [
        replace(row, prompt=chance.choice(layouts).format(frame=chance.choice(frames), text=row.prompt), made=True)
        for row in chance.sample(rows, count)
    ]


def chained(rows: Sequence[Row], count: int) -> list[Row]:
    """Two requests to an agent in one message have the higher tier: "fix the crash. commit and push" is not low."""
    chance = random.Random(2)
    spoken = [row for row in rows if re.match("own/(agent|work)", row.source)]
    chores = defaultdict(list)
    for row in spoken:
        if row.tier == LOW:
            chores[row.source, row.prompt.isascii()].append(row)
    made = []
    for row in chance.choices(spoken, k=count):
        other = chance.choice(chores[row.source, row.prompt.isascii()] or [row])
        pair = chance.sample([row.prompt.rstrip(".。"), other.prompt.rstrip(".。")], 2)
        joint = chance.choice((". ", ", then ", " and ", "\n") if row.prompt.isascii() else ("，", "。", "，然后"))
        made.append(replace(row, prompt=joint.join(pair), made=True))
    return made
