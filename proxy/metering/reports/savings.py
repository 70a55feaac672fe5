"""What the proxy saved, against what the client would have sent. docs/metering.md gives the method.

Only output is re-estimated. A change in the number of steps that a task takes shows in the control group alone.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Literal

from msgspec import Struct

from proxy.metering.ladder import Gain, Range, published_gain
from proxy.metering.reports.cells import Cell, Totals, total
from proxy.metering.row import DELIVERED

Method = Literal["unchanged", "measured", "published", "mixed", "not enough data"]
MIN_CALLS = 10  # published ratios are averages, and say little of a handful of calls
MIN_TURNS = 30  # on each side of a measured ratio
Z = 2.0  # 95% at that many
WATCHED = ("shadow", "control")
Likeness = tuple[str, str, str, str]  # model, tier, effort, other effort


class Savings(Struct, kw_only=True):
    """USD. A saving is positive; a cost is positive too, and `net` subtracts it. None: not known."""

    method: Method
    changed_calls: int  # ran at another effort than the client would have had
    left_out_calls: int  # of those, the ones with no basis for an estimate
    output_tokens: Range | None  # saved, less added
    lowered: Range | None  # saved where effort was lowered
    raised: Range | None  # the cost where it was raised
    miss_cost: float | None
    scorer_cost: float | None
    effort: Range | None  # lowered, less raised, misses and the scorer
    judge_cost: float | None
    draft_cost: float | None  # rejected drafts and losing candidates
    gate_cost: float | None  # the judge and the drafts
    net: Range | None  # effort, less the gate
    shadow: Range | None  # what the calls in shadow mode would have saved, before misses


class _Change(Struct):
    cell: Cell
    gain: Gain | None
    measured: bool = False


class Estimator:
    """Learns its ratios from all of a report's cells, and then prices any part of them."""

    def __init__(self, cells: Sequence[Cell]) -> None:
        self._measured = _measured_gains(cells)
        changes = self._changes(cells)
        covered = sum(change.cell.totals.calls for change in changes if change.gain)
        left_out = sum(change.cell.totals.calls for change in changes if not change.gain)
        self._enough = bool(cells) and (not changes or covered >= max(MIN_CALLS, left_out))

    def savings(self, cells: Sequence[Cell]) -> Savings:
        changes = self._changes(cells)
        priced = self._enough and not any(each.gain and each.cell.totals.unpriced_calls for each in changes)
        amounts = [_usd(each.gain, each.cell.totals) for each in changes if each.gain]
        lowered = sum((amount for amount in amounts if amount.low + amount.high > 0), Range())
        raised = -sum((amount for amount in amounts if amount.low + amount.high <= 0), Range())
        miss_cost, scorer_cost = _miss_cost(cells), _cost(cells, "scorer")
        gate_cost = _cost(cells, "judge", "draft", "candidate")
        effort = _less(lowered + -raised if priced else None, miss_cost, scorer_cost)
        tokens = (_tokens(each.gain, each.cell.totals) for each in changes if each.gain)
        return Savings(
            method=self._method(changes),
            changed_calls=sum(each.cell.totals.calls for each in changes),
            left_out_calls=sum(each.cell.totals.calls for each in changes if not each.gain),
            output_tokens=sum(tokens, Range()) if self._enough else None,
            lowered=lowered if priced else None,
            raised=raised if priced else None,
            miss_cost=miss_cost,
            scorer_cost=scorer_cost,
            effort=effort,
            judge_cost=_cost(cells, "judge"),
            draft_cost=_cost(cells, "draft", "candidate"),
            gate_cost=gate_cost,
            net=_less(effort, gate_cost),
            shadow=_shadow_saving(cells),
        )

    def _changes(self, cells: Sequence[Cell]) -> list[_Change]:
        changes = []
        for cell in cells:
            if _is_delivered(cell) and cell.arm not in WATCHED and cell.effort != cell.other_effort:
                measured = self._measured.get(_likeness(cell)) if _is_routed_answer(cell) else None
                changes.append(
                    _Change(cell, measured or published_gain(cell.effort, cell.other_effort), bool(measured))
                )
        return changes

    def _method(self, changes: Sequence[_Change]) -> Method:
        kinds = {change.measured for change in changes if change.gain}
        if not self._enough:
            return "not enough data"
        if len(kinds) == 1:
            return "measured" if kinds == {True} else "published"
        return "mixed" if kinds else "unchanged"


