"""What the gate may spend on one task: judge calls, and money. The counts are in the store, so replicas share them."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from proxy.errors import Refusal, StoreUnavailable
from proxy.settings.verifier import VerifierSettings
from proxy.store.quotas import Quotas
from proxy.store.records import DAY

HOUR = 3600
TASK_SECONDS = 7 * DAY


class BudgetSpent(Refusal):
    def __init__(self, setting: str) -> None:
        super().__init__(429, "judge_budget_spent", f"The judge's budget is spent (verifier.{setting}).")


@dataclass
class Charge:
    usd: float  # the most that the call can cost, until its real cost is known


class Budget:
    def __init__(self, quotas: Quotas, settings: VerifierSettings, session_scope: str, task_id: str) -> None:
        self._quotas = quotas
        self._settings = settings
        self._session_calls = f"judge-calls:{session_scope}"
        self._task_calls = f"judge-task-calls:{session_scope}:{task_id}"
        self._task_usd = f"judge-task-usd:{session_scope}:{task_id}"
        self._kept_calls, self._kept_usd, self._spare_calls = 0, 0.0, 0
        self._admitting = asyncio.Lock()
        self._running: set[asyncio.Event] = set()

    def keep_back(self, calls: int, usd: float, spare_calls: int = 0) -> None:
        """Sets aside what the final check needs. `spare_calls` are left too, unless a stage cannot run without them."""
        self._kept_calls, self._kept_usd, self._spare_calls = calls, usd, spare_calls

    async def calls_left(self, least: int) -> int:
        """What a stage that needs `least` calls may plan with."""
        task = await self._quotas.left(self._task_calls, self._settings.max_calls_per_task, TASK_SECONDS)
        session = await self._quotas.left(self._session_calls, self._settings.max_calls_per_hour, HOUR)
        left = int(min(task, session)) - self._kept_calls
        if left < least:
            raise BudgetSpent("max_calls_per_task" if task <= session else "max_calls_per_hour")
        return max(least, left - self._spare_calls)

    @asynccontextmanager
    async def call(self, most_usd: float) -> AsyncIterator[Charge]:
        """Charges the most that a call can cost, and afterwards gives back what it did not."""
        charge, settled = Charge(most_usd), asyncio.Event()
        async with self._admitting:
            await self._take_money(most_usd)
            try:
                await self._take_call()
            except BudgetSpent:
                await self._quotas.give_back(self._task_usd, most_usd)
                raise
            self._running.add(settled)
        try:
            yield charge
        finally:
            try:
                if charge.usd != most_usd:
                    await asyncio.shield(self._refund(most_usd - charge.usd))
            finally:
                self._running.remove(settled)
                settled.set()

    async def _refund(self, usd: float) -> None:
        """It may outlive its call, with nobody left to hear of a failure. The worst case then stays charged."""
        with suppress(StoreUnavailable):
            await self._quotas.give_back(self._task_usd, usd)

    async def _take_money(self, usd: float) -> None:
        limit = self._settings.max_cost_per_task - self._kept_usd
        while True:
            running = list(self._running)
            if self._settings.max_cost_per_task and await self._quotas.take(self._task_usd, usd, limit, TASK_SECONDS):
                return
            if not running:
                raise BudgetSpent("max_cost_per_task")
            await running[0].wait()  # it will most likely cost less than it was charged

    async def _take_call(self) -> None:
        task_limit = self._settings.max_calls_per_task - self._kept_calls
        if not await self._quotas.take(self._task_calls, 1, task_limit, TASK_SECONDS):
            raise BudgetSpent("max_calls_per_task")
        session_limit = self._settings.max_calls_per_hour - self._kept_calls
        if not await self._quotas.take(self._session_calls, 1, session_limit, HOUR):
            await self._quotas.give_back(self._task_calls, 1)
            raise BudgetSpent("max_calls_per_hour")
