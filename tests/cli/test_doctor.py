import asyncio
import json
import socket
import sqlite3
import sys
from asyncio.subprocess import PIPE
from contextlib import closing

import pytest
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse

from proxy.cli.doctor import Visit
from proxy.server.embedded import serving
from proxy.simulator import Fault, Say, Simulator
from tests.support.talk import MODELS, every_protocol

KEY = "sk-doctor-0123456789"


@pytest.fixture
async def sim():
    simulator = Simulator()
    async with simulator.serve() as simulator.url:
        yield simulator


@pytest.fixture
def visit(sim, tmp_path, monkeypatch):
    """The findings, as lists by check."""
    monkeypatch.setenv("MY_KEY", KEY)

    async def run(settings=None, config=None, **options):
        flags = {"data_dir": tmp_path / "data", "upstreams.default.url": sim.url} | (settings or {})
        found = {}
        async for finding in Visit(config, flags, **options).findings():
            found.setdefault(finding.check, []).append(finding)
        return found

    return run


@pytest.fixture
def closed_port():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield bound.getsockname()[1]


def statuses(found):
    return {check: " ".join(finding.status for finding in findings) for check, findings in found.items()}


async def test_a_sound_set_up_passes_and_every_call_is_in_the_ledger(visit, sim, tmp_path):
    found = await visit({"effort.scorer": "hybrid", "effort.scorer_model": "glm-5.3"}, models=["deepseek-v4-pro"])
    checks = ["data", "database", "settings", "keys", "upstream", "effort", "judge", "scorer"]
    assert statuses(found) == dict.fromkeys(checks, "ok")
    assert found["effort"][0].message == "deepseek-v4-pro takes none, low, high, max."
    assert found["judge"][0].message.endswith("from logprobs.")
    with closing(sqlite3.connect(tmp_path / "data" / "effortgate.db")) as ledger:
        assert ledger.execute("SELECT count(*) FROM ledger WHERE caller = 'doctor'").fetchone() == (sim.bill.calls,)


@every_protocol
async def test_each_level_is_really_sent(visit, sim, protocol):
    found = await visit({"verifier.enabled": False}, models=[MODELS[protocol]], protocol=protocol)
    assert statuses(found)["effort"] == "ok"
    assert {seen.effort for seen in sim.requests if seen.protocol == protocol} >= {"low", "high", "max"}


async def test_a_model_that_thinks_on_a_budget_gets_room_for_one(visit):
    found = await visit(models=["claude-haiku-4-5"], protocol="messages")
    assert found["effort"][0].message == "claude-haiku-4-5 takes none, low, medium, high."
    assert "without logprobs" in found["judge"][0].message


@pytest.mark.parametrize(
    ("model", "rows", "status"),
    [("glm-5.3", [{"match": "glm", "levels": ["low", "medium", "max"]}], "failed"), ("my.model", None, "warning")],
)
async def test_pasting_the_fixes_mends_what_was_found(visit, tmp_path, model, rows, status):
    found = await visit({"effort.models": rows}, models=[model])
    assert statuses(found)["effort"] == status
    config = tmp_path / "fixed.toml"
    config.write_text("\n".join(each.fix.partition("\n")[2] for each in found["effort"] + found.get("price", [])))
    mended = statuses(await visit(config=config, models=[model]))
    assert (mended["effort"], "price" in mended) == ("ok", False)


async def test_a_rate_limit_is_not_taken_for_a_refused_level(visit, sim):
    sim.script(Say("OK"), Fault(status=429, message=f"Slow down, {KEY}."))
    (finding,) = (await visit(models=["glm-5.3"], key_env="MY_KEY"))["effort"]
    assert (finding.status, "(429)" in finding.message, "effort.models" in finding.fix) == ("failed", True, False)
    assert KEY not in finding.message


async def test_a_callers_key_goes_to_one_upstream_only(visit, sim):
    other = Simulator()
    async with other.serve() as url:
        settings = {"upstreams.other": {"url": url, "models": ["kimi-*"]}, "verifier.model": "kimi-k3"}
        found = await visit(settings, key_env="MY_KEY")
    assert [finding.message.split()[0] for finding in found["effort"]] == ["gpt-6.2-sol", "kimi-k3"]
    assert ({seen.key for seen in sim.requests}, {seen.key for seen in other.requests}) == ({KEY}, {""})


