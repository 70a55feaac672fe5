"""Times each console page on a large simulated ledger, and traffic with the console closed and open."""

import argparse
import asyncio
import os
import re
import secrets
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import aiohttp
import msgspec
import psutil
import uvloop
from proxies import conclude, free_port, proxy_process, server_process
from report import fill, simulated_calls

from proxy.access import Access, KeySpec
from proxy.conversation.caller import Caller
from proxy.conversation.transcript import KEPT_CHARS, Shown, keep_shown
from proxy.metering.row import Row
from proxy.settings import Settings
from proxy.store.database import Database
from proxy.store.migrate import migrate
from proxy.store.records import Records
from proxy.taste import Proposal, Taste, Vote
from proxy.verifier.results import CriterionCheck, SessionCheck, Stats
from proxy.verifier.reviews import Review, keep_review

PAGE_MS = 300
LONG_SESSION = 6000  # calls
CALLERS = 50
RULES = 100  # all disputed
POLL_SECONDS, REST_FACTOR = 5, 50  # as in the console's script
WATCHED = ("", "?period=month", "/sessions", "/sessions/long")
PAGES = (
    *("", "?period=hours", "?period=day", "?period=month", "?period=year"),
    *("/sessions", "/sessions?page=500", "/sessions?model=none", "/sessions?caller=key-1&verdict=rejected&flagged=1"),
    *("/sessions/long", "/taste", "/taste/inbox", "/keys", "/settings"),
)


def calls(rows: int, days: float, per_session: int) -> Iterator[Row]:
    shape = {"rows": rows, "days": days, "calls_per_session": per_session, "callers": CALLERS, "random_ids": True}
    return simulated_calls(argparse.Namespace(**shape))


async def furnish(settings: Settings, rows: int) -> None:
    """The ledger, one long session with kept text and reviews, keys and disputes."""
    database = Database(settings)
    migrate(database)
    records, taste = Records(database), Taste(database, lambda: settings)
    long = [msgspec.structs.replace(row, session="long") for row in calls(LONG_SESSION, 0.01, LONG_SESSION)]
    await fill(database, settings.data_dir, chain(calls(rows, 30, 10), long))
    text = ("if a < b:\n    print('A line of a long reply.')\n" * 500)[:KEPT_CHARS]
    criteria = {name: CriterionCheck(0.3, 0, text[:300]) for name in settings.verifier.criteria}
    check = SessionCheck("rejected", 0.3, 0, 0.65, "done", criteria, [], Stats())
    for row in long[-100:]:
        keep_shown(records, row.request_id, msgspec.msgpack.encode(Shown("", text)), "long", 30)
        review = Review(caller_id=row.caller, session="long", judge=row.model, check=check, draft=text)
        keep_review(records, row.request_id, 0, review, 30)
    await records.flush()
    access = await Access.open(database, records, settings)
    keys = [(await access.create_key(KeySpec(name=f"team-{n}", budget=100)))[0] for n in range(CALLERS)]
    for number in range(RULES):
        await dispute(taste, f"rule-{number}", [key.caller for key in keys[:3]])
    await access.close()
    database.close()


async def dispute(taste: Taste, rule_id: str, callers: list[Caller]) -> None:
    grounds = {"case": "case", "anchor": "api.py:1", "reason": "It reads well.", "model": "simulated"}
    wording = {"domain": "code", "rule_id": rule_id, "clause": "A point of style.", "candidates": ("a", "b")}
    made = await taste.propose(callers[0], Proposal(**wording, **grounds, selected="a"))
    for voter in callers[1:]:
        await taste.endorse(voter, Vote(**grounds, proposal_id=made.proposal_id, revision=1, verdict="b"))


async def visit(http: aiohttp.ClientSession, path: str, **headers: str) -> tuple[float, str]:
    began = time.perf_counter()
    async with http.get(f"/console{path}", headers=headers) as response:
        html = await response.text()
    return time.perf_counter() - began, html


async def time_pages(http: aiohttp.ClientSession, server: psutil.Process) -> float:
    """Returns the slowest page's median."""
    rule = re.search(r"/taste/rules/\w+", (await visit(http, "/taste"))[1])[0]
    print(f"\n{'page':62}{'first ms':>9}{'median ms':>11}{'CPU ms':>8}{'kB':>7}")
    medians = []
    for path in (*PAGES, rule):
        (first, html), before = await visit(http, path), cpu(server)
        seconds = [(await visit(http, path))[0] for _ in range(9)]
        medians.append(statistics.median(seconds) * 1000)
        used = (cpu(server) - before) / len(seconds) * 1000
        print(f"/console{path:54}{first * 1000:9.0f}{medians[-1]:11.0f}{used:8.0f}{len(html) / 1000:7.0f}")
    return max(medians)


