"""Every tool by name, and the one way in that MCP, REST and the command line share."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from proxy.conversation.caller import Caller
from proxy.errors import Refusal
from proxy.server.tools import taste, verifier
from proxy.server.tools.tool import Tool

if TYPE_CHECKING:
    from proxy.server.services import Services

TOOLS: Mapping[str, Tool] = {tool.name: tool for tool in (*verifier.TOOLS, *taste.TOOLS)}


async def run_tool(services: "Services", caller: Caller, name: str, arguments: object) -> dict[str, Any]:
    if name not in TOOLS:
        raise Refusal(404, "unknown_tool", f"There is no tool {name[:80]!r}. The tools are {', '.join(TOOLS)}.")
    if not isinstance(arguments, dict):
        raise Refusal(400, "invalid_arguments", f"{name}: the arguments must be a JSON object")
    await services.access.admit(caller, None)
    return await TOOLS[name].call(services, caller, arguments)
