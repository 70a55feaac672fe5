"""Eight processes vote and rule at once, and are killed and replaced as they go."""

import asyncio
import io
import json
import multiprocessing
import os
import random
import time
from collections import Counter

import pytest
from sqlalchemy import event

from proxy.conversation.caller import Caller
from proxy.errors import Refusal
from proxy.store.database import Database
from proxy.taste.transfer import export_events
from tests.support.taste import ARBITER, Team

WORKERS = 8
RULES = 60


def work(settings, seed, log, proposals, dies_in_a_ruling):
    database, chance = Database(settings), random.Random(seed)
    team = Team(database, settings)

    def die_before_commit(_connection, _cursor, statement, parameters, *_):
        if statement.startswith("INSERT") and '"resolution"' in str(parameters):
            os.kill(os.getpid(), 9)

    if dies_in_a_ruling:
        event.listen(database.engine, "after_cursor_execute", die_before_commit)

    async def act():
        proposal = chance.choice(proposals)
        if chance.random() < (0.5 if dies_in_a_ruling else 0.05):
            await team.resolve(proposal, reason=f"By {seed}.")
            return ["ruling", proposal["proposal_id"], f"By {seed}."]
        voter = Caller(f"key_{chance.randrange(12)}", "", "agent")  # processes share keys, so votes repeat
        await team.endorse(voter, proposal)
        return ["vote", proposal["proposal_id"], voter.id]

    async def run():
        while os.getppid() != 1:
            try:
                os.write(log, json.dumps(await act()).encode() + b"\n")
            except Refusal as refusal:
                assert refusal.code in ("already_resolved", "store_unavailable")

    asyncio.run(run())


@pytest.mark.parametrize("kills", [8, pytest.param(100, marks=pytest.mark.external)])
def test_no_acknowledged_vote_is_lost_or_doubled_and_no_ruling_is_half_written(database, settings, tmp_path, kills):
    async def propose():
        team = Team(own := Database(settings), settings)
        made = [await team.propose(domain=f"d{n // RULES}", rule_id=f"r{n}") for n in range(RULES * kills // 8)]
        own.close()
        return made

    proposals, path = asyncio.run(propose()), tmp_path / "acknowledged"
    database.engine.dispose()  # no connection may cross a fork
    log = os.open(path, os.O_CREAT | os.O_WRONLY | os.O_APPEND)
    started = []

    def start():
        arguments = (settings, len(started), log, proposals, len(started) % 4 == 0)
        started.append(multiprocessing.get_context("fork").Process(target=work, args=arguments))
        started[-1].start()

    try:
        for _ in range(WORKERS):
            start()
        for kill in range(kills):
            while path.read_bytes().count(b"\n") < 25 * (kill + 1):
                time.sleep(0.01)
            started[kill].kill()
            start()
    finally:
        for process in started:
            process.kill()
            process.join()
        os.close(log)

    assert {process.exitcode for process in started} == {-9}
    export_events(database, out := io.BytesIO())
    events = [json.loads(line) for line in out.getvalue().splitlines()]
    votes = Counter(("vote", each["proposal_id"], each["by"]) for each in events if each["kind"] == "vote")
    rulings = [("ruling", each["proposal_id"], each["reason"]) for each in events if each["kind"] == "resolution"]
    assert {tuple(json.loads(line)) for line in path.read_text().splitlines()} <= {*votes, *rulings}
    assert set(votes.values()) == {1}
    assert set(Counter(proposal_id for _, proposal_id, _ in rulings).values()) == {1}
    kinds = " ".join(each["kind"] for each in events)
    assert kinds.count("claim") == kinds.count("claim resolution") == len(rulings)
    tallies = {
        each.proposal_id: each.supporters for each in asyncio.run(Team(database, settings).taste.proposals(ARBITER))
    }
    assert Counter(tallies) == Counter(proposal_id for _, proposal_id, _ in votes)
