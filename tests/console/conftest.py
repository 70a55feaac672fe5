from contextlib import AsyncExitStack

import aiohttp
import pytest

from proxy.access import KeySpec
from proxy.console import console_routes, sign_in_link
from tests.console.visitor import Visitor


@pytest.fixture
async def gateway(gateway):
    gateway.routes = console_routes
    await gateway.restart()
    return gateway


@pytest.fixture
async def visitor(gateway):
    """Makes a visitor: a guest, or one signed in with a new key of that role."""
    async with AsyncExitStack() as stack:

        async def make(role=None, **spec):
            jar = aiohttp.CookieJar(unsafe=True)
            made = Visitor(await stack.enter_async_context(aiohttp.ClientSession(gateway.url, cookie_jar=jar)))
            if role:
                spec = KeySpec(**{"name": role, "role": role} | spec)
                made.key, made.secret = await gateway.services.access.create_key(spec)
                await made.post("/sign-in", {"key": made.secret})
            return made

        yield make


@pytest.fixture
async def guest(visitor):
    return await visitor()


@pytest.fixture
async def admin(gateway, visitor):
    made = await visitor()
    await made.get(await sign_in_link(gateway.services, ""))
    return made
