"""The connection to SQLite or PostgreSQL. Work runs in threads, so the event loop never waits for it."""

import asyncio
import threading
import time
import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from itertools import chain
from typing import Any, TypeVar

import structlog
from sqlalchemy import URL, Connection, Engine, Table, create_engine, event, exc, func, make_url, select
from sqlalchemy.dialects import sqlite

from proxy.errors import SettingsError, StoreUnavailable
from proxy.settings import Settings
from proxy.store.watchdog import Watchdog

T = TypeVar("T")
THREADS = 8
ROWS_A_STATEMENT = (128, 32, 8, 2, 1)  # few sizes, so that each is compiled once
REST_SECONDS = 1.0  # after a failure, calls fail at once for this long, so that traffic does not queue on it
log = structlog.get_logger()


class Database:
    def __init__(self, settings: Settings) -> None:
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.engine = _engine(_url(settings))
        self.is_postgres = self.engine.dialect.name == "postgresql"
        self.shared = self.is_postgres or settings.workers > 1  # another process may serve the next step
        self.available = True
        self._failure = (0.0, "")
        self._writing = threading.Lock()  # SQLite's own waiting writers poll, and lose milliseconds
        self._retrying = threading.Lock()
        self._watchdog = Watchdog(self.engine)
        self._threads = ThreadPoolExecutor(THREADS, thread_name_prefix="database")

    async def read(self, work: Callable[[Connection], T]) -> T:
        return await self._in_thread(work, writes=False)

    async def write(self, work: Callable[[Connection], T]) -> T:
        """Runs `work` in one transaction."""
        return await self._in_thread(work, writes=True)

    def run(self, work: Callable[[Connection], T], *, writes: bool = False) -> T:
        """The blocking form of `read` and `write`. All three raise StoreUnavailable."""
        try:
            turn = self._writing if writes and not self.is_postgres else None
            with turn or nullcontext(), self._watchdog, self.engine.connect() as connection:
                if turn:
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                result = work(connection)
                connection.commit()
        except (exc.OperationalError, exc.InterfaceError, exc.InternalError, exc.TimeoutError) as error:
            cause = str(getattr(error, "orig", error)).partition("\n")[0]
            self._fail(cause)
            raise StoreUnavailable(cause) from None
        self.available = True
        return result

    async def watch(self) -> None:
        """The server calls this several times a second."""
        if self._watchdog.hang_up_if_silent():
            self._fail("it does not answer")

    def lock(self, connection: Connection, name: str) -> None:
        """Excludes other holders of `name` until the transaction ends. SQLite has only one writer anyway."""
        if self.is_postgres:
            connection.execute(select(func.pg_advisory_xact_lock(zlib.crc32(name.encode()))))

    def insert(self, table: Table) -> Any:
        """An INSERT that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
        if self.is_postgres:
            from sqlalchemy.dialects import postgresql

            return postgresql.insert(table)
        return sqlite.insert(table)

    def insert_rows(self, connection: Connection, statement: str, rows: Sequence[tuple[Any, ...]]) -> None:
        """`statement` has `{}` in place of its values.

        Many rows go in each statement, since the driver takes the GIL from the event loop again after every one.
        """
        marks = f"({', '.join(['%s' if self.is_postgres else '?'] * len(rows[0]))})"
        start = 0
        for size in ROWS_A_STATEMENT:
            while start + size <= len(rows):
                values = tuple(chain.from_iterable(rows[start : start + size]))
                connection.exec_driver_sql(statement.format(", ".join([marks] * size)), values)
                start += size

    def close(self) -> None:
        self._threads.shutdown()
        self.engine.dispose()

    async def _in_thread(self, work: Callable[[Connection], T], *, writes: bool) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, self._run_unless_down, work, writes)

    def _run_unless_down(self, work: Callable[[Connection], T], writes: bool) -> T:
        """While it is down, one call at a time tries again and the others fail at once."""
        if self.available:
            return self.run(work, writes=writes)
        failed_at, cause = self._failure
        if time.monotonic() - failed_at < REST_SECONDS or not self._retrying.acquire(blocking=False):
            raise StoreUnavailable(cause)
        try:
            return self.run(work, writes=writes)
        finally:
            self._retrying.release()

    def _fail(self, cause: str) -> None:
        if self.available:
            log.warning("database unavailable", cause=cause)
        self._failure, self.available = (time.monotonic(), cause), False


def _url(settings: Settings) -> URL:
    if settings.database_url is None:
        return URL.create("sqlite", database=str(settings.data_dir / "effortgate.db"))
    try:
        url = make_url(settings.database_url.get_secret_value())
    except (exc.ArgumentError, ValueError):
        raise SettingsError("database_url is not a URL such as postgresql://user:password@host/name") from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite" or not url.database:
        raise SettingsError("database_url must name a PostgreSQL database or an SQLite file")
    return url


def _engine(url: URL) -> Engine:
    if url.drivername == "sqlite":
        engine = create_engine(url, pool_size=THREADS, hide_parameters=True, connect_args={"timeout": 10})
        event.listen(engine, "connect", _tune_sqlite)
        return engine
    limits = {"connect_timeout": 3, "tcp_user_timeout": 5000, "client_encoding": "utf8"}
    try:
        return create_engine(url, pool_size=THREADS, hide_parameters=True, pool_pre_ping=True, connect_args=limits)
    except ImportError:
        raise SettingsError('PostgreSQL needs its driver: install effortgate with the "postgres" extra') from None


def _tune_sqlite(connection: Any, _record: object) -> None:
    # WAL without a sync at each commit survives kill -9, and lets readers work beside the writer.
    connection.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL")
