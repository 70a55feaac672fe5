"""Everything that outlives a request, and its upkeep."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from ipaddress import ip_address
from typing import TYPE_CHECKING

import structlog
from cachetools import LRUCache

from proxy.access import Access
from proxy.conversation.asking import ModelClient
from proxy.conversation.caller import Caller
from proxy.conversation.lines import Lines
from proxy.conversation.outline import Outlines
from proxy.effort.scorers import Scorers
from proxy.errors import SettingsError, StoreUnavailable
from proxy.metering.ledger import Ledger
from proxy.metering.metrics import Metrics
from proxy.metering.prices import Prices
from proxy.server.live_settings import LiveSettings
from proxy.server.meter import Meter
from proxy.server.models import judge_model
from proxy.server.transport import Transport
from proxy.server.upstreams import Upstreams
from proxy.settings import Settings, Sources
from proxy.store.database import Database
from proxy.store.migrate import migrate
from proxy.store.quotas import Quotas
from proxy.store.records import Records
from proxy.taste import Taste
from proxy.verifier.gate import Verifier

if TYPE_CHECKING:
    from proxy.server.tracing import Tracing

FLUSH_SECONDS = 0.25
HOUR = 3600
log = structlog.get_logger()


class Services:
    access: Access
    transport: Transport
    tracing: "Tracing | None" = None

    def __init__(self, sources: Sources, database: Database) -> None:
        self.sources = sources
        self.database = database
        self.records = Records(database)
        self.live = LiveSettings(sources, self.records)
        self.upstreams = Upstreams(self.settings.upstreams)
        self.key_required = not is_loopback(self.settings.host)
        self.quotas = Quotas(database)
        self.ledger = Ledger(database, self.settings.data_dir)
        self.metrics = Metrics()
        self.prices = Prices()
        self.outlines = Outlines()
        self.lines = Lines(self.records)
        self.scorers = Scorers(self.records)
        self.taste = Taste(database, lambda: self.settings)
        self.verifier = Verifier(self.records, self.quotas, lambda: self.settings)
        self.refused: LRUCache[tuple[object, ...], float] = LRUCache(10_000)  # our changes, and until when
        self.in_flight = 0
        self.draining = False
        self._loading_prices: asyncio.Task[None] | None = None

    @classmethod
    @asynccontextmanager
    async def open(cls, sources: Sources) -> AsyncIterator["Services"]:
        async with AsyncExitStack() as stack:
            try:
                database = Database(sources.settings())
                stack.callback(database.close)
                migrate(database)
                services = cls(sources, database)
            except OSError as error:
                raise SettingsError(f"Cannot write in data_dir: {error}") from None
            stack.push_async_callback(_stop, asyncio.create_task(_repeat(1, FLUSH_SECONDS, database.watch)))
            stack.push_async_callback(services.ledger.close)
            stack.push_async_callback(services.lines.flush)
            await services.live.refresh()
            services.access = await Access.open(database, services.records, services.settings)
            stack.push_async_callback(services.access.close)
            services.transport = Transport(services.settings.limits)
            stack.push_async_callback(services.transport.close)
            if services.settings.tracing:
                from proxy.server.tracing import Tracing

                services.tracing = Tracing()
                stack.push_async_callback(asyncio.to_thread, services.tracing.close)
            for task in services._upkeep():
                stack.push_async_callback(_stop, task)
            yield services

    @property
    def settings(self) -> Settings:
        return self.live.current

    async def identify(self, headers: Mapping[str, str]) -> Caller:
        return await self.access.identify(headers, key_required=self.key_required)

    def judge_for(self, caller: Caller, session: str = "") -> ModelClient:
        meter = Meter(self, caller)
        meter.session = session
        return judge_model(meter, None)

    def load_prices(self) -> asyncio.Task[None]:
        self._loading_prices = self._loading_prices or asyncio.create_task(self.prices.warm())
        return self._loading_prices

    async def prices_loaded(self) -> None:
        if not self.load_prices().done():
            await asyncio.shield(self.load_prices())

    def _upkeep(self) -> list[asyncio.Task[None]]:
        chores = [
            (FLUSH_SECONDS, FLUSH_SECONDS, self._count),
            (FLUSH_SECONDS, FLUSH_SECONDS, self.records.flush),
            (FLUSH_SECONDS, FLUSH_SECONDS, self.ledger.flush),
            (1, 1, self.live.refresh),
            (1, 1, self.taste.share_file),
            (3, 10, self._count_disputes),
            (60, HOUR, self._sweep),
        ]
        return [asyncio.create_task(_repeat(*chore)) for chore in chores]

    async def _count(self) -> None:
        self.metrics.set_gauge("in_flight", self.in_flight)
        self.metrics.set_gauge("database_up", self.database.available)
        self.metrics.flush()

    async def _count_disputes(self) -> None:
        self.metrics.set_gauge("taste_queue", await self.taste.queue_size())

    async def _sweep(self) -> None:
        await self.records.sweep()
        await self.quotas.sweep()
        await self.ledger.sweep(self.settings.retention.ledger_days)


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


async def _repeat(first: float, every: float, chore: Callable[[], Awaitable[None]]) -> None:
    await asyncio.sleep(first)
    while True:
        try:
            with suppress(StoreUnavailable):  # the database logs it once
                await chore()
        except Exception:  # one failure must not end the flushing for good
            log.exception("upkeep failed")
        await asyncio.sleep(every)


async def _stop(task: asyncio.Task[None]) -> None:
    task.cancel()
    await asyncio.wait([task])
