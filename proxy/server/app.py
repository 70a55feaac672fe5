"""Takes every request. The model APIs go straight to their way; Starlette routes the rest."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from urllib.parse import urlsplit

import structlog
from starlette.applications import Starlette
from starlette.routing import BaseRoute
from starlette.types import Receive, Scope, Send

from proxy.errors import Refusal
from proxy.protocols import WIRES
from proxy.server import way
from proxy.server.client import Client, ClientLeft
from proxy.server.meter import LedgerUnwritable, Meter
from proxy.server.operations import OPEN_PATHS, on_metrics_port, operation_routes
from proxy.server.relay import relay
from proxy.server.services import Services, is_loopback
from proxy.server.tools.routes import tool_routes

WIRE_AT = {path: wire for wire in WIRES.values() for path in (wire.path, *wire.companions)}
CLIENT_LEFT = 499
log = structlog.get_logger()


def create_app(services: Services, routes: Sequence[BaseRoute] = ()) -> "App":
    """`routes` are served beside the tools: the console's."""
    return App(services, Starlette(routes=[*operation_routes(services), *tool_routes(services), *routes]))


class App:
    def __init__(self, services: Services, others: Starlette) -> None:
        self._services = services
        self._others = others.router
        self._others.default = _not_found

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._others(scope, receive, send)
        client, services = Client(scope, receive, send), self._services
        prefix, v1, path = scope["raw_path"].decode("latin-1").partition("/v1/")
        for_a_model = bool(v1) and prefix in ("", "/auto")
        wire = WIRE_AT.get(path) if for_a_model and scope["method"] == "POST" else None
        services.in_flight += 1
        try:
            self._check_door(client)
            if not for_a_model:
                return await self._others(scope, receive, send)
            self._check_model_call(client)
            meter = Meter(services, await services.identify(client.headers), client.headers.get("traceparent", ""))
            async with meter:
                with client:
                    body = await client.body(services.settings.limits.max_body)
                    if wire:
                        await way.serve(client, meter, wire, path, body, always_automatic=bool(prefix))
                    else:
                        await relay(client, meter, path, body)
        except Refusal as refusal:
            speaks = wire or WIRES["messages" if "anthropic-version" in client.headers else "chat"]
            await client.refuse(refusal, speaks.error_body(refusal))
        except ClientLeft:
            client.status = client.status or CLIENT_LEFT
        except asyncio.CancelledError:
            if not services.draining:
                raise
            log.warning("request cut off by shutdown")  # uvicorn drops the connection, so that it does not look whole
        finally:
            services.in_flight -= 1
            if for_a_model:
                services.metrics.count_request(wire.name if wire else "relay", client.status or 500)
        return None

    def _check_door(self, client: Client) -> None:
        services, path = self._services, client.scope["path"]
        limits = services.settings.limits
        if on_metrics_port(services, client.scope.get("server")) and path not in ("/metrics", *OPEN_PATHS):
            raise Refusal(404, "not_found", "This port serves only /metrics and the health checks.")
        if not services.key_required:  # without keys, only this keeps web pages out
            allowed, origin = services.settings.allowed_hosts, client.headers.get("origin")
            if not _is_local("//" + client.headers.get("host", "localhost"), allowed):
                raise Refusal(403, "foreign_host", "The Host header is not a loopback name. See allowed_hosts.")
            if origin is not None and not _is_local(origin, allowed):
                raise Refusal(403, "foreign_origin", "Requests from other sites are refused. See allowed_hosts.")
        if services.in_flight > limits.max_concurrent and path not in ("/metrics", *OPEN_PATHS):
            message = f"Over {limits.max_concurrent} requests are under way (limits.max_concurrent)."
            raise Refusal(503, "overloaded", message, retry_after=1)

    def _check_model_call(self, client: Client) -> None:
        if client.headers.get("upgrade", "").lower() == "websocket":
            raise Refusal(426, "websocket_unsupported", "effortgate takes no WebSocket. Use HTTP on the same path.")
        if ".." in client.scope["path"] and ".." in client.scope["path"].replace("\\", "/").split("/"):
            raise Refusal(400, "invalid_path", "The path may not hold a '..' segment.")
        if not self._services.ledger.writable:
            raise LedgerUnwritable


async def _not_found(scope: Scope, receive: Receive, send: Send) -> None:
    message = "No such path. The base URL ends in /v1 or /auto/v1 (for Anthropic's clients, without /v1). See /console."
    raise Refusal(404, "not_found", message)


@lru_cache(256)
def _is_local(url: str, allowed: tuple[str, ...]) -> bool:
    with suppress(ValueError):
        host = urlsplit(url).hostname or ""
        return is_loopback(host) or host in allowed
    return False
