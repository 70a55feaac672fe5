"""Times metering: what one request pays for it, and each report query on a large ledger of simulated calls."""

import argparse
import asyncio
import os
import random
import subprocess
import sys
import tempfile
import time
import timeit
import uuid
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

from sqlalchemy import Connection

from proxy.conversation.view import Usage
from proxy.metering import reports
from proxy.metering.ledger import Ledger
from proxy.metering.measures import DAY, HOUR
from proxy.metering.metrics import Metrics
from proxy.metering.prices import Prices
from proxy.metering.reports import Scope, SessionFilter
from proxy.metering.row import Row, new_id
from proxy.settings import Settings
from proxy.store.database import Database
from proxy.store.migrate import migrate

MODELS = ("gpt-6.2-sol", "claude-sonnet-5-5", "deepseek-v4-pro", "glm-5.3")
EFFORTS = {"low": "low", "high": "medium", "max": "high"}
MEAN_OUTPUT = {"low": 200, "medium": 450, "high": 900}
BATCH = 500  # rows between two flushes: 2,000 requests a second


def simulated_calls(options: argparse.Namespace) -> Iterator[Row]:
    rng, now = random.Random(1), time.time()
    count, calls_per_session, days = options.rows, options.calls_per_session, options.days
    for number in range(count):
        turn, step = divmod(number % calls_per_session, 5)
        if turn == step == 0:
            session, model = uuid.uuid4().hex if options.random_ids else new_id(), rng.choice(MODELS)
            caller, arm = f"key-{rng.randrange(options.callers)}", "control" if rng.random() < 0.05 else "live"
        if step == 0:
            tier = rng.choice(list(EFFORTS))
        effort = EFFORTS[tier] if arm == "live" else "medium"
        kind = rng.choices(("answer", "judge", "draft"), (92, 6, 2))[0]
        output, ends_turn = int(rng.expovariate(1 / MEAN_OUTPUT[effort])), step == min(calls_per_session, 5) - 1
        row = Row(
            id=new_id(), at=now - days * DAY * (1 - number / count), request_id="", caller=caller, session=session
        )
        row.request_id, row.agent, row.turn, row.step, row.kind, row.model = row.id, "pi", turn + 1, step, kind, model
        row.input_tokens, row.cached_tokens, row.output_tokens = 20_000, rng.randrange(17_000, 20_000), output
        row.reasoning_tokens, row.latency_ms, row.first_token_ms, row.overhead_ms = output // 2, output * 20, 600, 0.3
        if kind != "judge":
            row.tier, row.effort, row.planned_effort, row.baseline_effort = tier, effort, EFFORTS[tier], "medium"
            row.arm, row.reason, row.scorer, row.score, row.ends_turn = arm, "score", "local", 50, ends_turn
        if kind == "draft" or (row.ends_turn and rng.random() < 0.3):
            row.verdict, row.verdict_score = ("rejected", 0.3) if kind == "draft" else ("accepted", 0.9)
        yield row


async def fill(database: Database, data_dir: Path, calls: Iterator[Row]) -> None:
    """Meters the calls as the server does, and prints the CPU time of each part."""
    ledger, metrics, prices = Ledger(database, data_dir), Metrics(), Prices()
    await prices.warm()
    spent, count = [0.0, 0.0, 0.0], 0
    while batch := list(islice(calls, BATCH)):
        marks = [time.process_time()]
        for row in batch:
            rates = prices.rates(row.model, None, row.input_tokens, {})
            assert rates is not None
            row.cost = rates.cost(Usage(input=row.input_tokens, cached=row.cached_tokens, output=row.output_tokens))
            row.output_price = rates.output
            ledger.append(row)
            metrics.observe(row)
            metrics.count_request("chat", 200)
        marks.append(time.process_time())
        await ledger.flush()
        marks.append(time.process_time())
        metrics.flush()
        marks.append(time.process_time())
        spent, count = [total + marks[i + 1] - marks[i] for i, total in enumerate(spent)], count + len(batch)
    await ledger.close()
    for name, seconds in zip(
        ("price, append, observe", "import", "fold metrics", "all"), [*spent, sum(spent)], strict=True
    ):
        print(f"{name:42}{seconds / count * 1e6:8.1f} µs of CPU a call")


def queries(session: str) -> dict[str, Callable[[Connection], object]]:
    everything, now = Scope(), time.time()
    day, week = Scope(since=now - DAY), Scope(since=now - 7 * DAY)
    return {
        "summary": lambda db: reports.summary(db, everything),
        "summary, last week": lambda db: reports.summary(db, week),
        "summary, one caller, last week": lambda db: reports.summary(db, Scope(since=week.since, caller="key-1")),
        "series by day": lambda db: reports.series(db, everything, DAY),
        "series by hour, last day": lambda db: reports.series(db, day, HOUR),
        "series by minute, last hour": lambda db: reports.series(db, Scope(since=now - HOUR), 60),
        "by caller": lambda db: reports.grouped(db, everything, "caller"),
        "by caller, last week": lambda db: reports.grouped(db, week, "caller"),
        "count sessions": lambda db: reports.count_sessions(db, everything),
        "count sessions, one caller": lambda db: reports.count_sessions(db, Scope(caller="key-1")),
        "sessions": lambda db: reports.list_sessions(db, everything),
        "sessions, page 500": lambda db: reports.list_sessions(db, everything, offset=25_000),
        "sessions, no such model": lambda db: reports.list_sessions(db, everything, SessionFilter(model="none")),
        "sessions, by start of id": lambda db: reports.list_sessions(
            db, everything, SessionFilter(prefix=session[:-2])
        ),
        "one session": lambda db: (reports.session_calls(db, session), reports.summary(db, Scope(session=session))),
        "suspect steps, no such caller": lambda db: reports.flagged_calls(db, Scope(caller="none")),
    }


def time_reports(database: Database, options: argparse.Namespace) -> None:
    session = database.run(lambda db: reports.list_sessions(db, Scope())).sessions[0].session
    for name, query in queries(session).items():
        print(f"{name:42}{best_of_three(lambda query=query: database.run(query)):8.0f} ms")
    environment = {"EFFORTGATE_DATA_DIR": str(options.data_dir), "EFFORTGATE_DATABASE_URL": options.database_url or ""}
    command = [str(Path(sys.executable).with_name("effortgate")), "report", "--all"]
    took = best_of_three(lambda: subprocess.run(command, env=os.environ | environment, check=True, capture_output=True))
    print(f"{'effortgate report --all, with start-up':42}{took:8.0f} ms")


def best_of_three(work: Callable[[], object]) -> float:
    return min(timeit.repeat(work, number=1, repeat=3)) * 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="calls to add; 0 times what is there")
    parser.add_argument("--calls-per-session", type=int, default=1)
    parser.add_argument("--callers", type=int, default=50)
    parser.add_argument("--random-ids", action="store_true", help="session ids as clients make them, in no order")
    parser.add_argument("--days", type=float, default=30)
    parser.add_argument("--data-dir", type=Path, help="keeps the ledger there; by default it is thrown away")
    parser.add_argument("--database-url", help="an empty PostgreSQL database")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        options.data_dir = options.data_dir or Path(scratch)
        database = Database(Settings(data_dir=options.data_dir, database_url=options.database_url))
        migrate(database)
        if options.rows:
            calls = simulated_calls(options)
            asyncio.run(fill(database, options.data_dir, calls))
        time_reports(database, options)
        database.close()


if __name__ == "__main__":
    main()
