import pytest

from proxy.simulator import Fault, Say, ToolCall
from tests.support.canned import in_front_of
from tests.support.talk import EASY, HARD, PATHS, Talk, bash, every_protocol, request_body

BULK = "a line of output\n" * 600  # enough for a prompt cache
TOOLS = [{"type": "function", "function": {"name": "bash", "parameters": {}}}]
OFF = {"thinking": {"type": "disabled"}}
AUTO = {"reasoning_effort": "auto"}


def efforts(gateway):
    return [seen.effort for seen in gateway.answers]


async def changed(gateway, protocol, model, text, extra, prefix="", headers=None):
    """The fields that differ upstream; None for one that was removed."""
    body = request_body(protocol, text, **{"model": model} | extra)
    response = await gateway.post(prefix + PATHS[protocol], body, headers)
    assert [seen.status for seen in gateway.sim.requests] == [200] == [response.status]
    sent = gateway.sim.requests.pop().body
    return {name: sent.get(name) for name in body | sent if body.get(name) != sent.get(name)}


async def test_each_family_gets_the_field_and_level_that_it_accepts(gateway):
    for model, text, extra, expected in [
        ("deepseek-v4-pro", EASY, {}, {"reasoning_effort": "low"}),
        ("deepseek-v4-pro", HARD, {}, {"reasoning_effort": "max"}),
        ("gpt-5", HARD, {}, {"reasoning_effort": "high"}),
        ("glm-5.3", EASY, AUTO, {"reasoning_effort": "low"}),
        ("glm-5.2", EASY, {}, {"reasoning_effort": "high"}),
        ("kimi-k3", EASY, {}, {"reasoning_effort": "low"}),
        ("MiniMax-M3", EASY, {}, OFF),
        ("MiniMax-M3", HARD, {}, {}),
        ("qwen3.8-max", HARD, {}, {"reasoning_effort": "xhigh"}),
        ("gemini-4-argon", EASY, {}, {"reasoning_effort": "low"}),
        ("grok-4.7", HARD, {}, {"reasoning_effort": "high"}),
        ("some-local-model", HARD, {}, {}),
        ("some-local-model", HARD, AUTO, {"reasoning_effort": "high"}),
        ("gpt-4.1", HARD, AUTO, {"reasoning_effort": None}),
        ("gpt-5.4", HARD, {}, {}),
        ("gpt-5.4", HARD, AUTO | {"temperature": 0}, {"reasoning_effort": None}),
        ("gpt-5.5", HARD, {"tools": TOOLS}, {}),
        ("gpt-5.6-sol", HARD, AUTO | {"tools": TOOLS}, {"reasoning_effort": "none"}),
        ("deepseek-v4-pro", HARD, {"max_tokens": 2000}, {"reasoning_effort": "high"}),
        ("deepseek-v4-pro", EASY, {"reasoning_effort": "max"}, {}),
        ("deepseek-v4-pro", HARD, OFF, {}),
        ("glm-5.3", HARD, {"reasoning_effort": "none"}, {"reasoning_effort": "low"}),
        ("glm-5.3", HARD, {"reasoning_effort": "off"}, {"reasoning_effort": "low"}),
        ("glm-5.3", HARD, OFF, {"reasoning_effort": "low", "thinking": None}),
        ("glm-5.3", EASY, {"reasoning_effort": "medium"}, {"reasoning_effort": "high"}),
    ]:
        assert await changed(gateway, "chat", model, text, extra) == expected, (model, text, extra)


async def test_under_auto_the_proxy_picks_on_every_protocol(gateway):
    budget = {"thinking": {"type": "enabled", "budget_tokens": 31999}}
    adaptive = {"thinking": {"type": "adaptive"}}
    summary = {"reasoning": {"effort": "low", "summary": "auto"}}
    for protocol, model, text, extra, expected in [
        ("chat", "deepseek-v4-pro", EASY, {"reasoning_effort": "high"}, {"reasoning_effort": "low"}),
        ("chat", "gpt-5.4", HARD, {}, {"reasoning_effort": "high"}),
        ("chat", "some-local-model", HARD, {}, {}),
        ("responses", "gpt-6.2-sol", HARD, summary, {"reasoning": {"effort": "high", "summary": "auto"}}),
        ("messages", "claude-opus-4-7", EASY, {}, adaptive | {"output_config": {"effort": "low"}}),
        ("messages", "claude-sonnet-4-5", EASY, budget, {"thinking": {"type": "enabled", "budget_tokens": 2048}}),
        ("messages", "claude-haiku-4-5", HARD, {"max_tokens": 500}, {}),
        ("messages", "claude-haiku-4-5", HARD, {"temperature": 0.2}, {}),
    ]:
        assert await changed(gateway, protocol, model, text, extra, "/auto") == expected, (model, extra)


