import os
import uuid

import pytest
from hypothesis import settings as hypothesis_settings
from sqlalchemy import create_engine, make_url

from proxy.settings import Settings
from proxy.simulator import Simulator
from proxy.store.database import Database
from proxy.store.migrate import migrate
from proxy.store.records import Records
from tests.support.gateway import Gateway

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def own_environment(monkeypatch, tmp_path):
    """No test sees the developer's settings or data."""
    for name in list(os.environ):
        if name.startswith("EFFORTGATE_") and not name.startswith("EFFORTGATE_TEST_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "xdg"))


@pytest.fixture
def database_url():
    """A new PostgreSQL database where EFFORTGATE_TEST_DATABASE_URL names a server, else None for SQLite."""
    server = os.environ.get("EFFORTGATE_TEST_DATABASE_URL")
    if not server:
        yield None
        return
    url, name = make_url(server).set(drivername="postgresql+psycopg"), f"test_{uuid.uuid4().hex}"
    engine = create_engine(url, isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
    yield url.set(database=name).render_as_string(hide_password=False)
    with engine.connect() as connection:
        connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")
    engine.dispose()


@pytest.fixture
def settings(tmp_path, database_url):
    return Settings(data_dir=tmp_path / "data", database_url=database_url)


@pytest.fixture
def database(settings):
    database = Database(settings)
    migrate(database)
    yield database
    database.close()


@pytest.fixture
def records(database):
    return Records(database)


@pytest.fixture
async def gateway(request, tmp_path, database_url):
    """Takes settings from `@pytest.mark.settings({"effort.level": "low"})`."""
    sim = Simulator()
    async with sim.serve() as upstream:
        flags = {"data_dir": tmp_path / "data", "database_url": database_url, "upstreams.default.url": upstream}
        for marker in reversed(list(request.node.iter_markers("settings"))):
            flags |= marker.args[0]
        gateway = Gateway(sim, upstream, flags)
        await gateway.start()
        yield gateway
        await gateway.stop()
