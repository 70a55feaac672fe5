import asyncio

import pytest

from proxy.errors import StoreUnavailable


async def test_a_query_that_gets_no_answer_fails_and_the_next_one_works(database, monkeypatch):
    if not database.is_postgres:
        pytest.skip("SQLite has a time-out of its own")
    monkeypatch.setattr("proxy.store.watchdog.SILENT_SECONDS", 0.2)
    monkeypatch.setattr("proxy.store.database.REST_SECONDS", 0)
    stuck = asyncio.create_task(database.read(lambda db: db.exec_driver_sql("SELECT pg_sleep(60)")))
    while not stuck.done():
        await database.watch()
        await asyncio.sleep(0.05)
    with pytest.raises(StoreUnavailable):
        await stuck
    assert await database.read(lambda db: db.exec_driver_sql("SELECT 7").scalar()) == 7
    assert database.available
