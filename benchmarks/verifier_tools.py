"""The server's CPU time for a tool call, over REST and MCP, with the simulator as the judge."""

import asyncio
import io
import json
import tempfile
from pathlib import Path
from typing import Any

import aiohttp
import psutil
from proxies import proxy_process

from proxy.simulator.app import Simulator

CALLS = 20
LINE = "def handle(request): return compute(request.items, limit=10)  # ok\n"
CALL = {"id": "1", "type": "function", "function": {"name": "bash", "arguments": '{"command": "cat handle.py"}'}}
RUN = [{"role": "assistant", "tool_calls": [CALL]}, {"role": "tool", "tool_call_id": "1", "content": LINE * 15}] * 500


def cases(number: int) -> dict[str, tuple[str, dict[str, Any]]]:
    """`number` makes each call new to the cache."""
    problem = f"Solve problem {number}."

    def pair(chars: int) -> dict[str, Any]:
        text = LINE * (chars // len(LINE))
        return {"problem": problem, "candidate_a": f"It works. {text}", "candidate_b": text}

    return {
        "compare, 2 x 1 kB": ("verifier_compare", pair(1000)),
        "compare, 2 x 1 MB": ("verifier_compare", pair(1_000_000)),
        "select, 8 x 10 kB": (
            "verifier_select",
            {"problem": problem, "candidates": [n + LINE * 150 for n in "abcdefgh"]},
        ),
        "track, 500 x 1 kB": ("verifier_track", {"problem": problem, "steps": [LINE * 15] * 500}),
        "session, 500 x 1 kB": (
            "verifier_current_session",
            {"transcript": [{"role": "user", "content": problem}, *RUN]},
        ),
    }


async def call(http: aiohttp.ClientSession, route: str, tool: str, arguments: dict[str, Any]) -> int:
    """Returns the number of judge calls."""
    rpc = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
    path, body = (f"/api/tools/{tool}", arguments) if route == "REST" else ("/mcp", rpc)
    headers = {"accept": "application/json, text/event-stream", "content-type": "application/json"}
    async with http.post(path, data=io.BytesIO(json.dumps(body).encode()), headers=headers) as response:
        reply = await response.json()
    return int((reply if route == "REST" else reply["result"]["structuredContent"])["stats"]["calls"])


async def measure(http: aiohttp.ClientSession, server: psutil.Process) -> None:
    for offset, route in enumerate(("REST", "MCP")):
        await call(http, route, *cases(-1 - offset)["compare, 2 x 1 kB"])  # loads what is loaded on first use
        for name in cases(0):
            before = sum(server.cpu_times()[:2])
            judged = [await call(http, route, *cases(offset * CALLS + n)[name]) for n in range(CALLS)]
            ms = 1000 * (sum(server.cpu_times()[:2]) - before) / CALLS
            print(f"{route:4} {name}: {ms:.0f} ms of CPU, {sum(judged) / CALLS:.0f} judge calls")


async def main(data_dir: Path) -> None:
    async with (
        Simulator(keep=10).serve() as upstream,
        proxy_process(upstream, data_dir, {"VERIFIER__MODEL": "deepseek-v4-flash"}) as origin,
        aiohttp.ClientSession(origin) as http,
    ):
        await measure(http, psutil.Process().children()[0])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(Path(folder)))
