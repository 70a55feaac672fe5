"""The server's CPU time for a tool call, over REST and MCP, with the simulator as the judge."""

import asyncio
import socket
import subprocess
import sys
import tempfile
import time
from typing import Any

import aiohttp
import psutil

from proxy.simulator.app import Simulator

CALLS = 20
LINE = "def handle(request): return compute(request.items, limit=10)  # ok\n"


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
    }


async def call(http: aiohttp.ClientSession, route: str, tool: str, arguments: dict[str, Any]) -> int:
    """Returns the number of judge calls."""
    rpc = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
    path, body = (f"/api/tools/{tool}", arguments) if route == "REST" else ("/mcp", rpc)
    async with http.post(path, json=body, headers={"accept": "application/json, text/event-stream"}) as response:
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


async def main() -> None:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    async with Simulator(keep=10).serve() as upstream, aiohttp.ClientSession(f"http://127.0.0.1:{port}") as http:
        with tempfile.TemporaryDirectory() as data:
            settings = {"DATA_DIR": data, "VERIFIER__MODEL": "deepseek-v4-flash", "LOG_LEVEL": "warning"}
            command = ["from proxy.cli import main; main()", "serve", "--upstream", upstream, "--port", str(port)]
            environment = {f"EFFORTGATE_{name}": value for name, value in settings.items()}
            with subprocess.Popen(
                [sys.executable, "-c", *command], env=environment, stdout=subprocess.DEVNULL
            ) as server:
                try:
                    wait_for(port)
                    await measure(http, psutil.Process(server.pid))
                finally:
                    server.terminate()


def wait_for(port: int) -> None:
    for _ in range(300):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.1)
    raise SystemExit("The server did not start.")


if __name__ == "__main__":
    asyncio.run(main())