async def watch(http: aiohttp.ClientSession, path: str, delay: float) -> None:
    while True:
        await asyncio.sleep(delay)
        took, _ = await visit(http, path, **{"x-console-poll": "1"})
        delay = min(max(POLL_SECONDS, REST_FACTOR * took), 60)


async def traffic(http: aiohttp.ClientSession, rate: int, seconds: float) -> list[float]:
    """Requests leave on time, however long earlier ones take."""

    async def ask(number: int) -> float:
        body = {"model": "gpt-5", "messages": [{"role": "user", "content": f"Which city is postcode {number} in?"}]}
        began = time.perf_counter()
        async with http.post("/v1/chat/completions", json=body) as response:
            await response.read()
        return (time.perf_counter() - began) * 1000

    began, asked = time.perf_counter(), []
    for number in range(int(rate * seconds)):
        await asyncio.sleep(began + number / rate - time.perf_counter())
        asked.append(asyncio.create_task(ask(number)))
    return await asyncio.gather(*asked)


async def time_traffic(http: aiohttp.ClientSession, server: psutil.Process, options: argparse.Namespace) -> None:
    await traffic(http, options.rate, 2)
    latencies: dict[int, list[float]] = {tabs: [] for tabs in (0, 1, options.tabs)}
    used = dict.fromkeys(latencies, 0.0)
    for tabs in list(latencies) * options.rounds:
        paths = (WATCHED * tabs)[:tabs]
        open_tabs = [asyncio.create_task(watch(http, path, POLL_SECONDS * n / tabs)) for n, path in enumerate(paths)]
        before = cpu(server)
        latencies[tabs] += await traffic(http, options.rate, options.seconds)
        used[tabs] += cpu(server) - before
        for tab in open_tabs:
            if not tab.cancel():
                tab.result()
    print(
        f"\n{options.rate} requests a second\n{'open tabs':10}{'median ms':>11}{'p99 ms':>9}{'server, % of a core':>21}"
    )
    for tabs, found in latencies.items():
        cuts, share = statistics.quantiles(found, n=100), used[tabs] / options.rounds / options.seconds
        print(f"{tabs:<10}{cuts[49]:11.2f}{cuts[98]:9.2f}{share * 100:21.1f}")


def cpu(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:2])


async def measure(options: argparse.Namespace) -> None:
    if options.rows:
        await furnish(Settings(data_dir=options.data_dir, database_url=options.database_url), options.rows)
    port, key = free_port(), f"eg-{secrets.token_hex(24)}"
    command = [sys.executable, str(Path(__file__).with_name("fast_upstream.py")), str(port)]
    upstream = f"http://127.0.0.1:{port}/v1"
    settings = {"ADMIN_KEY": key, "CONSOLE__KEEP_TEXT": "true", "DATABASE_URL": options.database_url or ""}
    async with (
        server_process(command, f"{upstream}/models", dict(os.environ)),
        proxy_process(upstream, options.data_dir, settings) as origin,
        aiohttp.ClientSession(origin, cookie_jar=aiohttp.CookieJar(unsafe=True), raise_for_status=True) as http,
    ):
        server = next(child for child in psutil.Process().children() if "serve" in child.cmdline())
        await http.post("/console/sign-in", data={"key": key}, allow_redirects=False)
        slowest = await time_pages(http, server)
        if options.rounds:
            await time_traffic(http, server, options)
    conclude({f"every page takes under {PAGE_MS} ms": slowest < PAGE_MS})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="0 uses what an earlier run left in --data-dir")
    parser.add_argument("--data-dir", type=Path, help="keeps the ledger there; by default it is thrown away")
    parser.add_argument("--database-url", help="an empty PostgreSQL database")
    parser.add_argument("--tabs", type=int, default=8)
    parser.add_argument("--rate", type=int, default=200, help="requests a second")
    parser.add_argument("--seconds", type=float, default=20, help="of each round")
    parser.add_argument("--rounds", type=int, default=3, help="0 times only the pages")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        options.data_dir = options.data_dir or Path(scratch)
        uvloop.run(measure(options))


if __name__ == "__main__":
    main()
