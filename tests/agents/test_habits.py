"""What agents do besides the main job: sub-agents, compaction, failed commands, time-outs and retries."""

import pytest

from proxy.simulator import Fault, Say, ToolCall, shell_call
from tests.support.real_agents import ANSWER, DRAFT, FOLLOW_UP, TASK, careless_model, working_through

pytestmark = pytest.mark.external
CLIS = ["codex", "claude", "opencode-chat", "pi-responses", "qwen", "dsh"]
ERRAND = {"description": "Look", "prompt": "Look around."}
DELEGATING = {
    "codex": [
        ToolCall(
            "spawn_agent", {"task_name": "look", "message": "Look around.", "fork_turns": "none"}, "collaboration"
        ),
        ToolCall("wait_agent", {"timeout_ms": 30_000}, "collaboration"),
    ],
    "claude": [ToolCall("Agent", ERRAND | {"run_in_background": False})],
    "opencode-chat": [ToolCall("task", ERRAND | {"subagent_type": "general"})],
    "qwen": [ToolCall("agent", ERRAND | {"run_in_background": False})],
    "dsh": [ToolCall("subagent", ERRAND | {"run_in_background": False})],
}
IMPATIENT_CODEX = [
    *("-c", 'model_provider="mine"'),
    *("-c", 'model_providers.mine.name="mine"'),
    *("-c", 'model_providers.mine.env_key="CODEX_API_KEY"'),
    *("-c", "model_providers.mine.stream_idle_timeout_ms=3000"),
]


@pytest.mark.parametrize("name", DELEGATING)
async def test_a_sub_agents_result_has_no_badge_and_starts_no_new_task(name, desk):
    parent = working_through(*(lambda seen, call=call: Say(calls=[call]) for call in DELEGATING[name]))
    child = working_through("ls", lambda seen: Say("Three files."))
    desk.sim.agent = lambda seen: (parent if b"scheduler deadlocks" in seen.raw else child)(seen)
    shown = await desk.turn(desk.agent.first, TASK)
    assert f" · {len(DELEGATING[name]) + 1} steps]" in shown
    assert b"Three files." in desk.sim.requests[-1].raw
    assert (desk.refusals, desk.badge_went_upstream) == ([], False)


@pytest.mark.parametrize("name", ["codex", "claude", "opencode-messages", "pi-chat", "qwen"])
async def test_work_that_was_compacted_goes_on_and_is_not_called_verified(desk):
    def filling_the_context(seen):
        return Fault(say=Say(calls=[shell_call(seen, "echo full")]), reported_input=990_000)

    reading = [f"cat notes.txt {others}" for others in ("check.txt", "other.txt", "other.txt check.txt", "notes.txt")]
    desk.sim.agent = working_through(lambda seen: Say("Hello."), *reading, filling_the_context, "cat check.txt")
    await desk.turn(desk.agent.first, FOLLOW_UP)  # leaves a badge, and makes the next turn change effort
    shown = await desk.turn(desk.agent.again, TASK)
    assert f"{ANSWER}\n\n[effortgate notice: this answer could not be verified (evidence was lost" in shown
    assert not desk.badge_went_upstream


@pytest.mark.parametrize("name", [*CLIS, "codex-gpt-5.5"])
async def test_three_failed_commands_raise_the_effort(desk):
    desk.environment["EFFORTGATE_VERIFIER__MODE"] = "manual"
    desk.sim.agent = working_through("ls", "ls one.txt", "ls two.txt", "ls three.txt")
    await desk.turn(desk.agent.first, TASK)
    reasons = [call.reason for call in desk.ledger("answer")]
    assert reasons[:4] == ["score", "kept", "kept", "kept"]
    assert reasons[4] == ("deferred" if desk.sim.requests[-1].protocol == "messages" else "stalled")


@pytest.mark.parametrize("name", ["codex", "qwen"])
async def test_agents_that_ignore_comments_wait_for_a_slow_judge(name, desk):
    desk.environment |= {"EFFORTGATE_LIMITS__KEEPALIVE_SECONDS": "1", "QWEN_STREAM_IDLE_TIMEOUT_MS": "3000"}
    desk.sim.agent = working_through("ls", "echo looked", "cat check.txt")
    desk.sim.judge_script(Fault(stall=5))
    own, options = (IMPATIENT_CODEX, ["--redirect", "mine"]) if name == "codex" else ([], [])
    assert "verified" in await desk.turn([*desk.agent.first, *own], TASK, *options)
    assert [call.outcome for call in desk.ledger("answer")] == ["ok"] * 4


@pytest.mark.parametrize("name", CLIS)
async def test_a_withheld_answer_is_explained_and_not_asked_for_again(desk):
    desk.environment["EFFORTGATE_VERIFIER__MODE"] = "strict"
    desk.sim.agent = working_through("ls", *[lambda seen: Say(DRAFT)] * 9)
    shown = await desk.turn(desk.agent.first, TASK)
    assert DRAFT not in shown
    assert "effortgate withheld this answer" in shown
    assert (len(desk.ledger("draft")), len(desk.ledger("answer"))) == (2, 2)


@pytest.mark.parametrize("name", CLIS[:-1])  # dsh gives up on a broken stream
async def test_an_agent_recovers_when_the_second_attempt_breaks_off(desk):
    faults = [Fault(say=Say("Half a thou"), cut_after=4)]

    def model(seen):
        return faults.pop() if faults and DRAFT in seen.texts("assistant") else careless_model(seen)

    desk.sim.agent = model
    shown = await desk.turn(desk.agent.first, TASK)
    assert (faults, desk.refusals) == ([], [])
    assert DRAFT not in shown
    assert f"{ANSWER}\n\n[effortgate: " in shown