@pytest.mark.parametrize(
    ("settings", "header", "named", "text", "sent"),
    [
        ({"effort.enabled": False}, "max", "auto", HARD, None),
        ({"effort.shadow": True, "effort.level": "max"}, None, None, EASY, None),
        ({"effort.level": "low"}, "max", "high", HARD, "low"),
        ({}, "max", "low", EASY, "max"),
        ({}, "auto", "max", EASY, "low"),
        ({"effort.floor": "high"}, None, None, EASY, "high"),
        ({"effort.ceiling": "low"}, None, None, HARD, "low"),
        ({"effort.ceiling": "low"}, "max", None, HARD, "max"),
        ({"effort.control_share": 1}, None, None, EASY, None),
        (
            {
                "effort.models": [
                    {"match": "deepseek", "levels": ["low", "max"], "default": "max", "tiers": ["max"] * 3}
                ]
            },
            None,
            None,
            EASY,
            "max",
        ),
    ],
)
async def test_first_to_speak_wins(gateway, settings, header, named, text, sent):
    await gateway.restart(settings)
    body = request_body("chat", text, **({"reasoning_effort": named} if named else {}))
    await gateway.post(PATHS["chat"], body, {"x-effortgate-effort": header} if header else {})
    [seen] = gateway.sim.requests
    assert seen.body.get("reasoning_effort") == sent
    assert not any(name.startswith("x-effortgate") for name in seen.headers)


@pytest.mark.settings({"effort.shadow": True})
async def test_shadow_mode_records_what_it_would_have_sent(gateway):
    await gateway.post(PATHS["chat"], request_body("chat"))
    [row] = await gateway.rows()
    assert (row.arm, row.tier, row.planned_effort, row.effort) == ("shadow", "low", "low", "high")


@pytest.mark.settings({"effort.clamp_forced_thinking": False})
async def test_clamping_can_be_turned_off(gateway):
    response = await gateway.post(PATHS["chat"], request_body("chat", model="glm-5.3", reasoning_effort="medium"))
    assert response.status == 400


@pytest.mark.parametrize("approval", ["yes", "Go on.", "继续", "ok, do it please"])
async def test_an_approval_keeps_the_tier(gateway, approval):
    talk = Talk(gateway, "chat")
    await talk.say(HARD)
    await talk.say(approval)
    await gateway.post(PATHS["chat"], gateway.answers[-1].body | AUTO, {"authorization": "Bearer never seen"})
    assert efforts(gateway) == ["max"] * 3


async def test_a_reminder_is_not_what_the_person_asked(gateway):
    body = request_body("chat", HARD)
    body["messages"].append({"role": "user", "content": "<system-reminder>hi</system-reminder>"})
    await gateway.post(PATHS["chat"], body)
    assert efforts(gateway) == ["max"]


async def test_large_arguments_raise_the_tier_once_for_the_rest_of_the_task(gateway):
    talk = Talk(gateway, "chat", headers={"x-effortgate-verify": "manual"})
    gateway.sim.script(*(Say(calls=[bash(command)]) for command in ("ls", "x" * 3300, "pwd", "y" * 3300)))
    await talk.say(EASY)
    for _ in range(4):
        await talk.answer(BULK)
    assert efforts(gateway) == ["low", "low", "max", "max", "max"]
    assert [row.missed_tokens > 0 for row in await gateway.rows()] == [False, False, True, False, False]


