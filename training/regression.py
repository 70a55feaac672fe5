"""Logistic regression on terms, their word vectors and a prompt's shape, folded into one of the scorer's heads."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.sparse import csr_matrix
from scipy.special import expit

from proxy.effort.scorers.local import ZERO, Head
from training.vectors import DIMENSIONS, Matrix

ITERATIONS = 80


class Vocabulary:
    def __init__(self, terms: Sequence[str], vectors: Mapping[str, Matrix]) -> None:
        self.terms = list(terms)
        self.row = {term: row for row, term in enumerate(terms)}
        self.vectors = np.array([vectors.get(term, np.zeros(DIMENSIONS, np.float32)) for term in terms])

    def matrix(self, bags: Sequence[set[str]], scale: Callable[[set[str]], float]) -> csr_matrix:
        rows = [sorted(self.row[term] for term in bag if term in self.row) for bag in bags]
        sizes = [len(row) for row in rows]
        values = np.repeat(np.array([scale(bag) for bag in bags], np.float32), sizes)
        columns = [column for row in rows for column in row]
        return csr_matrix((values, columns, np.cumsum([0, *sizes])), shape=(len(bags), len(self.terms)))


class Design:
    """`shape` is centred. `shape_scale` sets how freely each of its columns is fitted."""

    def __init__(self, vocabulary: Vocabulary, terms: csr_matrix, shape: Matrix, shape_scale: Matrix) -> None:
        self.vocabulary = vocabulary
        self.terms = terms
        self.shape = shape
        self.shape_scale = shape_scale
        self.dense = np.hstack([terms @ vocabulary.vectors, shape * shape_scale]).astype(np.float32)

    def fit(self, targets: NDArray[np.floating], weights: NDArray[np.floating], freedom: float) -> Head:
        """Rows of weight nought are left out. `freedom` is the inverse of the L2 penalty."""
        kept = weights > 0
        sparse = self.terms[kept]
        seen = np.flatnonzero(sparse.getnnz(0))
        solution = _solve(sparse[:, seen], self.dense[kept], targets[kept], weights[kept], freedom)
        own, by_meaning, shape, bias = np.split(solution, np.cumsum([seen.size, DIMENSIONS, self.shape_scale.size]))
        terms = self.vocabulary.vectors @ by_meaning.astype(np.float32)
        terms[seen] += own
        step = float(np.abs(terms).max()) / (ZERO - 1)
        rounded = (np.round(terms / step) + ZERO).astype(np.uint8)
        return Head(rounded.tobytes(), step, (shape * self.shape_scale).tolist(), float(bias[0]))

    def log_odds(self, head: Head) -> NDArray[np.float64]:
        return self.terms @ term_weights(head) + self.shape @ np.array(head.shape) + head.bias


def term_weights(head: Head) -> NDArray[np.float64]:
    return (np.frombuffer(head.terms, np.uint8).astype(float) - ZERO) * head.step


def _solve(
    sparse: csr_matrix, dense: Matrix, targets: NDArray[np.floating], weights: NDArray[np.floating], freedom: float
) -> NDArray[np.float64]:
    width = sparse.shape[1]
    targets, weights = targets.astype(np.float32), weights.astype(np.float32)

    def loss(point: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        slopes = point[:-1].astype(np.float32)
        log_odds = sparse @ slopes[:width] + dense @ slopes[width:] + np.float32(point[-1])
        error = weights * (expit(log_odds) - targets)
        value = weights @ (np.logaddexp(0, log_odds) - targets * log_odds) + slopes @ slopes / (2 * freedom)
        gradient = np.concatenate([sparse.T @ error, error @ dense]) + slopes / freedom
        return float(value), np.append(gradient, error.sum()).astype(np.float64)

    start = np.zeros(width + dense.shape[1] + 1)
    return minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": ITERATIONS, "maxcor": 6}).x
