"""Fits the scorer, and calibrates it on sources that the fitted models have not seen."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

from proxy.effort.scorers.local import Head, Weights, content_scale, sentence_scale
from proxy.effort.scorers.reading import read
from training.corpus import FOLDS, HIGH, LOW, MAX, Row, framed, pasted
from training.instructions import DEMANDING, ROUTINE, sentences
from training.regression import Design, Vocabulary
from training.vectors import Matrix

MIN_PROMPTS = 4  # that hold a term, unless it has a word vector
HARD_FREEDOM, EXPERT_FREEDOM, SENTENCE_FREEDOM = 0.3, 1, 10
SHAPE_FREEDOM = 0.3
OWN_WEIGHTS = (6, 8, 16)  # by tier: short, hard prompts are rare in the public rows
MADE_WEIGHT = 0.7
TYPICAL_SOURCE = 400  # rows; a row of a larger source counts for less
# Under-thinking is the worse error, so a hard row weighs more, and the hardest most.
TIER_WEIGHTS = np.array([1, 1, 2.5])
# These are low only on their source's own scale: a first programming puzzle or a small bug still takes thought.
BARELY_LOW = ("leetcode", "swe-bench-verified")
TIERED_AS_A_SET = ("arena-hard",)  # its tiers only say which version of the set a prompt came from
# These are low because of their instruction. Their content would teach that science is easy.
LOW_BY_INSTRUCTION = ("scitldr", "csl")
# The routine head is sharpened and held back, since a false alarm sends hard work to low.
ROUTINE_SHARPNESS, ROUTINE_MARGIN = 1.5, 0.5
HIGH_FROM, MAX_FROM = 0.4, 0.4

Folds = frozenset[int]


class Trainer:
    def __init__(self, labelled: Sequence[Row], vectors: Mapping[str, Matrix]) -> None:
        self.rows = [*labelled, *pasted(1500), *framed(labelled, 1500)]
        self.readings = [read(row.prompt) for row in self.rows]
        self.tiers = np.array([row.tier for row in self.rows])
        self.folds = _folds([row.source for row in self.rows])
        self.real = np.array([not row.made for row in self.rows])
        self.importance = _importance(self.rows)
        self._sentences = sentences(labelled)
        self._fitted: dict[Folds, Weights] = {}

        bags = [reading.terms for reading in self.readings]
        sentence_bags = [sentence.terms for sentence in self._sentences]
        common = _common(bags[: len(labelled)], MIN_PROMPTS) | _common(sentence_bags, MIN_PROMPTS * 2)
        asking = {term for sentence in self._sentences if sentence.kind for term in sentence.terms}
        self._vocabulary = words = Vocabulary(sorted(common | asking | vectors.keys()), vectors)
        shape = np.array([reading.shape for reading in self.readings])
        self._usual = shape.mean(0)
        self.content = Design(
            words, words.matrix(bags, content_scale), shape - self._usual, SHAPE_FREEDOM / shape.std(0)
        )
        no_shape = np.zeros((len(sentence_bags), 0))
        self._asking = Design(words, words.matrix(sentence_bags, sentence_scale), no_shape, np.zeros(0))

    def calibrated(self, without: Folds = frozenset()) -> Weights:
        """Nothing in the result has seen the folds `without`, its calibration included."""
        rows, hard, expert = [], [], []
        for fold in sorted(set(range(len(FOLDS))) - without):
            unseen = np.flatnonzero((self.folds == fold) & self.real & (self.importance > 0))
            weights = self.fitted(without | {fold})
            rows.append(unseen)
            hard.append(self.content.log_odds(weights.hard)[unseen])
            expert.append(self.content.log_odds(weights.expert)[unseen])
        tiers, importance = self.tiers[np.concatenate(rows)], self.importance[np.concatenate(rows)]
        weights = self.fitted(without)
        return replace(
            weights,
            hard=_platt(weights.hard, np.concatenate(hard), tiers > LOW, importance),
            expert=_platt(weights.expert, np.concatenate(expert), tiers == MAX, importance * (tiers > LOW)),
        )

    def fitted(self, without: Folds) -> Weights:
        if without not in self._fitted:
            self._fitted[without] = self._fit(without)
        return self._fitted[without]

    def _fit(self, without: Folds) -> Weights:
        kinds = np.array([sentence.kind for sentence in self._sentences])
        emphasis = np.array([sentence.weight for sentence in self._sentences])
        emphasis *= ~np.isin(_folds([sentence.source for sentence in self._sentences]), list(without))
        routine = self._asking.fit(kinds == ROUTINE, emphasis, SENTENCE_FREEDOM)
        importance = self.importance * ~np.isin(self.folds, list(without))
        return Weights(
            vocabulary=self._vocabulary.terms,
            usual_shape=self._usual.tolist(),
            hard=self.content.fit(self.tiers >= HIGH, importance * TIER_WEIGHTS[self.tiers], HARD_FREEDOM),
            expert=self.content.fit(self.tiers == MAX, importance * (self.tiers >= HIGH), EXPERT_FREEDOM),
            routine=_rescaled(routine, ROUTINE_SHARPNESS, -ROUTINE_SHARPNESS * ROUTINE_MARGIN),
            demanding=self._asking.fit(kinds == DEMANDING, emphasis, SENTENCE_FREEDOM),
            high_from=HIGH_FROM,
            max_from=MAX_FROM,
        )


def _folds(sources: Sequence[str]) -> NDArray[np.int_]:
    fold_of = {source: fold for fold, members in enumerate(FOLDS) for source in members}
    return np.array([fold_of.get(source, -1) for source in sources])


def _common(bags: Sequence[set[str]], least: int) -> set[str]:
    return {term for term, count in Counter(term for bag in bags for term in bag).items() if count >= least}


def _importance(rows: Sequence[Row]) -> NDArray[np.float64]:
    sizes = Counter(row.source for row in rows if not row.made)

    def of(row: Row) -> float:
        if row.source in LOW_BY_INSTRUCTION:
            return 0
        if row.made:
            return MADE_WEIGHT
        if row.own:
            return OWN_WEIGHTS[row.tier]
        doubtful = row.source in TIERED_AS_A_SET or (row.tier == LOW and row.source in BARELY_LOW)
        return min(2.5, (TYPICAL_SOURCE / sizes[row.source]) ** 0.5) * (0.3 if doubtful else 1)

    return np.array([of(row) for row in rows])


def _platt(head: Head, log_odds: NDArray[np.float64], truth: NDArray[np.bool_], weights: NDArray[np.float64]) -> Head:
    line = LogisticRegression().fit(log_odds[:, None], truth, sample_weight=weights)
    return _rescaled(head, float(line.coef_[0, 0]), float(line.intercept_[0]))


def _rescaled(head: Head, slope: float, shift: float) -> Head:
    return Head(head.terms, head.step * slope, [weight * slope for weight in head.shape], head.bias * slope + shift)
