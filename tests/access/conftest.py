import pytest

from proxy.access import Access, KeySpec
from proxy.store.database import Database
from proxy.store.records import Records
from tests.support.clock import Clock


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
async def access(database, records, settings, clock):
    access = await Access.open(database, records, settings, clock)
    yield access
    await access.close()


@pytest.fixture
async def replica(database, settings, clock):
    own = Database(settings)
    access = await Access.open(own, Records(own), settings, clock)
    yield access
    await access.close()
    own.close()


@pytest.fixture
def holder(access):
    """Makes a key, and returns its caller and the headers that carry it."""

    async def make(name="robot", **limits):
        _, secret = await access.create_key(KeySpec(name=name, **limits))
        headers = {"x-api-key": secret}
        return await access.identify(headers, key_required=True), headers

    return make
