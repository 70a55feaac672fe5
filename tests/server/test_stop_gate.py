import asyncio
import json

import openai
import pytest

from proxy.simulator import Fault, Say, ToolCall
from tests.support.gateway import until
from tests.support.talk import PATHS, Talk, bash, both_ways, events_of, every_protocol

DRAFT = "All done, trust me."
SUBMIT = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"


def judged(gateway):
    return any(seen.is_judge for seen in gateway.sim.requests)


@every_protocol
@both_ways
async def test_a_rejected_draft_is_never_shown_and_stays_in_the_upstreams_history(gateway, protocol, stream):
    talk = Talk(gateway, protocol, stream=stream, headers={"x-effortgate-badge": "on"})
    gateway.sim.judge_script("T", "A")
    again = await talk.work(Say(DRAFT), Say("Checking.", [bash("pytest")]), Say("Now it is done."))
    assert (again.text, again.calls[0][2]) == ("Checking.", {"command": "pytest"})
    assert DRAFT not in json.dumps(again.events)

    done = await talk.answer()
    assert done.text.startswith("Now it is done.\n\n[effortgate: ")
    assert "5 steps · verified" in done.text
    assert done.summary["verdict"] == "accepted"

    await gateway.restart()
    await talk.say("What is 2 + 2?")
    last = gateway.answers[-1]
    assert DRAFT.encode() in last.raw
    assert b"[Automated check by effortgate" in last.raw
    assert b"[effortgate:" not in last.raw
    gateway.assert_history_only_grew()
    assert len({row.session for row in await gateway.rows()}) == 1


@every_protocol
@both_ways
async def test_the_client_gets_the_last_calls_usage_and_the_ledger_all_of_it(gateway, protocol, stream):
    gateway.sim.judge_script("T", "A")
    done = await Talk(gateway, protocol, stream=stream).work(Say(DRAFT), Say("Done."))
    rows, bill = await gateway.rows(), gateway.sim.bill
    assert done.input_tokens == [row for row in rows if row.kind == "answer"][-1].input_tokens
    assert [row.verdict for row in rows if row.kind == "draft"] == ["rejected"]
    assert (len(rows), sum(row.input_tokens for row in rows)) == (bill.calls, bill.input_tokens)
    assert sum(row.output_tokens for row in rows) == bill.output_tokens
    assert done.summary["total"]["calls"] == bill.calls - 3


@every_protocol
@both_ways
@pytest.mark.parametrize("finish", [ToolCall("submit", {"answer": "42"}), bash(SUBMIT)], ids=["tool", "command"])
async def test_a_rejected_finish_gets_the_feedback_as_its_result(gateway, protocol, stream, finish):
    talk = Talk(gateway, protocol, stream=stream)
    gateway.sim.judge_script("T", "A")
    again = await talk.work(Say(DRAFT, [finish]), Say(calls=[bash("pytest")]), Say(calls=[finish]))
    assert [call[2] for call in again.calls] == [{"command": "pytest"}]
    assert gateway.answers[-1].texts("result")[-1].startswith("[Automated check by effortgate")
    done = await talk.answer()
    assert (done.calls[0][1], done.summary["verdict"]) == (finish.name, "accepted")
    gateway.assert_history_only_grew()


@every_protocol
@pytest.mark.parametrize(
    "reply",
    [Say(calls=[bash(SUBMIT), bash("ls")]), Say(calls=[bash(f"grep '{SUBMIT}' log")]), Say("It was", truncated=True)],
    ids=["finish beside a call", "the text in another command", "cut short"],
)
async def test_other_replies_are_no_stop(gateway, protocol, reply):
    gateway.sim.script(*(Say(calls=[bash(f"step {n}")]) for n in range(3)), reply)
    talk = Talk(gateway, protocol)
    await talk.say("hi")
    await talk.answer()
    await talk.answer()
    talk.stream = False if reply.truncated else talk.stream  # the stream helpers raise on a cut reply
    heard = await talk.answer()
    assert (heard.summary["verdict"], heard.text, len(heard.calls)) == ("skipped", reply.text, len(reply.calls))
    assert not judged(gateway)


