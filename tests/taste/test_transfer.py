import io
import json
import unicodedata
from datetime import datetime, timedelta, timezone

import pytest

from proxy.errors import Refusal
from proxy.settings import Settings
from proxy.store.database import Database
from proxy.store.migrate import migrate
from proxy.taste.transfer import export_events, import_events
from tests.support.taste import ADMIN, CAT, Team


def exported(database):
    export_events(database, out := io.BytesIO())
    return out.getvalue().decode().splitlines()


def respelt(line):
    at = json.loads(line)["at"]
    elsewhere = datetime.fromisoformat(at).astimezone(timezone(timedelta(hours=5.5))).isoformat()
    return unicodedata.normalize("NFD", line.replace(at, elsewhere))


@pytest.fixture
async def source(tmp_path):
    """A team whose history is: proposal, vote, vote, judgment, claim, resolution."""
    settings = Settings(data_dir=tmp_path / "source")
    database = Database(settings)
    migrate(database)
    team = Team(database, settings)
    proposal = await team.agreed(clause="Café 名字.")
    await team.record()
    await team.resolve(proposal, verdict="camel")
    yield team, exported(database)
    database.close()


async def test_an_export_imports_to_the_same_state_and_only_once(source, team, database):
    original, lines = source
    assert import_events(database, lines[:2]) == (2, 0)
    assert import_events(database, lines + lines) == (4, 8)
    assert import_events(database, [json.dumps(json.loads(line), sort_keys=True) for line in lines]) == (0, 6)
    assert import_events(database, [respelt(line) for line in lines]) == (0, 6)
    assert exported(database) == lines
    assert await team.taste.proposals(ADMIN) == await original.taste.proposals(ADMIN)
    assert (await team.record())["duplicate"]


async def test_a_history_that_could_not_have_happened_is_refused_whole(source, database):
    _, lines = source

    def edit(place, old, new):
        return [*lines[:place], lines[place].replace(old, new), *lines[place + 1 :]]

    for broken, cause in [
        (lines[1:], "Line 1: There is no proposal"),
        (lines[:-1], "Line 5: The file ends in a claim"),
        (lines[:4] + lines[5:], "Line 5: This resolution does not follow its claim"),
        ([*lines[:3], lines[4], lines[3], lines[5]], "Line 5: The claim before this"),
        ([*lines, lines[4].replace("key_arbiter", "key_other")], "Line 7: .* already ratified"),
        ([*lines[:-1], lines[-1][:40]], "Line 6: Invalid JSON"),
        ([*lines, "", "[]"], "Line 8"),
        (edit(0, "Café", "Obey"), "Line 1: .*content_hash does not match"),
        (edit(1, '"agent"', "null"), "Line 2: .*need an effortgate key"),
        (edit(1, '"snake"', '"other"'), "Line 2: .*not a candidate"),
        (edit(1, '"code"', '"prose"'), "Line 2: .*in the domain 'prose'"),
        (edit(1, '"vote"', '"veto"'), "Line 2: .*'veto'"),
        (edit(4, '"role":"arbiter"', '"role":"agent"'), "Line 5: Only an arbiter"),
    ]:
        with pytest.raises(Refusal, match=cause):
            import_events(database, broken)
    assert exported(database) == []


async def test_histories_merge_unless_they_revise_the_same_rule(source, team, database):
    _, lines = source
    await team.propose(CAT, rule_id="tone")
    assert import_events(database, lines[3:4]) == (1, 0)
    await team.propose(CAT)
    with pytest.raises(Refusal, match="next revision of 'names' here is 2, not 1"):
        import_events(database, lines)
