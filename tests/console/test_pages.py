import re
import time

import pytest

from proxy.console.charts import chart
from proxy.console.formats import percent, usd
from proxy.console.pages.timeline import PAGE
from proxy.simulator import Fault, Say
from tests.console import scenes
from tests.support.access import statements
from tests.support.metering import call, routed
from tests.support.talk import Talk
from tests.support.taste import ADMIN

DAY = 86_400
DRAFT, REASON = "All done, trust me.", "No test was run."


def replies(page):
    return [each["id"] for tag, each in page.elements if tag == "article"]


async def test_before_any_traffic_the_overview_has_a_line_for_each_agent(gateway, guest):
    text = (await guest.get("")).text
    assert f"ANTHROPIC_BASE_URL={gateway.url}/auto claude" in text
    assert all(agent in text for agent in ("Codex", "OpenCode", "Qwen Code", "DeepSeek Harness", "models.json"))


async def test_the_overview_adds_up_its_period(gateway, guest):
    now, figures = time.time(), {"cost": 0.5, "cached_tokens": 80, "ends_turn": True}
    recent = [routed("low", "low", at=now - 3 * DAY, verdict="accepted", **figures) for _ in range(15)]
    recent += [routed("max", "high", verdict="rejected", **figures) for _ in range(5)]
    await scenes.metered(gateway, [*recent, call(at=now - 20 * DAY, cost=100)])
    week = (await guest.get("")).text
    for said in ("last 7 days", "20 turns cost $10.00", "low 75% max 25%", "80% of input", "75% accepted"):
        assert said in week
    assert "cost $110.00" in (await guest.get("?period=month")).text
    assert "5 turns cost $2.50" in (await guest.get("?period=hours")).text


async def test_an_unknown_price_is_never_shown_as_zero(gateway, guest):
    await scenes.metered(gateway, [call(cost=2), call(cost=None, output_price=None)])
    for path in ("", "/sessions", "/sessions/s1"):
        assert "$2.00 + unknown" in (await guest.get(path)).text


async def test_spend_outside_any_session_is_shown(gateway, guest):
    await scenes.metered(gateway, [call(session="", kind="judge", cost=3)])
    text = (await guest.get("")).text
    assert ("Spend $3.00" in text, "Point an agent here" in text) == (True, True)


async def test_open_overviews_share_one_reading(gateway, guest):
    await scenes.metered(gateway, [call()])
    await guest.get("")
    with statements(gateway.services.database) as seen:
        assert "Spend" in (await guest.get("", headers={"x-console-poll": "1"})).text
    assert not [statement for statement in seen if "ledger" in statement]


async def test_sessions_are_filtered_and_paged(gateway, guest):
    rows = [call(session=f"plain-{number:02}", at=time.time() - number) for number in range(55)]
    await scenes.metered(gateway, [*rows, routed("low", "low", session="odd", model="x", verdict="rejected")])

    async def listed(query):
        page = await guest.get(f"/sessions{query}")
        return re.findall(r'class="id clipped"[^>]*>([^<]*)', page.html), page.link("next")

    for query in ("prefix=+od", "model=x&agent=", "tier=low", "verdict=rejected", "flagged=1"):
        assert await listed(f"?{query}") == (["odd"], None)
    first, older = await listed("?model=m")
    assert first + (await listed(older))[0] == [row.session for row in rows]


@pytest.mark.settings(scenes.KEEP_TEXT)
async def test_a_timeline_tells_a_rejection_in_order(gateway, admin):
    heard = await scenes.rejected_once(gateway)
    page = await admin.get("/sessions/s1")
    story = ["Turn 1", "Score", "Fix the parser.", "Step 1", "Draft", "rejected 0.", "specification", REASON, DRAFT]
    story += ["Feedback sent", "Asked again", "Checking.", "accepted 1.00", "The tests pass."]
    assert re.search(".*".join(map(re.escape, story)), page.text)
    assert (len(replies(page)), replies(page)[-1]) == (5, f"r-{heard.summary['request_id']}")


