"""History as JSON Lines, out and in. Both take the database itself, so they are for whoever runs the server."""

from collections.abc import Iterable
from typing import BinaryIO

from pydantic import ValidationError
from sqlalchemy import Connection, select

from proxy.errors import Refusal
from proxy.store.database import Database
from proxy.store.tables.taste import taste_events as table
from proxy.taste.checks import check
from proxy.taste.events import EVENT, Event, event_id
from proxy.taste.fields import explain
from proxy.taste.history import BATCH, LOCK, Fold, append


def export_events(database: Database, out: BinaryIO) -> int:
    def export(connection: Connection) -> int:
        # One statement sees one moment, so no ruling is cut in half.
        bodies = connection.scalars(select(table.c.body).order_by(table.c.number).execution_options(yield_per=BATCH))
        return sum(bool(out.write(f"{body}\n".encode())) for body in bodies)

    return database.run(export)


def import_events(database: Database, lines: Iterable[str]) -> tuple[int, int]:
    """Adds the events that history lacks, all or none. Returns how many were added, and how many were there."""
    parsed = [(place, _parse(place, line)) for place, line in enumerate(lines, 1) if line.strip()]
    identified = [(place, event_id(event), event) for place, event in parsed]
    fold = Fold()
    database.run(fold.catch_up)  # most of it before the lock, which other writers wait for

    def add(connection: Connection) -> int:
        database.lock(connection, LOCK)
        book = fold.catch_up(connection)
        length, known, new = book.length, set(connection.scalars(select(table.c.id))), []
        for place, identity, event in identified:
            if identity not in known:
                try:
                    check(book, event)
                except Refusal as refusal:
                    raise _fault(place, refusal.message) from None
                book.apply(event)
                known.add(identity)
                new.append(event)
        if book.claim:
            raise _fault(identified[-1][0], "The file ends in a claim without its resolution.")
        append(connection, length, new)
        return len(new)

    added = database.run(add, writes=True)
    return added, len(parsed) - added


def _parse(place: int, line: str) -> Event:
    try:
        return EVENT.validate_json(line)
    except ValidationError as error:
        raise _fault(place, f"{explain(error)}. Each line must be one event from `effortgate taste export`.") from None


def _fault(place: int, message: str) -> Refusal:
    return Refusal(400, "invalid_history", f"Line {place}: {message} Nothing was imported.")
