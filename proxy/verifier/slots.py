"""A limit on judge calls at once that is fair: no session fills it, and the least served goes next."""

import asyncio
from collections import Counter, deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

Lane = tuple[str, str]  # caller, session


class Slots:
    def __init__(self, limit: Callable[[], int]) -> None:
        self._limit = limit
        self._running: Counter[Lane] = Counter()
        self._waiting: dict[Lane, deque[asyncio.Future[None]]] = {}

    @asynccontextmanager
    async def hold(self, lane: Lane) -> AsyncIterator[None]:
        turn: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(lane, deque()).append(turn)
        self._grant()
        try:
            await turn
            yield
        finally:
            if not turn.cancelled():
                self._running -= Counter([lane])
                self._grant()

    def _grant(self) -> None:
        limit = self._limit()
        lane_limit = max(1, limit - max(1, limit // 4))
        while self._running.total() < limit:
            by_caller = Counter(caller for caller, _ in self._running.elements())
            lanes = [lane for lane in self._waiting if self._running[lane] < lane_limit]
            if not lanes:
                return
            lane = min(lanes, key=lambda lane: (by_caller[lane[0]], self._running[lane]))
            queue = self._waiting.pop(lane)
            turn = queue.popleft()
            if queue:
                self._waiting[lane] = queue  # now last among equals
            if not turn.cancelled():
                self._running[lane] += 1
                turn.set_result(None)
