"""The metrics that effortgate exports, and what a ledger row adds to them. docs/monitoring.md lists them."""

from collections.abc import Iterable, Sequence
from functools import partial

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from proxy.metering.ladder import published_gain
from proxy.metering.row import DELIVERED, Row

CALL_SECONDS = (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 40, 80, 160, 320, 640)
OVERHEAD_SECONDS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, 10)
SCORES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1)


class Instruments:
    def __init__(self, registry: CollectorRegistry) -> None:
        counter = partial(Counter, namespace="effortgate", registry=registry)
        gauge = partial(Gauge, namespace="effortgate", registry=registry)
        histogram = partial(Histogram, namespace="effortgate", registry=registry)
        self.requests = counter("requests", "Responses to clients.", ["protocol", "status"])
        self.events = counter("events", "Things the proxy did out of the ordinary.", ["event"])
        self.gauges = {
            "in_flight": gauge("in_flight", "Requests being served.", multiprocess_mode="livesum"),
            "taste_queue": gauge("taste_queue", "Disputes awaiting an arbiter.", multiprocess_mode="livemostrecent"),
            "database_up": gauge("database_up", "1 while the database answers.", multiprocess_mode="livemin"),
        }
        self._calls = counter("calls", "Upstream calls.", ["model", "kind", "tier", "outcome"])
        self._tokens = counter("tokens", "Tokens billed. The types do not overlap.", ["model", "kind", "tier", "type"])
        self._cost = counter("cost_usd", "Cost of calls with a known price.", ["model", "kind", "tier"])
        self._unpriced = counter("unpriced_calls", "Calls whose price is unknown.", ["model"])
        self._misses = counter("cache_misses", "Cache misses caused by a change of effort.", ["model"])
        self._miss_cost = counter("cache_miss_cost_usd", "What those misses cost.", ["model"])
        self._saved = counter("effort_saved_usd", "Estimated saving from lowered effort.", ["bound"])
        self._added = counter("effort_added_usd", "Estimated cost of raised effort.", ["bound"])
        self._verdicts = counter("verdicts", "Verdicts of the stop gate.", ["verdict"])
        self._latency = histogram("call_seconds", "Duration of upstream calls.", ["kind"], buckets=CALL_SECONDS)
        self._first_token = histogram("first_token_seconds", "Time to first token.", ["model"], buckets=CALL_SECONDS)
        self._overhead = histogram("overhead_seconds", "The proxy's time before sending.", buckets=OVERHEAD_SECONDS)
        self._scores = histogram("verdict_score", "The judge's scores.", buckets=SCORES)
        for verdict in ("accepted", "rejected", "unverified", "skipped"):
            self._verdicts.labels(verdict)  # rate() cannot see the first count of a series that did not start at 0

    def record(self, model: str, rows: Sequence[Row]) -> None:
        """`rows` share their kind, tier and outcome."""
        kind, tier = rows[0].kind, rows[0].tier or "none"
        self._calls.labels(model, kind, tier, rows[0].outcome).inc(len(rows))
        for name, count in _token_types(rows).items():
            self._tokens.labels(model, kind, tier, name).inc(count)
        self._cost.labels(model, kind, tier).inc(_total(row.cost for row in rows))
        self._unpriced.labels(model).inc(sum(row.cost is None and row.input_tokens > 0 for row in rows))
        missed = [row.miss_cost for row in rows if row.missed_tokens]
        self._misses.labels(model).inc(len(missed))
        self._miss_cost.labels(model).inc(_total(missed))
        self._record_times(model, rows)
        if kind in DELIVERED and rows[0].outcome == "ok":
            self._record_savings(rows)
        for row in rows:
            if row.verdict:
                self._verdicts.labels(row.verdict).inc()
            if row.verdict_score is not None:
                self._scores.observe(row.verdict_score)

    def _record_times(self, model: str, rows: Sequence[Row]) -> None:
        latency, first_token = self._latency.labels(rows[0].kind), self._first_token.labels(model)
        for row in rows:
            latency.observe(row.latency_ms / 1000)
            if row.first_token_ms is not None:
                first_token.observe(row.first_token_ms / 1000)
            if row.overhead_ms is not None:
                self._overhead.observe(row.overhead_ms / 1000)

    def _record_savings(self, rows: Sequence[Row]) -> None:
        """A bound of the net saving is that bound of `saved` less the same bound of `added`."""
        ranges = [
            gain.of(row.reasoning_tokens * row.output_price, row.output_tokens * row.output_price)
            for row in rows
            if row.output_price and (gain := published_gain(row.effort, row.baseline_effort))
        ]
        for bound, amounts in (("low", [each.low for each in ranges]), ("high", [each.high for each in ranges])):
            self._saved.labels(bound).inc(_total(amounts))
            self._added.labels(bound).inc(_total(-amount for amount in amounts))


def _total(amounts: Iterable[float | None]) -> float:
    """A counter cannot fall, whatever an upstream reports."""
    return sum(amount for amount in amounts if amount and amount > 0)


def _token_types(rows: Sequence[Row]) -> dict[str, int]:
    given = cached = written = output = reasoning = 0
    for row in rows:
        given += row.input_tokens
        cached += row.cached_tokens
        written += row.cache_write_tokens
        output += row.output_tokens
        reasoning += row.reasoning_tokens
    counts = {"input": given - cached - written, "cached": cached, "cache_write": written}
    return {name: max(n, 0) for name, n in (counts | {"output": output - reasoning, "reasoning": reasoning}).items()}
