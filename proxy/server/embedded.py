"""Puts an app on a port."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import uvicorn
from starlette.types import ASGIApp

from proxy.errors import SettingsError
from proxy.server.connection import Connection

CLIENT_IDLE_SECONDS = 620  # longer than load balancers keep a connection, so that they close it first
LAST_ROWS_SECONDS = 2


def server_config(app: ASGIApp, **options: Any) -> uvicorn.Config:
    quiet: dict[str, Any] = {"log_config": None, "access_log": False, "server_header": False, "proxy_headers": False}
    return uvicorn.Config(
        app,
        interface="asgi3",
        http=Connection,
        ws="none",
        backlog=4096,
        timeout_keep_alive=CLIENT_IDLE_SECONDS,
        **quiet,
        **options,
    )


def bind(host: str, port: int) -> socket.socket:
    """Not listening yet: uvicorn does that once the services are open."""
    bound = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        bound.bind((host, port))
    except OSError as error:
        raise SettingsError(f"Cannot listen on {host}:{port}: {error.strerror}. Choose another with --port.") from None
    return bound


@asynccontextmanager
async def serving(app: ASGIApp, port: int = 0) -> AsyncIterator[str]:
    """Serves on loopback inside the running loop, and yields the origin. Signals stay the caller's."""
    config, bound = server_config(app, lifespan="off"), bind("127.0.0.1", port)
    config.load()
    server = uvicorn.Server(config)
    server.lifespan = config.lifespan_class(config)
    await server.startup([bound])
    try:
        yield f"http://127.0.0.1:{bound.getsockname()[1]}"
    finally:
        for listener in server.servers:
            listener.close()
        for connection in list(server.server_state.connections):
            connection.transport.close()
        if tasks := list(server.server_state.tasks):  # they see their clients leave, and record what they used
            await asyncio.wait(tasks, timeout=LAST_ROWS_SECONDS)
