"""How much more or less a model would have written at another effort, by published measurements."""

from functools import lru_cache

from msgspec import Struct

# Output at each level relative to low. The two curves enclose the figures listed in docs/metering.md.
FLAT = {"none": 0, "minimal": 0.9, "low": 1, "medium": 1.1, "high": 1.2, "xhigh": 1.35, "max": 1.5}
STEEP = {"minimal": 0.35, "low": 1, "medium": 2.6, "high": 4.8, "xhigh": 9.7, "max": 26}


class Range(Struct, frozen=True):
    low: float = 0
    high: float = 0

    def __add__(self, other: "Range") -> "Range":
        return Range(self.low + other.low, self.high + other.high)

    def __sub__(self, amount: float) -> "Range":
        return Range(self.low - amount, self.high - amount)

    def __neg__(self) -> "Range":
        return Range(-self.high, -self.low)


class Gain(Struct, frozen=True):
    """Two extremes of what the other effort would add, each as multiples of (reasoning, all output)."""

    extremes: tuple[tuple[float, float], tuple[float, float]]

    def of(self, reasoning: float, output: float) -> Range:
        (a, b), (c, d) = self.extremes
        one, other = a * reasoning + b * output, c * reasoning + d * output
        return Range(min(one, other), max(one, other))


@lru_cache(128)
def published_gain(effort: str, other: str) -> Gain | None:
    """At least, reasoning alone follows the flat curve; at most, all output follows the steep one.

    None where the two are the same or unknown, and for a call without reasoning, which gives nothing to scale.
    """
    if effort == other or effort not in STEEP or other not in FLAT:
        return None
    return Gain(((FLAT[other] / FLAT[effort] - 1, 0), (0, STEEP.get(other, 0) / STEEP[effort] - 1)))
