"""Values that expire: checkpoints, splices, caches, saved evidence."""

from sqlalchemy import Column, Double, LargeBinary, Table, Text

from proxy.store.tables.base import metadata

records = Table(
    "records",
    metadata,
    Column("key", Text, primary_key=True),  # "<kind>:<name>"
    Column("session", Text, nullable=False),  # so that a session can be forgotten
    Column("value", LargeBinary, nullable=False),
    Column("expires_at", Double, nullable=False, index=True),
)
