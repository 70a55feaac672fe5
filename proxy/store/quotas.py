"""Limits over a sliding window, shared by every replica.

A window is counted in slices, so a check reads a bounded number of rows however high the limit. What is taken counts
from the end of its slice: a limit is never exceeded, and frees up at most one slice late.
"""

import math
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, delete, func, select, update

from proxy.store.batches import Batches
from proxy.store.database import Database
from proxy.store.tables.access import quota_slices as slices

SLICES = 60
ROUNDING = 1e-9  # so that three tenths fit a limit of 0.3
_USED = select(func.coalesce(func.sum(slices.c.amount), 0.0)).where(
    slices.c.scope == bindparam("scope"), slices.c.ends_at > bindparam("since")
)


class _Taking(NamedTuple):
    scope: str
    amount: float
    limit: float
    seconds: float  # always the same for one scope


class Quotas:
    def __init__(self, database: Database, clock: Callable[[], float] = time.time) -> None:
        self._database = database
        self._clock = clock
        self._takings = Batches[_Taking, bool](lambda wanted: database.write(lambda db: self._take(db, wanted)))
        insert = database.insert(slices)
        self._add = insert.on_conflict_do_update(
            index_elements=["scope", "ends_at"], set_={"amount": slices.c.amount + insert.excluded.amount}
        )

    async def take(self, scope: str, amount: float, limit: float, seconds: float) -> bool:
        """Takes all of `amount` if the last `seconds` leave room for it, else nothing."""
        return await self._takings.add(_Taking(scope, amount, limit, seconds))

    async def give_back(self, scope: str, amount: float) -> None:
        """Undoes what was taken last, never more than was taken. A negative amount charges an overrun."""

        def give_back(connection: Connection) -> None:
            self._database.lock(connection, f"quota:{scope}")
            owed = amount
            newest_first = select(slices).where(slices.c.scope == scope).order_by(slices.c.ends_at.desc())
            for row in connection.execute(newest_first).all():
                if not owed:
                    break
                part = min(owed, row.amount)
                this_slice = update(slices).where(slices.c.scope == scope, slices.c.ends_at == row.ends_at)
                connection.execute(this_slice.values(amount=row.amount - part))
                owed -= part

        await self._database.write(give_back)

    async def left(self, scope: str, limit: float, seconds: float) -> float:
        return max(0.0, limit - await self._database.read(lambda connection: self._used(connection, scope, seconds)))

    async def sweep(self) -> None:
        expired = delete(slices).where(slices.c.expires_at < self._clock())
        await self._database.write(lambda connection: connection.execute(expired))

    def _take(self, connection: Connection, wanted: Sequence[_Taking]) -> list[bool]:
        windows = dict(sorted((each.scope, each.seconds) for each in wanted))  # replicas then lock in one order
        for scope in windows:
            self._database.lock(connection, f"quota:{scope}")
        used = {scope: self._used(connection, scope, seconds) for scope, seconds in windows.items()}
        granted, taken = [], dict[str, float]()
        for scope, amount, limit, _ in wanted:
            granted.append(used[scope] + taken.get(scope, 0) + amount <= limit + ROUNDING)
            if granted[-1]:
                taken[scope] = taken.get(scope, 0) + amount
        for scope, amount in taken.items():
            width = windows[scope] / SLICES
            ends_at = math.ceil(self._clock() / width) * width
            row = {"scope": scope, "ends_at": ends_at, "amount": amount, "expires_at": ends_at + windows[scope]}
            connection.execute(self._add, row)
        return granted

    def _used(self, connection: Connection, scope: str, seconds: float) -> float:
        return float(connection.execute(_USED, {"scope": scope, "since": self._clock() - seconds}).scalar_one())
