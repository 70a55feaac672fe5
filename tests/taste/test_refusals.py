import pytest
from msgspec.structs import replace

from proxy.errors import Refusal
from tests.support.taste import ADMIN, ANN, ARBITER, AUTHOR, CAT, GUEST

ELSEWHERE = replace(ARBITER, domain="prose")
FORBIDDEN = [
    (lambda team, it: team.propose(GUEST), 403, "need an effortgate key"),
    (lambda team, it: team.endorse(GUEST, it), 403, "need an effortgate key"),
    (lambda team, it: team.resolve(it, caller=replace(GUEST, name="arbiter")), 403, "need an effortgate key"),
    (lambda team, it: team.resolve(it, caller=ANN), 403, "Only an arbiter's"),
    (lambda team, it: team.endorse(ANN, it, "Snake"), 400, r"not a candidate. Use one of \['camel'"),
    (lambda team, it: team.resolve(it, verdict="other"), 400, "not a candidate"),
    (lambda team, it: team.record(verdict="other"), 400, "not a candidate"),
    (lambda team, it: team.record(rule="unknown"), 404, "no rule 'unknown'"),
    (lambda team, it: team.endorse(ANN, it, revision=2), 409, "Revision 1 of 'names' is the latest, not 2"),
    (lambda team, it: team.resolve(it, revision=2), 409, "is the latest, not 2"),
    (lambda team, it: team.endorse(ANN, it, proposal_id="p_0"), 404, "no proposal 'p_0'"),
    (lambda team, it: team.endorse(ANN, it, reason=None), 400, "endorse: reason: Field required"),
    (lambda team, it: team.endorse(ANN, it, voter="bob"), 400, "voter: Extra inputs"),
    (lambda team, it: team.propose(selected="other"), 400, "selected must be one of"),
    (lambda team, it: team.propose(candidates=["snake"]), 400, "two or more"),
    (lambda team, it: team.propose(candidates=["snake", " snake", "camel"]), 400, "all different"),
    (lambda team, it: team.propose(clause="x" * 501), 400, "at most 500"),
    (lambda team, it: team.propose(clause="  "), 400, "at least 1"),
    (lambda team, it: team.propose(clause="Be brief.\U000e0041"), 400, r"invisible character U\+E0041"),
    (lambda team, it: team.propose(reason="a\x00b"), 400, r"U\+0000"),
    (lambda team, it: team.propose(reason="a\ud800"), 400, "reason"),
    (lambda team, it: team.propose(rule_id="two words"), 400, "rule_id: must be letters"),
    (lambda team, it: team.call(ANN, "update", action="delete"), 400, "'propose', 'list'"),
    (lambda team, it: team.propose(ELSEWHERE), 403, "limited to the domain 'prose'"),
    (lambda team, it: team.record(ELSEWHERE), 403, "limited to the domain"),
    (lambda team, it: team.call(ELSEWHERE, "rules", domain="code"), 403, "limited to the domain"),
    (lambda team, it: team.call(ELSEWHERE, "queue", domain="code"), 403, "limited to the domain"),
    (lambda team, it: team.endorse(ELSEWHERE, it), 404, "in the domain 'prose'"),
    (lambda team, it: team.resolve(it, caller=ELSEWHERE), 404, "in the domain 'prose'"),
    (lambda team, it: team.call(ELSEWHERE, "update", action="blind", proposal_id=it["proposal_id"]), 404, "prose"),
    (lambda team, it: team.taste.revisions(ELSEWHERE, it["proposal_id"]), 404, "prose"),
]


async def test_each_forbidden_call_says_why_and_changes_nothing(team):
    proposal = await team.propose()
    before = await team.taste.revisions(ADMIN, proposal["proposal_id"])
    for call, status, cause in FORBIDDEN:
        with pytest.raises(Refusal, match=cause) as caught:
            await call(team, proposal)
        assert caught.value.status == status, cause
    assert await team.taste.revisions(ADMIN, proposal["proposal_id"]) == before
    assert await team.taste.inbox(ADMIN) == []


async def test_a_dispute_freezes_the_rule_until_its_one_ruling(team):
    await team.agreed()
    disputed = await team.agreed("camel", clause="Newer.")
    for clause in ("Newer.", "Newest."):
        with pytest.raises(Refusal, match="frozen until an arbiter"):
            await team.propose(clause=clause)
    assert [rule["revision"] for rule in await team.rules()] == [1]
    await team.resolve(disputed, "reject")
    for late in (team.resolve(disputed, caller=ADMIN), team.endorse(CAT, disputed)):
        with pytest.raises(Refusal, match="already rejected"):
            await late
    assert (await team.propose(clause="Newer."))["revision"] == 3


async def test_a_key_limited_to_a_domain_sees_nothing_else(team):
    await team.agreed()
    await team.record()
    await team.record(verdict="camel")
    assert await team.call(ELSEWHERE, "rules") == {"rules": [], "proposals": []}
    assert await team.call(ELSEWHERE, "queue") == {"arbitrate": [], "settle": [], "more_cases": 0}
    assert await team.call(ELSEWHERE, "update", action="list") == {"proposals": []}
    assert await team.taste.inbox(ELSEWHERE) == []
    assert len((await team.call(replace(ANN, domain="code"), "rules", domain="Code"))["rules"]) == 1


async def test_a_domain_holds_a_bounded_number_of_rules(team, monkeypatch):
    monkeypatch.setattr("proxy.taste.checks.MAX_RULES", 2)
    first = await team.propose(rule_id="a")
    await team.propose(rule_id="b")
    with pytest.raises(Refusal, match="2 rules in force or proposed"):
        await team.propose(rule_id="c")
    assert (await team.propose(AUTHOR, rule_id="b", clause="Revised."))["revision"] == 2
    await team.resolve(first, "reject")
    await team.propose(rule_id="c")
    with pytest.raises(Refusal, match="limit"):
        await team.propose(rule_id="a")