@pytest.mark.parametrize(
    ("mode", "calls", "gated"),
    [
        ("smart", ["bash", "bash"], False),
        ("smart", ["read", "read", "read"], False),
        ("smart", ["read", "read", "bash"], True),
        ("strict", ["bash"], True),
        ("strict", ["read"], False),
        ("manual", ["bash", "bash", "bash"], False),
    ],
)
async def test_the_mode_decides_which_tasks_are_judged(gateway, mode, calls, gated):
    talk = Talk(gateway, "chat", headers={"x-effortgate-verify": mode})
    gateway.sim.script(Say(calls=[ToolCall(name, {"command": str(n)}) for n, name in enumerate(calls)]), Say("Done."))
    await talk.say("hi")
    await talk.answer()
    assert judged(gateway) == gated


@pytest.mark.settings({"verifier.mode": "strict"})
async def test_a_header_cannot_loosen_a_strict_server(gateway):
    await Talk(gateway, "chat", headers={"x-effortgate-verify": "manual"}).work(Say("Done."))
    assert judged(gateway)


@every_protocol
async def test_smart_delivers_with_a_notice_once_the_rounds_are_spent(gateway, protocol):
    talk = Talk(gateway, protocol)
    gateway.sim.judge_script("T", "T", "T")
    done = await talk.work(Say("One."), Say("Two."), Say("Three."))
    assert done.text.startswith("Three.\n\n[effortgate notice: this answer did not pass verification")
    assert (done.summary["verdict"], done.summary["rounds"]) == ("rejected", 2)
    await talk.say("What is 2 + 2?")
    assert gateway.answers[-1].texts("assistant")[-3:] == ["One.", "Two.", "Three."]
    gateway.assert_history_only_grew()


@pytest.mark.settings({"verifier.max_rounds_per_hour": 1})
async def test_a_session_has_only_so_many_rounds_an_hour(gateway):
    talk = Talk(gateway, "chat")
    gateway.sim.judge_script("T", "A", "T")
    await talk.work(Say(DRAFT), Say("Done."))
    second = await talk.work(Say("Done again."), task="Now list the files")
    assert (second.summary["verdict"], second.summary["rounds"]) == ("rejected", 0)


@pytest.mark.settings({"verifier.retries": 0})
async def test_a_failed_judge_never_accepts(gateway):
    gateway.sim.judge_script(Fault(status=500))
    done = await Talk(gateway, "chat").work(Say("Done."))
    assert done.summary["verdict"] == "unverified"
    assert "could not be verified" in done.text


@every_protocol
@both_ways
@pytest.mark.parametrize("draft", [Say(DRAFT), Say(DRAFT, [ToolCall("submit")])], ids=["text", "finish"])
@pytest.mark.settings({"verifier.mode": "strict", "verifier.max_rounds": 0})
async def test_strict_withholds_in_a_normal_reply_and_the_talk_goes_on(gateway, protocol, stream, draft):
    talk = Talk(gateway, protocol, stream=stream)
    gateway.sim.judge_script("T")
    done = await talk.work(draft)
    assert done.text.startswith("effortgate withheld this answer")
    assert (done.calls, done.summary["verdict"]) == ([], "rejected")
    assert DRAFT not in json.dumps(done.events)
    await talk.say("What is 2 + 2?")
    assert b"effortgate withheld" not in gateway.answers[-1].raw
    gateway.assert_history_only_grew()


@every_protocol
async def test_the_draft_is_delivered_as_rejected_if_the_model_cannot_be_asked_again(gateway, protocol):
    gateway.sim.judge_script("T")
    done = await Talk(gateway, protocol).work(Say(DRAFT), Fault(status=429))
    assert done.text.startswith(DRAFT)
    assert done.summary["verdict"] == "rejected"


