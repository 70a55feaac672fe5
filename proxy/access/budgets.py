"""Budgets: a call's worst case is reserved before it, and its real cost settled after.

A reservation is a lease, which its process renews, so one left by a crash lapses. A settlement that cannot be stored
is tried again, and counts once.
"""

import asyncio
import secrets
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass

from sqlalchemy import Connection, bindparam, delete, func, select, update

from proxy.access.keys import Key, Period
from proxy.errors import Refusal, StoreUnavailable
from proxy.store.batches import Batches
from proxy.store.database import Database
from proxy.store.quotas import ROUNDING
from proxy.store.tables.access import reservations, spending

LEASE_SECONDS = 60
LONGEST_CALL_SECONDS = 6 * 3600  # a reservation that is never settled stops being renewed
KEEP_LAPSED_SECONDS = 7 * 86_400  # so that a settlement held up by an outage still finds its row
PERIODS: dict[Period, str] = {"day": "%Y-%m-%d", "month": "%Y-%m"}

_SPENT = select(spending.c.usd).where(spending.c.key_id == bindparam("key"), spending.c.period == bindparam("period"))
_HELD = select(func.sum(reservations.c.usd)).where(
    reservations.c.key_id == bindparam("key"), reservations.c.expires_at > bindparam("now")
)
# One statement, so that a settlement cannot move money from one sum to the other between two reads.
_STANDING = select(func.coalesce(_SPENT.scalar_subquery(), 0.0), func.coalesce(_HELD.scalar_subquery(), 0.0))
_RESERVE = "INSERT INTO reservations (id, key_id, usd, expires_at) VALUES {}"
_RELEASE = "DELETE FROM reservations WHERE id IN ({}) RETURNING id"


@dataclass
class Lease:
    id: str
    key: Key
    budget: float
    period: str
    usd: float  # what is reserved
    made_at: float
    cost: float | None = None  # known once the call has ended


class Reservation:
    """What a key without a budget gets: there is nothing to settle."""

    async def settle(self, usd: float | None) -> None:
        """Never raises, and only the first call counts. None, an unknown cost, is charged as what was reserved."""


class _Held(Reservation):
    def __init__(self, budgets: "Budgets", lease: Lease) -> None:
        self._budgets = budgets
        self._lease = lease

    async def settle(self, usd: float | None) -> None:
        if self._lease.cost is None:
            self._lease.cost = self._lease.usd if usd is None else usd
            with suppress(StoreUnavailable):
                await self._budgets.flush()


