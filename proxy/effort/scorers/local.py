"""The learned scorer: four logistic regressions over one vocabulary. `training/` makes its weights.

Two judge the content: is it more than easy, and if so, is it expert work? Two judge the outer sentences: is one a
routine instruction about the rest ("translate this"), and is one a demanding instruction ("find the bug")? A routine
instruction with no demanding one beside it makes the request easy, however hard the pasted material looks.
"""

from functools import cache
from importlib.resources import files
from math import tanh
from operator import mul, sub

from msgspec import Struct, msgpack

from proxy.effort.scorers.reading import TRAITS, Reading, read
from proxy.effort.scorers.score import HIGH_FROM, MAX_FROM, Score, tier_of

WEIGHTS = files(__package__) / "weights.msgpack"
ZERO = 128  # the byte that stands for a weight of nought
NOTABLE = 0.25  # log-odds that a trait must add to be given as a reason
SURE = 0.6  # below this chance for its likeliest tier, an estimate is unsure


class Head(Struct):
    terms: bytes  # one weight for each term of the vocabulary, in steps of `step`
    step: float
    shape: list[float]
    bias: float

    def weigh(self, rows: list[int]) -> float:
        return (sum(map(self.terms.__getitem__, rows)) - ZERO * len(rows)) * self.step


class Weights(Struct):
    vocabulary: list[str]
    usual_shape: list[float]
    hard: Head
    expert: Head
    routine: Head
    demanding: Head
    high_from: float  # the chance of "more than easy" at which the tier becomes high
    max_from: float  # the chance of "expert" at which it becomes max


class Estimate(Struct):
    hard: float  # the chance that the tier is high or max
    expert: float  # the chance that it is max
    score: Score

    @property
    def sure(self) -> bool:
        return max(1 - self.hard, self.hard - self.expert, self.expert) >= SURE


def content_scale(terms: set[str]) -> float:
    """Terms are averaged: each word decides much in a short request, and little in a long one."""
    return 4 / (len(terms) + 2)


def sentence_scale(terms: set[str]) -> float:
    return float((len(terms) + 2) ** -0.5)


def chance(log_odds: float) -> float:
    return (1 + tanh(log_odds / 2)) / 2


class LocalModel:
    def __init__(self, weights: Weights) -> None:
        self._weights = weights
        self._row = dict(zip(weights.vocabulary, range(len(weights.vocabulary)), strict=True))

    def estimate(self, text: str) -> Estimate:
        return self.judge(read(text))

    def judge(self, reading: Reading) -> Estimate:
        weights = self._weights
        rows, scale = self._rows(reading.terms), content_scale(reading.terms)
        unusual = list(map(sub, reading.shape, weights.usual_shape))
        wording = weights.hard.weigh(rows) * scale
        shape = list(map(mul, unusual, weights.hard.shape))
        expert_wording = weights.expert.weigh(rows) * scale
        routine = self.routine(reading)
        hard = chance(weights.hard.bias + wording + sum(shape)) * (1 - routine)
        expert = hard * chance(weights.expert.bias + expert_wording + sum(map(mul, unusual, weights.expert.shape)))
        value = self._value(hard, expert)
        if value < HIGH_FROM and routine > 0.5:
            reasons = ["a routine instruction about pasted material"]
        else:
            reasons = _reasons(value, wording, shape)
        if value >= MAX_FROM:
            reasons.insert(0, "resembles competition or expert work")
        return Estimate(hard, expert, Score(value, tier_of(value), "local", reasons or ["no clear sign"]))

    def routine(self, reading: Reading) -> float:
        """The chance that the prompt is a routine instruction with its material."""
        if not reading.sentences:
            return 0
        sentences = [(self._rows(terms), sentence_scale(terms)) for terms in reading.sentences]
        routine, demanding = (
            chance(head.bias + max(head.weigh(rows) * scale for rows, scale in sentences))
            for head in (self._weights.routine, self._weights.demanding)
        )
        return routine * (1 - demanding)

    def _rows(self, terms: set[str]) -> list[int]:
        return [row for row in map(self._row.get, terms) if row is not None]

    def _value(self, hard: float, expert: float) -> int:
        """Stretches the chances so that the learned thresholds fall on the scale's own."""
        high_from, max_from = self._weights.high_from, self._weights.max_from
        if hard < high_from:
            return int(HIGH_FROM * hard / high_from)
        if expert < max_from:
            return HIGH_FROM + round((MAX_FROM - 1 - HIGH_FROM) * (hard - high_from) / (1 - high_from))
        return MAX_FROM + round((100 - MAX_FROM) * (expert - max_from) / (1 - max_from))


def _reasons(value: int, wording: float, shape: list[float]) -> list[str]:
    """The traits that pushed towards the tier, strongest first."""
    traits = [(sum(shape[part]), easy, hard) for part, easy, hard in TRAITS]
    traits.append((wording, "everyday wording", "wording of multi-step work"))
    if value < HIGH_FROM:
        return [easy for push, easy, _ in sorted(traits) if push < -NOTABLE]
    return [hard for push, _, hard in sorted(traits, reverse=True) if push > NOTABLE]


@cache
def shipped_model() -> LocalModel:
    return LocalModel(msgpack.decode(WEIGHTS.read_bytes(), type=Weights))