@pytest.mark.parametrize(
    ("response", "key", "status", "fix"),
    [
        (JSONResponse({}, 401), KEY, "failed", "api_key"),
        (JSONResponse({}, 401), None, "skipped", "--key-env"),
        (HTMLResponse("<h1>Welcome</h1>"), None, "warning", "/v1"),
        (RedirectResponse("/elsewhere"), None, "failed", "final address"),
        (JSONResponse({}, 503), None, "failed", "status page"),
    ],
)
async def test_an_upstreams_answer_is_explained(visit, response, key, status, fix):
    async with serving(response) as url:
        (finding,) = (await visit({"upstreams.default.url": url, "upstreams.default.api_key": key}))["upstream"]
    assert (finding.status, fix in finding.fix) == (status, True)


async def test_an_upstream_that_is_down_or_has_no_tls_is_explained(visit, sim, closed_port):
    urls = {
        "upstreams.default.url": f"http://127.0.0.1:{closed_port}/v1?key={KEY}",
        "upstreams.plain.url": sim.url.replace("http:", "https:"),
    }
    down, plain = (await visit(urls))["upstream"]
    assert ("refused" in down.message, KEY in down.message, "http://" in plain.fix) == (True, False, True)


async def test_the_other_checks_go_on_without_the_database(visit, closed_port):
    found = await visit({"database_url": f"postgresql://user:hunter2@127.0.0.1:{closed_port}/name"})
    assert (statuses(found)["database"], statuses(found)["effort"]) == ("failed", "ok")
    assert "Start PostgreSQL" in found["database"][0].fix
    assert "hunter2" not in repr(found)


async def test_a_damaged_database_and_an_unwritable_folder_are_named(visit, tmp_path):
    (file := tmp_path / "effortgate.db").write_text("Not a database. " * 100)
    assert "backup" in (await visit({"data_dir": tmp_path}))["database"][0].fix
    assert statuses(await visit({"data_dir": file / "data"}))["data"] == "failed"


async def test_an_open_address_without_keys_fails(visit):
    assert statuses(await visit({"host": "0.0.0.0"}))["keys"] == "failed"
    assert statuses(await visit({"host": "0.0.0.0", "admin_key": "eg-" + "a" * 24}))["keys"] == "ok"


@pytest.mark.parametrize(
    ("answer", "status"), [("<score_A> A </score_A><score_B> A </score_B>", "warning"), ("Both look fine.", "failed")]
)
async def test_a_judge_that_cannot_judge_is_found(visit, answer, status):
    async with serving(JSONResponse({"choices": [{"message": {"content": answer}, "finish_reason": "stop"}]})) as url:
        (finding,) = (await visit({"verifier.model": "weak", "verifier.base_url": url}))["judge"]
    assert (finding.status, "verifier.model" in finding.fix, "logprobs" in finding.fix) == (status, True, False)


@pytest.mark.parametrize(
    ("settings", "options", "message"),
    [
        ({"effort.levle": "low"}, {}, "Did you mean effort.level?"),
        ({"upstreams.default.url": None}, {}, "No upstream is set"),
        ({"upstreams.default.models": "glm-*"}, {"models": ["kimi-k3"]}, "No upstream is set for the model"),
        ({}, {"key_env": KEY}, "name of a variable"),
    ],
)
async def test_wrong_settings_are_named_before_any_call(visit, sim, settings, options, message):
    finding = (await visit(settings, **options))["settings"][-1]
    assert (finding.status, message in finding.message, KEY in finding.message) == ("failed", True, False)
    assert sim.requests == []


async def test_the_command_prints_text_or_json_and_exits_with_1_on_a_failure(sim):
    async def run(*arguments):
        command = (sys.executable, "-m", "proxy", "doctor", "--upstream", sim.url, *arguments)
        process = await asyncio.create_subprocess_exec(*command, stdout=PIPE)
        return (await process.communicate())[0].decode(), process.returncode

    output, code = await run("--json")
    assert (code, json.loads(output)["ok"], json.loads(output)["calls"]) == (0, True, sim.bill.calls)
    sim.script(Fault(status=500, garbage=True))
    output, code = await run()
    assert (code, "failed   effort" in output) == (1, True)
