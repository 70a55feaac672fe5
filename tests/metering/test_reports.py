import random
import time
from collections import Counter

import pytest
from sqlalchemy import func, select

from proxy.metering import books, reports
from proxy.metering.ledger import Ledger
from proxy.metering.measures import DAY, HOUR, MEASURES
from proxy.metering.reports import Scope, SessionFilter, Totals
from proxy.store.tables.ledger import sessions, sums
from tests.support.metering import call, record, routed, stored, summary

NOW = time.time()


@pytest.fixture
async def rows(database, settings, monkeypatch):
    """Calls of every age and out of order. Some are in the roll-ups and some not yet."""
    monkeypatch.setattr(books, "UNSUMMED_ROWS", 100)
    monkeypatch.setattr(books, "REMOVE_ROWS", 70)
    rng = random.Random(0)
    rows = [
        call(
            at=NOW - rng.random() * rng.choice((HOUR, DAY, 60 * DAY)),
            caller=rng.choice(("ann", "bob")),
            session=f"s{rng.randrange(8)}",
            model=rng.choice("xy"),
            tier=rng.choice(("low", "high")),
            output_tokens=rng.randrange(1000),
        )
        for _ in range(360)
    ]
    for start in range(0, 360, 40):
        await record(database, settings, rows[start : start + 40])
    return rows


def output_by(rows, key):
    totals = Counter()
    for row in rows:
        totals[key(row)] += row.output_tokens
    return totals


def listed(database, only=None, scope=None, **paging):
    return database.run(lambda db: reports.list_sessions(db, scope or Scope(), only, **paging))


def assert_roll_ups_hold(database, rows):
    assert sorted(row.id for row in stored(database)) == sorted(row.id for row in rows)
    assert summary(database).totals.output_tokens == sum(row.output_tokens for row in rows)
    assert summary(database, caller="bob").totals.calls == sum(row.caller == "bob" for row in rows)
    found = {(each.session, each.caller): each.output_tokens for each in listed(database).sessions}
    assert found == output_by(rows, lambda row: (row.session, row.caller))


def test_totals_start_with_the_measures():
    assert Totals.__struct_fields__[: len(MEASURES)] == tuple(MEASURES)


