"""Every change to the ledger's tables. Changes take turns under one lock, so rows become visible in `seq` order.

`sessions` is brought up to date with each batch. `sums` is only when enough rows are waiting, and reports add the rest.
"""

from collections.abc import Sequence
from functools import cached_property

import msgspec
from sqlalchemy import Connection, Executable, Select, bindparam, delete, func, select

from proxy.metering.flags import set_flags
from proxy.metering.measures import SPANS, SUMMED, row
from proxy.metering.rollups import add_to_sessions, add_to_sums
from proxy.metering.row import Row
from proxy.store.database import Database
from proxy.store.tables.ledger import ledger, progress, sessions, sums

UNSUMMED_ROWS = 1500  # about 10 ms of a report's time
REMOVE_ROWS = 500
_COLUMNS = ", ".join(f'"{name}"' for name in Row.__struct_fields__)
_INSERT = f"INSERT INTO ledger ({_COLUMNS}) {{}} ON CONFLICT (id) DO NOTHING"
_INSERT_TUPLES = _INSERT.format("VALUES {}")
_INSERT_JSON = _INSERT.format(f"SELECT {_COLUMNS} FROM json_populate_recordset(NULL::ledger, %s::json)")
_POSITION = select(progress.c.position).where(progress.c.name == bindparam("name"))
_LAST_SEQ = select(func.coalesce(func.max(row.seq), 0))
_NEW = (row.seq > bindparam("after")) & (row.seq <= bindparam("last"))  # both ends, so that planners use the index


class Books:
    def __init__(self, database: Database) -> None:
        self._database = database
        insert = database.insert(progress)
        self._save_position = insert.on_conflict_do_update(
            index_elements=["name"], set_={"position": insert.excluded.position}
        )

    def lock(self, connection: Connection) -> None:
        self._database.lock(connection, "ledger")

    def position(self, connection: Connection, name: str) -> int:
        return connection.scalar(_POSITION, {"name": name}) or 0

    def save_position(self, connection: Connection, name: str, position: int) -> None:
        connection.execute(self._save_position, {"name": name, "position": position})

    def drop_position(self, connection: Connection, name: str) -> None:
        connection.execute(delete(progress).where(progress.c.name == name))

    def add(self, connection: Connection, rows: Sequence[Row]) -> None:
        """The caller holds the lock. A row whose id is stored already changes nothing."""
        after = connection.scalar(_LAST_SEQ)
        if self._database.is_postgres:  # one parameter costs the driver far less than forty a row
            connection.exec_driver_sql(_INSERT_JSON, (msgspec.json.encode(rows).decode(),))
        else:
            self._database.insert_rows(connection, _INSERT_TUPLES, list(map(msgspec.structs.astuple, rows)))
        last = connection.scalar(_LAST_SEQ)
        for statement in self._after_insert:
            connection.execute(statement, {"after": after, "last": last})
        self._sum_up(connection, last, UNSUMMED_ROWS)

    def expire(self, connection: Connection, before: float) -> int:
        """Removes some of the rows older than `before`, and returns how many."""
        return self._remove(connection, select(row.seq).where(row.at < before).order_by(row.at))

    def forget(self, connection: Connection, session: str) -> int:
        """Removes some of a session's rows, and returns how many."""
        return self._remove(connection, select(row.seq).where(row.session == session))

    @cached_property
    def _after_insert(self) -> tuple[Executable, ...]:
        return set_flags(_NEW), add_to_sessions(self._database, _NEW)

    @cached_property
    def _add_to_sums(self) -> Executable:
        return add_to_sums(self._database, _NEW)

    def _sum_up(self, connection: Connection, last: int, at_least: int) -> None:
        after = self.position(connection, SUMMED)
        if last - after >= at_least:
            connection.execute(self._add_to_sums, {"after": after, "last": last})
            self.save_position(connection, SUMMED, last)

    def _remove(self, connection: Connection, seqs: Select[int]) -> int:
        self.lock(connection)
        found = connection.execute(seqs.add_columns(row.session, row.at).limit(REMOVE_ROWS)).all()
        if not found:
            return 0
        chosen, touched = row.seq.in_([each.seq for each in found]), {each.session for each in found} - {""}
        self._sum_up(connection, connection.scalar(_LAST_SEQ), 1)
        connection.execute(add_to_sums(self._database, chosen, sign=-1))
        for per_caller, spans in SPANS.items():
            for span in spans:
                starts = sums.c.start.in_({int(each.at) // span * span for each in found})
                level = (sums.c.span == span) & (sums.c.per_caller == int(per_caller))
                connection.execute(delete(sums).where(level, starts, sums.c.calls == 0))
        connection.execute(delete(ledger).where(chosen))
        connection.execute(delete(sessions).where(sessions.c.session.in_(touched)))
        connection.execute(add_to_sessions(self._database, row.session.in_(touched)))
        return len(found)