@pytest.mark.parametrize(
    ("commands", "failed", "expected"),
    [
        ("aab", False, ["low", "low", "high", "high"]),
        ("abcd", True, ["low", "low", "low", "high", "high"]),
        ("abab", False, ["low"] * 5),
    ],
    ids=["a repeated call", "three failures", "progress"],
)
async def test_a_stall_raises_the_tier_one_step(gateway, commands, failed, expected):
    talk = Talk(gateway, "chat", headers={"x-effortgate-verify": "manual"})
    gateway.sim.script(*(Say(calls=[bash(command)]) for command in commands))
    await talk.say(EASY)
    for _ in commands:
        await talk.answer(failed=failed)
    assert efforts(gateway) == expected


@pytest.mark.parametrize(("output", "then"), [("ok", "low"), (BULK * 20, "max")], ids=["little cache", "much cache"])
async def test_without_markers_effort_comes_down_only_if_that_is_worth_the_cache(gateway, output, then):
    talk = Talk(gateway, "chat")
    await talk.work(Say("Done."), task=HARD, output=output)
    await gateway.restart()
    heard = await talk.say(EASY)
    assert efforts(gateway)[-1] == heard.headers["x-effortgate-effort"] == then
    assert f"· {then} ·" in heard.text


@pytest.mark.parametrize(
    ("protocol", "model", "provider"),
    [("responses", None, None), ("messages", None, None), ("chat", "anthropic/claude-opus-5.6", "openrouter")],
)
async def test_markers_change_effort_and_keep_the_cache(gateway, protocol, model, provider):
    await gateway.restart({"upstreams.default.provider": provider})
    talk = Talk(gateway, protocol, model=model, headers={"anthropic-beta": "theirs-1"})
    await talk.work(Say("Done."), output=BULK)
    await talk.say(HARD)
    await gateway.restart()
    await talk.say(EASY)
    await talk.say("What is 2 + 2?")
    assert efforts(gateway)[3:] == ["low", "high", "low", "low"]
    assert [row.effort for row in await gateway.rows() if row.kind == "answer"] == efforts(gateway)
    assert gateway.sim.bill.effort_misses == 0
    assert gateway.answers[-1].headers["anthropic-beta"].startswith("theirs-1")
    gateway.assert_history_only_grew()


@pytest.mark.parametrize(
    ("model", "levels"), [("gpt-6.2-sol", "low high low high low"), ("gpt-5.5", "low high high high high")]
)
async def test_a_large_call_raises_one_step_where_coming_down_costs_no_cache(gateway, model, levels):
    talk = Talk(gateway, "responses", model=model)
    gateway.sim.script(*(Say(calls=[bash(command)]) for command in ("x" * 3300, "ls", "y" * 3300, "pwd", "id")))
    await talk.say(EASY)
    for _ in range(4):
        await talk.answer(BULK)
        await gateway.restart()
    assert efforts(gateway) == levels.split() == [row.effort for row in await gateway.rows()]
    assert gateway.sim.bill.effort_misses <= (model == "gpt-5.5")
    gateway.assert_history_only_grew()


async def test_an_upgrade_in_a_tool_loop_waits_where_a_marker_would_do_nothing(gateway):
    talk = Talk(gateway, "messages")
    gateway.sim.script(Say(calls=[bash("x" * 3300)]), Say("Shall I go on?"))
    await talk.say(EASY)
    heard = await talk.answer(BULK)
    await talk.say("yes")
    assert efforts(gateway) == ["low", "low", "high"]
    assert (heard.summary["effort"], heard.summary["reason"]) == ("low", "deferred")
    assert gateway.sim.bill.effort_misses == 0


@pytest.mark.parametrize("protocol", ["responses", "messages"])
@pytest.mark.parametrize("draft", [Say("Done."), Say(calls=[ToolCall("submit")])], ids=["text", "finish"])
async def test_a_rejection_goes_one_level_past_the_max_tier_by_marker(gateway, protocol, draft):
    talk = Talk(gateway, protocol)
    gateway.sim.judge_script("T", "T", "A")
    await talk.work(draft, Say("Again."), Say("And again."), task=HARD, output=BULK)
    await talk.say(EASY)
    assert efforts(gateway)[3:] == ["high", "xhigh", "xhigh", "low"]
    assert gateway.sim.bill.effort_misses == 0
    gateway.assert_history_only_grew()


