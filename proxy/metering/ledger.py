"""The ledger's writer.

`append` never waits for the database, and what it wrote survives kill -9. Any process may import any spool at any time:
how far each has been read is stored in the transaction that stores its rows, and a row's id is stored only once.
"""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import BinaryIO

import structlog
from sqlalchemy import Connection

from proxy.errors import StoreUnavailable
from proxy.metering import spool
from proxy.metering.books import Books
from proxy.metering.measures import DAY
from proxy.metering.row import Row
from proxy.store.database import Database

BATCH_BYTES = 2**20  # about 1,400 rows: other writers wait some tens of milliseconds at most
ADOPT_SECONDS = 2.0  # how often an idle process looks for what others left
PROBE_SECONDS = 0.5
MAX_UNWRITTEN = 20_000  # calls that were under way when the disk filled
log = structlog.get_logger()


class Ledger:
    def __init__(self, database: Database, data_dir: Path) -> None:
        self._database = database
        # A command run without the server's database_url must not carry off the server's rows.
        self._folder = data_dir / "spool" / database.engine.dialect.name
        self._spool = spool.Spool(self._folder)
        self._unwritten: deque[bytes] = deque(maxlen=MAX_UNWRITTEN)
        self._failed_at: float | None = None
        self._import_at = 0.0
        self._imported: dict[str, int] = {}
        self._importing = asyncio.Lock()
        self._books = Books(database)

    def append(self, row: Row) -> None:
        """Raises OSError if the row is not safe on disk. It is then kept in memory, and written when there is room."""
        line = spool.encode(row)
        self._import_at = 0.0
        try:
            self._spool.write(line)
        except OSError as error:
            if self._failed_at is None:
                log.error("ledger spool unwritable", cause=error.strerror)
            self._failed_at = time.monotonic()
            self._unwritten.append(line)
            raise

    @property
    def writable(self) -> bool:
        if self._failed_at is not None and time.monotonic() - self._failed_at >= PROBE_SECONDS:
            self._recover()
        return self._failed_at is None

    async def flush(self) -> None:
        """Imports everything appended so far. Raises StoreUnavailable, and then loses nothing."""
        async with self._importing:
            if self.writable:
                self._spool.rotate_if_due()
            if time.monotonic() < self._import_at:
                return
            self._import_at = time.monotonic() + ADOPT_SECONDS
            try:
                await self._import_all(adopt=True)
            except (StoreUnavailable, asyncio.CancelledError):
                self._import_at = 0.0
                raise

    async def catch_up(self) -> None:
        """For readers: imports what running or killed servers have spooled, and leaves their files alone."""
        async with self._importing:
            await self._import_all(adopt=False)

    async def sweep(self, days: int) -> None:
        """Deletes rows older than `days`."""
        await self._remove_all(partial(self._books.expire, before=time.time() - days * DAY))

    async def forget(self, session: str) -> int:
        """Deletes a session's rows, and returns how many there were."""
        await self.catch_up()
        return await self._remove_all(partial(self._books.forget, session=session))

    async def close(self) -> None:
        """What the database cannot take now stays in the spool for the next start."""
        if self._failed_at is not None:
            self._recover()
        self._spool.close()
        self._import_at = 0.0
        with contextlib.suppress(StoreUnavailable):
            await self.flush()

    async def _remove_all(self, remove_some: Callable[[Connection], int]) -> int:
        """In transactions too short to hold up other writers."""
        removed = 0
        while count := await self._database.write(remove_some):
            removed += count
            await asyncio.sleep(0.02)  # SQLite's waiting writers poll, and need a gap to get in
        return removed

    def _recover(self) -> None:
        try:
            self._spool.probe()
            while self._unwritten:
                self._spool.write(self._unwritten[0])
                self._unwritten.popleft()
        except OSError:
            self._failed_at = time.monotonic()
            self._spool.rotate()  # once imported it is deleted, which may be the room that is needed
        else:
            self._failed_at, self._import_at = None, 0.0
            log.info("ledger spool writable again")

    async def _import_all(self, *, adopt: bool) -> None:
        paths = sorted(self._folder.glob(f"*{spool.SUFFIX}"))
        self._imported = {path.name: self._imported.get(path.name, 0) for path in paths}
        for path in paths:
            try:
                await self._import(path, adopt=adopt)
            except FileNotFoundError:
                continue  # another process has finished it
            except OSError as error:
                log.error("ledger spool unreadable", file=path.name, cause=error.strerror)

    async def _import(self, path: Path, *, adopt: bool) -> None:
        with path.open("rb") as file:
            finished = adopt and spool.is_finished(file)
            end = path.stat().st_size
            while self._imported[path.name] < end:
                position = await self._database.write(partial(self._import_batch, path.name, file))
                if position == self._imported[path.name]:
                    break  # only a torn line is left
                self._imported[path.name] = position
        if finished:
            path.unlink()
            if end:
                await self._database.write(partial(self._books.drop_position, name=path.name))

    def _import_batch(self, name: str, file: BinaryIO, connection: Connection) -> int:
        self._books.lock(connection)
        start = self._books.position(connection, name)
        rows, end = spool.read(file, start, BATCH_BYTES)
        if rows:
            self._books.add(connection, rows)
        if end > start:
            self._books.save_position(connection, name, end)
        return end
