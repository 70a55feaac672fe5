"""The real command, in a process of its own."""

import asyncio
import json
import re
import signal
import sys
from asyncio.subprocess import PIPE
from contextlib import asynccontextmanager

import aiohttp
import psutil
import pytest

from proxy.simulator import Fault, Say, Simulator
from tests.support.gateway import until
from tests.support.talk import request_body


@pytest.fixture(autouse=True)
def data_dir(monkeypatch, tmp_path):
    monkeypatch.setenv("EFFORTGATE_DATA_DIR", str(tmp_path / "data"))


def effortgate(*arguments):
    return asyncio.create_subprocess_exec(sys.executable, "-m", "proxy", *arguments, stdout=PIPE, stderr=PIPE)


@asynccontextmanager
async def served(*arguments):
    sim = Simulator()
    async with sim.serve() as upstream:
        process = await effortgate("serve", "--upstream", upstream, "--port", "0", *arguments)
        origin = re.search(r"http://[\d.:]+\d", (await process.stdout.readline()).decode())[0]
        family = psutil.Process(process.pid)
        try:
            async with aiohttp.ClientSession(origin) as http:
                while not await is_up(http):
                    await asyncio.sleep(0.05)
                yield sim, process, http
        finally:
            if process.returncode is None:
                for each in (*family.children(), family):
                    each.kill()
            await process.wait()


async def is_up(http):
    try:
        return (await http.get("/readyz")).status == 200
    except aiohttp.ClientConnectionError:
        return False


async def calls_in_report():
    report = await effortgate("report", "--all", "--json")
    return json.loads((await report.communicate())[0])["totals"]["calls"]


async def test_sigterm_fails_readiness_and_lets_a_stream_finish():
    async with served() as (sim, process, http):
        sim.script(Fault(say=Say("All of it."), stall=1.5, stall_after=2))
        response = await http.post("/v1/chat/completions", json=request_body("chat", stream=True))
        process.send_signal(signal.SIGTERM)
        while await is_up(http):
            await asyncio.sleep(0.01)
        assert (await response.read()).endswith(b"data: [DONE]\n\n")
        logs = (await process.communicate())[1]
    assert process.returncode == 0
    assert [json.loads(line)["outcome"] for line in logs.splitlines()] == ["ok"]


async def test_a_reply_received_in_full_is_in_the_ledger_after_kill_9():
    async with served() as (_, process, http):
        for _ in range(3):
            await (await http.post("/v1/chat/completions", json=request_body("chat"))).read()
        process.kill()
        await until(lambda: process.returncode is not None)
    assert await calls_in_report() == 3


async def test_workers_add_their_metrics_up():
    async def counted():
        text = await (await http.get("/metrics")).text()
        return sum(
            float(line.split()[-1]) for line in text.splitlines() if line.startswith("effortgate_requests_total")
        )

    async with served("--workers", "2") as (_, _, http):
        await asyncio.gather(*(http.post("/v1/chat/completions", json=request_body("chat")) for _ in range(20)))
        async with asyncio.timeout(10):
            while await counted() < 20:
                await asyncio.sleep(0.05)
        assert await counted() == 20


@pytest.mark.parametrize(
    ("arguments", "environment", "message"),
    [
        ([], {}, "Name an upstream"),
        (["--upstream", "openai"], {"EFFORTGATE_EFFORT__LEVLE": "low"}, "Did you mean effort.level?"),
        (["--upstream", "openai", "--port", "0"], {"EFFORTGATE_ADMIN_KEY": "short"}, "admin_key must be"),
    ],
)
async def test_start_up_stops_with_one_clear_line(monkeypatch, arguments, environment, message):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    process = await effortgate("serve", *arguments)
    error = (await process.communicate())[1].decode()
    assert (process.returncode, message in error, "Traceback" in error) == (1, True, False)