async def test_text_is_neither_kept_nor_shown_until_it_is_turned_on(gateway, admin):
    await scenes.rejected_once(gateway, session="before")
    await admin.save("badge", {"console.keep_text": "on"})
    await scenes.rejected_once(gateway, session="after", draft=f"{DRAFT} Really.")

    async def shown(session):
        text = (await admin.get(f"/sessions/{session}")).text
        return [words in text for words in (REASON, DRAFT, "Fix the parser.")]

    assert (await shown("before"), await shown("after")) == ([True, False, False], [True, True, True])
    await admin.save("badge", {"console.keep_text": None})
    assert await shown("after") == [True, False, False]


@pytest.mark.settings(scenes.KEEP_TEXT)
async def test_words_are_for_the_owner_and_admins_and_a_key_sees_only_its_own(gateway, admin, guest, visitor):
    owner, arbiter = await visitor("agent"), await visitor("arbiter")
    await scenes.rejected_once(gateway, session="mine", headers={"x-effortgate-key": owner.secret})
    pages = [await each.get("/sessions/mine") for each in (owner, admin, guest)]
    for words in (DRAFT, REASON, "Fix the parser.", "The tests pass."):
        assert [words in page.html for page in pages] == [True, True, False]
    assert "specification 0." in pages[-1].text
    assert (await arbiter.get(f"/sessions/mine?caller={owner.key.id}")).status == 404
    assert "mine" not in (await arbiter.get(f"/sessions?caller={owner.key.id}")).html
    await admin.get("")
    assert "Waiting for the first" in (await arbiter.get("", headers={"x-console-poll": "1"})).text


async def test_a_gate_shows_its_tournament_and_its_progress(gateway, admin, guest):
    await scenes.contest(gateway)
    page, figures = await admin.get("/sessions/contest"), await guest.get("/sessions/contest")
    assert "Tournament: merge sort won" in page.text
    assert re.search(r"sort \d\.\d\d : \d\.\d\d \w+ sort", page.text)
    assert ("candidate 2 won" in figures.text, "sort" in figures.text) == (True, False)
    for each in (page, figures):
        assert sum(tag == "circle" for tag, _ in each.elements) == 3


@pytest.mark.settings({"verifier.best_of": 2})
async def test_best_of_and_a_failed_judge_are_shown(gateway, admin):
    gateway.sim.judge_script(Fault(status=403, message="Out of service."))
    await Talk(gateway, "chat", headers={"x-effortgate-session": "s1"}).work(Say("Done."), Say("Finished."))
    await gateway.rows()
    text = (await admin.get("/sessions/s1")).text
    assert all(said in text for said in ("Best of 2", "Lost sample", "unverified", "Out of service."))


async def test_a_step_shows_its_miss_its_flag_and_its_failure(gateway, guest):
    missed = routed("low", "low", output_tokens=9000, missed_tokens=1200, miss_cost=0.03, verdict="rejected")
    await scenes.metered(gateway, [missed, call(request_id="r2", outcome="error", status=529, estimated=True)])
    text = (await guest.get("/sessions/s1")).text
    for said in ("cache miss: 1,200 tokens, $0.030", "misrouted?", "HTTP 529", "tokens estimated", "No details"):
        assert said in text


async def test_a_long_session_opens_at_its_end_or_at_the_reply_asked_for(gateway, guest):
    await scenes.metered(gateway, scenes.long_session(2 * PAGE + 5, time.time() - DAY))
    seen, query = [], ""
    while query is not None:
        page = await guest.get(f"/sessions/s1{query}")
        seen, query = replies(page) + seen, page.link("prev")
    assert seen == [f"r-q{step}" for step in range(2 * PAGE + 5)]
    assert f"r-q{PAGE + 1}" in replies(await guest.get(f"/sessions/s1?reply=q{PAGE + 1}"))


async def test_two_callers_with_one_session_id_are_kept_apart(gateway, guest):
    await scenes.metered(gateway, [call(caller="ann", request_id="a"), call(caller="bob", request_id="b")])
    for query, expected in (("caller=ann", "r-a"), ("caller=bob", "r-b"), ("reply=a", "r-a")):
        assert replies(await guest.get(f"/sessions/s1?{query}")) == [expected]


