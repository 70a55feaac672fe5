"""Totals, breakdowns and series over time."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Literal

from msgspec import Struct
from sqlalchemy import Connection

from proxy.metering.ladder import Range
from proxy.metering.measures import DAY
from proxy.metering.reports.cells import Cell, Scope, Totals, read_cells, read_sums, total
from proxy.metering.reports.control import Comparison, compare
from proxy.metering.reports.savings import Estimator, Savings
from proxy.settings.effort import TIERS

Dimension = Literal["tier", "model", "day", "caller"]
OWN_CALLS = ("judge", "scorer")  # they have no tier, and are listed by kind among the tiers
TIER_ORDER = ("off", *TIERS, "none", *OWN_CALLS)


class Group(Struct):
    name: str
    totals: Totals


class Judging(Struct, kw_only=True):
    calls: int
    failed_calls: int
    cost: float | None
    mean_latency_ms: float | None
    mean_score: float | None
    acceptance_rate: float | None  # of the work that was accepted or rejected


class Summary(Struct, kw_only=True):
    totals: Totals
    tiers: list[Group]
    models: list[Group]
    failed_calls: int
    savings: Savings
    control: Comparison | None  # None: there is no control group
    judge: Judging


class Point(Struct, kw_only=True):
    start: int
    totals: Totals
    tiers: dict[str, int]  # answers at each tier
    net_saving: Range | None


def summary(connection: Connection, scope: Scope) -> Summary:
    cells = read_cells(connection, scope).get(0, [])
    controlled = scope.session is None and any(cell.arm == "control" for cell in cells)
    return Summary(
        totals=total(cells),
        tiers=_by_tier(cells),
        models=_dearest_first(_group(cells, lambda cell: cell.model)),
        failed_calls=sum(cell.totals.calls for cell in cells if cell.outcome == "error"),
        savings=Estimator(cells).savings(cells),
        control=compare(connection, scope) if controlled else None,
        judge=_judging(cells),
    )


def grouped(connection: Connection, scope: Scope, by: Dimension) -> list[Group]:
    """Days are in UTC."""
    if by == "tier":
        return _by_tier(read_cells(connection, scope).get(0, []))
    if by == "day":
        days = sorted(read_sums(connection, scope, [], DAY), key=lambda day: day[0])
        return [Group(f"{datetime.fromtimestamp(start, UTC):%Y-%m-%d}", totals) for (start,), totals in days]
    return _dearest_first([Group(name, totals) for (name,), totals in read_sums(connection, scope, [by])])


def series(connection: Connection, scope: Scope, step: int) -> list[Point]:
    """A point for each `step` seconds that had calls. A step that five minutes do not divide reads every row."""
    steps = read_cells(connection, scope, step)
    estimator = Estimator([cell for cells in steps.values() for cell in cells])
    return [
        Point(start=start, totals=total(cells), tiers=_tier_mix(cells), net_saving=estimator.savings(cells).net)
        for start, cells in sorted(steps.items())
    ]


def _group(cells: Sequence[Cell], name: Callable[[Cell], str]) -> list[Group]:
    groups: defaultdict[str, list[Cell]] = defaultdict(list)
    for cell in cells:
        groups[name(cell)].append(cell)
    return [Group(key, total(members)) for key, members in groups.items()]


def _by_tier(cells: Sequence[Cell]) -> list[Group]:
    groups = _group(cells, lambda cell: cell.kind if cell.kind in OWN_CALLS else cell.tier or "none")
    return sorted(groups, key=lambda group: TIER_ORDER.index(group.name) if group.name in TIER_ORDER else -1)


def _dearest_first(groups: list[Group]) -> list[Group]:
    return sorted(groups, key=lambda group: (-group.totals.priced_cost, -group.totals.calls, group.name))


def _tier_mix(cells: Sequence[Cell]) -> dict[str, int]:
    mix: Counter[str] = Counter()
    for cell in cells:
        if cell.kind == "answer":
            mix[cell.tier or "none"] += cell.totals.calls
    return dict(mix)


def _judging(cells: Sequence[Cell]) -> Judging:
    judged = [cell for cell in cells if cell.kind == "judge"]
    judge, everything = total(judged), total(cells)
    return Judging(
        calls=judge.calls,
        failed_calls=sum(cell.totals.calls for cell in judged if cell.outcome != "ok"),
        cost=judge.cost,
        mean_latency_ms=_share(judge.latency_ms, judge.calls),
        mean_score=_share(everything.verdict_score_sum, everything.verdict_scores),
        acceptance_rate=_share(everything.accepted, everything.accepted + everything.rejected),
    )


def _share(part: float, whole: float) -> float | None:
    return part / whole if whole else None
