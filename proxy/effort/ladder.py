"""The levels that a model accepts, and how tiers map to them."""

import re
import tomllib
from collections.abc import Sequence
from functools import cache, lru_cache
from importlib.resources import files
from itertools import chain

from proxy.settings.effort import TIERS
from proxy.settings.families import LEVELS, Family

TOP_RUNG = len(TIERS)  # one level past the max tier, reached only after a rejection
# Output tokens below which thinking at a level is likely to leave no room for the answer.
ROOM_NEEDED = {"none": 0, "minimal": 512, "low": 1024, "medium": 4096, "high": 8000, "xhigh": 16000, "max": 16000}
# For a model that the table lacks, where the request or the settings ask for an effort all the same.
GENERIC = Family(match=re.compile(""), levels=("none", "low", "medium", "high"), default="medium", control="either")


class Ladder:
    def __init__(self, family: Family, protocol: str, provider: str | None) -> None:
        self.family = family
        self.known = family is not GENERIC
        self.levels: Sequence[str] = family.levels
        self.thinking = [level for level in self.levels if level != "none"]
        routed = provider == "openrouter"
        self.takes_marker = protocol in family.markers or (routed and protocol == "chat" and provider in family.markers)
        self.with_tools = family.chat_tools if protocol == "chat" and not routed else "any"
        self._rungs = self._tiers() if self.thinking else []

    def level_at(self, rung: int) -> str:
        return self._rungs[min(rung, len(self._rungs) - 1)]

    def level_of(self, tier: str) -> str:
        return self.accepted("none") if tier == "off" else self.level_at(TIERS.index(tier))

    def tier_of(self, level: str) -> str:
        if level == "none" or level not in LEVELS or not self._rungs:
            return "off" if level == "none" else ""
        return next((tier for tier, at in zip(TIERS, self._rungs, strict=False) if rank(level) <= rank(at)), "max")

    def accepted(self, level: str) -> str:
        """The level itself, else the next one up, else the highest. Off becomes low where thinking cannot be off."""
        if level in self.levels:
            return level
        wanted = max(rank(level), rank("low"))
        return next((known for known in self.thinking if rank(known) >= wanted), self.thinking[-1])

    def within(self, level: str, output_limit: int | None, baseline: str) -> str:
        """The level, lowered toward the baseline until its thinking leaves room for an answer."""
        if output_limit is None or rank(level) <= rank(baseline):
            return level
        raised = (known for known in reversed(self.levels) if rank(baseline) < rank(known) <= rank(level))
        return next((known for known in raised if ROOM_NEEDED[known] <= output_limit), baseline)

    def _tiers(self) -> list[str]:
        if self.family.tiers:
            tiers = [self.accepted(level) for level in self.family.tiers]
        elif self.family.control == "switch":
            tiers = [self.levels[0], self.levels[-1], self.levels[-1]]
        else:
            # On a longer ladder the top levels cost three to five times as much, so the tiers stop at high.
            wanted = ("low", "medium", "high") if "medium" in self.levels else TIERS
            tiers = [self.accepted(level) for level in wanted]
        return tiers + [level for level in self.thinking if rank(level) > rank(tiers[-1])][:1]


def rank(level: str) -> int:
    return LEVELS.index(level) if level in LEVELS else len(LEVELS)


@lru_cache(maxsize=1024)
def ladder_for(model: str, protocol: str, provider: str | None, extra: tuple[Family, ...]) -> Ladder:
    name = model.lower()
    for family in chain(extra, _built_in()):
        applies = family.protocol in (None, protocol) and (not family.providers or provider in family.providers)
        if applies and (family.match.search(name) or family.match.search(model)):
            return Ladder(family, protocol, provider)
    return Ladder(GENERIC, protocol, provider)


@cache
def _built_in() -> list[Family]:
    rows = tomllib.loads(files(__package__).joinpath("families.toml").read_text(encoding="utf-8"))["families"]
    return [Family.model_validate(row) for row in rows]
