"""A real Prometheus scrapes `effortgate serve --workers 2` under mixed simulated traffic."""

import asyncio
import json
import math
import os
import re
import socket
import sys
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import aiohttp
import pytest

from proxy.simulator import Fault, Say, Simulator
from tests.support.gateway import Gateway
from tests.support.talk import EASY, HARD, MODELS, PATHS, Talk, request_body

pytestmark = [pytest.mark.external, pytest.mark.timeout(300)]
GRAFANA = Path(__file__).parents[2] / "grafana"
EFFORTGATE = Path(sys.executable).with_name("effortgate")
VARIABLES = {"$job": ".+", "$__rate_interval": "10m", "$__range": "10m"}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@asynccontextmanager
async def running(*command, ready, **options):
    process = await asyncio.create_subprocess_exec(*command, **options)
    try:
        async with aiohttp.ClientSession() as http, asyncio.timeout(90):
            while not await is_ready(http, ready):
                assert process.returncode is None
                await asyncio.sleep(0.2)
        yield
    finally:
        with suppress(ProcessLookupError):
            process.terminate()
        await process.wait()


async def is_ready(http, url):
    with suppress(aiohttp.ClientError):
        async with http.get(url) as response:
            return response.ok


@pytest.fixture
async def served(tmp_path):
    sim, port = Simulator(), free_port()
    environment = os.environ | {"EFFORTGATE_DATA_DIR": str(tmp_path / "data")}
    async with sim.serve() as upstream:
        gateway = Gateway(sim, upstream, {})
        gateway.url, gateway.services = f"http://127.0.0.1:{port}", object()
        command = (EFFORTGATE, "serve", "--upstream", upstream, "--port", str(port), "--workers", "2")
        async with (
            running(*command, ready=f"{gateway.url}/readyz", env=environment),
            aiohttp.ClientSession(gateway.url, connector=aiohttp.TCPConnector(force_close=True)) as gateway.http,
        ):
            yield gateway
            await gateway.stop()


@pytest.fixture
async def prometheus(served, tmp_path):
    address, config = f"127.0.0.1:{free_port()}", tmp_path / "prometheus.yml"
    job = {"job_name": "effortgate", "static_configs": [{"targets": [served.url.removeprefix("http://")]}]}
    intervals = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    rules = [str(GRAFANA / "alerts.yaml")]
    config.write_text(json.dumps({"global": intervals, "scrape_configs": [job], "rule_files": rules}))
    flags = (f"--config.file={config}", f"--web.listen-address={address}", f"--storage.tsdb.path={tmp_path / 'tsdb'}")

    async def query(expression):
        async with http.post(f"http://{address}/api/v1/query", data={"query": expression}) as response:
            answer = await response.json()
        assert answer["status"] == "success", answer
        return [float(series["value"][1]) for series in answer["data"]["result"]]

    async with running("prometheus", *flags, ready=f"http://{address}/-/ready"), aiohttp.ClientSession() as http:
        yield query


async def mixed_traffic(gateway):
    sim = gateway.sim
    for protocol in MODELS:
        talk = Talk(gateway, protocol, prefix="/auto")
        await talk.say(f"{EASY} " * 2000)
        await talk.say(HARD)
        sim.judge_script("T", "A")
        await Talk(gateway, protocol).work(Say("Done."), Say("Now it is done."))
        sim.script(Fault(status=500))
        assert (await gateway.post(PATHS[protocol], request_body(protocol))).status == 500
    sim.judge_script(Fault(status=400), Fault(status=400))
    await Talk(gateway, "chat").work(Say("Done, unchecked."))
    await gateway.post(PATHS["chat"], request_body("chat", model="glm-5.3", reasoning_effort="none"))
    await gateway.post(PATHS["chat"], request_body("chat", model="homemade"))


async def until_scraped(prometheus, sim):
    """Only the sum over both workers equals what the simulator saw."""
    async with asyncio.timeout(60):
        while await prometheus("sum(effortgate_calls_total)") != [len(sim.requests)]:
            await asyncio.sleep(0.5)


def panel_queries():
    for path in sorted((GRAFANA / "dashboards").glob("*.json")):
        for panel in json.loads(path.read_text())["panels"]:
            for target in panel["targets"]:
                yield (
                    f"{path.stem}: {panel['title']}",
                    re.sub(r"\$\w+", lambda name: VARIABLES[name[0]], target["expr"]),
                )


async def test_totals_match_the_bill_and_every_panel_has_data(served, prometheus):
    for _ in range(2):  # a rate needs two samples
        await mixed_traffic(served)
        await until_scraped(prometheus, served.sim)

    bill = served.sim.bill
    assert await prometheus("sum(effortgate_tokens_total)") == [bill.input_tokens + bill.output_tokens]
    empty = [title for title, query in panel_queries() if not any(map(math.isfinite, await prometheus(query)))]
    assert empty == []
    # A misspelt metric can hide behind `or`, and in an alert it would only ever stay silent.
    used = " ".join([(GRAFANA / "alerts.yaml").read_text(), *(query for _, query in panel_queries())])
    assert [name for name in set(re.findall(r"effortgate_\w+", used)) if not await prometheus(name)] == []
