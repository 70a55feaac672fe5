"""History as JSON Lines, out and in. Both take the database itself, so they are for whoever runs the server."""

from collections.abc import Sequence
from typing import Any, BinaryIO

from pydantic import ValidationError
from sqlalchemy import Connection, func, insert, select

from proxy.errors import Refusal
from proxy.store.database import Database
from proxy.store.tables.taste import taste_events as table
from proxy.taste.checks import check
from proxy.taste.events import EVENT, Event
from proxy.taste.fields import explain
from proxy.taste.history import BATCH, LOCK, Fold, row


def export_events(database: Database, out: BinaryIO) -> int:
    def export(connection: Connection) -> int:
        # One statement sees one moment, so no ruling is cut in half.
        bodies = connection.scalars(select(table.c.body).order_by(table.c.number).execution_options(yield_per=BATCH))
        return sum(bool(out.write(f"{body}\n".encode())) for body in bodies)

    return database.run(export)


def import_events(database: Database, lines: Sequence[str]) -> tuple[int, int]:
    """Adds the events that history lacks, all or none. Returns how many were added, and how many were there."""
    # Checking is the slow part, so it is done before the lock, and again only if history has moved since.
    checked = database.run(lambda connection: _new_rows(connection, lines))

    def add(connection: Connection) -> int:
        database.lock(connection, LOCK)
        length, rows = checked
        if length != (connection.scalar(select(func.max(table.c.number))) or 0):
            _, rows = _new_rows(connection, lines)
        for start in range(0, len(rows), BATCH):
            connection.execute(insert(table), rows[start : start + BATCH])
        return len(rows)

    added = database.run(add, writes=True)
    return added, sum(bool(line.strip()) for line in lines) - added


def _new_rows(connection: Connection, lines: Sequence[str]) -> tuple[int, list[dict[str, Any]]]:
    """The length of the history that they were checked against, and the rows that continue it."""
    book, rows = Fold().catch_up(connection), []
    length, known, last = book.length, set(connection.scalars(select(table.c.id))), 0
    for place, event in ((place, _parse(place, line)) for place, line in enumerate(lines, 1) if line.strip()):
        new = row(book.length + 1, event)
        if new["id"] not in known:
            try:
                check(book, event)
            except Refusal as refusal:
                raise _fault(place, refusal.message) from None
            book.apply(new["body"])
            known.add(new["id"])
            rows.append(new)
            last = place
    if book.claim:
        raise _fault(last, "The file ends in a claim without its resolution.")
    return length, rows


def _parse(place: int, line: str) -> Event:
    try:
        return EVENT.validate_json(line)
    except ValidationError as error:
        cause = explain(error).replace("at line 1 column", "at column")
        raise _fault(place, f"{cause}. Each line must be one event from `effortgate taste export`.") from None


def _fault(place: int, message: str) -> Refusal:
    return Refusal(400, "invalid_history", f"Line {place}: {message} Nothing was imported.")
