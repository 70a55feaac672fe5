"""Every change to the ledger's tables. Each runs inside a transaction that holds `LOCK`."""

from collections.abc import Sequence

import msgspec
from sqlalchemy import Connection, delete, select

from proxy.metering.row import Row
from proxy.store.database import Database
from proxy.store.tables.ledger import ledger

LOCK = "ledger"
EXPIRE_ROWS = 1000
_COLUMNS = ", ".join(f'"{name}"' for name in Row.__struct_fields__)
_INSERT = f"INSERT INTO ledger ({_COLUMNS}) {{}} ON CONFLICT (id) DO NOTHING"
_INSERT_TUPLES = _INSERT.format(f"VALUES ({', '.join('?' * len(Row.__struct_fields__))})")
_INSERT_JSON = _INSERT.format(f"SELECT {_COLUMNS} FROM json_populate_recordset(NULL::ledger, %s::json)")


def add(database: Database, connection: Connection, rows: Sequence[Row]) -> None:
    if database.is_postgres:  # one parameter costs the driver far less than forty a row
        connection.exec_driver_sql(_INSERT_JSON, (msgspec.json.encode(rows).decode(),))
    else:
        connection.exec_driver_sql(_INSERT_TUPLES, list(map(msgspec.structs.astuple, rows)))


def expire(database: Database, connection: Connection, before: float) -> int:
    oldest = select(ledger.c.seq).where(ledger.c.at < before).limit(EXPIRE_ROWS)
    return connection.execute(delete(ledger).where(ledger.c.seq.in_(oldest))).rowcount


def forget(database: Database, connection: Connection, session: str) -> int:
    return connection.execute(delete(ledger).where(ledger.c.session == session)).rowcount
