"""Each turn is one `effortgate run`, so the proxy restarts between the turns."""

import asyncio
import os
import socket
import sys
from pathlib import Path

import pytest

from proxy.simulator import Simulator
from proxy.simulator.models import find_model
from tests.support.real_agents import AGENTS, ANSWER, DRAFT, FILES, FOLLOW_UP, SECOND_ANSWER, TASK, careless_model

pytestmark = [pytest.mark.external, pytest.mark.timeout(400)]
# On resuming, Qwen Code drops a reminder from its first message, with or without a proxy.
OWN_PREFIX_BREAKS = {"qwen": 1}
# Without markers, a lower tier may be worth a cache miss to the proxy. There the second turn is as hard as the first.
STILL_HARD = f"{FOLLOW_UP} Then design a lock-free scheduler and prove that it has no deadlock or race condition."


@pytest.fixture
def path():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "Use tests/agents/run.sh, which cuts off the network."
    installed = Path(os.environ["EFFORTGATE_TEST_AGENTS"])
    folders = ("py/bin", "node/bin", "node_modules/.bin", "dsh/node_modules/.bin", "/usr/bin", "/bin")
    return ":".join(str(installed / folder) for folder in folders)


@pytest.fixture
def turn(tmp_path, path, name):
    agent, home = AGENTS[name], tmp_path / "home"
    for file, text in (agent.files | {f"project/{file}": text for file, text in FILES.items()}).items():
        (home / file).parent.mkdir(parents=True, exist_ok=True)
        (home / file).write_text(text)

    async def turn(upstream, command, prompt):
        provider = ["--provider", agent.provider] if agent.provider else []
        process = await asyncio.create_subprocess_exec(
            *(Path(sys.executable).with_name("effortgate"), "run", "--upstream", upstream, *provider),
            *("--", *command, prompt),
            cwd=home / "project",
            env={"PATH": path, "HOME": str(home), "EFFORTGATE_BADGE__MODE": "always", **agent.environment},
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
        shown = (await process.communicate())[0].decode()
        assert process.returncode == 0, shown
        return shown

    return turn


@pytest.mark.parametrize("name", AGENTS)
async def test_an_agent_is_sent_back_once_and_takes_a_second_turn_after_a_restart(name, turn):
    agent, sim = AGENTS[name], Simulator()
    sim.agent = careless_model
    async with sim.serve() as upstream:
        first = await turn(upstream, agent.first, TASK)
        assert DRAFT not in first
        assert f"{ANSWER}\n\n[effortgate: " in first
        assert "verified" in first.partition(ANSWER)[2].partition("]")[0].split()
        if agent.again:
            second = await turn(upstream, agent.again, FOLLOW_UP if has_markers(sim) else STILL_HARD)
            assert DRAFT not in second
            assert f"{SECOND_ANSWER}\n\n[effortgate: " in second

    last = [
        seen for seen in sim.requests if ANSWER in seen.texts("assistant") or "cat check" in str(seen.texts("call"))
    ][-1]
    assert last.texts("assistant").count(DRAFT) == 1
    assert "passed" in last.texts("result")[3]
    assert [seen.error for seen in sim.requests if seen.status != 200 and not seen.is_judge] == []
    assert not any(b"[effortgate: " in seen.raw for seen in sim.requests)
    assert sim.bill.prefix_breaks <= OWN_PREFIX_BREAKS.get(name, 0)
    assert not any(seen.effort_miss for seen in sim.requests if FOLLOW_UP in "".join(seen.texts("user")))
    if has_markers(sim):
        assert (sim.bill.effort_misses, last.effort) == (0, "low")


def has_markers(sim):
    return find_model(next(seen for seen in sim.requests if seen.texts("result")).body["model"]).marker
