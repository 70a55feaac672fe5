"""The taste loop's history. Rows are only ever added."""

from sqlalchemy import BigInteger, Column, Table, Text

from proxy.store.tables.base import metadata

taste_events = Table(
    "taste_events",
    metadata,
    Column("number", BigInteger, primary_key=True, autoincrement=False),  # from 1, without gaps, in commit order
    Column("id", Text, nullable=False, unique=True),
    Column("kind", Text, nullable=False),
    Column("domain", Text, nullable=False),
    Column("caller", Text, nullable=False),
    Column("body", Text, nullable=False),  # the whole event, as `taste export` writes it
)
