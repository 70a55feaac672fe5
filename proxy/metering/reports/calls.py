"""Single ledger rows."""

from collections.abc import Iterator
from typing import Any

from sqlalchemy import Connection, Select, select

from proxy.metering.measures import row
from proxy.metering.reports.cells import Scope
from proxy.metering.row import Row
from proxy.store.tables.ledger import FLAGGED

FETCH_ROWS = 2000


class Call(Row, kw_only=True):
    flag: str | None = None  # a key of FLAGS


def session_calls(
    connection: Connection, session: str, caller: str | None = None, *, limit: int = 2000, offset: int = 0
) -> list[Call]:
    """In the order of turns, then of time."""
    query = _select(Scope(session=session, caller=caller)).order_by(row.turn, row.at, row.id)
    return list(_read(connection, query.limit(limit).offset(offset)))


def flagged_calls(connection: Connection, scope: Scope, *, limit: int = 10) -> list[Call]:
    """The latest calls suspected of misrouting."""
    return list(_read(connection, _select(scope).where(FLAGGED).order_by(row.at.desc()).limit(limit)))


def all_calls(connection: Connection, scope: Scope) -> Iterator[Call]:
    """Oldest first, a few in memory at a time."""
    return _read(connection, _select(scope).order_by(row.at).execution_options(yield_per=FETCH_ROWS))


def _select(scope: Scope) -> Select[Any]:
    return select(*(row[name] for name in Call.__struct_fields__)).where(*scope.of_rows())


def _read(connection: Connection, query: Select[Any]) -> Iterator[Call]:
    return (Call(**dict(zip(Call.__struct_fields__, each, strict=True))) for each in connection.execute(query))
