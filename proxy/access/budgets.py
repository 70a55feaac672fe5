"""Budgets: a call's worst case is reserved before it, and its real cost settled after.

A reservation is a lease, which its process renews, so one left by a crash lapses. A settlement that cannot be stored
is tried again, and counts once.
"""

import asyncio
import secrets
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass

from sqlalchemy import Connection, bindparam, delete, func, insert, select, update

from proxy.access.keys import Key, Period
from proxy.errors import Refusal, StoreUnavailable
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
_RELEASE = delete(reservations).where(reservations.c.id == bindparam("lease"))


@dataclass
class Lease:
    id: str
    key_id: str
    period: str
    made_at: float
    cost: float | None = None  # known once the call has ended


class Reservation:
    """What a key without a budget gets: there is nothing to settle."""

    async def settle(self, usd: float | None) -> None:
        """Never raises, and only the first call counts. None, an unknown cost, is charged as what was reserved."""


class _Held(Reservation):
    def __init__(self, budgets: "Budgets", lease: Lease, usd: float) -> None:
        self._budgets = budgets
        self._lease = lease
        self._usd = usd

    async def settle(self, usd: float | None) -> None:
        if self._lease.cost is None:
            self._lease.cost = self._usd if usd is None else usd
            with suppress(StoreUnavailable):
                await self._budgets.flush()


class Budgets:
    def __init__(self, database: Database, clock: Callable[[], float]) -> None:
        self._database = database
        self._clock = clock
        self._leases: dict[str, Lease] = {}
        self._flushing = asyncio.Lock()
        self._renewed_at = 0.0
        add = database.insert(spending)
        self._charge = add.on_conflict_do_update(
            index_elements=["key_id", "period"], set_={"usd": spending.c.usd + add.excluded.usd}
        )

    async def reserve(self, key: Key, budget: float, usd: float) -> Reservation:
        now = self._clock()
        lease = Lease(secrets.token_hex(12), key.id, self._period(key), now)

        def reserve(connection: Connection) -> None:
            self._database.lock(connection, f"budget:{key.id}")
            spent, held = connection.execute(_STANDING, {"key": key.id, "period": lease.period, "now": now}).one()
            _check_room(key, budget, spent, held, usd)
            row = {"id": lease.id, "key_id": key.id, "usd": usd, "expires_at": self._clock() + LEASE_SECONDS}
            connection.execute(insert(reservations), row)

        try:
            await self._database.write(reserve)
        except StoreUnavailable as error:
            message = f"The budget of key {key.name!r} cannot be checked, so the call was not made. {error.message}"
            raise Refusal(503, error.code, message, retry_after=error.retry_after) from None
        self._leases[lease.id] = lease
        return _Held(self, lease, usd)

    async def flush(self) -> None:
        """Stores the cost of every call that has ended. Calls that end together share one transaction."""
        async with self._flushing:
            if ended := [lease for lease in self._leases.values() if lease.cost is not None]:
                ended.sort(key=lambda lease: (lease.key_id, lease.period))  # replicas then lock rows in one order
                await self._database.write(lambda connection: self._store(connection, ended))
                for lease in ended:
                    del self._leases[lease.id]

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

    def _store(self, connection: Connection, ended: list[Lease]) -> None:
        for lease in ended:
            # No row: an earlier attempt did commit, though its answer was lost.
            if connection.execute(_RELEASE, {"lease": lease.id}).rowcount:
                connection.execute(self._charge, {"key_id": lease.key_id, "period": lease.period, "usd": lease.cost})

    def _period(self, key: Key) -> str:
        return time.strftime(PERIODS[key.period], time.gmtime(self._clock()))


def _check_room(key: Key, budget: float, spent: float, held: float, usd: float) -> None:
    if spent + held + usd <= budget + ROUNDING:
        return
    standing = f"Key {key.name!r} has spent ${spent:.4f} of its ${budget:g} for this {key.period} (UTC)"
    if spent + usd > budget + ROUNDING:
        # Not a 429, which SDKs and agents would keep retrying.
        raise Refusal(402, "budget_exceeded", f"{standing}, and this call may cost ${usd:.4f}.")
    message = f"{standing}, and calls under way hold ${held:.4f}. Try again when they end."
    raise Refusal(429, "budget_reserved", message, retry_after=5)
