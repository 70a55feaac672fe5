"""The tools over HTTP: `POST /api/tools/<name>` and MCP at `/mcp`. Neither keeps state, so any replica will do."""

import asyncio
import codecs
from abc import ABC, abstractmethod
from importlib import import_module
from typing import TYPE_CHECKING, Any

import msgspec
from pydantic_core import from_json
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from proxy.conversation.caller import Caller
from proxy.errors import Refusal
from proxy.server.client import Client
from proxy.server.tools.catalog import run_tool

if TYPE_CHECKING:
    from proxy.server.services import Services
    from proxy.server.tools.mcp import McpServer


def tool_routes(services: "Services") -> list[Route]:
    return [Route("/api/tools/{name}", _Rest(services)), Route("/mcp", _Mcp(services))]


class _Endpoint(ABC):
    """Identifies the caller, reads a bounded body, and serves it for as long as the client stays."""

    def __init__(self, services: "Services") -> None:
        self._services = services

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        client = Client(scope, receive, send)
        try:
            caller = await self._services.identify(client.headers)
            if scope["method"] != "POST":
                raise Refusal(405, "method_not_allowed", "Tools take POST only.")
            with client:
                body = await client.body(self._services.settings.limits.max_body)
                await self._serve(caller, body.removeprefix(codecs.BOM_UTF8), scope, send)
        except Refusal as refusal:
            await _refused(refusal)(scope, receive, send)

    @abstractmethod
    async def _serve(self, caller: Caller, body: bytes, scope: Scope, send: Send) -> None: ...


class _Rest(_Endpoint):
    async def _serve(self, caller: Caller, body: bytes, scope: Scope, send: Send) -> None:
        try:
            arguments = from_json(body or b"{}", allow_inf_nan=False)
        except ValueError as error:
            raise Refusal(400, "invalid_json", f"The body is not JSON, or is nested too deeply: {error}") from None
        result = await run_tool(self._services, caller, scope["path_params"]["name"], arguments)
        await _json(result)(scope, _replay(b""), send)


class _Mcp(_Endpoint):
    _server: "McpServer | None" = None

    async def _serve(self, caller: Caller, body: bytes, scope: Scope, send: Send) -> None:
        if self._server is None:
            # The SDK takes over a second to import, which neither start-up nor other requests should wait for.
            module = await asyncio.to_thread(import_module, "proxy.server.tools.mcp")
            self._server = module.McpServer(self._services)
        await self._server.serve(caller, scope, _replay(body), send)


def _replay(body: bytes) -> Receive:
    """Gives the body once and then waits: the real `receive` is watched for the client leaving."""
    messages = asyncio.Queue[dict[str, Any]]()
    messages.put_nowait({"type": "http.request", "body": body})
    return messages.get


def _json(value: object, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(value), status, headers, "application/json")


def _refused(refusal: Refusal) -> Response:
    headers = {401: {"www-authenticate": "Bearer"}, 405: {"allow": "POST"}}.get(refusal.status, {})
    if refusal.retry_after is not None:
        headers["retry-after"] = str(refusal.retry_after)
    return _json({"error": {"code": refusal.code, "message": refusal.message}}, refusal.status, headers)