@pytest.mark.parametrize(
    ("protocol", "is_noop"),
    [
        ("chat", lambda event: event["choices"][:1] == [{"index": 0, "delta": {}, "finish_reason": None}]),
        ("responses", lambda event: event["type"] == "response.in_progress"),
        ("messages", lambda event: event["type"] == "ping"),
    ],
)
@pytest.mark.settings({"limits.keepalive_seconds": 0.03})
async def test_a_held_stream_sends_the_protocols_own_no_ops(gateway, protocol, is_noop):
    talk = Talk(gateway, protocol)
    await talk.work(Say("Done."))
    gateway.sim.script(Fault(say=Say("Done at last."), stall=0.4, stall_after=2))
    response = await gateway.post(PATHS[protocol], gateway.answers[-1].body)
    events = events_of(await response.read())
    assert sum(map(is_noop, events)) >= 3
    numbers = [event["sequence_number"] for event in events if "sequence_number" in event]
    assert numbers == list(range(len(numbers)))


@every_protocol
async def test_reasoning_streams_while_the_answer_is_held_and_leaving_cancels_the_judge(gateway, protocol):
    await Talk(gateway, protocol).work(Say("Done."))
    before = len(await gateway.rows())
    gateway.sim.script(Say(DRAFT, reasoning="hmm"))
    gateway.sim.judge_script(Fault(stall=20))
    headers = {"authorization": "Bearer other", "anthropic-version": "2023-06-01"}
    body = gateway.answers[-1].body
    async with gateway.http.post(PATHS[protocol], json=body, headers=headers) as response:
        await until(lambda: (last := gateway.sim.requests[-1]).is_judge and (last.key, last.status) == ("other", 200))
        await asyncio.sleep(0.02)
        seen = response.content.read_nowait()
    assert b"hmm" in seen
    assert b"trust" not in seen
    await until(lambda: gateway.sim.requests[-1].cancelled)
    assert [row.kind for row in (await gateway.rows())[before:] if row.outcome == "cancelled"] == ["answer", "judge"]


@every_protocol
@both_ways
@pytest.mark.settings({"verifier.best_of": 3})
async def test_best_of_returns_the_winner_and_meters_the_rest(gateway, protocol, stream, monkeypatch):
    async def pick(stop, replies, judge):
        return [reply.text for reply in replies].index("Third.")

    monkeypatch.setattr(gateway.services.verifier, "pick", pick)
    talk = Talk(gateway, protocol, stream=stream)
    done = await talk.work(Say("First."), Say("Second."), Say("Third."))
    assert done.text.startswith("Third.")
    assert [row.kind for row in await gateway.rows()].count("candidate") == 2
    await talk.say("What is 2 + 2?")
    gateway.assert_history_only_grew()


async def test_work_whose_start_was_compacted_away_is_never_accepted(gateway):
    talk = Talk(gateway, "chat")
    gateway.sim.judge_script("A")
    done = await talk.work(
        Say("Done."), task="This session is being continued from a previous conversation. Summary: …"
    )
    assert done.summary["verdict"] == "unverified"
    assert "compaction" in done.summary["verdict_reason"]


async def test_a_draft_whose_row_cannot_be_written_is_not_delivered_in_the_answers_place(gateway, monkeypatch):
    append = gateway.services.ledger.append

    def full_for_drafts(row):
        append(row)
        if row.kind == "draft":
            raise OSError

    monkeypatch.setattr(gateway.services.ledger, "append", full_for_drafts)
    gateway.sim.judge_script("T", "A")
    with pytest.raises(openai.APIError, match="ledger cannot be written"):
        await Talk(gateway, "chat").work(Say("Draft."), Say("Done."))
    assert [row.kind for row in await gateway.rows()].count("draft") == 1
