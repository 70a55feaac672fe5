import asyncio
from collections import Counter

import pytest

from proxy.access.budgets import LEASE_SECONDS
from proxy.errors import Refusal
from tests.support.access import outage, statements

DAY = 86_400


async def code(call):
    try:
        await call
    except Refusal as refusal:
        return refusal.code
    return "ok"


async def spent(access):
    return (await access.list_keys())[0].spent


async def test_only_allowed_models_are_admitted(access, holder):
    caller, _ = await holder(models="claude-*, gpt-5")
    codes = [await code(access.admit(caller, model)) for model in ("claude-x", "gpt-5", None, "gpt-5-pro", "")]
    assert codes == ["ok"] * 3 + ["model_not_allowed"] * 2


async def test_replicas_share_a_rate_limit(access, replica, holder, clock):
    caller, headers = await holder(rate=3)
    await replica.identify(headers, key_required=True)
    codes = await asyncio.gather(*(code(each.admit(caller, "m")) for each in (access, replica) * 4))
    assert sorted(codes) == ["ok"] * 3 + ["rate_limited"] * 5
    with pytest.raises(Refusal) as caught:
        await access.admit(caller, "m")
    clock.now += caught.value.retry_after
    await access.admit(caller, "m")


async def test_a_rate_limit_holds_in_each_process_during_an_outage(access, holder, database):
    caller, _ = await holder(rate=3)
    await access.admit(caller, "m")
    with outage(database):
        codes = await asyncio.gather(*(code(access.admit(caller, "m")) for _ in range(4)))
    assert sorted(codes) == ["ok"] * 2 + ["rate_limited"] * 2


async def test_eight_calls_at_once_against_a_budget_for_one_admit_one(access, replica, holder):
    caller, headers = await holder(budget=1)
    await replica.identify(headers, key_required=True)
    codes = await asyncio.gather(*(code(each.reserve(caller, 0.6)) for each in (access, replica) * 4))
    assert sorted(codes) == ["budget_reserved"] * 7 + ["ok"]


async def test_calls_made_together_share_their_statements_and_keep_each_keys_limits(access, holder, database):
    callers = [(await holder(name, rate=40, budget=budget))[0] for name, budget in (("a", 1), ("b", 100))]

    async def call(caller):
        await access.admit(caller, "m")
        return await access.reserve(caller, 0.1)

    with statements(database) as seen:
        given = await asyncio.gather(*map(call, callers * 50), return_exceptions=True)
        await asyncio.gather(*(each.settle(0.05) for each in given if not isinstance(each, Refusal)))
    assert Counter(each.code for each in given if isinstance(each, Refusal)) == {
        "rate_limited": 20,
        "budget_reserved": 30,
    }
    assert [key.spent for key in await access.list_keys()] == pytest.approx([0.5, 2])
    assert len(seen) < 30


async def test_a_caller_that_leaves_while_reserving_holds_nothing_and_disturbs_nobody(access, holder):
    caller, _ = await holder(budget=1)
    leaving, staying = (asyncio.create_task(access.reserve(caller, 0.5)) for _ in range(2))
    await asyncio.sleep(0)
    leaving.cancel()
    await staying
    assert await code(access.reserve(caller, 0.5)) == "ok"


async def test_settling_charges_the_real_cost_once(access, holder):
    caller, _ = await holder(budget=1)
    reservation = await access.reserve(caller, 0.9)
    await reservation.settle(0.25)
    await reservation.settle(0.5)
    assert await spent(access) == 0.25
    assert await code(access.reserve(caller, 0.76)) == "budget_exceeded"
    await (await access.reserve(caller, 0.75)).settle(None)
    assert await spent(access) == 1


@pytest.mark.parametrize(("period", "last", "first"), [("day", 0.49, 0.51), ("month", 16.49, 16.51)])
async def test_a_budget_starts_again_with_its_period(access, holder, clock, period, last, first):
    caller, _ = await holder(budget=1, period=period)
    await (await access.reserve(caller, 1)).settle(1)
    clock.now += last * DAY
    assert await code(access.reserve(caller, 1)) == "budget_exceeded"
    clock.now += (first - last) * DAY
    assert await spent(access) == 0
    assert await code(access.reserve(caller, 1)) == "ok"


async def test_a_long_call_keeps_its_reservation_and_a_dead_process_loses_it(access, replica, holder, clock):
    caller, headers = await holder(budget=1)
    await replica.identify(headers, key_required=True)
    await replica.reserve(caller, 1)
    for _ in range(4):
        clock.now += LEASE_SECONDS / 2
        await replica.keep_up()
    assert await code(access.reserve(caller, 1)) == "budget_reserved"
    await replica.close()
    clock.now += LEASE_SECONDS + 1
    assert await code(access.reserve(caller, 1)) == "ok"


async def test_an_outage_refuses_budgeted_calls_and_loses_no_cost(access, holder, database, clock):
    caller, _ = await holder(budget=1)
    reservation = await access.reserve(caller, 0.5)
    with outage(database):
        await reservation.settle(0.4)
        with pytest.raises(Refusal, match="budget of key 'robot' cannot be checked") as caught:
            await access.reserve(caller, 0.1)
        assert caught.value.status == 503
        clock.now += 10 * LEASE_SECONDS
    await access.keep_up()
    await access.keep_up()
    assert await spent(access) == 0.4


async def test_a_budget_refuses_a_model_without_a_price(access, holder):
    caller, _ = await holder(budget=1)
    assert access.has_budget(caller)
    assert await code(access.reserve(caller, None)) == "price_unknown"
