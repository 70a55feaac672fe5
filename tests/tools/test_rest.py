import asyncio
import json

import pytest

from proxy.simulator.script import Fault
from tests.support.gateway import until

pytestmark = pytest.mark.settings({"verifier.model": "deepseek-v4-flash", "verifier.retries": 0})
PAIR = {"problem": "Sort a list.", "candidate_a": "It fails.", "candidate_b": "The tests pass."}
PIXEL = "data:image/png;base64,iVBORw0KGgo="


async def call(gateway, name, body, **headers):
    response = await gateway.post(f"/api/tools/{name}", body, headers)
    return response.status, await response.json()


async def test_compare_swaps_the_slots_and_its_stats_match_the_ledger(gateway):
    status, result = await call(gateway, "verifier_compare", PAIR)
    rows, stats = await gateway.rows(), result["stats"]
    assert (status, result["winner"], list(result["criteria"])) == (
        200,
        "B",
        ["specification", "correctness", "errors"],
    )
    assert sum("<slot_A>\nIt fails." in seen.texts("user")[0] for seen in gateway.sim.requests) == 3
    assert [row.kind for row in rows] == ["judge"] * stats["calls"] == ["judge"] * 6
    assert stats["cost"] == pytest.approx(sum(row.cost for row in rows))
    assert stats["tokens"]["input"] == sum(row.input_tokens for row in rows)
    assert (stats["scores_from_logprobs"], stats["scores_from_letters"]) == (12, 0)
    _, again = await call(gateway, "verifier_compare", PAIR)
    assert (again["score_b"], again["stats"]["calls"], again["stats"]["cache_hits"]) == (result["score_b"], 0, 6)


@pytest.mark.settings({"verifier.model": "claude-sonnet-4-5", "verifier.protocol": "messages"})
async def test_a_judge_without_logprobs_scores_by_letters_and_gets_the_images(gateway):
    _, result = await call(gateway, "verifier_compare", PAIR | {"criteria": ["It works."], "images": [PIXEL]})
    assert (result["winner"], result["stats"]["scores_from_letters"]) == ("B", 4)
    assert all(b"iVBORw0KGgo=" in seen.raw for seen in gateway.sim.requests)


async def test_bad_calls_are_refused_with_their_cause_and_cost_nothing(gateway):
    track, select = {"problem": "p", "steps": ["a"]}, {"problem": "p", "candidates": ["a"] * 64}
    for name, body, status, cause in [
        ("verifier_guess", {}, 404, "verifier_select"),
        ("verifier_compare", b"{", 400, "not JSON"),
        ("verifier_compare", b"[" * 100_000, 400, "nested too deeply"),
        ("verifier_compare", [], 400, "JSON object"),
        ("verifier_compare", {"problem": "p"}, 400, "candidate_a: Field required"),
        ("verifier_compare", PAIR | {"problem": " "}, 400, "blank"),
        ("verifier_compare", PAIR | {"repeat": 1}, 400, "repeat: Extra"),
        ("verifier_compare", PAIR | {"criteria": []}, 400, "criteria"),
        ("verifier_compare", PAIR | {"images": ["shot.png"]}, 400, "opens no files"),
        ("verifier_select", select | {"candidates": []}, 400, "at least 1"),
        ("verifier_select", select | {"pivots": 64}, 400, "the limit is 1000"),
        ("verifier_track", track | {"checkpoints": [0]}, 400, "from 1 to 1"),
        ("verifier_current_session", {"redact_patterns": ["(?<=a)b"]}, 400, "RE2"),
        ("verifier_current_session", {"transcript": [{"who": "me"}]}, 400, "item (0)"),
        ("verifier_current_session", {"transcript": [{"role": "Human"}]}, 400, "unknown role 'Human'"),
        ("verifier_current_session", {"transcript": [{"type": "log"}]}, 400, "holds no Chat Completions"),
        ("verifier_track", track | {"steps": [1] * 5000}, 400, "and 4990 more"),
        ("verifier_current_session", {"transcript": [{"role": "user", "content": "Fix it"}]}, 400, "no step"),
        ("verifier_current_session", {"transcript": "ran it", "from": 2}, 400, "ends at step 1"),
        ("verifier_current_session", {}, 404, "pass `transcript`"),
    ]:
        given, reply = await call(gateway, name, body)
        assert (given, cause in reply["error"]["message"]) == (status, True), reply
    assert (await gateway.http.get("/api/tools/verifier_compare")).status == 405
    assert not gateway.sim.requests


