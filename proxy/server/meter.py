"""Meters the upstream calls behind one client request: each is reserved, measured and recorded exactly once."""

import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

import structlog

from proxy.access import Reservation
from proxy.conversation.caller import Caller
from proxy.conversation.view import Usage
from proxy.errors import Refusal
from proxy.metering.prices import Rates
from proxy.metering.row import Kind, Outcome, Row, new_id
from proxy.server.upstreams import Upstream

if TYPE_CHECKING:
    from proxy.server.services import Services

UNLIMITED_OUTPUT = 16_384  # what is reserved for a call that sets no output limit
Estimate = Callable[[], Awaitable[Usage]]
log = structlog.get_logger()


class LedgerUnwritable(Refusal):
    def __init__(self) -> None:
        super().__init__(503, "ledger_unwritable", "The ledger cannot be written. Is the disk full?", retry_after=10)


class Meter:
    """As a context manager, it records whatever is still open at the end: cancelled and failed calls."""

    def __init__(self, services: "Services", caller: Caller, traceparent: str = "") -> None:
        self.services = services
        self.caller = caller
        self.traceparent = traceparent
        self.request_id = new_id()
        self.session = ""
        self.agent = ""
        self.turn = self.step = 0
        self.failed = False
        self.calls: list[MeteredCall] = []

    async def __aenter__(self) -> "Meter":
        return self

    async def __aexit__(self, kind: type[BaseException] | None, error: object, trace: object) -> None:
        for call in self.calls:
            if not call.recorded:
                await call.abandon("error" if self.failed or isinstance(error, Refusal) else "cancelled")
        self.calls = []  # they refer back to this, and would wait for the garbage collector

    async def open(
        self, kind: Kind, upstream: Upstream, protocol: str, model: str, most: Callable[[], Usage], estimate: Estimate
    ) -> "MeteredCall":
        """`most` is the most that the call may use. `estimate` is what it did use, if the provider does not say."""
        reservation = None
        if self.services.access.has_budget(self.caller):
            await self.services.prices_loaded()
            reservation = await self.services.access.reserve(self.caller, self._worst_cost(upstream, model, most()))
        row = Row(
            id=new_id(),
            at=time.time(),
            request_id=self.request_id,
            caller=self.caller.id,
            session=self.session or self.request_id,
            agent=self.agent,
            turn=self.turn,
            step=self.step,
            kind=kind,
            protocol=protocol,
            upstream=upstream.name,
            model=model,
        )
        self.calls.append(MeteredCall(self, row, upstream, reservation, estimate))
        return self.calls[-1]

    def rates(self, upstream: Upstream, model: str, input_tokens: int) -> Rates | None:
        return self.services.prices.rates(model, upstream.provider, input_tokens, self.services.settings.prices)

    def totals(self) -> dict[str, object]:
        given, output, cost, priced, estimated = 0, 0, 0.0, True, False
        for call in self.calls:
            row = call.row
            given, output, cost = given + row.input_tokens, output + row.output_tokens, cost + (row.cost or 0)
            priced, estimated = priced and row.cost is not None, estimated or row.estimated
        return {
            "calls": len(self.calls),
            "input_tokens": given,
            "output_tokens": output,
            "cost": round(cost, 9) if priced else None,
            "estimated": estimated,
        }

    def _worst_cost(self, upstream: Upstream, model: str, most: Usage) -> float | None:
        rates = self.rates(upstream, model, most.input)
        return most.input * max(rates.input, rates.cache_write) + most.output * rates.output if rates else None


class MeteredCall:
    def __init__(
        self, meter: Meter, row: Row, upstream: Upstream, reservation: Reservation | None, estimate: Estimate
    ) -> None:
        self.row = row
        self.recorded = False
        self.at_risk = 0  # cached tokens that our change of effort gives up
        self._meter = meter
        self._upstream = upstream
        self._reservation = reservation
        self._estimate: Estimate | None = estimate
        self._began = time.perf_counter()

    def saw_first_token(self) -> None:
        self.row.first_token_ms = self._elapsed_ms()

    async def measure(self, usage: Usage | None, outcome: Outcome = "ok") -> None:
        """Prices the call and settles its reservation. Only the first measurement counts."""
        if self._estimate is None:
            return
        row = self.row
        row.latency_ms = self._elapsed_ms()
        await self._meter.services.prices_loaded()
        if usage is None:
            usage, row.estimated = await self._estimate(), True
        self._estimate, row.outcome = None, outcome
        row.input_tokens, row.cached_tokens, row.cache_write_tokens = usage.input, usage.cached, usage.cache_write
        row.output_tokens, row.reasoning_tokens = usage.output, usage.reasoning
        row.missed_tokens = max(0, min(self.at_risk, usage.input) - usage.cached)
        row.cost = usage.cost if usage.input or usage.output else 0.0
        if rates := self._meter.rates(self._upstream, row.model, usage.input):
            row.cost, row.output_price = rates.cost(usage), rates.output
            row.miss_cost = row.missed_tokens * (
                (rates.cache_write if usage.cache_write else rates.input) - rates.cached
            )
        if self._reservation:
            # We never see the output of a relayed call that states no usage, so it pays what was reserved.
            await self._reservation.settle(None if row.estimated and row.kind == "relay" else row.cost)

    def record(self) -> None:
        """Raises LedgerUnwritable, so that no reply is completed without its row."""
        row, services, self.recorded = self.row, self._meter.services, True
        services.metrics.observe(row)
        if services.tracing:
            services.tracing.record(row, self._upstream.provider, self._meter.traceparent)
        log.info(
            "call",
            request_id=row.request_id,
            session=row.session,
            kind=row.kind,
            model=row.model,
            effort=row.effort,
            reason=row.reason,
            outcome=row.outcome,
            status=row.status,
            verdict=row.verdict,
            input=row.input_tokens,
            output=row.output_tokens,
            ms=row.latency_ms,
        )
        try:
            services.ledger.append(row)
        except OSError:
            raise LedgerUnwritable from None

    async def fail(self, status: int, outcome: Outcome = "error") -> None:
        """For a call that the upstream refused or never got, which it does not bill."""
        self.row.status = status
        await self.measure(Usage(), outcome)
        self.record()

    async def abandon(self, outcome: Outcome) -> None:
        await self.measure(None, outcome)
        self.row.outcome = outcome if self.row.outcome == "ok" else self.row.outcome
        try:
            self.record()
        except LedgerUnwritable:
            return  # the ledger keeps the row until there is room, and nobody is waiting for this reply

    def _elapsed_ms(self) -> float:
        return int((time.perf_counter() - self._began) * 100_000) / 100
