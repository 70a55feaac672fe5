"""What a user waits for, and how much one worker holds: start-up, latency, many streams, and stalls.

python benchmarks/limits.py [start] [latency] [chunks] [streams] [stalls]
"""

import asyncio
import base64
import contextlib
import json
import os
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from http.client import HTTPConnection
from pathlib import Path

import canned
import uvloop
from gateways import KEY, cpu_seconds, effortgate, upstream
from proxies import EFFORTGATE
from side_by_side import workloads

CHAT = canned.PATHS["chat"]
HEADERS = {"authorization": f"Bearer {KEY}", "content-type": "application/json"}
STAMP = re.compile(rb'"@(\d+\.\d+) "')
STREAMS = 2000
STORY = json.dumps({"model": "gpt-5", "stream": True, "messages": [{"role": "user", "content": "Tell me a story."}]})


def spread(milliseconds: Sequence[float]) -> tuple[float, float, float]:
    ordered = sorted(milliseconds)
    return statistics.median(ordered), ordered[len(ordered) * 99 // 100], ordered[-1]


def waits(milliseconds: Sequence[float]) -> str:
    return "median {:.2f} ms, p99 {:.2f} ms, longest {:.1f} ms".format(*spread(milliseconds))


def post(connection: HTTPConnection, body: bytes) -> float:
    began = time.perf_counter()
    connection.request("POST", CHAT, body, HEADERS)
    response = connection.getresponse()
    reply = response.read()
    if response.status != 200:
        raise SystemExit(reply.decode())
    return 1000 * (time.perf_counter() - began)


def start(up: int) -> None:
    ready, helped = [], []
    for _ in range(5):
        began = time.perf_counter()
        subprocess.run([EFFORTGATE, "--help"], capture_output=True, check=True)
        helped.append(time.perf_counter() - began)
        with effortgate(up) as (process, _):
            ready.append(time.perf_counter() - began - helped[-1])
            time.sleep(1.5)
            idle = process.memory_info().rss >> 20
    print(f"--help {statistics.median(helped):.2f} s, ready {statistics.median(ready):.2f} s, idle {idle} MB")


def latency(up: int) -> None:
    """Each request goes straight to the upstream, and then through the proxy."""
    with effortgate(up) as (_, port):
        direct, proxied = HTTPConnection("127.0.0.1", up), HTTPConnection("127.0.0.1", port)
        for name in ("small", "agent"):
            template = json.dumps(workloads()[name]).encode()
            bodies = (template.replace(b"@N@", b"%d" % n).replace(b"@C@", b"%d" % (n % 64)) for n in range(5200))
            pairs = [(post(direct, body), post(proxied, body)) for body in bodies][200:]
            print(f"added latency, {name}: {waits([through - straight for straight, through in pairs])}")


class Listener(asyncio.Protocol):
    """A streamed request, and how long each of its chunks took from the upstream."""

    def __init__(self, delays: list[float], words: int, gap_ms: int) -> None:
        self.done = asyncio.get_running_loop().create_future()
        self._delays = delays
        self._headers = HEADERS | {"host": "localhost", "x-stamp": "1", "x-words": words, "x-gap-ms": gap_ms}

    def connection_made(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        lines = "".join(f"{name}: {value}\r\n" for name, value in self._headers.items())
        transport.write(f"POST {CHAT} HTTP/1.1\r\n{lines}content-length: {len(STORY)}\r\n\r\n{STORY}".encode())

    def data_received(self, data: bytes) -> None:
        now = time.monotonic()
        self._delays += [1000 * (now - float(stamp)) for stamp in STAMP.findall(data)]
        if data.endswith(b"0\r\n\r\n"):
            self._transport.close()

    def connection_lost(self, error: Exception | None) -> None:
        self.done.set_result(None)


async def listen(port: int, streams: int, words: int, gap_ms: int, over_seconds: float = 0.1) -> list[float]:
    delays: list[float] = []

    async def one(number: int) -> None:
        await asyncio.sleep(over_seconds * number / streams)
        listener = Listener(delays, words, gap_ms)
        await asyncio.get_running_loop().create_connection(lambda: listener, "127.0.0.1", port)
        await listener.done

    await asyncio.gather(*map(one, range(streams)))
    if len(delays) < 0.999 * streams * words:  # a stamp that two reads split goes uncounted
        raise SystemExit(f"only {len(delays)} of {streams * words} chunks arrived")
    return delays


@contextlib.contextmanager
def warm_proxy(up: int) -> Iterator[tuple[subprocess.Popen, int]]:
    with effortgate(up) as (process, port):
        post(HTTPConnection("127.0.0.1", port), json.dumps(workloads()["small"]).encode())
        time.sleep(1)
        yield process, port


def chunks(up: int) -> None:
    with warm_proxy(up) as (_, port):
        for streams, gap_ms in ((1, 5), (32, 5), (32, 25)):
            delays = uvloop.run(listen(port, streams, 4000 // gap_ms, gap_ms))
            print(f"a chunk's wait, {streams} streams, chunks {gap_ms} ms apart: {waits(delays)}")


def streams(up: int) -> None:
    with warm_proxy(up) as (process, port):
        before, began = cpu_seconds(process), time.perf_counter()
        delays = uvloop.run(listen(port, STREAMS, words=600, gap_ms=50, over_seconds=10))
        took, spent = time.perf_counter() - began, cpu_seconds(process) - before
        peak = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) >> 10
    print(f"{STREAMS} streams of 600 chunks, 20 a second, begun over 10 s: took {took:.1f} s and {spent:.1f} s of CPU,")
    print(f"  at most {peak} MB; a chunk's wait: {waits(delays)}")


def stalls(up: int) -> None:
    """How long a stream's chunks wait while another process sends heavy requests."""
    images = (f"data:image/png;base64,{base64.b64encode(os.urandom(3_900_000)).decode()}" for _ in range(10))
    parts = [{"type": "text", "text": "Compare."}, *({"type": "image_url", "image_url": {"url": u}} for u in images)]
    task = {"role": "user", "content": "Fix the test."}
    heavy = {
        "a 50 MB request with images": {"messages": [{"role": "user", "content": parts}]},
        "a gate on a 2.3 MB history": {"messages": [task, *canned.agent_steps("chat", 500)]},
        "a gate on a 23 MB history": {"messages": [task, *canned.agent_steps("chat", 500, 750)]},
    }
    with warm_proxy(up) as (_, port):
        for name, body in heavy.items():
            Path("heavy").write_text(json.dumps({"model": "gpt-5", **body}))
            sender = subprocess.Popen(f"sleep 0.5; curl -sSfo reply --json @heavy 127.0.0.1:{port}{CHAT}", shell=True)
            delays = uvloop.run(listen(port, 4, 200, 20))
            if sender.poll() != 0 or ('"accepted"' in Path("reply").read_text()) != ("gate" in name):
                raise SystemExit(f"{name} failed, or outlasted the streams")
            print(f"beside {name}, a chunk's wait: {waits(delays)}")


def main() -> None:
    parts = {part.__name__: part for part in (start, latency, chunks, streams, stalls)}
    resource.setrlimit(resource.RLIMIT_NOFILE, (4 * STREAMS, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), upstream() as up:
        for name in sys.argv[1:] or parts:
            parts[name](up)


if __name__ == "__main__":
    main()
