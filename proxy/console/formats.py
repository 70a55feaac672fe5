"""How figures read on a page."""

import math
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

from proxy.metering.reports import Call, Range, Session, Totals

MINUS = "\u2212"


def usd(amount: float | None) -> str:
    """Two significant digits at least, so that a small cost never reads as zero."""
    if amount is None:
        return "unknown"
    if (size := abs(amount)) < 1e-10:
        return "$0"
    places = 0 if size >= 1000 else max(2, 1 - math.floor(math.log10(size)))
    return f"{MINUS if amount < 0 else ''}${size:,.{places}f}"


def usd_range(amounts: Range | None) -> str:
    if amounts is None:
        return "unknown"
    return " to ".join(dict.fromkeys((usd(amounts.low), usd(amounts.high))))


def cost(totals: Totals | Session) -> str:
    return f"{usd(totals.priced_cost)} + unknown" if totals.cost is None and totals.priced_cost else usd(totals.cost)


def cost_of(calls: Sequence[Call]) -> float | None:
    """A call that used no tokens cost nothing, whatever its model's price."""
    unpriced = any(call.cost is None and (call.input_tokens or call.output_tokens) for call in calls)
    return None if unpriced else sum(call.cost or 0 for call in calls)


def score(value: float) -> str:
    return f"{value:.2f}"


def listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count) or "none"


def short(number: float) -> str:
    for size, unit in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if number >= max(size, 10_000):
            return f"{number / size:.1f}".removesuffix(".0") + unit
    return whole(number)


def whole(number: float) -> str:
    return f"{number:,.0f}"


def percent(share: float | None) -> str:
    """100% only where nothing is missing."""
    return "–" if share is None else f"{min(share, 0.999):.1%}" if 0.99 < share < 1 else f"{share:.0%}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(milliseconds: float) -> str:
    return f"{milliseconds:.0f} ms" if milliseconds < 1000 else f"{milliseconds / 1000:,.1f} s"


def moment(when: float | datetime) -> datetime:
    return when if isinstance(when, datetime) else datetime.fromtimestamp(when, UTC)


def segment(text: str) -> str:
    return quote(text, safe="")


_FILTERS: tuple[Callable[..., Any], ...] = (
    *(usd, usd_range, cost, cost_of, score, listed),
    *(short, whole, percent, counted, duration, moment, segment),
)
FILTERS = {each.__name__: each for each in _FILTERS}
