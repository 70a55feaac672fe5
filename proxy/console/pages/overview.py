"""The front page: what the proxy did over a stretch of time."""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from cachetools import LRUCache
from sqlalchemy import Connection, func, select

from proxy.console.charts import Chart, Span, chart, stacked
from proxy.console.formats import cost, listed, percent, usd, usd_range, whole
from proxy.console.visit import Page, Visit
from proxy.errors import Refusal
from proxy.metering import reports
from proxy.metering.measures import DAY, HOUR
from proxy.metering.reports import Point, Scope
from proxy.store.tables.ledger import ledger

TIERS = ("off", "low", "high", "max", "none")
VERDICTS = ("accepted", "rejected", "unverified")
SHARED_SECONDS = 4  # open pages share one reading of the ledger for this long,
REST_FACTOR = 50  # or for this many times as long as it took, which holds it to about 2% of a core
METHODS = {
    "unchanged": "No call's effort was changed.",
    "measured": "Measured against like calls that kept the client's effort, with a 95% interval.",
    "published": "Scaled by the least and the most that published measurements show between the levels. "
    "A control group measures it on your own traffic.",
    "mixed": "Measured against like calls where there are enough, and scaled by published ratios elsewhere.",
    "not enough data": "Too few calls can be compared to estimate a saving.",
}


@dataclass(frozen=True)
class Period:
    label: str
    words: str
    step: int  # a multiple of the ledger's roll-ups, so that no page reads its rows
    steps: int

    def starts(self, now: float) -> range:
        last = int(now) // self.step * self.step
        return range(last - (self.steps - 1) * self.step, last + 1, self.step)


PERIODS = {
    "hours": Period("2 hours", "two hours", 300, 24),
    "day": Period("Day", "24 hours", HOUR, 24),
    "week": Period("Week", "7 days", 6 * HOUR, 28),
    "month": Period("Month", "30 days", DAY, 30),
    "year": Period("Year", "year", 16 * DAY, 24),
}


class Overview:
    def __init__(self) -> None:
        self._recent: LRUCache[tuple[str | None, str], tuple[float, Page]] = LRUCache(100)  # each with its expiry
        self._polling = asyncio.Lock()

    async def show(self, visit: Visit) -> Page:
        caller, chosen = key = visit.viewer.confined_to, visit.query.get("period", "")
        if chosen and chosen not in PERIODS:
            raise Refusal(400, "invalid_query", f"period must be one of {', '.join(PERIODS)}.")
        if not visit.is_poll:
            return await self._fresh(visit, caller, chosen)
        async with self._polling:
            expiry, page = self._recent.get(key, (0, None))
            return page if page and time.monotonic() < expiry else await self._fresh(visit, caller, chosen)

    async def _fresh(self, visit: Visit, caller: str | None, chosen: str) -> Page:
        began = time.monotonic()
        page = await visit.read(lambda db: _read(db, caller, chosen))
        rest = min(max(SHARED_SECONDS, REST_FACTOR * (time.monotonic() - began)), 60)
        self._recent[caller, chosen] = began + rest, page
        return page


def _read(connection: Connection, caller: str | None, chosen: str) -> Page:
    latest = reports.list_sessions(connection, Scope(caller=caller), limit=6).sessions
    now = time.time()
    chosen = chosen or _fitting(connection, now, latest[0].last_at if latest else now)
    period = PERIODS[chosen]
    starts = period.starts(now)
    scope = Scope(since=starts[0], caller=caller)
    summary = reports.summary(connection, scope)
    if not latest and not summary.totals.calls:
        return Page("welcome")
    points = [point for point in reports.series(connection, scope, period.step) if point.start in starts]
    context = {
        "periods": PERIODS,
        "period": period,
        "starts": starts,
        "summary": summary,
        "methods": METHODS,
        "charts": _charts(starts, points),
        "tier_mix": {tier: count for tier in TIERS if (count := sum(point.tiers.get(tier, 0) for point in points))},
        "latest": latest,
        "flagged": reports.flagged_calls(connection, scope, limit=4) if summary.totals.flagged else [],
        "flags": reports.FLAGS,
    }
    return Page("overview", context)


def _fitting(connection: Connection, now: float, last_at: float) -> str:
    """The week; less for a ledger that is younger, and more for one that has been quiet."""
    for name in ("week", "month"):
        if last_at >= PERIODS[name].starts(now)[0]:
            break
    else:
        return "year"
    first = connection.scalar(select(func.min(ledger.c.at))) or 0
    return next((short for short in ("hours", "day") if first >= PERIODS[short].starts(now)[0]), name)


def _charts(starts: range, points: Sequence[Point]) -> dict[str, Chart]:
    def of(read: Callable[[Point], tuple[Sequence[Span], str]], label: Callable[[float], str]) -> Chart:
        return chart(starts, {point.start: read(point) for point in points}, label)

    return {
        "spend": of(lambda point: ([("spend", 0, point.totals.priced_cost)], cost(point.totals)), usd),
        "saving": of(_saving, usd),
        "cache": of(_cache, percent),
        "tiers": of(lambda point: _counts({tier: point.tiers.get(tier, 0) for tier in TIERS}), whole),
        "verdicts": of(lambda point: _counts({name: getattr(point.totals, name) for name in VERDICTS}), whole),
    }


def _saving(point: Point) -> tuple[Sequence[Span], str]:
    """Solid as far as the saving or loss is sure, and pale over the rest of its range."""
    if (net := point.net_saving) is None:
        return [], "unknown"
    gain = [("gain pale", 0, max(net.high, 0)), ("gain", 0, max(net.low, 0))]
    return [*gain, ("loss pale", min(net.low, 0), 0), ("loss", min(net.high, 0), 0)], usd_range(net)


def _cache(point: Point) -> tuple[Sequence[Span], str]:
    return [("cache", 0, min(point.totals.cache_hit_rate or 0, 1))], percent(point.totals.cache_hit_rate)


def _counts(counts: Mapping[str, int]) -> tuple[Sequence[Span], str]:
    return stacked(counts), listed(counts)
