"""Runs the campaign, prints its report as JSON, and exits with 1 if any check failed."""

import argparse
import asyncio
import json
import logging
import shutil
import signal
import sys
import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path

import psycopg
import uvloop

from tests.chaos.havoc import Havoc
from tests.chaos.machines import Postgres, Replica
from tests.chaos.provider import SILENCE_SECONDS, Provider
from tests.chaos.tally import Tally
from tests.chaos.traffic import Traffic

WARM_UP = 300  # requests without faults, after which the baseline is taken
OUTAGES = 40  # in each lane, at most
CLOSEST_OUTAGES = 400  # requests
REST_SECONDS = SILENCE_SECONDS + 2
SETTINGS = {
    "EFFORTGATE_LIMITS__SILENCE_SECONDS": str(SILENCE_SECONDS),
    "EFFORTGATE_VERIFIER__BACKOFF_SECONDS": "0.05",
    "EFFORTGATE_BADGE__MODE": "always",
}


class Campaign:
    def __init__(self, seed, folder):
        self.seed, self.folder, self.tally = seed, folder, Tally()
        self.provider, self.database = Provider(seed, self.tally), Postgres(folder / "postgres")
        self.idle = []

    async def run(self, requests):
        async with AsyncExitStack() as stack:
            replicas = await self._start(stack)
            keys = {caller: await self._budget_key(replicas[0], caller) for caller in (0, 1)}
            havoc = Havoc(self.seed, self.database, *replicas, self.tally)
            traffic = Traffic(self.seed, self.provider, havoc, self.tally, keys)
            await traffic.run(WARM_UP, faults=False)
            await self._rest(replicas[0], traffic)
            for until in (requests // 2, requests):
                async with asyncio.TaskGroup() as group:
                    group.create_task(traffic.run(until))
                    group.create_task(havoc.accompany(traffic, until, max(CLOSEST_OUTAGES, requests // OUTAGES)))
                await self._rest(replicas[0], traffic)
            self._check_ledger()  # before any orderly shutdown, which would flush
            self.tally.check_rest(*self.idle)
            for replica in replicas:
                await replica.stop(signal.SIGTERM)
                self.tally.check_log(replica.log.read_bytes())
                if replica.process.returncode or replica.spooled_files():
                    self.tally.violation("unclean exit", f"{replica.process.returncode} {replica.spooled_files()}")

    async def _start(self, stack):
        stack.push_async_callback(self.database.stop, "immediate")
        await self.database.create()
        upstream = await stack.enter_async_context(self.provider.serve())
        settings = SETTINGS | {"EFFORTGATE_DATABASE_URL": self.database.url, "EFFORTGATE_UPSTREAMS__A__URL": upstream}
        replicas = [Replica(name, self.folder, settings) for name in ("steady", "victim")]
        for replica in replicas:
            stack.callback(replica.disk.close)
            stack.push_async_callback(replica.stop, signal.SIGKILL)
        async with asyncio.TaskGroup() as group:
            for replica in replicas:
                group.create_task(replica.start(tries=1))
        return replicas

    async def _budget_key(self, replica, caller):
        command = await replica.run("keys", "create", f"caller {caller}", "--budget", "1000000", "--json")
        return json.loads((await command.communicate())[0])["key"]

    async def _rest(self, replica, traffic):
        """The upstream closes its idle connections, so any socket that is left is a leak."""
        await asyncio.sleep(REST_SECONDS)
        self.provider.close_idle_connections()
        await asyncio.sleep(1)
        self.idle.append({"after": traffic.sent} | await replica.holdings() | replica.sockets(self.database.port))
        print(self.idle[-1], dict(self.tally.violations), file=sys.stderr)

    def _check_ledger(self):
        with psycopg.connect(self.database.url) as connection:
            rows = connection.execute("SELECT request_id, caller, kind, outcome FROM ledger").fetchall()
            (folded,) = connection.execute("SELECT sum(calls) FROM ledger_sessions").fetchone()
        self.tally.check_ledger(rows, folded)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--requests", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if options.requests < 4 * WARM_UP:
        parser.error(f"--requests must be at least {4 * WARM_UP}")
    logging.getLogger("uvicorn.error").disabled = True  # it complains of the replies that we cut short
    folder, began = Path(tempfile.mkdtemp(prefix="effortgate-chaos-")), time.monotonic()
    folder.chmod(0o711)
    campaign = Campaign(options.seed, folder)
    uvloop.run(campaign.run(options.requests))
    report = {name: value for name, value in vars(campaign.tally).items() if name != "receipts"}
    report |= {"idle": campaign.idle, "seed": options.seed, "seconds": round(time.monotonic() - began)}
    print(json.dumps(report, indent=2, ensure_ascii=False))
    if campaign.tally.violations:
        sys.exit(f"The campaign failed. The logs and the database are in {folder}")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
