"""Sums of like calls, read from the longest spans that fit and from raw rows at the edges."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from typing import Any

from msgspec import Struct
from sqlalchemy import Connection, FromClause, Select, cast, func, select, union_all

from proxy.metering.measures import KEYS, MEASURES, SPANS, SUMMED, Expression, WholeSeconds, row
from proxy.store.tables.ledger import ledger, progress, sums


class Scope(Struct, frozen=True, kw_only=True):
    """Which calls a report covers. By default, all."""

    since: float | None = None
    caller: str | None = None
    session: str | None = None

    def of_rows(self) -> list[Expression]:
        named = [row[name] == value for name in ("caller", "session") if (value := getattr(self, name)) is not None]
        return named if self.since is None else [*named, row.at >= self.since]


class Totals(Struct):
    """The first fields are the measures, in their order."""

    calls: int = 0
    turns: int = 0
    estimated_calls: int = 0  # the provider gave no usage
    unpriced_calls: int = 0
    misses: int = 0  # cache misses that the proxy caused
    flagged: int = 0  # calls suspected of misrouting
    input_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    reasoning_tokens: int = 0
    missed_tokens: int = 0
    accepted: int = 0
    rejected: int = 0
    unverified: int = 0
    skipped: int = 0
    verdict_scores: int = 0
    verdict_score_sum: float = 0
    priced_cost: float = 0  # USD, of the calls whose price is known
    output_cost: float = 0
    reasoning_cost: float = 0
    miss_cost: float = 0
    latency_ms: float = 0
    output_squares: float = 0

    cost: float | None = None  # None: some call's price is unknown
    cache_hit_rate: float | None = None

    def __post_init__(self) -> None:
        self.cost = None if self.unpriced_calls else self.priced_cost
        self.cache_hit_rate = self.cached_tokens / self.input_tokens if self.input_tokens else None


class Cell(Struct):
    """Calls that are alike."""

    model: str
    kind: str
    outcome: str
    tier: str
    arm: str
    effort: str
    other_effort: str
    totals: Totals


_measures = attrgetter(*MEASURES)


def total(cells: Iterable[Cell]) -> Totals:
    return Totals(*map(sum, zip(*(_measures(cell.totals) for cell in cells), strict=True)))


def read_cells(connection: Connection, scope: Scope, step: int | None = None) -> dict[int, list[Cell]]:
    """By the start of each step of time; without a step, all under 0."""
    cells: defaultdict[int, list[Cell]] = defaultdict(list)
    for (model, kind, outcome, tier, arm, effort, other, *start), totals in read_sums(connection, scope, [*KEYS], step):
        cells[start[0] if start else 0].append(Cell(model, kind, outcome, tier, arm, effort, other, totals))
    return cells


def read_sums(
    connection: Connection, scope: Scope, keys: Sequence[str], step: int | None = None
) -> list[tuple[tuple[Any, ...], Totals]]:
    """Totals by `keys`, then by the start of each step of time. One statement, so no import falls between its parts."""
    names = [*keys, "start"] if step else list(keys)
    parts = union_all(*(_add_up(source, names) for source in _sources(scope, keys, step))).subquery()
    found = connection.execute(_add_up(parts, names)).all()
    return [(each[: len(names)], Totals(*each[len(names) :])) for each in found]


def _add_up(source: FromClause, keys: Sequence[str]) -> Select[Any]:
    groups = [source.c[name] for name in keys]
    totals = [cast(func.sum(source.c[name]), sums.c[name].type).label(name) for name in MEASURES]
    return select(*groups, *totals).group_by(*groups)


def _sources(scope: Scope, keys: Sequence[str], step: int | None) -> Iterator[FromClause]:
    per_caller = scope.caller is not None or "caller" in keys
    spans = [span for span in SPANS[per_caller] if not step or step % span == 0]
    if scope.session is not None or not spans:
        yield _raw(step, *scope.of_rows())
        return
    since, end = scope.since or 0, None
    for span in spans:
        start = math.ceil(since / span) * span
        if start != end:
            yield _summed(step, scope.caller, per_caller, span, start, end)
        end = start
    summed = func.coalesce(select(progress.c.position).where(progress.c.name == SUMMED).scalar_subquery(), 0)
    last = select(func.max(ledger.alias().c.seq)).scalar_subquery()
    own = Scope(caller=scope.caller).of_rows()
    # "+ 0" keeps each part on the index that suits it.
    yield _raw(step, row.seq > summed, row.seq <= last, row.at + 0 >= since, *own)
    if since != end:
        yield _raw(step, row.seq + 0 <= summed, row.at >= since, row.at < end, *own)


def _raw(step: int | None, *conditions: Expression) -> FromClause:
    second = WholeSeconds(row.at)
    columns = {"caller": row.caller, **KEYS, **MEASURES, "start": second - second % (step or 1)}
    return select(*(column.label(name) for name, column in columns.items())).where(*conditions).subquery()


def _summed(
    step: int | None, caller: str | None, per_caller: bool, span: int, start: int, end: int | None
) -> FromClause:
    cell = sums.c
    query = select(*(cell[name] for name in ("caller", *KEYS, *MEASURES)))
    query = query.add_columns((cell.start - cell.start % (step or 1)).label("start"))
    query = query.where(cell.span == span, cell.per_caller == int(per_caller), cell.start >= start)
    if end is not None:
        query = query.where(cell.start < end)
    return (query if caller is None else query.where(cell.caller == caller)).subquery()
