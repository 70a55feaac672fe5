"""The proxy and the simulator on real sockets, in the test's own event loop."""

import asyncio
from contextlib import AsyncExitStack

import aiohttp
import anthropic
import openai
from sqlalchemy import select

from proxy.server.app import create_app
from proxy.server.embedded import serving
from proxy.server.services import Services
from proxy.settings import Sources
from proxy.store.tables import metadata

KEY = "sk-test-0123456789abcdef"


class Gateway:
    """`url` is the proxy's origin, `sim` the simulator behind it and `upstream` that one's base URL."""

    def __init__(self, sim, upstream, flags, routes=lambda services: ()):
        self.sim, self.upstream, self.flags, self.routes = sim, upstream, flags, routes
        self._stack = AsyncExitStack()

    async def start(self):
        self.services = await self._stack.enter_async_context(Services.open(Sources.read(None, self.flags)))
        self.url = await self._stack.enter_async_context(serving(create_app(self.services, self.routes(self.services))))
        self.http = await self._stack.enter_async_context(
            aiohttp.ClientSession(self.url, connector=aiohttp.TCPConnector(limit=0))
        )

    async def stop(self):
        await self._stack.aclose()

    async def restart(self, flags=None):
        """With further settings, by dotted name. The port changes."""
        await self.stop()
        self.flags = self.flags | (flags or {})
        await self.start()

    def openai(self, prefix="", key=KEY, **options):
        client = openai.AsyncOpenAI(base_url=f"{self.url}{prefix}/v1", api_key=key, max_retries=0, **options)
        self._stack.push_async_callback(client.close)
        return client

    def anthropic(self, prefix="", key=KEY, **options):
        client = anthropic.AsyncAnthropic(base_url=f"{self.url}{prefix}", api_key=key, max_retries=0, **options)
        self._stack.push_async_callback(client.close)
        return client

    async def post(self, path, body, headers=None):
        """The response, with its body read. `body` is bytes or JSON."""
        headers = {"authorization": f"Bearer {KEY}", "anthropic-version": "2023-06-01"} | (headers or {})
        content = {"data": body} if isinstance(body, bytes) else {"json": body}
        response = await self.http.post(path, headers=headers, **content)
        await response.read()
        return response

    async def rows(self):
        """The ledger, oldest first, once no request is under way."""
        await until(lambda: not self.services.in_flight)
        await self.services.ledger.flush()
        table = metadata.tables["ledger"]
        return await self.services.database.read(lambda db: db.execute(select(table).order_by(table.c.at)).all())

    @property
    def answers(self):
        """What the simulator was asked, without the judge's calls."""
        return [seen for seen in self.sim.requests if not seen.is_judge]

    def assert_history_only_grew(self):
        """The simulator saw every earlier message again as it was, signed thinking included."""
        assert [seen.error for seen in self.answers if seen.status == 400] == []
        assert [seen.body for seen in self.answers if seen.prefix_break] == []


async def until(condition, seconds=10):
    async with asyncio.timeout(seconds):
        while not condition():
            await asyncio.sleep(0.005)
