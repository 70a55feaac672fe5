"""Sessions, splices and histories that the provider keeps."""

import aiohttp
import pytest
from sqlalchemy import delete, select

from proxy.conversation.transcript import shown_texts
from proxy.errors import StoreUnavailable
from proxy.simulator import Fault, Say
from proxy.store.tables.records import records
from tests.support.gateway import KEY, Gateway
from tests.support.talk import EASY, HARD, PATHS, Talk, bash, both_ways, every_protocol, request_body


async def rejected_once(gateway, protocol, **options):
    talk = Talk(gateway, protocol, **options)
    gateway.sim.judge_script("T", "A")
    await talk.work(Say("Draft."), Say("Done."))
    return talk


def break_the_store(gateway, monkeypatch):
    def fail(*args, **options):
        raise StoreUnavailable("switched off")

    monkeypatch.setattr(gateway.services.database, "run", fail)


async def test_parallel_runs_of_one_prompt_share_neither_session_nor_splices(gateway):
    first = await rejected_once(gateway, "chat")
    second = Talk(gateway, "chat")
    await second.work(Say("Done."))
    await second.say("And now?")
    assert b"Draft." not in gateway.answers[-1].raw
    assert first.last.summary["session"] != second.last.summary["session"]


async def test_another_caller_with_the_same_history_and_session_gets_no_splice(gateway):
    talk = await rejected_once(gateway, "chat", headers={"x-effortgate-session": "s1"})
    body = request_body("chat", messages=[*talk.history, {"role": "user", "content": EASY}])
    for key in ("mallory", KEY):
        await gateway.post(PATHS["chat"], body, {"authorization": f"Bearer {key}", "x-effortgate-session": "s1"})
    assert [b"Draft." in seen.raw for seen in gateway.answers[-2:]] == [False, True]


async def test_an_edit_keeps_the_splices_before_it(gateway):
    talk = await rejected_once(gateway, "chat")
    await talk.say("One more thing")
    talk.history[-2]["content"] = "Something else"
    await gateway.restart()
    await talk.say("And then?")
    assert b"Draft." in gateway.answers[-1].raw


@every_protocol
async def test_another_replica_serves_the_very_next_step(gateway, protocol):
    await gateway.restart({"workers": 2})
    other = Gateway(gateway.sim, gateway.upstream, gateway.flags)
    await other.start()
    talk = await rejected_once(gateway, protocol)
    for replica, text in ((other, HARD), (gateway, EASY), (other, "yes")):
        talk.gateway = replica
        await talk.say(text)
    await other.stop()
    assert len({row.session for row in await gateway.rows()}) == 1
    gateway.assert_history_only_grew()


@both_ways
async def test_a_lost_splice_is_recovered_from_for_good(gateway, stream):
    talk = await rejected_once(gateway, "messages", stream=stream)
    await gateway.services.records.flush()
    await gateway.services.database.write(lambda db: db.execute(delete(records).where(records.c.key.like("splice:%"))))
    await gateway.restart()
    await talk.say("One more thing")
    await talk.say("And another")
    assert [seen.status for seen in gateway.answers[-3:]] == [400, 200, 200]
    assert gateway.answers[-1].body["thinking"]["block_binding"] == {"prefix_mismatch_behavior": "drop_block"}


async def test_a_binding_that_the_client_broke_is_the_clients_to_hear_of(gateway):
    talk = Talk(gateway, "messages", tools=False)
    await talk.say(EASY)
    body = request_body("messages", messages=[*talk.history, {"role": "user", "content": EASY}], system="New rules.")
    response = await gateway.post(PATHS["messages"], body)
    assert (response.status, len(gateway.sim.requests)) == (400, 2)


async def test_a_cache_breakpoint_on_a_spliced_reply_stays(gateway):
    talk = await rejected_once(gateway, "messages")
    talk.history[-1]["content"][-1]["cache_control"] = {"type": "ephemeral"}
    await talk.say(EASY)
    assert gateway.answers[-1].raw.count(b"cache_control") == 1
    gateway.assert_history_only_grew()


async def test_count_tokens_sees_the_restored_history_and_is_not_metered(gateway):
    talk = await rejected_once(gateway, "messages")
    rows = len(await gateway.rows())
    messages = [*talk.history, {"role": "user", "content": "yes"}]
    body = {"model": talk.model, "messages": messages, "tools": gateway.answers[-1].body["tools"]}
    counted = await (await gateway.post("/v1/messages/count_tokens", body)).json()
    assert len(await gateway.rows()) == rows
    assert counted == {"input_tokens": (await talk.say("yes")).input_tokens}


@every_protocol
async def test_while_the_store_is_down_traffic_flows_and_no_splice_is_made(gateway, protocol, monkeypatch):
    talk = await rejected_once(gateway, protocol)
    break_the_store(gateway, monkeypatch)
    gateway.sim.judge_script("T")
    done = await talk.work(Say("Done again."), task=HARD)
    assert done.text.startswith("Done again.")
    assert done.summary["verdict"] == "unverified"
    assert (await gateway.http.get("/readyz")).status == 200
    monkeypatch.undo()
    gateway.assert_history_only_grew()
    assert len(await gateway.rows()) == gateway.sim.bill.calls


