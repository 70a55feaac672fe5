"""Runs the server's processes: binds the ports, opens the services in each worker, and drains on SIGTERM."""

import asyncio
import gc
import resource
import signal
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from types import FrameType

import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.supervisors import Multiprocess

from proxy.console import console_routes, sign_in_link
from proxy.errors import Refusal
from proxy.metering.metrics import shared_between_workers
from proxy.server.app import create_app
from proxy.server.embedded import bind, server_config
from proxy.server.logs import configure_logs
from proxy.server.services import Services
from proxy.settings import Settings, Sources

UNREADY_SECONDS = 1  # after SIGTERM, /readyz answers 503 for this long before the port closes
OBJECTS_PER_COLLECTION = 10_000  # the default of 700 keeps walking the requests that are under way
GIL_SECONDS = 0.0005  # the loop waits this long for a busy thread after each of its system calls
LISTENERS = 16  # libuv accepts one connection a listener at each turn, and a busy loop makes only 15 turns a second
NO_KEYS = (
    "Beyond loopback every request needs an effortgate key, and there is none yet. Make one with "
    "`effortgate keys create NAME --role admin`, or supply one in EFFORTGATE_ADMIN_KEY (from a Kubernetes Secret, say)."
)


def run_server(sources: Sources) -> None:
    settings = sources.settings()
    configure_logs(settings.log_level)
    _allow_many_files()
    sockets = [bind(settings.host, port) for port in (settings.port, settings.metrics_port) if port is not None]
    sockets += [sockets[0].dup() for _ in range(LISTENERS - 1)]
    worker = Worker(sources, _origin(settings, sockets[0]), announces=settings.workers == 1)
    config = server_config(
        worker,
        workers=settings.workers,
        lifespan="on",
        timeout_lame_duck=UNREADY_SECONDS,
        timeout_graceful_shutdown=int(settings.limits.drain_seconds),
        timeout_worker_healthcheck=60,
    )
    if settings.workers > 1:
        asyncio.run(_announce_once(worker))
        with shared_between_workers():
            Workers(config, sockets).run()
        return
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit(0))  # uvicorn raises the signal again once it has drained
    try:
        uvicorn.Server(config).run(sockets)
    finally:
        if worker.failure:
            raise worker.failure


class Workers(Multiprocess):
    def terminate_all(self) -> None:
        """Or new connections would hang in the parent's backlog while the workers drain."""
        super().terminate_all()
        for listener in self.sockets:
            listener.close()


class Worker:
    """The ASGI app of one process. It is pickled for each, so it opens everything itself."""

    _app: ASGIApp

    def __init__(self, sources: Sources, origin: str, announces: bool) -> None:
        self.sources = sources
        self.origin = origin
        self.failure: Refusal | None = None
        self._announces = announces

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._live(receive, send)
        else:
            await self._app(scope, receive, send)

    async def _live(self, receive: Receive, send: Send) -> None:
        await receive()
        try:
            async with self._serving():
                await send({"type": "lifespan.startup.complete"})
                await receive()
        except Refusal as refusal:
            self.failure = refusal
            await send({"type": "lifespan.startup.failed", "message": "" if self._announces else refusal.message})
        else:
            await send({"type": "lifespan.shutdown.complete"})

    @asynccontextmanager
    async def _serving(self) -> AsyncIterator[None]:
        configure_logs(self.sources.settings().log_level)
        async with Services.open(self.sources) as services:
            self._app = create_app(services, console_routes(services))
            _drain_on_sigterm(services)
            if self._announces:
                await _announce(services, self.origin)
            asyncio.get_running_loop().call_later(0.05, services.load_prices)
            sys.setswitchinterval(GIL_SECONDS)
            gc.set_threshold(OBJECTS_PER_COLLECTION)
            gc.freeze()  # what start-up made lives for good, and need not be walked by every collection
            yield


async def _announce_once(worker: Worker) -> None:
    async with Services.open(worker.sources) as services:
        await _announce(services, worker.origin)


async def _announce(services: Services, origin: str) -> None:
    upstreams = ", ".join(str(each.base.with_query(None)) for each in services.upstreams.all.values())
    lines = [
        f"effortgate is listening on {origin}, in front of {upstreams}",
        f"  export OPENAI_BASE_URL={origin}/v1 ANTHROPIC_BASE_URL={origin}",
        f"  For agents, which send an effort that nobody chose, use {origin}/auto/v1 and {origin}/auto",
    ]
    if services.key_required and not sys.stdout.isatty():  # whoever reads a cluster's logs is no admin
        lines.append(f"  Console: {origin}/console (sign in with an effortgate key)")
    else:
        lines.append(f"  Console, with a one-time admin sign-in: {await sign_in_link(services, origin)}")
    if services.key_required and not await services.access.has_keys():
        lines.append(NO_KEYS)
    print("\n".join(lines), flush=True)


def _drain_on_sigterm(services: Services) -> None:
    uvicorns = signal.getsignal(signal.SIGTERM)

    def drain(number: int, frame: FrameType | None) -> None:
        services.draining = True
        if callable(uvicorns):
            uvicorns(number, frame)

    signal.signal(signal.SIGTERM, drain)


def _origin(settings: Settings, bound: socket.socket) -> str:
    host = "localhost" if settings.host in ("0.0.0.0", "::") else settings.host
    return f"http://{f'[{host}]' if ':' in host else host}:{bound.getsockname()[1]}"


def _allow_many_files() -> None:
    """Each stream takes two sockets, and the usual soft limit is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 10_240 if hard < 0 else min(hard, 65_536)), hard))
