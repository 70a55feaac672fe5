"""Times the taste tools with a long history stored, and the access checks that every request passes.

    python benchmarks/taste.py [--events 100000] [--rules 300] [--database-url URL]

The history is generated: rules over ten domains, with revisions, votes, rulings and judgments. A database that is
named must be empty.
"""

import argparse
import asyncio
import io
import itertools
import random
import statistics
import tempfile
import time
import tracemalloc
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from typing import Any

import aiohttp

from proxy.access import KeySpec
from proxy.conversation.caller import Caller
from proxy.server.app import create_app
from proxy.server.embedded import serving
from proxy.server.services import Services
from proxy.server.tools.catalog import run_tool
from proxy.settings import Sources
from proxy.store.database import Database
from proxy.taste.events import Claimed, Event, Proposal, Proposed, Recorded, Resolved, Voted, proposal_id_of, stamp
from proxy.taste.history import Fold
from proxy.taste.transfer import export_events, import_events

AGENTS = [Caller(f"key_{number}", f"agent {number}", "agent") for number in range(20)]
ARBITER = Caller("key_arbiter", "arbiter", "arbiter")
CHOICES = ["snake_case", "camelCase", "kebab-case"]
REASON = "The rest of this package already does it this way, and mixing two styles makes names harder to search for."


def opinion(case: object) -> dict[str, Any]:
    return {"case": f"src-api-py:name:{case}", "anchor": "src/api.py:120", "reason": REASON, "model": "some-model"}


def history(rules: int, judgments_per_revision: int) -> Iterator[Event]:
    chance = random.Random(0)
    for revision, number in ((revision, number) for revision in itertools.count(1) for number in range(rules)):
        domain, rule_id = f"domain{number % 10}", f"rule{number}"
        author, *voters = chance.sample(AGENTS, 4)
        target: dict[str, Any] = {"proposal_id": proposal_id_of(domain, rule_id), "revision": revision}
        wording = {"domain": domain, "rule_id": rule_id, "clause": f"How public functions are named, take {revision}."}
        proposal = Proposal(**wording, candidates=CHOICES, selected=CHOICES[0], **opinion(number))
        yield Proposed(**proposal.model_dump() | stamp(author, domain) | target, content_hash=proposal.digest())
        for voter in voters:
            yield Voted(**target, **opinion(number), **stamp(voter, domain), verdict=CHOICES[0], blind=True)
        for _ in range(judgments_per_revision):
            said = opinion(chance.randrange(2000)) | stamp(chance.choice(AGENTS), domain)
            yield Recorded(**said, rule=rule_id, verdict=chance.choice(CHOICES))
        if number % 3 == 0:
            yield Claimed(**target, **stamp(ARBITER, domain))
            yield Resolved(**target, **stamp(ARBITER, domain), disposition="accept", reason=REASON)


def lines(events: int, rules: int, judgments_per_revision: int) -> Iterator[str]:
    for number, event in enumerate(history(rules, judgments_per_revision), 1):
        yield event.model_dump_json()
        if number >= events and event.kind != "claim":
            return


async def measure(name: str, call: Callable[[], Awaitable[object]], repeats: int = 200) -> None:
    times, cpu = [], time.process_time()
    for _ in range(repeats):
        start = time.perf_counter()
        await call()
        times.append((time.perf_counter() - start) * 1000)
    mean_cpu = (time.process_time() - cpu) * 1000 / repeats
    print(f"{name:44}{statistics.median(times):10.3f}{sorted(times)[int(repeats * 0.95)]:10.3f}{mean_cpu:10.3f}")


def fold_megabytes(database: Database) -> float:
    tracemalloc.start()
    fold = Fold()
    database.run(fold.catch_up)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return held / 1e6


async def time_tools(services: Services, url: str) -> None:
    def tool(name: str, **arguments: object) -> Awaitable[object]:
        return run_tool(services, ARBITER, f"taste_{name}", arguments)

    await measure("first call, which folds the history", lambda: tool("rules"), 1)
    await measure("taste_rules, one domain", lambda: tool("rules", domain="domain1"))
    await measure("taste_rules, all domains", lambda: tool("rules"))
    async with aiohttp.ClientSession(raise_for_status=True) as http:

        async def rest() -> None:
            async with http.post(f"{url}/api/tools/taste_rules", json={}) as response:
                await response.read()

        await measure("taste_rules, all domains, over REST", rest)
    await measure("taste_update list", lambda: tool("update", action="list"), 50)
    await measure("taste_queue", lambda: tool("queue"), 50)
    await measure("inbox page", lambda: services.taste.inbox(ARBITER), 50)
    await measure("rules for a request", lambda: services.taste.rules_in_force("domain1"), 5000)
    cases, said = itertools.count(10**6), {"domain": "domain1", "rule": "rule1", "verdict": CHOICES[0]}
    await measure("taste_record", lambda: tool("record", **said, **opinion(next(cases))))
    latest = (await services.taste.proposals(ARBITER, "domain1"))[0]
    vote = {"action": "endorse", "proposal_id": latest.proposal_id, "revision": latest.revision, **opinion(0)}
    verdicts = itertools.cycle(CHOICES)
    await measure("taste_update endorse", lambda: tool("update", **vote, verdict=next(verdicts)))


async def time_access(services: Services) -> None:
    async def request(headers: dict[str, str]) -> None:
        caller = await services.access.identify(headers, key_required=False)
        await services.access.admit(caller, "some-model")
        await (await services.access.reserve(caller, 0.01)).settle(0.001)

    await measure("access: a provider's key", lambda: request({"authorization": "Bearer sk-example"}), 5000)
    for spec in (KeySpec(name="no limits"), KeySpec(name="a rate", rate=10**6), KeySpec(name="a budget", budget=100)):
        headers = {"x-api-key": (await services.access.create_key(spec))[1]}
        await measure(f"access: a key with {spec.name}", lambda headers=headers: request(headers), 1000)


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=100_000)
    parser.add_argument("--rules", type=int, default=300)
    parser.add_argument("--judgments", type=int, default=20, help="for each revision")
    parser.add_argument("--database-url")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        flags = {"data_dir": Path(folder), "database_url": options.database_url, "port": 0}
        async with Services.open(Sources.read(None, flags)) as services:
            database, given = services.database, list(lines(options.events, options.rules, options.judgments))
            print(f"{f'{len(given):,} events, {options.rules} rules; ms':44}{'median':>10}{'p95':>10}{'CPU':>10}")
            await measure("import", lambda: asyncio.to_thread(import_events, database, given), 1)
            await measure("export", lambda: asyncio.to_thread(export_events, database, io.BytesIO()), 1)
        async with Services.open(Sources.read(None, flags)) as services, serving(create_app(services)) as url:
            await time_tools(services, url)
            await time_access(services)
            print(f"The fold holds {fold_megabytes(services.database):.0f} MB.")


if __name__ == "__main__":
    asyncio.run(main())
