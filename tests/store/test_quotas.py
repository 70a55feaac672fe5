import asyncio

import pytest
from sqlalchemy import func, select

from proxy.store.database import Database
from proxy.store.quotas import Quotas
from proxy.store.tables.access import quota_slices
from tests.support.clock import Clock


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def quotas(database, clock):
    return Quotas(database, clock)


async def test_takes_all_or_nothing_within_its_own_scope(quotas):
    assert [await quotas.take("a", 0.1, 0.3, 60) for _ in range(4)] == [True, True, True, False]
    assert not await quotas.take("b", 4, 3, 60)
    assert await quotas.left("b", 3, 60) == 3


async def test_the_window_slides(quotas, clock):
    await quotas.take("a", 1, 2, 60)
    clock.now += 30
    await quotas.take("a", 1, 2, 60)
    clock.now += 29.5
    assert not await quotas.take("a", 1, 2, 60)
    clock.now += 1.5
    assert await quotas.left("a", 2, 60) == 1


async def test_giving_back_spans_slices_and_never_creates_credit(quotas, clock):
    for _ in range(3):
        await quotas.take("a", 2, 10, 60)
        clock.now += 5
    await quotas.give_back("a", 3)
    assert await quotas.left("a", 10, 60) == 7
    await quotas.give_back("a", -1)
    assert await quotas.left("a", 10, 60) == 6
    await quotas.give_back("a", 99)
    assert await quotas.left("a", 10, 60) == 10


async def test_replicas_taking_at_once_share_one_limit(quotas, settings, clock):
    other = Database(settings)
    replicas = [quotas, Quotas(other, clock)]
    taken = await asyncio.gather(*(replica.take("a", 1, 5, 60) for replica in replicas * 12))
    other.close()
    assert sum(taken) == 5


async def test_sweep_keeps_what_still_counts(quotas, clock, database):
    await quotas.take("minute", 1, 1, 60)
    await quotas.take("hour", 1, 1, 3600)
    clock.now += 120
    await quotas.sweep()
    assert database.run(lambda connection: connection.scalar(select(func.count()).select_from(quota_slices))) == 1
    assert not await quotas.take("hour", 1, 1, 3600)
