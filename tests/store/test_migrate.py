from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

from proxy.errors import SettingsError
from proxy.store.database import Database
from proxy.store.migrate import HEAD, migrate, upgrade
from proxy.store.tables import metadata


def test_the_migrations_build_the_schema_that_a_new_database_gets(settings):
    database = Database(settings)
    database.run(upgrade, writes=True)
    assert database.run(lambda db: compare_metadata(MigrationContext.configure(db), metadata)) == []
    assert database.run(lambda db: MigrationContext.configure(db).get_current_revision()) == HEAD
    database.close()


def test_replicas_may_start_together(settings):
    replicas = [Database(settings) for _ in range(6)]
    with ThreadPoolExecutor(len(replicas)) as pool:
        list(pool.map(migrate, replicas))
    assert replicas[0].run(lambda db: db.scalars(text("SELECT version_num FROM alembic_version")).all()) == [HEAD]
    for replica in replicas:
        replica.close()


def test_a_newer_releases_database_is_refused(database):
    database.run(lambda db: db.execute(text("UPDATE alembic_version SET version_num = '9999'")), writes=True)
    with pytest.raises(SettingsError, match="newer effortgate"):
        migrate(database)
