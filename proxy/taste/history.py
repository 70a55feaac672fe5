"""The stored events, and this process's fold over them.

A writer takes the database's lock, catches up, decides and appends in one transaction. The fold takes in only what
has been committed, so a failed write leaves no trace in it.
"""

import asyncio
import threading
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeVar

from sqlalchemy import Connection, bindparam, insert, select

from proxy.store.database import Database
from proxy.store.tables.taste import taste_events as table
from proxy.taste.book import Book
from proxy.taste.events import EVENT, Event, event_id
from proxy.taste.registry import Registrations, Registry

T = TypeVar("T")
BATCH = 2000
LOCK = "taste"
_FROM = select(table.c.number, table.c.id, table.c.body).where(table.c.number >= bindparam("start"))
_PAGE = _FROM.order_by(table.c.number).limit(BATCH)
_NUMBERED = select(table.c.number, table.c.body).where(table.c.number.in_(bindparam("numbers", expanding=True)))
_HAS = select(table.c.number).where(table.c.id == bindparam("id"))
_APPEND = insert(table)


@dataclass(frozen=True)
class State:
    """Valid only during the call that it is passed to."""

    book: Book
    file: Registrations
    connection: Connection

    def has(self, event: Event) -> bool:
        return self.connection.scalar(_HAS, {"id": event_id(event)}) is not None

    def events(self, numbers: Collection[int]) -> dict[int, Event]:
        found: dict[int, Event] = {}
        wanted = iter(numbers)
        while batch := list(islice(wanted, BATCH)):
            rows = self.connection.execute(_NUMBERED, {"numbers": batch})
            found.update((number, EVENT.validate_json(body)) for number, body in rows)
        return found


class Fold:
    def __init__(self) -> None:
        self.book = Book()
        self._last_id: str | None = None

    def catch_up(self, connection: Connection) -> Book:
        while True:
            rows = connection.execute(_PAGE, {"start": self.book.length}).all()
            if self._last_id and not (rows and rows[0].id == self._last_id):
                self.book, self._last_id = Book(), None  # the database was restored from a backup
                continue
            for _, identity, body in rows[1:] if self._last_id else rows:
                self.book.apply(body)
                self._last_id = identity
            if len(rows) < BATCH:
                return self.book


class History:
    def __init__(self, database: Database, registry: Registry) -> None:
        self._database = database
        self._registry = registry
        self._fold = Fold()
        self._turn = asyncio.Lock()  # so that taste takes up one database thread, not all
        self._folding = threading.Lock()  # a cancelled caller's thread runs on

    async def read(self, look: Callable[[State], T]) -> T:
        async with self._turn:
            return await self._database.read(lambda connection: self._with_state(connection, look))

    async def write(self, decide: Callable[[State], tuple[Sequence[Event], T]]) -> T:
        """Appends all the events that `decide` returns, or none."""

        def decide_and_append(state: State) -> T:
            events, result = decide(state)
            if rows := [row(number, event) for number, event in enumerate(events, state.book.length + 1)]:
                state.connection.execute(_APPEND, rows)
            return result

        def write(connection: Connection) -> T:
            self._database.lock(connection, LOCK)
            return self._with_state(connection, decide_and_append)

        async with self._turn:
            return await self._database.write(write)

    def _with_state(self, connection: Connection, work: Callable[[State], T]) -> T:
        with self._folding:
            return work(State(self._fold.catch_up(connection), self._registry.current(), connection))


def row(number: int, event: Event) -> dict[str, Any]:
    columns = {"number": number, "id": event_id(event), "kind": event.kind, "domain": event.domain, "caller": event.by}
    return columns | {"body": event.model_dump_json()}
