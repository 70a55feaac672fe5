"""Fits the scorer, and calibrates it on sources that the fitted models have not seen."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from proxy.effort.scorers.local import DEMAND, Head, Weights, content_scale, sentence_scale
from proxy.effort.scorers.reading import read
from training.corpus import FOLDS, HIGH, LOW, LOW_BY_INSTRUCTION, MAX, Row, chained, framed, pasted
from training.instructions import DEMANDING, ROUTINE, sentences
from training.regression import Design, Vocabulary, term_weights
from training.vectors import Matrix

MIN_PROMPTS = 4  # that hold a term, unless it has a word vector
HARD_FREEDOM, EXPERT_FREEDOM, ROUTINE_FREEDOM, DEMANDING_FREEDOM = 0.5, 1, 100, 15
SHAPE_FREEDOM = 0.3
OWN_WEIGHTS = (6, 10, 16)  # by tier: short, hard prompts are rare in the public rows
MADE_WEIGHT = 1
PASTED_CONTENT_WEIGHT = 0.1  # more would teach the content heads that any long text is easy
TYPICAL_SOURCE = 400  # rows; a row of a larger source counts for less
TIER_WEIGHTS = np.array([1, 1, 2.5])  # under-thinking is worst on the hardest rows
HARDNESS = np.array([0, 0.92, 1])  # the target by tier: some rows labelled high are easy
# These are low only on their source's own scale: a first programming puzzle or a small bug still takes thought.
BARELY_LOW = ("leetcode", "swe-bench-verified")
TIERED_AS_A_SET = ("arena-hard",)  # its tiers only say which version of the set a prompt came from
NO_SENTENCE = -1000.0  # log-odds

Folds = frozenset[int]
Vector = NDArray[np.float64]


class Trainer:
    def __init__(self, labelled: Sequence[Row], vectors: Mapping[str, Matrix]) -> None:
        self.rows = [*labelled, *pasted(1500), *framed(labelled, 1500), *chained(labelled, 1000)]
        self.readings = [read(row.prompt) for row in self.rows]
        self.tiers = np.array([row.tier for row in self.rows])
        self.folds = np.array([row.fold for row in self.rows])
        self.importance = _importance(self.rows)
        self._content_importance = self.importance * [_content_share(row) for row in self.rows]
        self._sentences = sentences(labelled)
        self._fitted: dict[Folds, Weights] = {}

        bags = [reading.terms for reading in self.readings]
        sentence_bags = [sentence.terms for sentence in self._sentences]
        common = _common(bags[: len(labelled)], MIN_PROMPTS) | _common(sentence_bags, MIN_PROMPTS * 2)
        asking = {term for each in self._sentences if each.kind in (ROUTINE, DEMANDING) for term in each.terms}
        self._vocabulary = words = Vocabulary(["", *sorted(common | asking | vectors.keys())], vectors)
        shape = np.array([reading.shape for reading in self.readings])
        self._usual = shape.mean(0)
        self.content = Design(
            words, words.matrix(bags, content_scale), shape - self._usual, SHAPE_FREEDOM / shape.std(0)
        )
        no_shape = np.zeros((len(sentence_bags), 0))
        self._asking = Design(words, words.matrix(sentence_bags, sentence_scale), no_shape, np.zeros(0))
        self._outer = words.matrix([terms for each in self.readings for terms in each.sentences], sentence_scale)
        self._row_of_outer = np.repeat(np.arange(len(self.rows)), [len(each.sentences) for each in self.readings])

    def calibrated(self, without: Folds = frozenset()) -> Weights:
        """No regression in the result has seen the folds `without`, nor has its calibration."""
        log_odds = np.zeros((4, len(self.rows)))
        for fold in set(range(len(FOLDS))) - without:
            unseen = self.folds == fold
            log_odds[:, unseen] = self._log_odds(self._fit(without | {fold}))[:, unseen]
        importance = self.importance * ~np.isin(self.folds, list(without))
        hard, routine, demanding = _calibration(log_odds[:3], self.tiers > LOW, importance)
        [expert] = _calibration(log_odds[3:], self.tiers == MAX, importance * (self.tiers > LOW))
        weights = self._fit(without)
        return replace(
            weights,
            hard=_rescaled(weights.hard, *hard),
            routine=_rescaled(weights.routine, *routine),
            demanding=_rescaled(weights.demanding, *demanding),
            expert=_rescaled(weights.expert, *expert),
        )

    def _log_odds(self, weights: Weights) -> Vector:
        routine, demanding = np.full((2, len(self.rows)), NO_SENTENCE)
        for strongest, head in ((routine, weights.routine), (demanding, weights.demanding)):
            np.maximum.at(strongest, self._row_of_outer, self._outer @ term_weights(head) + head.bias)
        return np.array(
            [self.content.log_odds(weights.hard), routine, demanding, self.content.log_odds(weights.expert)]
        )

    def _fit(self, without: Folds) -> Weights:
        if without not in self._fitted:
            kinds = np.array([sentence.kind for sentence in self._sentences])
            emphasis = np.array([sentence.weight * (sentence.fold not in without) for sentence in self._sentences])
            importance = self._content_importance * ~np.isin(self.folds, list(without))
            self._fitted[without] = Weights(
                vocabulary=self._vocabulary.terms,
                usual_shape=self._usual.tolist(),
                hard=self.content.fit(HARDNESS[self.tiers], importance * TIER_WEIGHTS[self.tiers], HARD_FREEDOM),
                expert=self.content.fit(self.tiers == MAX, importance * (self.tiers >= HIGH), EXPERT_FREEDOM),
                routine=self._asking.fit(kinds == ROUTINE, emphasis, ROUTINE_FREEDOM),
                demanding=self._asking.fit(kinds == DEMANDING, emphasis, DEMANDING_FREEDOM),
            )
        return self._fitted[without]


def _common(bags: Sequence[set[str]], least: int) -> set[str]:
    return {term for term, count in Counter(term for bag in bags for term in bag).items() if count >= least}


def _importance(rows: Sequence[Row]) -> Vector:
    sizes = Counter(row.source for row in rows if not row.made)

    def of(row: Row) -> float:
        if row.made:
            return MADE_WEIGHT
        if row.own:
            return OWN_WEIGHTS[row.tier]
        doubtful = row.source in TIERED_AS_A_SET or (row.tier == LOW and row.source in BARELY_LOW)
        return float(min(2.5, (TYPICAL_SOURCE / sizes[row.source]) ** 0.5) * (0.3 if doubtful else 1))

    return np.array([of(row) for row in rows])


def _content_share(row: Row) -> float:
    return 0 if row.source in LOW_BY_INSTRUCTION else PASTED_CONTENT_WEIGHT if row.source == "own/instructions" else 1


def _calibration(log_odds: Vector, truth: NDArray[np.bool_], weights: Vector) -> Vector:
    """A slope and a shift for each head, fitted together through the formula that the scorer joins them by.

    Slopes have a floor: a fold's instructions are all new to its model, whereas most that people type are not.
    """

    def loss(point: Vector) -> float:
        slopes, shifts = point.reshape(-1, 2).T
        content, *instructions = log_odds * slopes[:, None] + shifts[:, None]
        routine, demanding = expit(instructions) if instructions else (0, 0)
        chance = expit(content + DEMAND * demanding) * (1 - routine * (1 - demanding))
        return float(-np.average(np.log(np.where(truth, chance, 1 - chance) + 1e-6), weights=weights))

    heads = len(log_odds)
    return minimize(loss, [1, 0] * heads, bounds=[(0.75, 3), (-6, 6)] * heads).x.reshape(-1, 2)


def _rescaled(head: Head, slope: float, shift: float) -> Head:
    slope, shift = round(float(slope), 3), round(float(shift), 3)
    return Head(head.terms, head.step * slope, [weight * slope for weight in head.shape], head.bias * slope + shift)
