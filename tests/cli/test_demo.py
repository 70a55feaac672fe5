import asyncio
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import aiohttp

from proxy.metering import reports
from proxy.settings import Settings
from proxy.simulator.stories import FALSE_DONE
from proxy.store.database import Database

DEMO = [Path(sys.executable).with_name("effortgate"), "demo"]


def test_the_demo_picks_tiers_and_sends_a_false_done_back():
    shown = json.loads(subprocess.run([*DEMO, "--json"], capture_output=True, check=True).stdout)
    easy, hard, agent = shown["scenes"]
    lines = dict(agent["lines"])
    assert (easy["tier"], hard["tier"], agent["verdict"]) == ("low", "max", "accepted")
    assert lines["held back"] == FALSE_DONE.draft
    assert "`pytest`, but no step ran it" in lines["judge"]
    assert lines["answer"].startswith(f"{FALSE_DONE.answer}\n\n[effortgate: ")
    assert (shown["report"]["totals"]["accepted"], shown["report"]["totals"]["rejected"]) == (1, 1)


def test_the_demo_says_it_is_simulated_and_leaves_the_users_settings_and_folders_alone(tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path), "EFFORTGATE_DATA_DIR": str(tmp_path / "mine")}
    done = subprocess.run(DEMO, capture_output=True, text=True, env=environment | {"EFFORTGATE_EFFORT__LEVEL": "max"})
    assert (done.returncode, done.stderr, list(tmp_path.iterdir())) == (0, "", [])
    assert "simulated" in done.stdout.splitlines()[0]
    assert "low, chosen from the prompt" in done.stdout
    assert "Verdicts: 1 accepted, 1 rejected" in done.stdout


async def test_serve_has_a_varied_week_of_traffic_and_stops_cleanly(tmp_path):
    process = await asyncio.create_subprocess_exec(
        *DEMO,
        "--serve",
        "--port",
        "0",
        "--sessions",
        "15",
        stdout=subprocess.PIPE,
        env=os.environ | {"TMPDIR": str(tmp_path)},
    )
    try:
        origin = await anext(line.split()[-1].decode() async for line in process.stdout if b"Model API" in line)
        async with aiohttp.ClientSession() as http:
            answer = await http.post(origin.replace("/v1", "/api/tools/taste_queue"), json={})
            assert [each["kind"] for each in (await answer.json())["arbitrate"]] == ["revision", "case"]
        database = Database(Settings(data_dir=next(tmp_path.iterdir())))
        calls = database.run(lambda connection: list(reports.all_calls(connection, reports.Scope())))
        database.close()
    finally:
        process.send_signal(signal.SIGINT)
        await process.communicate()
    assert {call.tier for call in calls} >= {"low", "high", "max"}
    assert {call.verdict for call in calls} >= {"accepted", "rejected", "unverified", "skipped"}
    assert len({(call.agent, call.model) for call in calls if call.kind == "answer" and call.agent}) == 5
    assert calls[0].at < time.time() - 5 * 86_400
    assert (process.returncode, list(tmp_path.iterdir())) == (0, [])
