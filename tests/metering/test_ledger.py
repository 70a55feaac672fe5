import asyncio
import os
import resource
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import msgspec
import pytest
from sqlalchemy import exc, func, select

from proxy.errors import StoreUnavailable
from proxy.metering import ledger as ledger_module
from proxy.metering import spool
from proxy.metering.books import Books
from proxy.metering.ledger import Ledger
from proxy.metering.row import new_id
from proxy.store.tables.ledger import progress
from tests.support.metering import call, record, routed, stored, summary

WRITER = """
import sys
from pathlib import Path
from proxy.metering.row import Row, new_id
from proxy.metering.spool import Spool, encode
spool = Spool(Path(sys.argv[1]))
while True:
    row = Row(id=new_id(), at=1.0, request_id="r", caller="c", session="s")
    spool.write(encode(row))
    print(row.id, flush=True)
"""


@pytest.fixture
def ledger(database, settings):
    return Ledger(database, settings.data_dir)


@pytest.fixture
def folder(database, settings):
    folder = settings.data_dir / "spool" / database.engine.dialect.name
    folder.mkdir(parents=True)
    return folder


def ids(rows):
    return sorted(row.id for row in rows)


@contextmanager
def file_size_limit(size):
    """The kernel then cuts a write short, and refuses the next, as it does on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_ids_are_unique_and_sort_by_age():
    first = {new_id() for _ in range(1000)}
    time.sleep(0.001)
    assert len(first) == 1000
    assert max(first) < new_id()


async def test_every_field_comes_back_as_it_was_appended(ledger, database):
    row = routed("high", "medium", session="会话 'x\"", score=0, estimated=True, verdict_score=0.5, cost=None, turn=3)
    ledger.append(row)
    await ledger.flush()
    assert msgspec.to_builtins(stored(database)) == [msgspec.to_builtins(row) | {"flag": None}]


async def test_rows_of_a_killed_process_are_adopted(ledger, database, folder):
    with subprocess.Popen([sys.executable, "-c", WRITER, folder], stdout=subprocess.PIPE, text=True) as writer:
        confirmed = [writer.stdout.readline().strip() for _ in range(50)]
        await ledger.flush()
        assert len(os.listdir(folder)) == 1  # its writer lives
        writer.send_signal(signal.SIGKILL)
        confirmed += writer.stdout.read().split()
    await ledger.close()
    assert set(confirmed) <= set(ids(stored(database)))
    assert summary(database).totals.calls - len(confirmed) in (0, 1)
    assert os.listdir(folder) == []


async def test_a_torn_or_damaged_line_costs_no_other_row(ledger, database, folder):
    rows = [call(), call(), call()]
    first, second, third = map(spool.encode, rows)
    (folder / "dead.jsonl").write_bytes(first + b"\xff{not json\n\n" + second + b"\0\0\0" + third + first[:50])
    await ledger.flush()
    assert ids(stored(database)) == ids(rows)
    assert os.listdir(folder) == []


async def test_a_line_that_is_half_written_is_imported_once_it_is_whole(ledger, database, folder):
    line = spool.encode(call())
    (folder / "live.jsonl").write_bytes(line[:50])
    await ledger.catch_up()
    assert stored(database) == []
    (folder / "live.jsonl").write_bytes(line)
    await ledger.catch_up()
    assert len(stored(database)) == 1


async def test_a_row_that_is_spooled_twice_counts_once(database, settings):
    row = call()
    await record(database, settings, [row, row])
    await record(database, settings, [row])
    assert summary(database).totals.calls == 1


async def test_processes_that_import_together_store_each_row_once(database, settings, monkeypatch):
    monkeypatch.setattr(ledger_module, "BATCH_BYTES", 5000)
    ledgers = [Ledger(database, settings.data_dir) for _ in range(3)]
    for number in range(90):
        ledgers[number % 3].append(call())
    await asyncio.gather(*(each.close() for each in ledgers))
    assert len(stored(database)) == summary(database).totals.calls == 90


async def test_the_ledger_catches_up_after_the_database_fails_mid_import(ledger, database, monkeypatch):
    def fail(*_):
        raise exc.OperationalError("", {}, OSError("connection lost"))

    monkeypatch.setattr("proxy.store.database.REST_SECONDS", 0)
    rows = [call(), call()]
    ledger.append(rows[0])
    with monkeypatch.context() as outage:
        outage.setattr(Books, "save_position", fail)
        with pytest.raises(StoreUnavailable):
            await ledger.flush()
        ledger.append(rows[1])
        assert ledger.writable
        await ledger.close()
    assert stored(database) == []
    await ledger.flush()
    assert ids(stored(database)) == ids(rows)


async def test_a_full_disk_makes_the_ledger_unwritable_until_there_is_room(ledger, database, folder, monkeypatch):
    monkeypatch.setattr(ledger_module, "PROBE_SECONDS", 0)
    monkeypatch.setattr(ledger_module.log, "error", lambda *_, **__: None)  # pytest's capture is a file too
    rows = [call(), call(), call()]
    with file_size_limit(1000):
        ledger.append(rows[0])
        with pytest.raises(OSError, match="No space"):
            ledger.append(rows[1])
        assert not any(ledger.writable for _ in range(5))
        assert len(os.listdir(folder)) == 2  # not one for each try
    assert ledger.writable
    ledger.append(rows[2])
    await ledger.flush()
    assert ids(stored(database)) == ids(rows)


async def test_a_large_spool_is_rotated_and_leaves_nothing_behind(ledger, database, folder, monkeypatch):
    monkeypatch.setattr(spool, "ROTATE_BYTES", 1000)
    for _ in range(2):
        ledger.append(call())
        ledger.append(call())
        await ledger.flush()
        assert os.listdir(folder) == []
    assert len(stored(database)) == 4
    assert database.run(lambda db: db.scalar(select(func.count()).select_from(progress))) == 0


async def test_values_that_a_database_would_refuse_do_not_hold_up_other_rows(database, settings):
    odd = [
        call(model="a\0b"),
        call(session=os.urandom(5000).hex()),
        call(input_tokens=10**30),
        call(output_tokens=-5),
        call(cost=float("inf")),
    ]
    await record(database, settings, [*odd, call()])
    assert len(stored(database)) == 6
    assert summary(database).totals.unpriced_calls == 1


async def test_an_idle_ledger_leaves_the_database_alone(ledger, database, monkeypatch):
    ledger.append(call())
    monkeypatch.setattr(ledger_module, "ADOPT_SECONDS", 0)
    await ledger.flush()
    monkeypatch.setattr(database, "write", lambda work: pytest.fail("nothing was new"))
    await ledger.flush()


async def test_a_forgotten_session_does_not_return_from_a_running_servers_spool(ledger, database, settings):
    ledger.append(call(session="gone"))
    assert await Ledger(database, settings.data_dir).forget("gone") == 1
    ledger.append(call(session="kept"))
    await ledger.close()
    assert [row.session for row in stored(database)] == ["kept"]
