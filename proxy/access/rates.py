"""Rate limits: shared through the database, and counted here alone while it is down."""

import math
from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import suppress

from proxy.access.keys import Key
from proxy.errors import Refusal, StoreUnavailable
from proxy.store.database import Database
from proxy.store.quotas import Quotas

MINUTE = 60


class Rates:
    def __init__(self, database: Database, clock: Callable[[], float]) -> None:
        self._quotas = Quotas(database, clock)
        self._clock = clock
        self._admitted: defaultdict[str, deque[float]] = defaultdict(deque)

    async def admit(self, key: Key, rate: int) -> None:
        now, recent = self._clock(), self._admitted[key.id]
        while recent and recent[0] <= now - MINUTE:
            recent.popleft()
        shared = None
        if len(recent) < rate:  # else a flood is refused without a database trip
            with suppress(StoreUnavailable):
                shared = await self._quotas.take(f"rate:{key.id}", 1, rate, MINUTE)
        if not (len(recent) < rate if shared is None else shared):
            wait = math.ceil(recent[0] + MINUTE - now) + 1 if recent else MINUTE
            message = f"Key {key.name!r} is over its limit of {rate} requests a minute."
            raise Refusal(429, "rate_limited", message, retry_after=min(wait, MINUTE))
        recent.append(now)
