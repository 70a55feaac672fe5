"""A score, and the one scale that every scorer shares."""

from collections.abc import Sequence

from msgspec import Struct

from proxy.settings.effort import Tier

HIGH_FROM = 35
MAX_FROM = 70


class Score(Struct, frozen=True):
    value: int  # 0-100
    tier: Tier
    scorer: str  # such as "local", "llm" or "local (llm timed out)"
    reasons: Sequence[str]  # fixed phrases: they reach logs and the ledger, so they never quote the prompt


def tier_of(value: int) -> Tier:
    return "low" if value < HIGH_FROM else "high" if value < MAX_FROM else "max"
