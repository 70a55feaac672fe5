"""The longest that a stop with a very large history holds up the event loop, with the gate off and on.

    python benchmarks/verifier_stalls.py

The proxy runs in this process and a fixed upstream in another. A pause is counted in this process's CPU time where
that is less than the clock's, so a busy machine does not lengthen it.
"""

import asyncio
import gc
import io
import json
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import aiohttp
import uvloop
from aiohttp import web
from proxies import free_port, server_process

from proxy.cli.serving import OBJECTS_PER_COLLECTION
from proxy.server.app import create_app
from proxy.server.embedded import serving
from proxy.server.logs import configure_logs
from proxy.server.services import Services
from proxy.settings import Sources

Messages = list[dict[str, Any]]
CODE = "def handle(request): return '<b>' + compute(request.items, limit=10)  # déjà vu\n"
VERDICT = "<score_A> B </score_A>\n<score_B> T </score_B>"


def text(chars: int, line: str = CODE) -> str:
    return line * (chars // len(line))


def steps(count: int, output: str, tool: str = "bash") -> Messages:
    messages: Messages = []
    for number in range(count):
        function = {"name": tool, "arguments": json.dumps({"command": f"step {number}"})}
        messages.append({"role": "assistant", "tool_calls": [{"id": f"{tool}{number}", "function": function}]})
        messages.append({"role": "tool", "tool_call_id": f"{tool}{number}", "content": output})
    return messages


def candidates(chars: int) -> str:
    listed = [{"id": number, "content": f"{number} {text(chars)}"} for number in range(4)]
    return json.dumps({"protocol": "dsh-verifier-candidates", "version": 1, "candidates": listed})


HISTORIES: dict[str, Callable[[], Messages]] = {
    "1,000 steps of 4 kB": lambda: steps(1000, text(4000)),
    "20,000 steps of 1 kB": lambda: steps(20_000, text(1000)),
    "one result of 20 MB": lambda: steps(1, text(20_000_000)),
    "10 MB of tags": lambda: steps(1, text(10_000_000, "<a><b>")),
    "5 MB of secrets": lambda: steps(1, text(5_000_000, "password=hunter2\n")),
    "4 candidates of 5 MB": lambda: steps(1, candidates(5_000_000), "subagent"),
}


async def answer(request: web.Request) -> web.Response:
    said = VERDICT if b"<score_A>" in await request.read() else "Done."
    choice = {"index": 0, "message": {"role": "assistant", "content": said}, "finish_reason": "stop"}
    return web.json_response({"id": "1", "choices": [choice], "usage": {"prompt_tokens": 1, "completion_tokens": 1}})


async def longest_pause(work: asyncio.Task[Any]) -> float:
    longest = 0.0
    while not work.done():
        clock, cpu = time.perf_counter(), time.process_time()
        await asyncio.sleep(0.001)
        longest = max(longest, min(time.perf_counter() - clock, time.process_time() - cpu))
    return longest


async def stop(http: aiohttp.ClientSession, name: str, history: Messages, mode: str) -> str:
    messages = [{"role": "user", "content": f"Finish {name} ({mode})."}, *steps(3, "ok", "shell"), *history]
    body = io.BytesIO(json.dumps({"model": "local", "messages": messages}).encode())

    async def send() -> str:
        async with http.post("/v1/chat/completions", data=body, headers={"x-effortgate-verify": mode}) as response:
            return (await response.json())["effortgate"]["verdict"]

    cpu, sending = time.process_time(), asyncio.create_task(send())
    pause = await longest_pause(sending)
    return f"{pause * 1000:4.0f} ms of {(time.process_time() - cpu) * 1000:4.0f}, {sending.result()}"


async def main(data_dir: Path) -> None:
    port = free_port()
    flags = {"data_dir": data_dir, "upstreams.default.url": f"http://127.0.0.1:{port}/v1"}
    configure_logs("warning")
    async with (
        server_process([sys.executable, __file__, str(port)], f"http://127.0.0.1:{port}/ready", {}),
        Services.open(Sources.read(None, flags)) as services,
        serving(create_app(services)) as origin,
        aiohttp.ClientSession(origin, raise_for_status=True) as http,
    ):
        gc.set_threshold(OBJECTS_PER_COLLECTION)  # as `effortgate serve` does
        gc.freeze()
        await stop(http, "what is loaded on first use", [], "smart")
        print(f"{'Longest pause, of all CPU time':32}{'gate off':28}gate on")
        for name, history in HISTORIES.items():
            off, on = [await stop(http, name, history(), mode) for mode in ("manual", "smart")]
            print(f"{name:32}{off:28}{on}", flush=True)


if __name__ == "__main__":
    if sys.argv[1:]:
        upstream = web.Application(client_max_size=2**27)
        upstream.router.add_route("*", "/{path:.*}", answer)
        web.run_app(upstream, host="127.0.0.1", port=int(sys.argv[1]), print=None)
    else:
        with tempfile.TemporaryDirectory() as folder:
            uvloop.run(main(Path(folder)))
