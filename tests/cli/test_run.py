import asyncio
import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from proxy.cli.launch import Target, launch_for
from proxy.cli.run import run
from proxy.errors import Refusal
from proxy.simulator import Simulator

ROOT = "http://127.0.0.1:1/auto"
# Waits for a line on its input, asks one question at an effort that nobody chose, and exits with 3.
AGENT = """
import json, os, sys, urllib.request
input("ready\\n")
body = {"model": "glm-5.3", "reasoning_effort": "max", "messages": [{"role": "user", "content": "Hello!"}]}
url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
reply = urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode()))
print(json.load(reply)["choices"][0]["message"]["content"], *sys.argv[1:])
sys.exit(3)
"""


async def start(upstream, *arguments):
    command = (Path(sys.executable).with_name("effortgate"), "run", "--upstream", upstream, "--", sys.executable)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    process = await asyncio.create_subprocess_exec(*command, "-c", AGENT, *arguments, **pipes)
    assert await process.stdout.readline() == b"ready\n"
    return process


async def test_the_agent_keeps_its_arguments_output_and_exit_status_and_outlives_ctrl_c():
    sim = Simulator()
    async with sim.serve() as upstream:
        process = await start(upstream, "--help", "--config", "x")
        process.send_signal(signal.SIGINT)
        output, report = await process.communicate(b"\n")
    assert (process.returncode, output) == (3, b"This is a simulated answer. --help --config x\n")
    assert sim.requests[0].effort == "low"
    assert b"1 session" in report


async def test_the_report_leaves_out_another_run_on_the_same_ledger():
    async with Simulator().serve() as upstream:
        first, second = await start(upstream), await start(upstream)
        await second.communicate(b"\n")
        _, report = await first.communicate(b"\n")
    assert [line.split()[1] for line in report.splitlines() if line.split()[:1] == [b"total"]] == [b"1"]


async def test_sigterm_reaches_the_agent_and_a_run_without_calls_says_so():
    async with Simulator().serve() as upstream:
        process = await start(upstream)
        process.terminate()
        report = await process.stderr.read()
        assert await process.wait() == 128 + signal.SIGTERM
    assert b"no model call came through" in report


@pytest.mark.parametrize(
    ("command", "upstream", "error"),
    [
        ((), "openai", "Name the agent"),
        (("no-such-agent",), "openai", "Cannot find"),
        (("sh",), None, "Name an upstream"),
    ],
)
def test_a_wrong_command_line_is_explained(command, upstream, error):
    with pytest.raises(Refusal, match=error):
        run(*command, upstream=upstream)


@pytest.mark.parametrize(
    ("program", "preset", "names"),
    [
        ("python", "openai", ["OPENAI_BASE_URL"]),
        ("python", "anthropic", ["ANTHROPIC_BASE_URL"]),
        ("python", None, ["OPENAI_BASE_URL", "ANTHROPIC_BASE_URL"]),
        ("/opt/bin/claude", "zai", ["ANTHROPIC_BASE_URL"]),
        ("codex", "openai", []),
    ],
)
def test_no_other_providers_traffic_is_redirected(tmp_path, program, preset, names):
    assert list(launch_for(program, Target(ROOT, tmp_path, preset)).environment) == names


def test_a_named_codex_provider_is_redirected_in_place_of_the_built_in_one(tmp_path):
    arguments = launch_for("codex", Target(ROOT, tmp_path, redirect="mine")).arguments
    assert arguments == ["-c", f'model_providers.mine.base_url="{ROOT}/v1"']


def test_opencode_keeps_the_users_inline_configuration(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENCODE_CONFIG_CONTENT", '{"model": "moonshotai/kimi-k3"}')
    config = json.loads(launch_for("opencode", Target(ROOT, tmp_path, "kimi")).environment["OPENCODE_CONFIG_CONTENT"])
    assert config == {"model": "moonshotai/kimi-k3", "provider": {"moonshotai": {"options": {"baseURL": f"{ROOT}/v1"}}}}


@pytest.mark.parametrize("program", ["pi", "opencode"])
def test_an_agent_with_many_providers_needs_one_named_for_an_unknown_upstream(tmp_path, program):
    with pytest.raises(Refusal, match="--redirect NAME"):
        launch_for(program, Target(ROOT, tmp_path))
