"""How figures read on a page."""

import math
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

from proxy.metering.reports import Range, Session, Totals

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


FILTERS: dict[str, Callable[..., Any]] = {
    each.__name__: each for each in (usd, usd_range, cost, short, whole, percent, counted, duration, moment, segment)
}
