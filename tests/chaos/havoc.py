"""Outages. Those of the database, the disks and the process are independent, so they overlap."""

import asyncio
import itertools
import math
import random
import signal
import time
from contextlib import contextmanager
from dataclasses import dataclass

from tests.chaos.traffic import PATIENCE_SECONDS

RECOVERY_SECONDS = 3  # the proxy tries its database and its disk again within a second


@dataclass
class Outage:
    of: object
    ended: float = math.inf


class Havoc:
    """`steady` is never restarted, so that whatever it leaks adds up."""

    def __init__(self, seed, database, steady, victim, tally):
        self._database, self._steady, self._victim, self._tally = database, steady, victim, tally
        self._dice = random.Random(seed)
        self._outages = []
        self._full = None
        self._lanes = [
            itertools.cycle([self._kill, self._terminate, self._kill, self._kill]),
            itertools.cycle([self._crash_database, self._restart_database, self._freeze_database]),
            itertools.cycle([lambda dice: self._fill(steady, dice), lambda dice: self._fill(victim, dice)]),
        ]

    def route(self, dice):
        """As a load balancer would, which is slow to see that a replica is not ready."""
        chosen, other = dice.sample([self._steady, self._victim], 2)
        shunned = not chosen.up or (chosen is self._full and dice.random() < 0.9)
        return other if shunned and other.up else chosen

    def excuses(self, replica, since, has_budget):
        """Without the database, only a key with a budget may be refused."""
        needed = (replica, self._database) if has_budget else (replica,)
        return any(each.of in needed and each.ended + RECOVERY_SECONDS > since for each in self._outages)

    async def accompany(self, traffic, until, every):
        """Starts an outage in each lane about once in `every` requests, and returns with all of them mended."""

        async def lane(outages, dice):
            while (due := traffic.sent + every * dice.uniform(0.3, 1.2)) < until:
                while traffic.sent < due:
                    await asyncio.sleep(0.02)
                await next(outages)(dice)

        async with asyncio.TaskGroup() as lanes:
            for outages in self._lanes:
                lanes.create_task(lane(outages, random.Random(self._dice.random())))

    @contextmanager
    def _outage(self, name, of):
        self._tally.outages[name] += 1
        self._outages.append(outage := Outage(of))
        yield
        outage.ended = time.monotonic()

    async def _kill(self, dice):
        with self._outage("kill -9", self._victim):
            await self._victim.stop(signal.SIGKILL)
        await self._victim.start()

    async def _terminate(self, dice):
        """Excuses nothing: requests under way must finish."""
        self._tally.outages["SIGTERM"] += 1
        await self._victim.stop(signal.SIGTERM)
        await self._victim.start()

    async def _restart_database(self, dice, name="database restart", mode="fast"):
        with self._outage(name, self._database):
            await self._database.stop(mode)
            await asyncio.sleep(dice.uniform(0, 3))
            await self._database.start()

    async def _crash_database(self, dice):
        await self._restart_database(dice, "database crash", "immediate")

    async def _freeze_database(self, dice):
        with self._outage("database freeze", self._database):
            outlasts_clients = self._tally.outages["database freeze"] % 10 == 1
            await self._database.freeze(PATIENCE_SECONDS + 3 if outlasts_clients else dice.uniform(1, 4))

    async def _fill(self, replica, dice):
        with self._outage("full disk", replica):
            self._full = replica
            await replica.disk.fill(dice.uniform(1, 3))
            self._full = None
