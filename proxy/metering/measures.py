"""What is added up from ledger rows, as SQL. The roll-ups and the reports on raw rows share these definitions."""

from typing import Any

from sqlalchemy import BigInteger, ColumnElement, Double, case, cast, func, literal
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from proxy.store.tables.ledger import ledger

Expression = ColumnElement[Any]
HOUR, DAY = 3600, 86_400
# Seconds that one row of `sums` covers, longest first, for everyone and per caller. Each divides the one before.
SPANS = {False: (16 * DAY, DAY, HOUR, 300), True: (16 * DAY, DAY, HOUR)}
SUMMED = "sums"  # the name in `progress` of the last seq that `sums` includes
row = ledger.c


class WholeSeconds(FunctionElement[int]):
    type = BigInteger()
    inherit_cache = True


@compiles(WholeSeconds)
def _whole_seconds(element: WholeSeconds, compiler: SQLCompiler, **options: Any) -> str:
    """PostgreSQL's cast rounds, and SQLite has no floor of its own."""
    floor = "floor" if compiler.dialect.name == "postgresql" else ""
    return f"CAST({floor}({compiler.process(element.clauses, **options)}) AS BIGINT)"


def _count(condition: Expression) -> Expression:
    return case((condition, 1), else_=0)


# What makes calls alike. `other_effort` is the road not taken: the client's, or ours where we only watched.
KEYS: dict[str, Expression] = {
    **{name: row[name] for name in ("model", "kind", "outcome", "tier", "arm", "effort")},
    "other_effort": case(
        ((row.arm == "shadow") | (row.arm == "control"), row.planned_effort), else_=row.baseline_effort
    ),
}

MEASURES: dict[str, Expression] = {
    "calls": literal(1),
    "turns": _count(row.ends_turn & (row.kind == "answer")),
    "estimated_calls": _count(row.estimated),
    "unpriced_calls": _count(row.cost.is_(None) & ((row.input_tokens > 0) | (row.output_tokens > 0))),
    "misses": _count(row.missed_tokens > 0),
    "flagged": _count(row.flag.is_not(None)),
    **{f"{kind}_tokens": row[f"{kind}_tokens"] for kind in ("input", "cached", "cache_write", "output", "reasoning")},
    "missed_tokens": row.missed_tokens,
    **{verdict: _count(row.verdict == verdict) for verdict in ("accepted", "rejected", "unverified", "skipped")},
    "verdict_scores": _count(row.verdict_score.is_not(None)),
    "verdict_score_sum": func.coalesce(row.verdict_score, 0.0),
    "priced_cost": func.coalesce(row.cost, 0.0),
    "output_cost": func.coalesce(row.output_price, 0.0) * row.output_tokens,
    "reasoning_cost": func.coalesce(row.output_price, 0.0) * row.reasoning_tokens,
    "miss_cost": func.coalesce(row.miss_cost, 0.0),
    "latency_ms": row.latency_ms,
    "output_squares": cast(row.output_tokens, Double) * row.output_tokens,
}

SESSION_MEASURES: dict[str, Expression] = {
    **{name: MEASURES[name] for name in ("calls", "turns", "priced_cost", "unpriced_calls", "flagged")},
    **{name: MEASURES[name] for name in ("input_tokens", "cached_tokens", "output_tokens")},
    **{name: MEASURES[name] for name in ("accepted", "rejected", "unverified", "skipped")},
    **{f"{tier}_calls": _count((row.tier == tier) & (row.kind == "answer")) for tier in ("low", "high", "max")},
    **{f"{arm}_calls": _count(row.arm == arm) for arm in ("live", "control")},
}
