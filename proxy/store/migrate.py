"""Brings a database to this release's schema."""

from proxy.store.database import Database
from proxy.store.tables import metadata


def migrate(database: Database) -> None:
    database.run(lambda connection: (database.lock(connection, "schema"), metadata.create_all(connection)), writes=True)