async def test_the_clients_own_markers_are_set_to_our_level_and_stay_so(gateway):
    def theirs(level):
        return {"role": "system", "content": [], "output_config": {"effort": level}}

    beta = {"anthropic-beta": "per-turn-control-2026-07-01"}
    talk = Talk(gateway, "messages", prefix="/auto", headers=beta, output_config={"effort": "medium"})
    talk.history += [{"role": "user", "content": EASY}, theirs("medium")]
    await talk.step()
    talk.options["output_config"] = {"effort": "max"}
    talk.history += [{"role": "user", "content": HARD}, theirs("max")]
    await talk.step()
    last = gateway.answers[-1].body
    assert [m["output_config"]["effort"] for m in last["messages"] if m["role"] == "system"] == ["low", "high"]
    assert (efforts(gateway), last["output_config"]) == (["low", "high"], {"effort": "low"})
    gateway.assert_history_only_grew()


async def test_a_named_effort_applies_although_our_marker_is_in_the_history(gateway):
    talk = Talk(gateway, "responses")
    await talk.say(EASY)
    await talk.say(HARD)
    talk.options["reasoning"] = {"effort": "medium"}
    await talk.say(EASY)
    assert efforts(gateway) == ["low", "high", "medium"]


async def test_a_refused_marker_is_dropped_and_the_history_kept(gateway):
    talk = Talk(gateway, "responses")
    await talk.say(EASY)
    gateway.sim.script(Fault(status=400))
    heard = await talk.say(HARD)
    assert (heard.summary["effort"], heard.summary["reason"]) == ("low", "refused")
    assert b"configuration_update" not in gateway.answers[-1].raw
    assert gateway.answers[-1].body["reasoning"] == {"effort": "low"}


async def test_turns_without_thinking_get_the_field_that_deepseek_demands(gateway):
    talk = Talk(gateway, "chat", headers={"x-effortgate-effort": "off"})
    gateway.sim.script(Say(calls=[bash("ls")]))
    await talk.say(EASY)
    later = Talk(gateway, "chat", headers={"x-effortgate-effort": "high"})
    later.history, later.last = talk.history, talk.last
    await later.answer()
    assert [(seen.effort, seen.status) for seen in gateway.answers] == [("none", 200), ("high", 200)]


async def test_a_title_call_gets_the_lowest_level_and_no_badge(gateway):
    body = request_body("chat", HARD, model="gpt-5", stream=True, reasoning_effort="medium")
    body["messages"].insert(0, {"role": "system", "content": "You are a title generator."})
    response = await gateway.post("/auto" + PATHS["chat"], body, {"user-agent": "opencode/1.19.5"})
    assert efforts(gateway) == ["minimal"]
    assert b"[effortgate" not in await response.read()
    assert (await gateway.rows())[0].kind == "side"


@every_protocol
async def test_compaction_keeps_the_conversations_effort_and_splices_and_is_not_judged(gateway, protocol):
    talk = Talk(gateway, protocol)
    gateway.sim.judge_script("T", "A")
    await talk.work(Say("Draft."), Say("Done."), output=BULK)
    calls = len(gateway.sim.requests)
    heard = await talk.say("CRITICAL: Respond with TEXT ONLY. Summarise the conversation.")
    assert len(gateway.sim.requests) == calls + 1
    assert efforts(gateway)[-1] == efforts(gateway)[-2]
    assert "[effortgate" not in heard.text
    gateway.assert_history_only_grew()


async def test_a_scorer_elsewhere_is_metered_and_gets_no_callers_key(gateway):
    async with in_front_of(gateway) as upstream:
        await gateway.restart(
            {"effort.scorer": "llm", "effort.scorer_model": "m", "effort.scorer_base_url": gateway.upstream}
        )
        gateway.sim.script(Say("<score>95</score>"))
        await gateway.post(PATHS["chat"], request_body("chat", EASY))
    assert gateway.sim.requests[0].key == ""
    assert upstream.bodies[0]["reasoning_effort"] == "max"
    assert [row.kind for row in await gateway.rows()] == ["scorer", "answer"]