@pytest.mark.parametrize(
    ("status", "cause"),
    [
        pytest.param(400, "verifier.model", marks=pytest.mark.settings({"verifier.model": None})),
        pytest.param(403, "verifier.enabled", marks=pytest.mark.settings({"verifier.enabled": False})),
        pytest.param(413, "limits.max_body", marks=pytest.mark.settings({"limits.max_body": 50})),
    ],
)
async def test_a_setting_that_stands_in_the_way_is_named(gateway, status, cause):
    given, reply = await call(gateway, "verifier_compare", PAIR)
    assert (given, cause in reply["error"]["message"], gateway.sim.requests) == (status, True, [])


async def test_an_unknown_key_is_refused_on_both_routes(gateway):
    for path in ("/api/tools/verifier_compare", "/mcp"):
        assert (await gateway.post(path, PAIR, {"x-effortgate-key": "eg-unknown"})).status == 401


async def test_a_failing_judge_is_an_error_not_a_score(gateway):
    gateway.sim.judge_script(Fault(status=500, message="overloaded"))
    status, reply = await call(gateway, "verifier_current_session", {"transcript": "ran it"})
    assert (status, reply["error"]["code"]) == (502, "judge_failed")
    assert "overloaded" in reply["error"]["message"]


@pytest.mark.parametrize("route", ["rest", "mcp"])
async def test_a_client_that_leaves_cancels_the_judge_call_which_is_still_metered(gateway, route):
    gateway.sim.judge_script(Fault(stall=60))
    path, body = "/api/tools/verifier_current_session", {"transcript": "ran it"}
    if route == "mcp":
        params = {"name": "verifier_current_session", "arguments": body}
        path, body = "/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    calling = asyncio.create_task(gateway.post(path, body, {"accept": "application/json, text/event-stream"}))
    await until(lambda: gateway.sim.requests, seconds=60)
    calling.cancel()
    await until(lambda: gateway.sim.requests[0].cancelled)
    assert [(row.kind, row.outcome) for row in await gateway.rows()] == [("judge", "cancelled")]


ASK = {"role": "user", "content": "Please run `make` for me."}
COMMAND = json.dumps({"command": "make"})
TRANSCRIPTS = {
    "chat": [
        {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "bash", "arguments": COMMAND}}]},
        {"role": "tool", "tool_call_id": "1", "content": "built"},
    ],
    "responses": [
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "private"}]},
        {"type": "function_call", "call_id": "1", "name": "bash", "arguments": COMMAND},
        {"type": "function_call_output", "call_id": "1", "output": "built"},
    ],
    "messages": [
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": "1", "name": "bash", "input": {"command": "make"}}],
        },
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": "built"}]},
    ],
}


async def test_a_transcript_is_the_same_evidence_in_every_protocol(gateway):
    for steps in TRANSCRIPTS.values():
        transcript = [{"role": "system", "content": "private"}, ASK, *steps, {"role": "assistant", "content": "Done."}]
        _, result = await call(gateway, "verifier_current_session", {"transcript": transcript})
        assert result["verdict"] == "accepted"
    assert len(gateway.sim.requests) == 3  # the other two were answered from the cache
    assert '⟦1 calls bash⟧ command="make"\n⟦1 result⟧ built' in gateway.sim.requests[0].texts("user")[0]
    assert b"private" not in gateway.sim.requests[0].raw
