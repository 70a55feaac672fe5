"""The learned scorer: four logistic regressions over one vocabulary. `training/` makes its weights.

Two judge the content: is it more than easy, and if so, is it expert work? Two judge the outer sentences: is one a
routine instruction about the rest ("translate this"), and is one a demanding instruction ("find the bug")? A routine
instruction with no demanding one beside it makes the request easy, however hard the pasted material looks.
"""

from functools import cache
from importlib.resources import files
from math import tanh
from operator import itemgetter, mul, sub

from msgspec import Struct, msgpack

from proxy.effort.scorers.reading import TRAITS, Reading, read
from proxy.effort.scorers.score import HIGH_FROM, MAX_FROM, Score, tier_of

WEIGHTS = files(__package__) / "weights.msgpack"
ZERO = 128  # the byte that stands for a weight of nought
NOTABLE = 0.25  # log-odds that a trait must add to be given as a reason
SURE = 0.6  # below this chance for its likeliest tier, an estimate is unsure
# Under-thinking is the worse error, so low needs odds of three to two.
HARD_FROM = 0.4
EXPERT_FROM = 0.5
SURELY_HARD = 0.9  # max is dear, so it needs this chance of "hard" too
DEMAND = 4  # log-odds of "hard" that a demanding instruction adds


class Head(Struct):
    terms: bytes  # one weight for each term of the vocabulary, in steps of `step`
    step: float
    shape: list[float]
    bias: float

    def weigh(self, rows: list[int]) -> float:
        # Row 0 weighs nought. Picking it twice makes the result a tuple, however few the rows.
        return float(sum(itemgetter(0, 0, *rows)(self.terms)) - ZERO * (len(rows) + 2)) * self.step


class Weights(Struct):
    vocabulary: list[str]  # starts with "", which no text holds
    usual_shape: list[float]
    hard: Head
    expert: Head
    routine: Head
    demanding: Head


class Estimate(Struct):
    hard: float  # the chance that the tier is high or max
    sure: bool
    score: Score


def content_scale(terms: set[str]) -> float:
    """Each word decides much in a short request, and little in a long one."""
    return float(2 * (len(terms) + 2) ** -0.75)


def sentence_scale(terms: set[str]) -> float:
    return float((len(terms) + 2) ** -0.5)


def chance(log_odds: float) -> float:
    return (1 + tanh(log_odds / 2)) / 2


class LocalModel:
    def __init__(self, weights: Weights) -> None:
        self._weights = weights
        self._row = dict(zip(weights.vocabulary, range(len(weights.vocabulary)), strict=True)).get

    def estimate(self, text: str) -> Estimate:
        return self.judge(read(text))

    def judge(self, reading: Reading) -> Estimate:
        weights = self._weights
        rows, scale = [*filter(None, map(self._row, reading.terms))], content_scale(reading.terms)
        unusual = [*map(sub, reading.shape, weights.usual_shape)]
        wording = weights.hard.weigh(rows) * scale
        shape = [*map(mul, unusual, weights.hard.shape)]
        routine, demanding = self._instructions(reading.sentences) if reading.sentences else (0, 0)
        wording += DEMAND * demanding
        hard = chance(weights.hard.bias + wording + sum(shape)) * (1 - routine)
        # Each tier's chances are stretched over its own part of the scale.
        if hard < HARD_FROM:
            value, likeliest = int(HIGH_FROM * hard / HARD_FROM), 1 - hard
            reasons = ["a routine instruction about pasted material"] if routine > 0.5 else _reasons(wording, shape, -1)
        else:
            head, reasons = weights.expert, _reasons(wording, shape, 1)
            expert = hard * chance(head.bias + head.weigh(rows) * scale + sum(map(mul, unusual, head.shape)))
            likeliest = max(hard - expert, expert)
            if expert < EXPERT_FROM or hard < SURELY_HARD:
                value = HIGH_FROM + round((MAX_FROM - 1 - HIGH_FROM) * (hard - HARD_FROM) / (1 - HARD_FROM))
            else:
                value = MAX_FROM + round((100 - MAX_FROM) * (expert - EXPERT_FROM) / (1 - EXPERT_FROM))
                reasons.insert(0, "resembles competition or expert work")
        return Estimate(hard, likeliest >= SURE, Score(value, tier_of(value), "local", reasons or ["no clear sign"]))

    def _instructions(self, sentences: list[set[str]]) -> tuple[float, float]:
        """The chances that the prompt holds only a routine instruction, and that it holds a demanding one."""
        found = [([*filter(None, map(self._row, terms))], sentence_scale(terms)) for terms in sentences]

        def of_any(head: Head) -> float:
            return chance(head.bias + max([head.weigh(rows) * scale for rows, scale in found]))

        demanding = of_any(self._weights.demanding)
        return of_any(self._weights.routine) * (1 - demanding), demanding


def _reasons(wording: float, shape: list[float], direction: int) -> list[str]:
    """The traits that pushed the chance of "hard" up (1) or down (-1), strongest first."""
    pushes = [(sum(shape[part]) * direction, phrases) for part, phrases in TRAITS]
    pushes.append((wording * direction, ("everyday wording", "wording of multi-step work")))
    return [phrases[direction > 0] for push, phrases in sorted(pushes, reverse=True) if push > NOTABLE]


@cache
def shipped_model() -> LocalModel:
    return LocalModel(msgpack.decode(WEIGHTS.read_bytes(), type=Weights))
