"""Traffic and rules for the pages to show."""

import json

from proxy.access import KeySpec
from proxy.simulator import Say, ToolCall
from proxy.taste import Judgment, Proposal, Vote
from tests.support.metering import routed
from tests.support.talk import Talk, bash
from tests.support.taste import ANN, AUTHOR, BOB, EVIDENCE, GUEST, PROPOSAL

MARKUP = """"'></pre></title><img src=x onerror=alert(1)><script>alert(1)</script>"""
KEEP_TEXT = {"console.keep_text": True}


async def rejected_once(gateway, draft="All done, trust me.", reason="No test was run.", session="s1", **options):
    """A task whose first "done" is sent back. Returns what the client heard last."""
    headers = {"x-effortgate-session": session, "x-effortgate-badge": "on"} | options.pop("headers", {})
    talk = Talk(gateway, "chat", headers=headers, **options)
    verdict = "<reply_kind>done</reply_kind>\n<score_A> R </score_A>\n<score_B> T </score_B>"
    gateway.sim.judge_script(Say(f"<judge_reason>{reason}</judge_reason>\n{verdict}"), "A")
    await talk.work(Say(draft), Say("Checking.", [bash("pytest")]), Say("The tests pass."), task="Fix the parser.")
    heard = await talk.answer()
    await gateway.rows()
    return heard


async def contest(gateway, labels=("quick sort", "merge sort", "heap sort")):
    """A task with rival candidates and a changing plan, so that its gate holds a tournament and tracks progress."""
    contents = ("It fails.", "It works.", "Unsure.")
    rivals = [
        {"id": f"c{place}", "label": label, "status": "completed", "content": contents[place]}
        for place, label in enumerate(labels)
    ]
    group = {"protocol": "dsh-verifier-candidates", "version": 1, "groupId": "g", "candidates": rivals}
    steps = [
        (ToolCall("update_plan", {"plan": "compare"}), "ok"),
        (ToolCall("subagent"), json.dumps(group)),
        (ToolCall("update_plan", {"plan": "test"}), "ok"),
        (bash("pytest"), "3 passed"),
    ]
    gateway.sim.script(*(Say(calls=[call]) for call, _ in steps), Say("I used the first."), Say("I used the best."))
    talk = Talk(gateway, "chat", headers={"x-effortgate-session": "contest"})
    await talk.say("Find the best way to sort, and run `pytest`.")
    for _, output in steps:
        await talk.answer(output)
    await gateway.rows()


async def proposal(gateway, votes=(), **changes):
    """Two votes for "camel" make it a dispute. Returns its id."""
    taste = gateway.services.taste
    made = await taste.propose(AUTHOR, Proposal(**PROPOSAL | changes))
    for voter, verdict in zip((ANN, BOB), votes, strict=False):
        said = EVIDENCE | {"proposal_id": made.proposal_id, "revision": made.revision, "verdict": verdict}
        await taste.endorse(voter, Vote(**said))
    return made.proposal_id


async def split_case(gateway, **changes):
    for caller, verdict in ((ANN, "snake"), (GUEST, "camel")):
        said = EVIDENCE | {"domain": "code", "rule": "names", "verdict": verdict} | changes
        await gateway.services.taste.record(caller, Judgment(**said))


async def metered(gateway, rows):
    for row in rows:
        gateway.services.ledger.append(row)
    await gateway.services.ledger.flush()


def long_session(replies, start, **fields):
    return [
        routed("low", "low", request_id=f"q{step}", turn=1, step=step + 1, at=start + step, **fields)
        for step in range(replies)
    ]


async def everything(gateway, text):
    """Puts `text` wherever a caller or a model chooses the words. Returns the addresses that show it."""
    await rejected_once(gateway, draft=text, reason=text, session="marked", model=text)
    await contest(gateway, (text, "merge sort", "heap sort"))
    rule = await proposal(gateway, ("camel", "camel"), clause=text, reason=text, anchor=text, model=text)
    await split_case(gateway, reason=text, anchor=text)
    await gateway.services.access.create_key(KeySpec(name=text[:64], models=[text], budget=5))
    await gateway.services.live.update({"effort.scorer_model": text})
    sessions = ["/sessions", "/sessions/marked", "/sessions/contest"]
    return ["", *sessions, "/taste", f"/taste/rules/{rule}", "/taste/inbox", "/keys", "/settings"]
