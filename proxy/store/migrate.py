"""Brings a database to this release's schema. Replicas that start together take turns under one lock."""

from pathlib import Path

from sqlalchemy import Column, Connection, MetaData, String, Table, exc, inspect, select

from proxy.errors import SettingsError
from proxy.store.database import Database
from proxy.store.tables import metadata

HEAD = "0001"
# Alembic's own table. It is read here because importing Alembic would add a third to every start.
_VERSION = Table("alembic_version", MetaData(), Column("version_num", String(32), primary_key=True))


def migrate(database: Database) -> None:
    def bring_up_to_date(connection: Connection) -> None:
        database.lock(connection, "schema")
        if not inspect(connection).has_table(_VERSION.name):
            metadata.create_all(connection)
            _VERSION.create(connection)
            connection.execute(_VERSION.insert().values(version_num=HEAD))
        elif connection.scalar(select(_VERSION.c.version_num)) != HEAD:
            upgrade(connection)

    try:
        database.run(bring_up_to_date, writes=True)
    except exc.DBAPIError as error:
        cause = str(error.orig).partition("\n")[0]
        raise SettingsError(f"Cannot set up the database: {cause}. Run `effortgate doctor`.") from None


def upgrade(connection: Connection) -> None:
    from alembic import command, config, util

    alembic = config.Config(attributes={"connection": connection})
    alembic.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    try:
        command.upgrade(alembic, "head")
    except util.CommandError as error:
        raise SettingsError(f"The database was written by a newer effortgate. Upgrade this one. ({error})") from None
