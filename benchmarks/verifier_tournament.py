"""How often each tournament picks a correct candidate, and at what cost, before a simulated judge.

Each candidate is correct or not. The judge has a lasting opinion of each, which no repeat averages away. Every call
adds a bias toward slot A, a mood shared by both slots, a contrast with the opponent, and noise. It is
then rounded to a letter.
"""

import argparse
import asyncio
import random
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

from proxy.verifier.tournament import Bout, Scores, adaptive_bouts, adaptive_tournament, pivot_tournament, ranking

CRITERIA = 3
CORRECT, WRONG = 0.7, 0.45


@dataclass(frozen=True)
class Temperament:
    opinion: float  # standard deviations, on the 0-1 scale
    noise: float
    mood: float
    bias: float
    contrast: float = 0.0
    correct_share: float = 0.4


JUDGES = {
    "typical": Temperament(opinion=0.10, noise=0.15, mood=0.05, bias=0.10),
    "sharp": Temperament(opinion=0.05, noise=0.08, mood=0.03, bias=0.05),
    "biased": Temperament(opinion=0.10, noise=0.15, mood=0.05, bias=0.30),
    "relative": Temperament(opinion=0.10, noise=0.15, mood=0.20, bias=0.10, contrast=0.5),
    "rare correct": Temperament(opinion=0.10, noise=0.15, mood=0.05, bias=0.10, correct_share=0.1),
    "very noisy": Temperament(opinion=0.05, noise=0.35, mood=0.05, bias=0.10),
}


class SimulatedJudge:
    def __init__(self, temperament: Temperament, count: int, seed: int) -> None:
        self._temperament, self._chance = temperament, random.Random(seed)
        self.correct = [False] * count
        while len(set(self.correct)) == 1:  # else every choice would do equally well
            self.correct = [self._chance.random() < temperament.correct_share for _ in range(count)]
        self._opinions = [self._chance.gauss(CORRECT if ok else WRONG, temperament.opinion) for ok in self.correct]
        self.calls = 0

    async def play(self, bouts: Sequence[Bout]) -> list[Scores]:
        self.calls += len(bouts) * CRITERIA
        return [self._bout(self._opinions[bout.a], self._opinions[bout.b]) for bout in bouts]

    def _bout(self, a: float, b: float) -> Scores:
        mood = self._chance.gauss(0, self._temperament.mood)
        lean = (self._temperament.bias + self._temperament.contrast * (a - b)) / 2
        return self._score(a + mood + lean), self._score(b + mood - lean)

    def _score(self, level: float) -> float:
        seen = (self._chance.gauss(level, self._temperament.noise) for _ in range(CRITERIA))
        return fmean(round(min(1, max(0, score)) * 19) / 19 for score in seen)


async def trial(temperament: Temperament, count: int, seed: int) -> tuple[bool, bool, int, int]:
    """Both tournaments meet the same candidates and the same opinions."""
    first, second = SimulatedJudge(temperament, count, seed), SimulatedJudge(temperament, count, seed)
    pivot = await pivot_tournament(count, first.play, seed=seed + 1)
    adaptive = await adaptive_tournament(count, second.play, bouts=adaptive_bouts(count), seed=seed + 1)
    return first.correct[ranking(pivot)[0]], second.correct[ranking(adaptive)[0]], first.calls, second.calls


async def main(trials: int, seed: int) -> None:
    print("| Judge | N | Pivot correct | Adaptive correct | Difference, points (95%) | Pivot calls | Adaptive calls |")
    print("|---|---|---|---|---|---|---|")
    for name, temperament in JUDGES.items():
        for count in (5, 8, 16):
            results = [await trial(temperament, count, seed + 2 * number) for number in range(trials)]
            pivot, adaptive, pivot_calls, adaptive_calls = map(fmean, zip(*results, strict=True))
            margin = 196 * stdev(result[1] - result[0] for result in results) / trials**0.5
            print(
                f"| {name} | {count} | {pivot:.1%} | {adaptive:.1%} | {100 * (adaptive - pivot):+.1f} ± {margin:.1f} "
                f"| {pivot_calls:.0f} | {adaptive_calls:.0f} ({adaptive_calls / pivot_calls:.0%}) |"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=5000)
    parser.add_argument("--seed", type=int, default=1_000_000)
    given = parser.parse_args()
    asyncio.run(main(given.trials, given.seed))
