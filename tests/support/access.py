from contextlib import contextmanager

from sqlalchemy import event, exc


@contextmanager
def outage(database):
    """Every statement fails as it does when the server has gone."""

    def fail(*_):
        raise exc.OperationalError(None, None, OSError("connection refused"))

    event.listen(database.engine, "before_cursor_execute", fail)
    try:
        yield
    finally:
        event.remove(database.engine, "before_cursor_execute", fail)
        database.run(lambda connection: None)  # ends the rest that follows a failure


@contextmanager
def statements(database):
    seen = []

    def note(_connection, _cursor, statement, *_):
        seen.append(statement)

    event.listen(database.engine, "before_cursor_execute", note)
    try:
        yield seen
    finally:
        event.remove(database.engine, "before_cursor_execute", note)