async def test_totals_equal_the_rows_from_any_moment_on(rows, database):
    for since in [0, NOW // DAY * DAY, NOW + 1, *(row.at for row in rows[:8])]:
        for caller in (None, "ann"):
            within = [row for row in rows if row.at >= since and caller in (None, row.caller)]
            totals = summary(database, since=since, caller=caller).totals
            assert (totals.calls, totals.output_tokens) == (len(within), sum(row.output_tokens for row in within))
            assert totals.cost == pytest.approx(sum(row.cost for row in within))


async def test_breakdowns_and_series_equal_the_rows(rows, database):
    scope = Scope(since=NOW - 20.3 * DAY)
    within = [row for row in rows if row.at >= scope.since]
    for by in ("tier", "model", "caller", "day"):
        groups = database.run(lambda db, by=by: reports.grouped(db, scope, by))
        names = {row.id: getattr(row, by, time.strftime("%Y-%m-%d", time.gmtime(row.at))) for row in within}
        assert {each.name: each.totals.output_tokens for each in groups} == output_by(
            within, lambda row, names=names: names[row.id]
        )
    for step in (60, 900, 6 * HOUR, 7 * DAY):
        points = database.run(lambda db, step=step: reports.series(db, scope, step))
        expected = output_by(within, lambda row, step=step: row.at // step * step)
        assert [(point.start, point.totals.output_tokens) for point in points] == sorted(expected.items())
        assert sum(point.tiers.get("low", 0) for point in points) == sum(row.tier == "low" for row in within)


async def test_forgetting_and_retention_leave_roll_ups_that_match_the_rest(rows, database, settings):
    ledger = Ledger(database, settings.data_dir)
    assert_roll_ups_hold(database, rows)
    assert await ledger.forget("s3") == sum(row.session == "s3" for row in rows)
    rows = [row for row in rows if row.session != "s3"]
    assert_roll_ups_hold(database, rows)
    await ledger.sweep(days=2)
    assert_roll_ups_hold(database, [row for row in rows if row.at > NOW - 2 * DAY])
    await ledger.sweep(days=0)
    for table in (sums, sessions):
        assert database.run(lambda db, table=table: db.scalar(select(func.count()).select_from(table))) == 0
    await record(database, settings, later := [call()])
    assert_roll_ups_hold(database, later)


async def test_sessions_are_listed_latest_first_by_filter_and_page(database, settings):
    await record(database, settings, [call(session="a%", at=1, model="old"), call(session="", at=9)])
    later = [
        call(session="a%", at=2, model="new", agent="pi"),
        call(session="a%", at=3, model="judge", kind="judge"),
        routed("low", "low", session="ab", at=4, kind="draft", verdict="rejected"),
        call(session="ab", at=5, caller="bob", tier="max"),
    ]
    await record(database, settings, later)

    def latest(*arguments, **paging):
        return [each.last_at for each in listed(database, *arguments, **paging).sessions]

    assert latest() == [5, 4, 3]
    assert (latest(limit=2), latest(limit=2, offset=2)) == ([5, 4], [3])
    assert (listed(database, limit=2).more, listed(database, limit=3).more) == (True, False)
    for only in (SessionFilter(prefix="a%"), SessionFilter(model="new"), SessionFilter(agent="pi")):
        assert latest(only) == [3]
    assert latest(SessionFilter(verdict="rejected")) == latest(SessionFilter(flagged=True)) == [4]
    assert latest(SessionFilter(tier="max")) == latest(None, Scope(caller="bob")) == latest(None, Scope(since=5)) == [5]
    assert [each.at for each in database.run(lambda db: reports.session_calls(db, "ab", "ann"))] == [4]


@pytest.mark.parametrize("few", [1, 100])
async def test_the_start_of_an_id_finds_the_same_sessions_among_few_or_many(database, settings, monkeypatch, few):
    monkeypatch.setattr("proxy.metering.reports.sessions.FEW_SESSIONS", few)
    names = ["a-z", "a", "A-1", "a-", "ab", "a-会"]
    await record(database, settings, [call(session=name, at=at) for at, name in enumerate(names)])
    assert [each.session for each in listed(database, SessionFilter(prefix="a-")).sessions] == ["a-会", "a-", "a-z"]


async def test_an_unknown_price_is_never_zero(database, settings):
    failed = call(session="s2", outcome="error", cost=None, input_tokens=0, output_tokens=0)
    await record(database, settings, [call(), call(cost=None, kind="judge"), call(session="s2"), failed])
    whole = summary(database)
    assert (whole.totals.cost, whole.judge.cost, whole.savings.net) == (None, None, None)
    assert (whole.totals.unpriced_calls, whole.failed_calls) == (1, 1)
    assert {each.session: each.cost for each in listed(database).sessions} == {"s1": None, "s2": pytest.approx(0.0011)}


async def test_misrouting_is_flagged_and_ordinary_steps_are_not(database, settings):
    flags = [
        ("low_exploded", routed("low", "low", turn=1, output_tokens=9000)),
        ("low_rejected", routed("low", "low", turn=2, kind="draft", verdict="rejected")),
        ("max_idle", routed("max", "high", turn=3, ends_turn=True, output_tokens=900, reasoning_tokens=20)),
        (None, routed("max", "high", turn=4, output_tokens=900, reasoning_tokens=800)),
        (None, routed("max", "high", turn=4, output_tokens=30, reasoning_tokens=5)),  # a short tool call
        (None, routed("max", "high", turn=4, ends_turn=True, output_tokens=30, reasoning_tokens=5)),
        (None, routed("max", "high", turn=5, ends_turn=True, output_tokens=900)),  # reasoning is not reported
        (None, routed("low", "low", turn=6, output_tokens=40)),
        (None, routed("low", "high", turn=7, planned_effort="low", output_tokens=9000)),  # held up for the cache
        (None, routed("low", "low", turn=8, arm="fixed", output_tokens=9000)),
    ]
    await record(database, settings, [row for _, row in flags])
    assert [each.flag for each in database.run(lambda db: reports.session_calls(db, "s1"))] == [f for f, _ in flags]
    assert [each.turn for each in database.run(lambda db: reports.flagged_calls(db, Scope()))] == [3, 2, 1]
    assert summary(database).totals.flagged == 3


async def test_judge_statistics(database, settings):
    rows = [
        call(kind="draft", verdict="rejected", verdict_score=0.2),
        call(verdict="accepted", verdict_score=0.8),
        call(verdict="unverified"),
        call(kind="judge", latency_ms=100),
        call(kind="judge", latency_ms=300, outcome="error"),
    ]
    await record(database, settings, rows)
    assert summary(database).judge == reports.Judging(
        calls=2, failed_calls=1, cost=pytest.approx(0.0022), mean_latency_ms=200, mean_score=0.5, acceptance_rate=0.5
    )
