"""Notices a PostgreSQL that keeps its connections open and says nothing, for which libpq has no time-out."""

import os
import socket
import threading
import time
from contextlib import suppress
from typing import Any

from sqlalchemy import Engine, event

SILENT_SECONDS = 3  # with no answer to any query. The server asks something every second, so one slow query is not it
STUCK_SECONDS = 30  # for one query, such as behind the lock of a replica that froze


class Watchdog:
    """Each thread's work runs inside it, as a context manager."""

    def __init__(self, engine: Engine) -> None:
        self._sockets: dict[int, socket.socket] = {}
        self._began: dict[int, float] = {}
        self._answered_at = 0.0
        if engine.dialect.name == "postgresql":
            event.listen(engine, "connect", self._opened)
            event.listen(engine, "close", self._closed)

    def __enter__(self) -> None:
        self._began[threading.get_ident()] = time.monotonic()

    def __exit__(self, *_: object) -> None:
        self._began.pop(threading.get_ident(), None)
        self._answered_at = time.monotonic()

    def hang_up_if_silent(self) -> bool:
        """The queries that were waiting then fail, as they would had the database gone down."""
        now = time.monotonic()
        waited = now - min(list(self._began.values()), default=now)
        if not self._sockets or (waited < STUCK_SECONDS and min(waited, now - self._answered_at) < SILENT_SECONDS):
            return False
        for each in list(self._sockets.values()):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
        return True

    def _opened(self, connection: Any, _record: object) -> None:
        # A copy, since libpq may close its own at any moment, and the number then goes to some client's socket.
        self._sockets[id(connection)] = socket.socket(fileno=os.dup(connection.fileno()))

    def _closed(self, connection: Any, _record: object) -> None:
        if copy := self._sockets.pop(id(connection), None):
            copy.close()
