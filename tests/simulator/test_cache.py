import pytest

from proxy.simulator import Say, Simulator, ToolCall

BETAS = {"anthropic-beta": "mid-conversation-output-config-2026-07-01,thinking-binding-controls-2026-08-01"}
MARKER = {"role": "system", "content": [], "output_config": {"effort": "low"}}
DROP = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}


def user(text):
    return {"role": "user", "content": text}


@pytest.fixture
def chat(post):
    async def chat(messages, **options):
        return (await post("chat/completions", model="glm-5.3", messages=messages, **options))["choices"][0]["message"]

    return chat


@pytest.fixture
def opus(post):
    async def opus(messages, model="claude-opus-5-6", **options):
        reply = await post("messages", BETAS, model=model, max_tokens=4000, messages=messages, **options)
        return reply.get("error") or {"role": "assistant", "content": reply["content"]}

    return opus


async def test_a_growing_history_is_read_from_the_cache_however_its_content_is_spelt(sim, chat):
    first = await chat([user("x" * 400)])
    await chat([user([{"type": "text", "text": "x" * 400, "cache_control": {}}]), first, user("More")])
    assert (sim.bill.cached_tokens, sim.bill.effort_misses, sim.bill.prefix_breaks) == (100, 0, 0)


async def test_changing_effort_in_a_conversation_misses_once(sim, chat):
    history = [user("One")]
    for effort in ("low", "high", "high"):
        history += [await chat(history, reasoning_effort=effort), user("More")]
    assert [seen.effort_miss for seen in sim.requests] == [False, True, False]


async def test_another_key_has_its_own_cache(sim, chat):
    for key in "ab":
        await chat([user("One")], headers={"authorization": f"Bearer {key}"})
    assert sim.bill.cached_tokens == 0


async def test_the_bill_prices_fresh_cached_and_output_tokens(sim, chat):
    for _ in range(2):
        await chat([user("x" * 4000)])
    assert sim.bill.cost == pytest.approx((1000 * 1.4 + 1000 * 0.26 + sim.bill.output_tokens * 4.4) / 1e6)


@pytest.mark.parametrize("edit", ["badge", "earlier message", "earlier reasoning"])
async def test_an_edited_history_is_one_prefix_break(sim, chat, edit):
    history = [user("One")]
    for _ in range(2):
        history += [await chat(history), user("More")]
    index, field = {"badge": (3, "content"), "earlier message": (0, "content")}.get(edit, (1, "reasoning_content"))
    history[index][field] += " [edited]"
    for _ in range(2):
        history += [await chat(history), user("More")]
    assert [seen.prefix_break for seen in sim.requests] == [False, False, True, False]


async def test_a_marker_changes_effort_and_keeps_the_cache(sim, post):
    first = await post("responses", model="gpt-6-sol", input="One")
    update = {"type": "configuration_update", "reasoning": {"effort": "max"}}
    await post("responses", model="gpt-6-sol", input=[user("One"), *first["output"], update, user("Two")])
    assert [seen.effort for seen in sim.requests] == ["medium", "max"]
    assert (sim.bill.cached_tokens, sim.bill.effort_misses, sim.bill.prefix_breaks) == (1, 0, 0)


async def test_claudes_marker_waits_for_the_end_of_a_tool_loop(sim, opus):
    sim.script(Say(calls=[ToolCall("bash")]))
    call = await opus([user("One")])
    history = [user("One"), call, user([{"type": "tool_result", "tool_use_id": call["content"][1]["id"]}]), MARKER]
    await opus([*history, await opus(history), user("Two")])
    await opus([user("New"), MARKER])
    assert [seen.effort for seen in sim.requests] == ["high", "high", "low", "low"]


async def test_thinking_is_bound_to_its_history_until_the_block_is_dropped(sim, opus):
    lost_marker = [user("One"), await opus([user("One"), MARKER]), user("Two")]
    assert "bound to a different conversation" in (await opus(lost_marker))["message"]
    await opus([*lost_marker, await opus(lost_marker, thinking=DROP), user("Three")], thinking=DROP)
    await opus(lost_marker, model="claude-opus-5")
    assert [seen.status for seen in sim.requests] == [200, 400, 200, 200, 200]


@pytest.mark.parametrize(("dropped", "status"), [(1, 200), (3, 400), (5, 200)])
async def test_thinking_may_be_dropped_from_either_end_but_not_the_middle(sim, opus, dropped, status):
    history = [user("One")]
    for _ in range(3):
        history += [await opus(history), user("More")]
    del history[dropped]["content"][0]
    await opus(history)
    assert sim.requests[-1].status == status


async def test_modified_thinking_is_refused(opus):
    reply = await opus([user("One")])
    reply["content"][0]["thinking"] += "!"
    assert "cannot be modified" in (await opus([user("One"), reply, user("Two")]))["message"]


@pytest.mark.parametrize("sim", [Simulator(keep=2)])
async def test_a_long_run_keeps_only_the_latest_requests(sim, chat):
    for text in "abc":
        await chat([user(text)])
    assert ([seen.texts("user") for seen in sim.requests], sim.bill.calls) == ([["b"], ["c"]], 3)
