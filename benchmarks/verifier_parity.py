"""Compares our scores with those of the llm-verifier package, on the same logprobs. Install that package first."""

import argparse
import asyncio
import json
import math
import random
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from llm_verifier import fine_grained_reward, pivot_tournament, progress

from proxy.verifier import scale, tournament

TOLERANCE = 1e-6
SLOTS = ("score_A", "score_B")
CHECKPOINTS = ("c1", "c2", "c3")


class Token(NamedTuple):
    text: str
    alternatives: Sequence[tuple[str, float]]


def random_answer(chance: random.Random, tags: Sequence[str]) -> list[Token]:
    """Spaced, bare and merged letters, other spellings of a letter, and tokens that are no letter."""
    tokens = [Token("Analysis.\n", [])]
    for tag in tags:
        lead = chance.choice(("", " ", ">"))
        spellings = [start + letter for letter in scale.LETTERS for start in {lead, "", " "}]
        texts = [lead + chance.choice(scale.LETTERS), *chance.sample(sorted(spellings), chance.choice((3, 18))), "\n"]
        alternatives = [(text, math.log(chance.random() ** 4 / len(texts))) for text in dict.fromkeys(texts)]
        opening = f"<{tag}" if lead == ">" else f"<{tag}>"
        tokens += [Token(opening, []), Token(texts[0], alternatives), Token(f"</{tag}>\n", [])]
    return tokens


def score_gap(tokens: Sequence[Token], tags: Sequence[str], logprobs: bool = True) -> float:
    text, given = "".join(token.text for token in tokens), tokens if logprobs else []
    texts, alternatives = [token.text for token in given], [token.alternatives for token in given]
    ours = [mark.score for mark in scale.read_marks(text, given, tags)[0]]
    if tags == SLOTS:
        theirs = [fine_grained_reward.extract_score(text, texts, alternatives, f"<{tag}>") for tag in tags]
    else:
        theirs = [1 - score for score in progress.extract_progress_scores(text, texts, alternatives, len(tags))]
    return max(abs(a - b) for a, b in zip(ours, theirs, strict=True))


def tournament_gap(seed: int) -> float:
    """Each ordered pair has scores of its own, and a match is both orders."""
    chance = random.Random(seed)
    count, pivots = chance.randint(2, 16), chance.randint(1, 4)
    table = {(a, b): (chance.random(), chance.random()) for a in range(count) for b in range(count)}

    def both_orders(a: int, b: int) -> tuple[float, float]:
        return (table[a, b][0] + table[b, a][1]) / 2, (table[a, b][1] + table[b, a][0]) / 2

    async def play(bouts: Sequence[tournament.Bout]) -> list[tuple[float, float]]:
        return [table[bout.a, bout.b] for bout in bouts]

    wins, matches = [0.0] * count, [0] * count
    pivot_tournament.accumulate(pivot_tournament.ring_cycle(count, random.Random(seed)), both_orders, wins, matches)
    leaders = pivot_tournament.select_pivots(wins, matches, pivots)
    pivot_tournament.accumulate(pivot_tournament.pivot_round_pairs(count, leaders), both_orders, wins, matches)
    ours = asyncio.run(tournament.pivot_tournament(count, play, pivots=pivots, seed=seed))
    return max(abs(score - won / played) for score, won, played in zip(ours, wins, matches, strict=True))


def recorded_answers(path: Path) -> list[list[Token]]:
    replies = [json.loads(line)["choices"][0]["logprobs"]["content"] for line in path.read_text().splitlines()]
    return [
        [Token(entry["token"], [(top["token"], top["logprob"]) for top in entry["top_logprobs"]]) for entry in reply]
        for reply in replies
    ]


def has_lone_space(tokens: Sequence[Token]) -> bool:
    """A deliberate difference: llm-verifier reads the alternatives to that space, and we read those to the letter."""
    return any(
        space.text.isspace() and scale.expected_score([(then.text, 0)]) is not None for space, then in pairwise(tokens)
    )


def main(cases: int, recorded: Path | None) -> None:
    chance = random.Random(0)
    gaps = {
        "slot scores": [score_gap(random_answer(chance, SLOTS), SLOTS) for _ in range(cases)],
        "slot letters": [score_gap(random_answer(chance, SLOTS), SLOTS, logprobs=False) for _ in range(cases)],
        "checkpoints": [score_gap(random_answer(chance, CHECKPOINTS), CHECKPOINTS) for _ in range(cases)],
        "pivot tournaments": [tournament_gap(seed) for seed in range(cases)],
    }
    if recorded:
        answers = recorded_answers(recorded)
        comparable = [tokens for tokens in answers if not has_lone_space(tokens)]
        gaps["recorded answers"] = [score_gap(tokens, SLOTS) for tokens in comparable]
        print(f"{len(answers) - len(comparable)} of {len(answers)} recorded answers have a lone space: not compared")
    for name, found in gaps.items():
        print(f"{name}: {len(found)} cases, largest difference {max(found):.1e}")
    if max(map(max, gaps.values())) > TOLERANCE:
        raise SystemExit(f"Some scores differ by more than {TOLERANCE}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=2000)
    parser.add_argument("--recorded", type=Path, help="a real judge's Chat Completions replies, one a line")
    given = parser.parse_args()
    main(given.cases, given.recorded)
