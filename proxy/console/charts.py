"""Charts as shapes in percent of their box, which a template draws as SVG. They fit any width, and need no script."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

Span = tuple[str, float, float]  # a style, and the values that a bar runs between
THINNEST = 1.5  # percent; what is not zero stays visible


@dataclass(frozen=True)
class Bar:
    style: str
    top: float
    height: float


@dataclass(frozen=True)
class Column:
    start: int
    left: float
    bars: Sequence[Bar]
    says: str


@dataclass(frozen=True)
class Chart:
    columns: Sequence[Column]  # only the steps that have data
    width: float  # of a column
    ticks: Sequence[tuple[float, str]]  # (from the top, label)


def chart(starts: range, steps: Mapping[int, tuple[Sequence[Span], str]], label: Callable[[float], str]) -> Chart:
    """`steps` has the bars, and the same in words, by the start of each step of time."""
    ends = [0, *(end for spans, _ in steps.values() for _, *pair in spans for end in pair)]
    low, high = -_round_up(-min(ends)), _round_up(max(ends))
    if low == high:
        return Chart([], 100, [(100, label(0))])

    def place(value: float) -> float:
        return round(100 * (high - value) / (high - low), 2)

    def bar(style: str, bottom: float, top: float) -> Bar:
        height = max(round(place(bottom) - place(top), 2), THINNEST)
        return Bar(style, min(place(top), 100 - height), height)

    width = 100 / len(starts)
    columns = [
        Column(start, round(starts.index(start) * width, 2), [bar(*span) for span in spans if any(span[1:])], says)
        for start, (spans, says) in steps.items()
    ]
    return Chart(columns, round(width, 2), [(place(value), label(value)) for value in _ticks(low, high, place)])


def stacked(amounts: Mapping[str, float]) -> list[Span]:
    spans, base = [], 0.0
    for style, amount in amounts.items():
        if amount:
            spans.append((style, base, base + amount))
            base += amount
    return spans


def spaced(shares: Sequence[float]) -> list[tuple[float, float]]:
    """The points of a curve of values from 0 to 1."""
    return [
        (round(100 * (place + 0.5) / len(shares), 2), round(100 * (1 - share), 2)) for place, share in enumerate(shares)
    ]


def _ticks(low: float, high: float, place: Callable[[float], float]) -> list[float]:
    """Zero, and each end that leaves room for its label."""
    return [0, *(end for end in (low, high) if abs(place(end) - place(0)) > 12)]


def _round_up(size: float) -> float:
    if size < 1e-10:
        return 0
    unit = 10.0 ** math.floor(math.log10(size))
    return next(step * unit for step in (1, 2, 3, 4, 5, 6, 8, 10) if step * unit >= size * (1 - 1e-9))
