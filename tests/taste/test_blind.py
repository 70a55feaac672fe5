from proxy.settings import Settings
from proxy.store.database import Database
from proxy.store.migrate import migrate
from tests.support.taste import ANN, ARBITER, AUTHOR, BOB, CAT, DAN, GUEST, Team


async def everything(team, caller, proposal):
    return [
        await team.call(caller, "rules"),
        await team.call(caller, "queue"),
        await team.call(caller, "update", action="list"),
        await team.call(caller, "update", action="blind", proposal_id=proposal["proposal_id"]),
        await team.taste.revisions(caller, proposal["proposal_id"]),
        await team.taste.inbox(caller),
    ]


async def test_a_reviewer_cannot_tell_apart_worlds_that_differ_in_choice_reason_author_model_and_tally(team, tmp_path):
    settings = Settings(data_dir=tmp_path / "other")
    database = Database(settings)
    migrate(database)
    other = Team(database, settings)
    here = await team.propose()
    secrets = {"selected": "camel", "reason": "Other.", "anchor": "b.py", "model": "m2"}
    there = await other.propose(DAN, candidates=["camel", "kebab", "snake"], **secrets)
    await other.endorse(ANN, there, "camel")
    await other.endorse(BOB, there, "kebab")
    await other.record(DAN, verdict="camel")
    for reviewer in (CAT, GUEST):
        assert await everything(team, reviewer, here) == await everything(other, reviewer, there)
    assert await everything(team, ARBITER, here) != await everything(other, ARBITER, there)
    database.close()


async def test_blind_shows_only_the_question_even_to_an_arbiter(team):
    shown = await team.call(ARBITER, "update", action="blind", proposal_id=(await team.agreed())["proposal_id"])
    assert set(shown) == {"proposal_id", "domain", "rule_id", "revision", "case", "clause", "candidates"}


async def test_a_vote_records_whether_its_voter_could_see(team):
    proposal = await team.propose()
    votes = [
        (ANN, "snake", {"ctx": "Decision:7"}, (False, True)),
        (ANN, "camel", {}, (True, True)),  # a vote that did not count opened nothing
        (ANN, "camel", {}, (True, True)),  # a retry
        (ANN, "snake", {}, (True, False)),
        (AUTHOR, "snake", {}, (False, False)),
        (ARBITER, "kebab", {}, (True, False)),
        (BOB, "snake", {}, (True, True)),
        (CAT, "snake", {}, (True, False)),  # the rule is in force by now
    ]
    for voter, verdict, more, expected in votes:
        answer = await team.endorse(voter, proposal, verdict, **more)
        assert (answer["counted"], answer["blind"]) == expected
    [revision] = await team.taste.revisions(ARBITER, proposal["proposal_id"])
    assert [vote.blind for vote in revision.votes] == [True, True, False, False, False, True, False]
    assert [vote.name for vote in revision.votes if vote.counted] == ["ann", "arbiter", "bob", "cat"]


async def test_voting_opens_a_revision_to_that_voter_alone(team):
    await team.endorse(ANN, await team.propose())
    [seen], [sealed] = await team.taste.proposals(ANN), await team.taste.proposals(BOB)
    assert (seen.selected, seen.supporters, seen.author, sealed.selected) == ("snake", 1, "author", None)


async def test_proposing_the_same_text_keeps_the_votes_and_spoils_that_callers_blindness(team):
    proposal = await team.propose()
    await team.endorse(ANN, proposal)
    assert await team.propose() == await team.propose(BOB, reason="Mine.") == proposal
    answer = await team.endorse(BOB, proposal)
    assert (answer["status"], answer["blind"]) == ("effective", False)


async def test_text_that_an_arbiter_overruled_is_a_new_revision(team):
    await team.resolve(await team.propose(), verdict="camel")
    assert (await team.propose())["revision"] == 2