def _is_delivered(cell: Cell) -> bool:
    return cell.kind in DELIVERED and cell.outcome == "ok"


def _is_routed_answer(cell: Cell) -> bool:
    return cell.arm == "live" and cell.kind == "answer"


def _likeness(cell: Cell) -> Likeness:
    return cell.model, cell.tier, cell.effort, cell.other_effort


def _measured_gains(cells: Sequence[Cell]) -> dict[Likeness, Gain]:
    """Compares routed answers with those of the same model and tier that were left at the client's effort."""
    routed: defaultdict[Likeness, list[Cell]] = defaultdict(list)
    left: defaultdict[Likeness, list[Cell]] = defaultdict(list)
    for cell in filter(_is_delivered, cells):
        if _is_routed_answer(cell):
            routed[_likeness(cell)].append(cell)
        elif cell.arm in WATCHED and cell.kind == "answer":
            left[cell.model, cell.tier, cell.other_effort, cell.effort].append(cell)
    gains = {like: _ratio(total(routed[like]), total(left[like])) for like in routed.keys() & left.keys()}
    return {like: gain for like, gain in gains.items() if gain}


def _ratio(routed: Totals, left: Totals) -> Gain | None:
    if min(routed.turns, left.turns) < MIN_TURNS or not routed.output_tokens or not left.output_tokens:
        return None
    ratio = (left.output_tokens / left.calls) / (routed.output_tokens / routed.calls)
    margin = math.exp(Z * math.sqrt(_relative_variance(routed) + _relative_variance(left)))
    return Gain(((0, ratio / margin - 1), (0, ratio * margin - 1)))


def _relative_variance(totals: Totals) -> float:
    """Of the mean output. The steps of a turn are not independent, so a turn counts as one observation."""
    return max(totals.output_squares * totals.calls / totals.output_tokens**2 - 1, 0) / (totals.turns - 1)


def _usd(gain: Gain, totals: Totals) -> Range:
    return gain.of(totals.reasoning_cost, totals.output_cost)


def _tokens(gain: Gain, totals: Totals) -> Range:
    return gain.of(totals.reasoning_tokens, totals.output_tokens)


def _known(cells: Sequence[Cell], amount: Callable[[Totals], float]) -> float | None:
    return None if any(cell.totals.unpriced_calls for cell in cells) else sum(amount(cell.totals) for cell in cells)


def _cost(cells: Sequence[Cell], *kinds: str) -> float | None:
    return _known([cell for cell in cells if cell.kind in kinds], lambda totals: totals.priced_cost)


def _miss_cost(cells: Sequence[Cell]) -> float | None:
    return _known([cell for cell in cells if cell.totals.misses], lambda totals: totals.miss_cost)


def _less(saving: Range | None, *costs: float | None) -> Range | None:
    return None if saving is None or None in costs else saving - sum(cost or 0 for cost in costs)


def _shadow_saving(cells: Sequence[Cell]) -> Range | None:
    watched = [cell for cell in cells if cell.arm == "shadow" and _is_delivered(cell)]
    known = [(gain, cell.totals) for cell in watched if (gain := published_gain(cell.effort, cell.other_effort))]
    if sum(totals.calls for _, totals in known) < MIN_CALLS or any(totals.unpriced_calls for _, totals in known):
        return None
    return -sum((_usd(gain, totals) for gain, totals in known), Range())
