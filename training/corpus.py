"""The labelled prompts: public rows, our own model-labelled ones, and combinations of their parts."""

import gzip
import json
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from proxy.settings.effort import TIERS

PROMPTS = Path(__file__).parent / "prompts"
LOW, HIGH, MAX = range(3)
# Each fold mixes easy and hard sources. A source that no fold names is always trained on.
FOLDS = (
    ("clinc150", "gsm8k", "physics", "own/agent-en", "own/school", "own/everyday"),
    ("chatterbot", "leetcode", "lsat-lr", "own/maths"),
    ("crosswoz", "math", "agent-entire-cli", "exercism", "own/chat-zh", "own/agent-talk"),
    ("nl2bash", "mmlu", "olympiadbench", "own/agent-zh", "own/coding", "own/shell"),
    ("self-instruct", "gaokao", "imo-bench", "swe-bench-verified", "own/science", "own/mixed", "own/reading"),
    ("scitldr", "csl", "mbpp", "cmath", "arena-hard", "olymmath", "own/chat-en", "own/work"),
)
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
    made: bool = False  # combined from parts: trained on, never reported on

    @property
    def own(self) -> bool:
        return self.source.startswith("own/")


def read_lines(path: Path) -> list[Any]:
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def public(data: Path) -> list[Row]:
    return [Row(row["prompt"], TIERS.index(row["tier"]), row["source"]) for row in read_lines(data / "tiers.jsonl.gz")]


def written(pattern: str) -> list[Row]:
    """Our own files hold one prompt a line, under [low], [high] and [max]. Each file counts as a source."""
    return [row for path in sorted(PROMPTS.glob(f"{pattern}.txt")) for row in _read_prompts(path)]


def _read_prompts(path: Path) -> Iterator[Row]:
    headings = {f"[{name}]": tier for tier, name in enumerate(TIERS)}
    tier = LOW
    for line in path.read_text(encoding="utf-8").splitlines():
        if line in headings:
            tier = headings[line]
        else:
            yield Row(line.replace("\\n", "\n"), tier, f"own/{path.stem}")


def pasted(count: int) -> list[Row]:
    """An instruction around some material has the instruction's tier."""
    chance = random.Random(0)
    materials = written("parts/material")
    made = []
    for ask in chance.choices(written("parts/instructions"), k=count):
        text = "\n\n".join([chance.choice(materials).prompt] * chance.choice((1, 1, 2, 4)))
        prompt = chance.choice(LAYOUTS).format(ask=ask.prompt, bare=ask.prompt.rstrip(".。"), text=text)
        made.append(Row(prompt, ask.tier, ask.source, made=True))
    return made


def framed(rows: Sequence[Row], count: int) -> list[Row]:
    """A greeting or a note on the answer's format leaves the tier as it is."""
    chance = random.Random(1)
    frames = [row.prompt for row in written("parts/framing")]
    layouts = ("{frame} {text}", "{frame}\n\n{text}", "{text}\n\n{frame}")
    return [
        Row(chance.choice(layouts).format(frame=chance.choice(frames), text=row.prompt), row.tier, row.source, True)
        for row in chance.sample(rows, count)
    ]
