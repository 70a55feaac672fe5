"""Keys and their limits, as a client of the proxy meets them."""

import asyncio

import pytest

from proxy.access import KeySpec
from proxy.simulator import Fault, Say
from tests.support.talk import PATHS, Talk, every_protocol, request_body


async def key_header(gateway, **limits):
    _, secret = await gateway.services.access.create_key(KeySpec(name="robot", **limits))
    return {"x-effortgate-key": secret}


@every_protocol
async def test_each_refusal_stops_a_request_before_the_upstream(gateway, protocol):
    body = request_body(protocol)
    headers = await key_header(gateway, models=[body["model"]], rate=1)

    async def send(**changes):
        return await gateway.post(PATHS[protocol], body | changes, headers)

    responses = [await send(model="other"), await send(), await send()]
    await gateway.services.access.revoke_key("robot")
    assert [response.status for response in [*responses, await send()]] == [403, 200, 429, 401]
    assert int(responses[2].headers["retry-after"]) > 0
    [seen] = gateway.sim.requests
    assert headers["x-effortgate-key"] not in str(seen.headers)


@pytest.mark.settings({"prices.deepseek-v4-pro": {"input": 0, "output": 1000}})
async def test_eight_requests_at_once_against_a_budget_for_one_admit_one(gateway):
    headers = await key_header(gateway, budget=1.5)
    gateway.sim.script(Fault(say=Say("Hello."), stall=60))
    body = request_body("chat", max_tokens=1000)
    calls = [asyncio.create_task(gateway.post(PATHS["chat"], body, headers)) for _ in range(8)]
    finished = asyncio.as_completed(calls)
    assert [(await next(finished)).status for _ in range(7)] == [429] * 7
    for call in calls:
        call.cancel()
    await asyncio.gather(*finished, return_exceptions=True)
    await gateway.rows()
    assert (await gateway.post(PATHS["chat"], body, headers)).status == 200  # leaving released the reservation


async def test_spend_is_the_ledgers_cost_with_the_judge_included(gateway):
    await Talk(gateway, "chat", headers=await key_header(gateway, budget=50)).work(Say("Done."))
    rows = await gateway.rows()
    [key] = await gateway.services.access.list_keys()
    assert {row.kind for row in rows} == {"answer", "judge"}
    assert key.spent == pytest.approx(sum(row.cost for row in rows)) and key.spent > 0
