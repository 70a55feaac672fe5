"""The tools over MCP, by the official SDK. Importing this module is slow, so `routes` does it on first use."""

import asyncio
import logging
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import anyio
import msgspec
from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.types import Receive, Scope, Send

from proxy.conversation.caller import Caller
from proxy.errors import Refusal
from proxy.server.tools.catalog import TOOLS, run_tool

if TYPE_CHECKING:
    from proxy.server.services import Services

Context = ServerRequestContext[Any, Any]


class McpServer:
    def __init__(self, services: "Services") -> None:
        # Below errors, the SDK logs every request, and quotes what a malformed one held.
        logging.getLogger("mcp").setLevel(logging.ERROR)
        self._services = services
        self._tools = [
            types.Tool(name=tool.name, description=tool.description, input_schema=tool.arguments.model_json_schema())
            for tool in TOOLS.values()
        ]
        self._server = Server(
            "effortgate", version=version("effortgate"), on_list_tools=self._list, on_call_tool=self._call
        )

    async def serve(self, caller: Caller, scope: Scope, receive: Receive, send: Send) -> None:
        """Each request has its own manager, so that all it started ends with it."""
        limit = self._services.settings.limits.max_body
        manager = StreamableHTTPSessionManager(
            self._server, json_response=True, stateless=True, max_request_body_size=limit
        )
        async with manager.run():
            await manager.handle_request({**scope, "effortgate.caller": caller}, receive, send)

    async def _list(self, _context: Context, _params: types.PaginatedRequestParams | None) -> types.ListToolsResult:
        return types.ListToolsResult(tools=self._tools)

    async def _call(self, context: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
        assert context.request is not None
        caller = context.request.scope["effortgate.caller"]
        arguments = params.arguments or {}
        if tool := TOOLS.get(params.name):  # some models fill in every argument, and leave those that they skip empty
            arguments = tool.without(("", [], {}), arguments)
        # The SDK cancels again at every await, which would cut short the metering of a cancelled judge call.
        running = asyncio.create_task(run_tool(self._services, caller, params.name, arguments))
        try:
            result = await asyncio.shield(running)
        except Refusal as refusal:
            error = {"code": refusal.code, "status": refusal.status, "message": refusal.message}
            return _result(refusal.message, {"error": error}, is_error=True)
        finally:
            running.cancel()
            with anyio.CancelScope(shield=True):  # a shutdown waits for requests, so this one outlasts its metering
                await asyncio.wait([running])
        encoded = msgspec.json.encode(result)
        return _result(encoded.decode(), msgspec.json.decode(encoded))


def _result(text: str, structured: dict[str, Any], *, is_error: bool = False) -> types.CallToolResult:
    content: list[types.ContentBlock] = [types.TextContent(type="text", text=text)]
    return types.CallToolResult(content=content, structured_content=structured, is_error=is_error)
