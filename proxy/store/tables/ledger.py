"""The ledger: one row for each upstream call, and the roll-ups that reports read."""

from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, PrimaryKeyConstraint, Table, Text, text

from proxy.store.tables.base import metadata

FLAGGED = text("flag IS NOT NULL")
CONTROLLED = text("control_calls > 0")


def _columns(kind: Any, names: str, *, nullable: bool = False) -> list[Column[Any]]:
    return [Column(name, kind, nullable=nullable) for name in names.split()]


# The columns of proxy.metering.row.Row, which explains them.
ledger = Table(
    "ledger",
    metadata,
    Column("seq", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),  # the order of import
    Column("id", Text, nullable=False, unique=True),
    Column("at", Double, nullable=False, index=True),
    *_columns(Text, "request_id caller session agent kind protocol upstream model"),
    *_columns(Integer, "turn step attempt status"),
    *_columns(Text, "tier effort baseline_effort planned_effort arm reason scorer score_reasons outcome verdict"),
    *_columns(Integer, "input_tokens cached_tokens cache_write_tokens output_tokens reasoning_tokens missed_tokens"),
    *_columns(Boolean, "estimated ends_turn"),
    *_columns(Double, "cost output_price miss_cost first_token_ms overhead_ms verdict_score", nullable=True),
    Column("latency_ms", Double, nullable=False),
    Column("score", Integer),
    Column("flag", Text),  # suspected misrouting, set at import
    Index("ix_ledger_session", "session", "turn"),
    Index("ix_ledger_flagged", "at", "caller", sqlite_where=FLAGGED, postgresql_where=FLAGGED),
    sqlite_autoincrement=True,  # a seq is never used twice
)

# How far work has got: bytes imported, by spool file, and the last seq that `sums` includes.
progress = Table(
    "ledger_progress",
    metadata,
    Column("name", Text, primary_key=True),
    Column("position", BigInteger, nullable=False),
)

# Like calls, added up over spans of time. proxy.metering.measures defines the columns.
sums = Table(
    "ledger_sums",
    metadata,
    *_columns(BigInteger, "span per_caller start"),
    *_columns(Text, "caller model kind outcome tier arm effort other_effort"),
    *_columns(BigInteger, "calls turns estimated_calls unpriced_calls misses flagged"),
    *_columns(BigInteger, "input_tokens cached_tokens cache_write_tokens output_tokens reasoning_tokens missed_tokens"),
    *_columns(BigInteger, "accepted rejected unverified skipped verdict_scores"),
    *_columns(Double, "priced_cost output_cost reasoning_cost miss_cost latency_ms verdict_score_sum output_squares"),
    PrimaryKeyConstraint(
        "span", "per_caller", "start", "caller", "model", "kind", "outcome", "tier", "arm", "effort", "other_effort"
    ),
    sqlite_with_rowid=False,
)

sessions = Table(
    "ledger_sessions",
    metadata,
    # In the order of code points, ids that start alike are neighbours.
    Column("session", Text().with_variant(Text(collation="C"), "postgresql"), nullable=False),
    *_columns(Text, "caller agent model"),
    *_columns(Double, "first_at last_at priced_cost"),
    *_columns(BigInteger, "calls turns unpriced_calls input_tokens cached_tokens output_tokens"),
    *_columns(BigInteger, "low_calls high_calls max_calls live_calls control_calls"),
    *_columns(BigInteger, "accepted rejected unverified skipped flagged"),
    PrimaryKeyConstraint("session", "caller"),
    # It holds all that the list filters by, so that a filter that matches nothing never reads the table.
    Index(
        "ix_ledger_sessions_recent",
        *("last_at", "session", "caller", "agent", "model", "low_calls", "high_calls", "max_calls"),
        *("accepted", "rejected", "unverified", "skipped", "flagged"),
    ),
    Index("ix_ledger_sessions_control", "last_at", sqlite_where=CONTROLLED, postgresql_where=CONTROLLED),
)
