"""The tools against a naive model, which keeps every accepted call and works each answer out again from all of them."""

import asyncio
import itertools

import pytest
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from proxy.errors import Refusal
from tests.support.taste import ANN, ARBITER, AUTHOR, BOB, CAT, GUEST, RULES_FILE, Team

CALLERS = st.sampled_from([ANN, BOB, CAT, AUTHOR, ARBITER, GUEST])
CHOICES = st.sampled_from(["snake", "camel"])
AGES = st.sampled_from([0, 0, 0, 0, 1, 2])  # how far behind the latest revision a call is


class Model:
    def __init__(self, file):
        self.file = file  # None, "ratified" or "draft"
        self.revisions = []

    def sides(self, revision, upto=None):
        votes = revision["votes"][:upto]
        last = {who: choice for who, choice, ctx in votes if who != revision["author"] and ctx != "decision:1"}
        supporters = list(last.values()).count(revision["selected"])
        return supporters, len(last) - supporters

    def disputed(self, revision):
        return any(self.sides(revision, upto)[1] >= 2 for upto in range(len(revision["votes"]) + 1))

    def newest_accepted(self):
        return max((each["number"] for each in self.revisions if each["ruling"] == "accept"), default=0)

    def awaiting_ratification(self):
        newer = self.revisions[self.newest_accepted() :]
        agreed = [each for each in newer if not each["ruling"] and not self.disputed(each) and self.sides(each)[0] >= 2]
        return [each["number"] for each in agreed[-1:]]

    def in_force(self):
        """As (revision, clause, selected, ratified)."""
        if number := self.newest_accepted():
            return number, self.revisions[number - 1]["clause"], self.revisions[number - 1]["verdict"], True
        if self.file != "ratified":
            for number in self.awaiting_ratification():
                return number, self.revisions[number - 1]["clause"], self.revisions[number - 1]["selected"], False
        return self.file and (0, "From the file.", "camel", self.file == "ratified")

    def status(self, revision):
        if revision["ruling"]:
            return {"accept": "effective", "reject": "rejected"}[revision["ruling"]]
        if self.disputed(revision):
            return "needs_arbitration"
        return "effective" if self.in_force() and self.in_force()[0] == revision["number"] else "pending_review"


class Quorum(RuleBasedStateMachine):
    def __init__(self, run, make_team, domain):
        super().__init__()
        self.run, self.make_team, self.domain = run, make_team, domain

    def attempt(self, call, allowed):
        try:
            answer = self.run(call)
        except Refusal:
            assert not allowed
            return None
        assert allowed
        return answer

    def aim(self, age):
        revision = self.model.revisions[max(0, len(self.model.revisions) - 1 - age)]
        return revision, {"proposal_id": self.proposal_id, "revision": revision["number"]}

    @initialize(file=st.sampled_from([None, None, "ratified", "draft"]))
    def start(self, file):
        self.model = Model(file)
        text = RULES_FILE.replace("code", self.domain) + f"ratified = {str(file == 'ratified').lower()}"
        self.team = self.make_team(text if file else "")
        self.propose(AUTHOR, "snake")

    @rule(who=CALLERS, selected=CHOICES)
    def propose(self, who, selected):
        revisions, number = self.model.revisions, len(self.model.revisions) + 1
        frozen = bool(revisions) and self.model.status(revisions[-1]) == "needs_arbitration"
        call = self.team.propose(who, domain=self.domain, clause=f"Text {number}.", selected=selected)
        if answer := self.attempt(call, who != GUEST and not frozen):
            said = {"author": who, "clause": f"Text {number}.", "selected": selected}
            revisions.append(said | {"number": number, "votes": [], "ruling": None})
            self.proposal_id = answer["proposal_id"]
            assert (answer["revision"], answer["status"]) == (number, "pending_review")

    @rule(who=CALLERS, choice=CHOICES, age=AGES, ctx=st.sampled_from([None, None, "review", "decision:1"]))
    def endorse(self, who, choice, age, ctx):
        revision, target = self.aim(age)
        allowed = who != GUEST and revision is self.model.revisions[-1] and not revision["ruling"]
        if answer := self.attempt(self.team.endorse(who, target, choice, ctx=ctx), allowed):
            revision["votes"].append((who, choice, ctx))
            assert answer["status"] == self.model.status(revision)

    @rule(first=CALLERS, second=CALLERS, choice=CHOICES)
    def endorse_together(self, first, second, choice):
        """Single random votes seldom make a quorum."""
        self.endorse(first, choice, 0, None)
        self.endorse(second, choice, 0, None)

    @rule(who=st.sampled_from([ARBITER, ARBITER, ANN]), accept=st.booleans(), verdict=CHOICES, age=st.integers(0, 2))
    def resolve(self, who, accept, verdict, age):
        revision, target = self.aim(age)
        disposition = "accept" if accept else "reject"
        current = revision["number"] in [len(self.model.revisions), *self.model.awaiting_ratification()]
        call = self.team.resolve(target, disposition, who, verdict=verdict)
        if answer := self.attempt(call, who == ARBITER and current and not revision["ruling"]):
            revision.update(ruling=disposition, verdict=verdict)
            assert answer["status"] == self.model.status(revision)

    @invariant()
    def agrees_with_the_model(self):
        latest, expected = self.model.revisions[-1], self.model.in_force()
        found, queue, listed, given = self.run(self.look())
        rules = [(each["revision"], each["clause"], each["selected"], each["ratified"]) for each in found["rules"]]
        assert rules == ([expected] if expected else [])
        assert [each.revision for each in given] == [each[0] for each in rules]
        assert [each["status"] for each in found["proposals"]] == [self.model.status(latest)]
        assert (listed["supporters"], listed["dissenters"]) == self.model.sides(latest)
        assert [each["revision"] for each in queue["settle"]] == self.model.awaiting_ratification()
        assert len(queue["arbitrate"]) == (self.model.status(latest) == "needs_arbitration")

    async def look(self):
        return (
            await self.team.call(GUEST, "rules", domain=self.domain),
            await self.team.call(GUEST, "queue", domain=self.domain),
            (await self.team.call(ARBITER, "update", action="list", domain=self.domain))["proposals"][0],
            await self.team.taste.rules_in_force(self.domain),
        )


@pytest.mark.parametrize("examples", [30, pytest.param(600, marks=[pytest.mark.external, pytest.mark.timeout(900)])])
def test_the_quorum_rules_match_a_naive_model(database, settings, tmp_path, examples):
    path = tmp_path / "rules.toml"
    path.touch()
    team, domains = Team(database, settings, path), (f"domain{number}" for number in itertools.count())

    def make_team(rules):
        path.write_text(rules)
        return team

    with asyncio.Runner() as runner:
        run_state_machine_as_test(
            lambda: Quorum(runner.run, make_team, next(domains)),
            settings=hypothesis_settings(max_examples=examples, stateful_step_count=25),
        )