async def test_only_an_arbiter_of_the_domain_settles_a_dispute_and_only_once(gateway, visitor):
    await scenes.proposal(gateway, ("camel", "camel"))
    arbiter = await visitor("arbiter")
    form = (await arbiter.get("/taste")).forms["/console/taste"] | {"disposition": "accept", "verdict": "camel"}
    ruling = {name: value for name, value in form.items() if name != "csrf"} | {"reason": "House style."}
    others = [await visitor(), await visitor("agent"), await visitor("arbiter", name="far", domain="docs")]
    assert [(await each.send("/taste", ruling)).status for each in others] == [401, 403, 404]
    assert "/console/taste" not in (await others[1].get("/taste")).forms
    assert (await arbiter.post("/taste", form)).status == 400
    assert "Revision 1 is ratified" in (await arbiter.send("/taste", ruling)).text
    assert [rule.selected for rule in await gateway.services.taste.rules_in_force("code")] == ["camel"]
    again = await arbiter.send("/taste", ruling | {"disposition": "reject"})
    assert (again.status, "a ruling is final" in again.text) == (409, True)


async def test_a_rejected_rule_leaves_force_and_its_revisions_stay(gateway, admin):
    await scenes.proposal(gateway, clause="First wording.")
    await scenes.proposal(gateway, ("snake", "snake"))
    form = (await admin.get("/taste")).forms["/console/taste"]
    page = await admin.post("/taste", form | {"disposition": "reject", "reason": "Too vague."})
    assert re.search(
        "2 for, 0 against.*ann voted for snake.*rejected it.*Too vague.*First wording.*superseded", page.text
    )
    assert (await gateway.services.taste.rules(ADMIN)).rules == []


async def test_the_console_does_not_spoil_a_blind_review(gateway, admin, guest, visitor):
    path = f"/taste/rules/{await scenes.proposal(gateway, ('camel',))}"
    for each, sees in ((guest, False), (await visitor("agent"), False), (admin, True)):
        html = (await each.get(path)).html
        assert ("It reads well." in html, "voted for" in html) == (sees, sees)


async def test_the_inbox_and_split_cases_show_their_words_to_arbiters(gateway, guest, visitor):
    await scenes.proposal(gateway)
    await scenes.split_case(gateway, reason="Seen in the API.")
    arbiter, agent = await visitor("arbiter"), await visitor("agent")
    for path in ("/taste", "/taste/inbox"):
        assert [(await each.get(path)).text.count("Seen in the API.") for each in (arbiter, agent, guest)] == [2, 0, 0]


async def test_a_key_is_shown_once_spends_its_budget_and_is_revoked(gateway, admin):
    form = (await admin.get("/keys")).forms["/console/keys"] | {"name": "ci", "budget": "5"}
    (secret,) = re.findall(r"eg-\w{48}", (await admin.post("/keys", form)).text)
    await Talk(gateway, "chat", headers={"x-effortgate-key": secret}).say("hi")
    (row,) = await gateway.rows()
    await gateway.services.access.keep_up()
    page = await admin.get("/keys")
    assert (f"{usd(row.cost)} of $5.00 a month" in page.text, secret in page.html) == (True, False)
    twice = await admin.post("/keys", form)
    assert (twice.status, twice.forms["/console/keys"]) == (409, form)
    assert "revoked" in (await admin.send("/keys/revoke", {"id": row.caller})).text
    assert (await gateway.http.get("/v1/models", headers={"x-effortgate-key": secret})).status == 401


async def test_a_key_that_is_no_admin_sees_itself_alone(visitor):
    await visitor("agent", name="the-other")
    text = (await (await visitor("arbiter", budget=0)).get("/keys")).text
    assert ("$0 of $0 a month" in text, "the-other" in text, "Create key" in text) == (True, False, False)


def test_bars_keep_their_proportions_on_both_sides_of_zero():
    drawn = chart(range(0, 40, 10), {10: ([("gain", 0, 3)], ""), 30: ([("loss", -1, 0)], "")}, str)
    assert [(each.left, each.bars[0].top, each.bars[0].height) for each in drawn.columns] == [(25, 0, 75), (75, 75, 25)]


def test_figures_never_round_to_nothing_or_to_everything():
    assert [usd(0.00004), usd(-1234.5), percent(0.9999), percent(1)] == ["$0.000040", "−$1,234", "99.9%", "100%"]
