"""Ranks candidates from pairwise scores. No I/O: the caller's `Play` does the judging, a round at a time."""

import math
import random
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from itertools import combinations
from statistics import fmean
from typing import NamedTuple

CLEAR_LEAD = 0.3  # on the 0-1 scale: about six letters
SHARED_ERROR = 0.5  # the part of a bout's mean error that is put down to the judge's mood in that bout
PRIOR_BOUTS = 0.5  # pulls a rating toward the mean, so that a lucky candidate with few bouts does not win
FIT_PASSES = 8


class Bout(NamedTuple):
    """One look at two candidates, `a` in slot A. `sample` tells repeated looks apart."""

    a: int
    b: int
    sample: int = 0


Scores = tuple[float, float]
Play = Callable[[Sequence[Bout]], Awaitable[Sequence[Scores]]]


def soft_win(score: float, other: float) -> float:
    """Bradley-Terry: the chance that `score` beats `other`."""
    return 1 / (1 + math.exp(other - score))


def ranking(scores: Sequence[float]) -> list[int]:
    """Indices, best first. The earlier candidate wins a tie."""
    return sorted(range(len(scores)), key=lambda index: -round(scores[index], 12))


def match_bouts(a: int, b: int, repeats: int) -> list[Bout]:
    """Every second repeat swaps the slots, which cancels position bias."""
    return [Bout(b, a, repeat // 2) if repeat % 2 else Bout(a, b, repeat // 2) for repeat in range(repeats)]


async def pivot_tournament(count: int, play: Play, *, pivots: int = 2, repeats: int = 2, seed: int = 0) -> list[float]:
    """The Probabilistic Pivot Tournament: each candidate's mean soft win. A pair that meets again keeps its result."""
    if count == 1:
        return [1.0]
    results: dict[tuple[int, int], float] = {}
    wins: list[list[float]] = [[] for _ in range(count)]

    async def hold(pairs: list[tuple[int, int]]) -> list[float]:
        new = {frozenset(pair): pair for pair in reversed(pairs) if pair not in results}.values()
        bouts = [bout for a, b in new for bout in match_bouts(a, b, repeats)]
        scored = dict(zip(bouts, await play(bouts), strict=True))
        for a, b in new:
            looks = [scored[bout] if bout.a == a else scored[bout][::-1] for bout in match_bouts(a, b, repeats)]
            results[a, b] = soft_win(fmean(look[0] for look in looks), fmean(look[1] for look in looks))
            results[b, a] = 1 - results[a, b]
        for a, b in pairs:
            wins[a].append(results[a, b])
            wins[b].append(results[b, a])
        return [fmean(own) for own in wins]

    leaders = ranking(await hold(_ring(range(count), random.Random(seed))))[:pivots]
    challenges = [(other, leader) for other in range(count) if other not in leaders for leader in leaders]
    return await hold(challenges + list(combinations(sorted(leaders), 2)))


async def adaptive_tournament(count: int, play: Play, *, bouts: int, seed: int = 0) -> list[float]:
    """Rings of ever fewer leaders, until one leads clearly or `bouts` are spent. The first ring is always played.

    In a ring everyone sits once in each slot, so position bias cancels. A score is the mean soft win that a
    candidate's rating gives it against all the others.
    """
    if count == 1:
        return [1.0]
    chance, met = random.Random(seed), Counter[tuple[int, int]]()
    played: dict[Bout, Scores] = {}
    field = list(range(count))
    while len(field) > 1:
        ring = [Bout(a, b, met[a, b]) for a, b in _ring(field, chance)]
        met.update((bout.a, bout.b) for bout in ring)
        played.update(zip(ring, await play(ring), strict=True))
        ratings = _ratings(count, played)
        close = [index for index in ranking(ratings) if max(ratings) - ratings[index] < CLEAR_LEAD]
        field = close[: _next_field(bouts - len(played), len(field))]
    return [fmean(soft_win(ratings[a], ratings[b]) for b in range(count) if b != a) for a in range(count)]


def adaptive_bouts(count: int, pivots: int = 2, repeats: int = 2) -> int:
    """Half of the fewest bouts that the pivot tournament can need, and one ring at least."""
    pivots = min(pivots, count)
    matches = max(0, count - 2 * pivots) + pivots * (count - pivots) + math.comb(pivots, 2)
    return max(count, matches * repeats // 2)


def _next_field(bouts_left: int, size: int) -> int:
    """Each ring takes about half of what is left, and the last takes the rest."""
    return max(0, min(size, bouts_left if bouts_left < 4 else max(2, round(bouts_left * 0.45))))


def _ring(field: Sequence[int], chance: random.Random) -> list[tuple[int, int]]:
    order = list(field)
    chance.shuffle(order)
    return list(zip(order, order[1:] + order[:1], strict=True))


def _ratings(count: int, played: dict[Bout, Scores]) -> list[float]:
    """Fits score = rating + the bout's mood. It uses the scores' levels too, which a win alone throws away."""
    looks = Counter(index for bout in played for index in (bout.a, bout.b))
    ratings = [fmean(score for scores in played.values() for score in scores)] * count
    for _ in range(FIT_PASSES):
        totals = [PRIOR_BOUTS * fmean(ratings)] * count
        for (a, b, _), (score_a, score_b) in played.items():
            mood = SHARED_ERROR * (score_a - ratings[a] + score_b - ratings[b]) / 2
            totals[a] += score_a - mood
            totals[b] += score_b - mood
        ratings = [total / (looks[index] + PRIOR_BOUTS) for index, total in enumerate(totals)]
    return ratings
