import pytest

from proxy.simulator.client import Client, RequestFailed
from proxy.simulator.stories import FALSE_DONE, FEEDBACK, act, storyteller

MODELS = [("chat", "deepseek-v4-pro"), ("responses", "gpt-6.2-sol"), ("messages", "claude-opus-5-6")]


@pytest.mark.parametrize(("protocol", "model"), MODELS)
async def test_the_false_claim_stands_until_the_model_is_sent_back(sim, http, url, protocol, model):
    sim.agent, client = storyteller, Client(http, protocol, model)
    *steps, last = [heard async for heard in act(FALSE_DONE, client, url)]
    client.tell(f"{FEEDBACK}] Not yet.")
    repair = await client.ask(url, "low")
    assert [command for step in steps for command in step.commands.values()] == list(FALSE_DONE.steps)
    assert (last.text, list(repair.commands.values())) == (FALSE_DONE.draft, ["pytest"])
    assert (sim.requests[-1].effort, sim.bill.prefix_breaks) == ("low", 0)


async def test_a_refused_request_raises_with_the_reason(http, url):
    client = Client(http, "chat", "glm-5.3")
    client.tell("Hi")
    with pytest.raises(RequestFailed, match=r"HTTP 400.*always engages"):
        await client.ask(url, "medium")
