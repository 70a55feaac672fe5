"""The ledger: one row for each upstream call, and the roll-ups that reports read."""

from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, Table, Text

from proxy.store.tables.base import metadata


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
    Index("ix_ledger_session", "session", "turn"),
    sqlite_autoincrement=True,  # a seq is never used twice
)

spools = Table(
    "ledger_spools",
    metadata,
    Column("name", Text, primary_key=True),
    Column("position", BigInteger, nullable=False),  # bytes imported
)
