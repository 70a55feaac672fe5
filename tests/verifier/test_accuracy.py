import pytest

from proxy.verifier.accuracy import BestOf, Scored, auroc, measure
from proxy.verifier.results import SessionCheck, Stats


def scored(task, passed, score):
    return Scored(task, passed, SessionCheck("rejected", score, 0, 0.65, "done", {}, [], Stats()))


def test_auroc_counts_a_tie_as_half():
    assert auroc([0.9, 0.5], [0.5, 0.1]) == 0.875
    assert auroc([0.9], []) is None


def test_errors_and_best_of_n_match_a_count_on_paper():
    runs = [scored("a", True, 0.9), scored("a", False, 0.7), scored("b", True, 0.5), scored("b", False, 0.5)]
    accuracy = measure([*runs, scored("c", False, 0.1), scored("c", False, 0.2), scored("alone", True, 1)], 0.65)
    errors = next(errors for errors in accuracy.thresholds if errors.threshold == 0.65)
    assert (errors.false_accept_rate, errors.false_reject_rate) == (1 / 4, 1 / 3)
    assert accuracy.best_of == BestOf(3, 2, pytest.approx(1 / 3), 0.5, pytest.approx(2 / 3))
