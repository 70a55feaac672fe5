"""The main job, with each real agent behind `effortgate run`."""

import pytest

from proxy.simulator.models import find_model
from tests.support.real_agents import AGENTS, ANSWER, DRAFT, FOLLOW_UP, SECOND_ANSWER, TASK, careless_model

pytestmark = pytest.mark.external
# On resuming, Qwen Code drops a reminder from its first message, with or without a proxy.
OWN_PREFIX_BREAKS = {"qwen": 1}


@pytest.mark.parametrize("name", AGENTS)
async def test_an_agent_is_sent_back_once_and_takes_a_second_turn_after_a_restart(name, desk):
    agent, sim = desk.agent, desk.sim
    sim.agent = careless_model
    first = await desk.turn(agent.first, TASK)
    assert DRAFT not in first
    assert f"{ANSWER}\n\n[effortgate: " in first
    assert "verified" in first.partition(ANSWER)[2].partition("]")[0].split()
    before_restart = len(sim.requests)
    if agent.again:
        second = await desk.turn(agent.again, FOLLOW_UP)
        assert DRAFT not in second
        assert f"{SECOND_ANSWER}\n\n[effortgate: " in second

    last = [seen for seen in sim.requests if len(seen.texts("result")) > 3 and seen.tools][-1]
    assert last.texts("assistant").count(DRAFT) == 1
    assert "passed" in last.texts("result")[3]
    assert (len(desk.ledger("draft")), desk.refusals, desk.badge_went_upstream) == (1, [], False)
    assert len({call.session for call in desk.ledger("answer")}) == 1
    assert sim.bill.prefix_breaks <= OWN_PREFIX_BREAKS.get(name, 0)
    assert not any(seen.effort_miss for seen in sim.requests[before_restart:])
    if find_model(last.body["model"]).marker:
        assert (sim.bill.effort_misses, last.effort) == (0, "low")