class Budgets:
    def __init__(self, database: Database, clock: Callable[[], float]) -> None:
        self._database = database
        self._clock = clock
        self._leases: dict[str, Lease] = {}
        self._flushing = asyncio.Lock()
        self._batches = Batches(self._commit)
        self._renewed_at = 0.0
        add = database.insert(spending)
        self._charge = add.on_conflict_do_update(
            index_elements=["key_id", "period"], set_={"usd": spending.c.usd + add.excluded.usd}
        )

    async def reserve(self, key: Key, budget: float, usd: float) -> Reservation:
        lease = Lease(secrets.token_hex(12), key, budget, self._period(key), usd, self._clock())
        try:
            refusal = await self._batches.add(lease)
        except StoreUnavailable as error:
            message = f"The budget of key {key.name!r} cannot be checked, so the call was not made. {error.message}"
            raise Refusal(503, error.code, message, retry_after=error.retry_after) from None
        except asyncio.CancelledError:
            lease.cost = 0  # it may be granted all the same
            raise
        if refusal:
            raise refusal
        return _Held(self, lease)

    async def flush(self) -> None:
        """Stores the cost of every call that has ended."""
        await self._batches.add(None)

    async def renew(self) -> None:
        now = self._clock()
        if not self._leases or now - self._renewed_at < LEASE_SECONDS / 4:
            return

        def renew(connection: Connection) -> None:
            extend = update(reservations).where(reservations.c.id.in_(running))
            connection.execute(extend.values(expires_at=now + LEASE_SECONDS))
            connection.execute(delete(reservations).where(reservations.c.expires_at < now - KEEP_LAPSED_SECONDS))

        async with self._flushing:
            running = [lease.id for lease in self._leases.values() if now - lease.made_at < LONGEST_CALL_SECONDS]
            await self._database.write(renew)
        self._renewed_at = now

    async def spent(self, keys: Collection[Key]) -> dict[str, float]:
        """USD by key id, in each key's current period."""
        periods = {key.id: self._period(key) for key in keys}
        current = select(spending).where(spending.c.period.in_(set(periods.values())))
        rows = await self._database.read(lambda connection: connection.execute(current).all())
        return dict.fromkeys(periods, 0.0) | {row.key_id: row.usd for row in rows if row.key_id in periods}

    async def _commit(self, wanted: Sequence[Lease | None]) -> list[Refusal | None]:
        """One transaction settles what has ended and then decides on the new leases. None asks only for the first."""
        async with self._flushing:
            new = [lease for lease in wanted if lease]
            ended = [lease for lease in self._leases.values() if lease.cost is not None]

            def commit(connection: Connection) -> dict[str, Refusal]:
                for key_id in sorted({lease.key.id for lease in new}):  # replicas then lock in one order
                    self._database.lock(connection, f"budget:{key_id}")
                if ended:
                    self._settle(connection, ended)
                return self._grant(connection, new)

            refusals = await self._database.write(commit) if new or ended else {}
            for lease in ended:
                del self._leases[lease.id]
            self._leases.update((lease.id, lease) for lease in new if lease.id not in refusals)
            return [refusals.get(lease.id) if lease else None for lease in wanted]

    def _settle(self, connection: Connection, ended: Sequence[Lease]) -> None:
        release = _RELEASE.format(", ".join(["%s" if self._database.is_postgres else "?"] * len(ended)))
        # No row: an earlier attempt did commit, though its answer was lost.
        released = {row[0] for row in connection.exec_driver_sql(release, tuple(lease.id for lease in ended))}
        costs = defaultdict[tuple[str, str], float](float)
        for lease in ended:
            if lease.id in released:
                costs[lease.key.id, lease.period] += lease.cost or 0
        for (key_id, period), usd in sorted(costs.items()):
            connection.execute(self._charge, {"key_id": key_id, "period": period, "usd": usd})

    def _grant(self, connection: Connection, new: Sequence[Lease]) -> dict[str, Refusal]:
        """Returns the refusals, by lease."""
        now, refusals, rows = self._clock(), {}, []
        standings: dict[tuple[str, str], Sequence[float]] = {}
        granted = defaultdict[str, float](float)
        for lease in new:
            key_id, period = account = lease.key.id, lease.period
            if account not in standings:
                standings[account] = connection.execute(_STANDING, {"key": key_id, "period": period, "now": now}).one()
            spent, held = standings[account]
            if refusal := _refusal(lease, spent, held + granted[key_id]):
                refusals[lease.id] = refusal
            else:
                granted[key_id] += lease.usd
                rows.append((lease.id, key_id, lease.usd, now + LEASE_SECONDS))
        if rows:
            self._database.insert_rows(connection, _RESERVE, rows)
        return refusals

    def _period(self, key: Key) -> str:
        return time.strftime(PERIODS[key.period], time.gmtime(self._clock()))


def _refusal(lease: Lease, spent: float, held: float) -> Refusal | None:
    key, budget, usd = lease.key, lease.budget, lease.usd
    if spent + held + usd <= budget + ROUNDING:
        return None
    standing = f"Key {key.name!r} has spent ${spent:.4f} of its ${budget:g} for this {key.period} (UTC)"
    if spent + usd > budget + ROUNDING:
        # Not a 429, which SDKs and agents would keep retrying.
        return Refusal(402, "budget_exceeded", f"{standing}, and this call may cost ${usd:.4f}.")
    message = f"{standing}, and calls under way hold ${held:.4f}. Try again when they end."
    return Refusal(429, "budget_reserved", message, retry_after=5)