class Kept:
    """A Responses client that sends only what is new."""

    def __init__(self, gateway, stream, conversation=None):
        self.talk = Talk(gateway, "responses", stream=stream, store=True)
        self.conversation = conversation

    async def send(self, text=None):
        talk = self.talk
        if self.conversation:
            talk.options["conversation"] = self.conversation
        elif talk.last:
            talk.options["previous_response_id"] = talk.last.id
        talk.history = []
        return await (talk.say(text) if text else talk.answer())


@both_ways
@pytest.mark.parametrize("conversation", [None, "conv_1"], ids=["previous_response_id", "conversation"])
async def test_the_gate_sees_the_whole_of_a_history_that_the_provider_keeps(gateway, stream, conversation):
    client = Kept(gateway, stream, conversation)
    gateway.sim.script(*(Say(calls=[bash(f"step {n}")]) for n in range(3)), Say("Draft."), Say("Done."))
    gateway.sim.judge_script("T", "A")
    first = await client.send("Tidy the attic")
    await client.send()
    await gateway.restart()
    await client.send()
    done = await client.send()
    judged = [seen for seen in gateway.sim.requests if seen.is_judge][-1].raw
    assert all(part in judged for part in (b"Tidy the attic", b"step 0", b"step 2"))
    assert (done.summary["verdict"], done.summary["session"]) == ("accepted", first.summary["session"])
    await client.send("What is 2 + 2?")
    assert gateway.answers[-1].texts("assistant")[-2:] == ["Draft.", "Done."]
    gateway.assert_history_only_grew()


async def test_a_fragment_is_never_judged_as_the_whole(gateway):
    gateway.sim.script(Say(calls=[bash("ls")]), Say("Done."))
    async with aiohttp.ClientSession() as direct:
        headers = {"authorization": f"Bearer {KEY}"}
        reply = await (
            await direct.post(f"{gateway.upstream}/responses", json=request_body("responses"), headers=headers)
        ).json()
    talk = Talk(gateway, "responses", store=True, previous_response_id=reply["id"])
    talk.history = [{"type": "function_call_output", "call_id": reply["output"][-1]["call_id"], "output": "ok"}]
    assert (await talk.step()).summary["verdict"] == "unverified"
    assert not any(seen.is_judge for seen in gateway.sim.requests)


@pytest.mark.parametrize(
    ("protocol", "extra"),
    [
        ("responses", {"background": True}),
        ("responses", {"prompt_cache_options": {"prewarm": True}}),
        ("responses", {"input": [{"role": "user", "content": HARD}, {"type": "compaction_trigger"}]}),
        ("messages", {"max_tokens": 0}),
    ],
)
async def test_background_compaction_and_prewarm_calls_pass_untouched(gateway, protocol, extra):
    body = request_body(protocol, **extra)
    response = await gateway.post("/auto" + PATHS[protocol], body, {"x-effortgate-badge": "on"})
    assert [seen.body for seen in gateway.sim.requests] == [body]
    assert b"[effortgate" not in await response.read()


@pytest.mark.settings({"console.keep_text": True})
async def test_text_is_kept_redacted_only_where_that_is_turned_on(gateway):
    gateway.sim.script(Say("Noted."), Fault(say=Say("Again.")))
    kept = await Talk(gateway, "chat").say("My key is sk-proj-abcdefghijklmnopqrstuvwxyz0123")
    await gateway.restart({"console.keep_text": False})
    unkept = await Talk(gateway, "chat").say("hi")
    found = await shown_texts(gateway.services.records, [heard.summary["request_id"] for heard in (kept, unkept)])
    [shown] = found.values()
    assert (shown.asked.startswith("My key is"), "abcdefgh" in shown.asked, shown.said) == (True, False, "Noted.")


async def test_a_task_keeps_its_tier_and_its_turn_across_compaction(gateway):
    summary = "This session is being continued from a previous conversation. Summary: …"
    talk = Talk(gateway, "chat", headers={"x-effortgate-session": "one"})
    await talk.say(EASY)
    await talk.say(HARD)
    await gateway.restart()
    talk.history = []
    await talk.say(summary)
    talk.history = [{"role": "user", "content": f"{summary} and more"}]
    await talk.say(EASY)
    rows = [(row.turn, row.step, row.tier, row.reason) for row in await gateway.rows() if row.kind == "answer"]
    assert rows[1:] == [(2, 1, "max", "score"), (2, 2, "max", "kept"), (3, 1, "low", "score")]


@pytest.mark.settings({"verifier.redact_patterns": ["ACME-[0-9]+"]})
async def test_the_gates_copy_of_a_history_that_the_provider_keeps_is_redacted(gateway):
    await Talk(gateway, "responses", store=True).say("Close ticket ACME-4711.")
    await gateway.services.records.flush()
    stored = b"".join(await gateway.services.database.read(lambda db: db.scalars(select(records.c.value)).all()))
    assert (b"Close ticket" in stored, b"ACME-4711" in stored) == (True, False)
