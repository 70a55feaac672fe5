"""Values that expire, written in batches. A key names its owner, so that no caller reaches another's."""

import asyncio
import time
from collections.abc import Collection

from sqlalchemy import Connection, bindparam, delete, select, update

from proxy.store.database import Database
from proxy.store.tables.records import records

DAY = 86_400
FOREVER = 1e12
MAX_PENDING = 50_000  # while the database is down, the oldest unsaved records give way
BATCH = 500
_SELECT = select(records.c.key, records.c.value).where(
    records.c.key.in_(bindparam("keys", expanding=True)), records.c.expires_at > bindparam("now")
)
_UPSERT = (
    "INSERT INTO records (key, session, value, expires_at) VALUES {} ON CONFLICT (key) DO UPDATE"
    " SET session = excluded.session, value = excluded.value, expires_at = excluded.expires_at"
)
Record = tuple[str, str, bytes, float]


class Records:
    def __init__(self, database: Database) -> None:
        self.database = database
        self._pending: dict[str, Record] = {}
        self._flushing = asyncio.Lock()

    def put(self, key: str, value: bytes, seconds: float, session: str = "") -> None:
        """Readable here at once, and stored by the next `flush`, which the server calls several times a second."""
        if len(self._pending) >= MAX_PENDING:
            del self._pending[next(iter(self._pending))]
        self._pending[key] = key, session, value, time.time() + seconds

    async def flush(self) -> None:
        """Returns once everything put before it is stored. Callers that wait together share one transaction."""
        async with self._flushing:
            if rows := sorted(self._pending.values()):  # replicas then lock rows in one order
                await self.database.write(lambda connection: self.database.insert_rows(connection, _UPSERT, rows))
                for row in rows:
                    if self._pending.get(row[0]) is row:
                        del self._pending[row[0]]

    async def get(self, key: str) -> bytes | None:
        return (await self.get_many([key])).get(key)

    async def get_many(self, keys: Collection[str]) -> dict[str, bytes]:
        now = time.time()
        unsaved = [self._pending[key] for key in keys if key in self._pending]
        found = {key: value for key, _, value, expires_at in unsaved if expires_at > now}
        wanted = [key for key in keys if key not in self._pending]

        def read(connection: Connection) -> None:
            for start in range(0, len(wanted), BATCH):
                rows = connection.execute(_SELECT, {"keys": wanted[start : start + BATCH], "now": now})
                found.update((row.key, row.value) for row in rows)

        if wanted:
            await self.database.read(read)
        return found

    async def extend(self, keys: Collection[str], seconds: float) -> None:
        renew = update(records).where(records.c.key.in_(keys)).values(expires_at=time.time() + seconds)
        await self.database.write(lambda connection: connection.execute(renew))

    async def take(self, key: str) -> bytes | None:
        """Deletes a record and returns it, to one caller only."""
        await self.flush()
        statement = delete(records).where(records.c.key == key, records.c.expires_at > time.time())
        value: bytes | None = await self.database.write(lambda db: db.scalar(statement.returning(records.c.value)))
        return value

    async def forget(self, session: str) -> int:
        await self.flush()
        statement = delete(records).where(records.c.session == session)
        return await self.database.write(lambda connection: connection.execute(statement).rowcount)

    async def sweep(self) -> None:
        """Deletes what has expired, in transactions too short to hold up other writers."""
        expired = select(records.c.key).where(records.c.expires_at < time.time()).limit(BATCH * 4)
        statement = delete(records).where(records.c.key.in_(expired))
        while await self.database.write(lambda connection: connection.execute(statement).rowcount):
            pass
