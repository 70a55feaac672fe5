"""The database, for the commands that work on it directly and so need neither a server nor a key."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from proxy.settings import Settings
from proxy.store.database import Database
from proxy.store.migrate import migrate


@contextmanager
def open_database(settings: Settings) -> Iterator[Database]:
    with closing(Database(settings)) as database:
        migrate(database)
        yield database
