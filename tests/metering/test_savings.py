"""Simulated traffic in which each call's cost at the client's effort is known, so the true saving is too."""

import random

import pytest

from proxy.metering.reports import Range
from tests.support.metering import PRICE, call, record, routed, summary
from tests.support.talk import EASY, HARD, request_body

EFFORTS = {"low": "low", "high": "medium", "max": "high"}
DIFFICULTY = {"low": 1, "high": 2, "max": 4}
# Reasoning at each level. The second is steeper than anything published.
TYPICAL = {"low": 100, "medium": 190, "high": 330}
EXTREME = {"low": 100, "medium": 900, "high": 3000}


def traffic(tiers, baseline, curve, *, sessions=200, control_share=0.0, gate_share=0.0, seed=0):
    rng, rows, true_saving = random.Random(seed), [], 0
    for number in range(sessions):
        tier, size = rng.choice(tiers), rng.lognormvariate(0, 0.5)
        arm = "control" if rng.random() < control_share else "live"
        effort, place = EFFORTS[tier] if arm == "live" else baseline, {"session": f"s{number}", "at": number}
        for step in range(2):
            scale = DIFFICULTY[tier] * size * rng.lognormvariate(0, 0.3)
            reasoning, unrouted = int(curve[effort] * scale), int(curve[baseline] * scale)
            tokens = {"reasoning_tokens": reasoning, "output_tokens": reasoning + 80, "ends_turn": step == 1}
            rows.append(routed(tier, effort, baseline, arm=arm, planned_effort=EFFORTS[tier], **tokens, **place))
            true_saving += (unrouted - reasoning) * PRICE
        if rng.random() < gate_share:
            rows += [call(kind=kind, output_tokens=900, **place) for kind in ("judge", "draft")]
            true_saving -= rows[-1].cost + rows[-2].cost
    return rows, true_saving


@pytest.mark.parametrize(
    ("tiers", "baseline", "gate_share", "is_saving"),
    [(["low", "high"], "high", 0, True), (["max"], "medium", 0, False), (list(EFFORTS), "medium", 0.5, False)],
)
async def test_the_published_range_holds_the_true_saving(database, settings, tiers, baseline, gate_share, is_saving):
    rows, truth = traffic(tiers, baseline, TYPICAL, gate_share=gate_share)
    await record(database, settings, rows)
    savings = summary(database).savings
    assert savings.method == "published"
    assert savings.net.low < truth < savings.net.high
    assert savings.net.low > 0 if is_saving else savings.net.high < 0


@pytest.mark.parametrize(("tiers", "baseline"), [(["low", "high"], "high"), (["high", "max"], "low")])
async def test_a_control_group_measures_a_model_unlike_the_published_ones(database, settings, tiers, baseline):
    rows, truth = traffic(tiers, baseline, EXTREME, sessions=600, control_share=0.3)
    await record(database, settings, rows)
    whole = summary(database)
    net, control = whole.savings.net, whole.control
    assert whole.savings.method == "measured"
    assert net.low < truth < net.high
    assert net.high - net.low < abs(truth) * 0.7
    assert control.interval.low < truth / control.routed_sessions < control.interval.high
    assert control.interval.low * control.interval.high > 0


async def test_everything_the_proxy_spent_is_subtracted(database, settings):
    costs = {"scorer": 1, "judge": 2, "draft": 4, "candidate": 8}
    spent = [call(kind=kind, cost=cost) for kind, cost in costs.items()]
    await record(database, settings, [*spent, call(missed_tokens=9, miss_cost=16)])
    savings = summary(database).savings
    assert (savings.method, savings.effort, savings.gate_cost) == ("unchanged", Range(-17, -17), 14)
    assert savings.net == Range(-31, -31)


@pytest.mark.parametrize(("count", "effort", "baseline"), [(3, "low", "high"), (50, "low", ""), (50, "none", "high")])
async def test_too_few_or_incomparable_calls_are_not_enough_data(database, settings, count, effort, baseline):
    await record(database, settings, [routed("low", effort, baseline) for _ in range(count)])
    savings = summary(database).savings
    assert (savings.method, savings.changed_calls, savings.net) == ("not enough data", count, None)


async def test_a_small_control_group_is_not_enough_data(database, settings):
    await record(database, settings, traffic(["low"], "high", TYPICAL, control_share=0.05)[0])
    whole = summary(database)
    assert whole.control.control_sessions > 0
    assert (whole.control.interval, whole.savings.method) == (None, "published")


async def test_without_a_price_the_saving_is_in_tokens_only(database, settings):
    unpriced = {"cost": None, "output_price": None, "output_tokens": 100, "reasoning_tokens": 50}
    await record(database, settings, [routed("low", "low", **unpriced) for _ in range(10)])
    savings = summary(database).savings
    assert savings.net is None
    assert savings.output_tokens == Range(pytest.approx(50), pytest.approx(1600))


async def test_shadow_mode_saves_nothing_and_says_what_it_would_have(database, settings):
    watched = {"arm": "shadow", "planned_effort": "low", "output_tokens": 410, "reasoning_tokens": 330}
    await record(database, settings, [routed("low", "high", "high", **watched) for _ in range(10)])
    savings = summary(database).savings
    assert savings.net == Range(0, 0)
    assert 0 < savings.shadow.low < 10 * (TYPICAL["high"] - TYPICAL["low"]) * PRICE < savings.shadow.high


@pytest.mark.parametrize(("prompt", "named", "is_saving"), [(EASY, "high", True), (HARD, "low", False)])
async def test_the_range_holds_the_difference_between_two_bills(gateway, prompt, named, is_saving):
    """The same requests go to the simulated provider through the proxy, and then directly."""
    bodies = [request_body("chat", f"{prompt} ({n})", model="gpt-5.5", reasoning_effort=named) for n in range(12)]
    for body in bodies:
        await gateway.post("/auto/v1/chat/completions", body)
    through = gateway.sim.bill.cost
    for body in bodies:
        await gateway.post(f"{gateway.upstream}/chat/completions", body)
    truth = gateway.sim.bill.cost - 2 * through
    await gateway.rows()
    whole = summary(gateway.services.database)
    assert whole.totals.cost == pytest.approx(through)
    assert whole.savings.net.low < truth < whole.savings.net.high
    assert whole.savings.net.low > 0 if is_saving else whole.savings.net.high < 0
