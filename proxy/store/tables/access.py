"""Effortgate's keys, what they have spent, and the counters behind every quota."""

from sqlalchemy import JSON, Column, Double, Integer, Table, Text

from proxy.store.tables.base import metadata

keys = Table(
    "keys",
    metadata,
    Column("id", Text, primary_key=True),
    Column("digest", Text, nullable=False, unique=True),  # SHA-256 of the key, which itself is never stored
    Column("name", Text, nullable=False),
    Column("role", Text, nullable=False),
    Column("domain", Text),
    Column("models", JSON, nullable=False),  # patterns; none allows every model
    Column("rate", Integer),  # requests a minute
    Column("budget", Double),  # USD a period
    Column("period", Text, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("revoked_at", Double),
)

# One row for each call that is under way or whose process died, then folded into `spending`.
reservations = Table(
    "reservations",
    metadata,
    Column("id", Text, primary_key=True),
    Column("key_id", Text, nullable=False, index=True),
    Column("usd", Double, nullable=False),
    Column("expires_at", Double, nullable=False),
)

spending = Table(
    "spending",
    metadata,
    Column("key_id", Text, primary_key=True),
    Column("period", Text, primary_key=True),  # "2027-01" or "2027-01-02", in UTC
    Column("usd", Double, nullable=False),
)

quota_slices = Table(
    "quota_slices",
    metadata,
    Column("scope", Text, primary_key=True),
    Column("ends_at", Double, primary_key=True),
    Column("amount", Double, nullable=False),
    Column("expires_at", Double, nullable=False, index=True),
)
