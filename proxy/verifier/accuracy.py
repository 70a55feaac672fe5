"""How well a judge's scores agree with known outcomes."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean

from msgspec import Struct

from proxy.verifier.results import SessionCheck

THRESHOLDS = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)


class Scored(Struct):
    task: str
    passed: bool
    check: SessionCheck


class Errors(Struct):
    threshold: float
    false_accepts: int
    false_accept_rate: float | None  # of the runs that failed
    false_rejects: int
    false_reject_rate: float | None  # of the runs that passed


class BestOf(Struct):
    tasks: int  # those with two or more scored runs
    runs_per_task: float
    pass_at_1: float
    best_of_n: float  # the run with the highest score; a tie is a random choice among the tied
    oracle: float


class Accuracy(Struct):
    passed: int
    failed: int
    auroc: float | None  # None unless some runs passed and some failed
    thresholds: list[Errors]
    best_of: BestOf | None


def measure(runs: Sequence[Scored], threshold: float) -> Accuracy:
    passed, failed = ([run.check for run in runs if run.passed is outcome] for outcome in (True, False))
    errors = [_errors(passed, failed, level) for level in sorted({threshold, *THRESHOLDS})]
    area = auroc([check.score for check in passed], [check.score for check in failed])
    return Accuracy(len(passed), len(failed), area, errors, _best_of(runs))


def auroc(good: Sequence[float], bad: Sequence[float]) -> float | None:
    """The chance that a good run outscores a bad one, with a tie as half."""
    if not good or not bad:
        return None
    ordered = sorted(round(score, 9) for score in bad)
    ranks = (bisect_left(ordered, round(score, 9)) + bisect_right(ordered, round(score, 9)) for score in good)
    return fmean(ranks) / 2 / len(bad)


def _errors(passed: Sequence[SessionCheck], failed: Sequence[SessionCheck], threshold: float) -> Errors:
    accepts = sum(check.verdict_at(threshold) == "accepted" for check in failed)
    rejects = sum(check.verdict_at(threshold) != "accepted" for check in passed)
    return Errors(
        threshold,
        accepts,
        accepts / len(failed) if failed else None,
        rejects,
        rejects / len(passed) if passed else None,
    )


def _best_of(runs: Iterable[Scored]) -> BestOf | None:
    by_task = defaultdict[str, list[Scored]](list)
    for run in runs:
        by_task[run.task].append(run)
    groups = [group for group in by_task.values() if len(group) > 1]
    if not groups:
        return None
    return BestOf(
        tasks=len(groups),
        runs_per_task=fmean(map(len, groups)),
        pass_at_1=fmean(fmean(run.passed for run in group) for group in groups),
        best_of_n=fmean(map(_chance_that_the_best_passed, groups)),
        oracle=fmean(any(run.passed for run in group) for group in groups),
    )


def _chance_that_the_best_passed(group: Sequence[Scored]) -> float:
    best = max(run.check.score for run in group)
    return fmean(run.passed for run in group if run.check.score > best - 1e-9)
