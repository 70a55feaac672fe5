"""Brings a wanted level about at the least cost to the prompt cache.

Providers key their cache by the request's own effort field, so a change there re-reads the whole history at full
price. A marker in the history costs nothing, where the model has one. Elsewhere a level steps up when the work calls
for it, and down only when there is little cache to lose.
"""

from msgspec import Struct, structs

from proxy.conversation.line import Effort
from proxy.effort.ladder import rank
from proxy.effort.policy import Situation, Wish

SMALLEST_CACHE = 1024  # providers do not cache a shorter prompt
MISS_IN_OUTPUT_TOKENS = 0.24  # what re-reading one cached token costs; 0.15 to 0.32 across today's price lists
# A step down saves a little over half of a step's reasoning, over the few steps that an easy request takes.
STEPS_SAVED = 2
MISSES_PER_TASK = 2


class Cache(Struct):
    """What the provider holds of this conversation."""

    tokens: int = 0  # 0 once it has expired
    reasoning_per_step: int = 0
    marker_works_here: bool = False
    their_marker_is_new: bool = False


class Placement(Struct):
    effort: Effort
    marker: bool = False  # splice in a marker for `effort.level`, or set the client's new one to it
    missed: bool = False  # this request gives up the cache


def place(situation: Situation, wanted: Wish, cache: Cache) -> Placement:
    held = situation.held
    if held and situation.side_call:  # it shares the conversation's prefix, and so its cache
        marker = cache.their_marker_is_new and held.sent is not None
        return Placement(structs.replace(held, reason="side_call"), marker)
    level = wanted.level or ("" if wanted.level == "" else situation.baseline)
    if held and _by_marker(situation, wanted, held, level):
        return _marked(held, wanted, level, cache)
    if held and held.sent and wanted.arm == "live" and _too_dear(situation, held, level, cache):
        effort = structs.replace(held, rung=wanted.rung, reason="cache_held", misses=_misses(situation, held))
        return Placement(effort, cache.their_marker_is_new)
    return _in_field(situation, wanted, level or _default(situation), cache)


def _by_marker(situation: Situation, wanted: Wish, held: Effort, level: str) -> bool:
    # Once one of ours is in the history it overrides the field, so even the client's own choice needs another.
    thinking = {level, held.request_level}.isdisjoint(("", "none"))
    return situation.takes_marker and thinking and bool(wanted.level or held.marked)


def _marked(held: Effort, wanted: Wish, level: str, cache: Cache) -> Placement:
    effort = structs.replace(held, rung=wanted.rung, reason=wanted.reason)
    if level != held.level and not cache.marker_works_here:
        effort.reason = "deferred"
    else:
        effort.level = level
    marker = effort.level != held.level or cache.their_marker_is_new
    effort.marked |= marker
    effort.sent = held.request_level  # pinned, whatever the client's field says from now on
    return Placement(effort, marker)


def _too_dear(situation: Situation, held: Effort, level: str, cache: Cache) -> bool:
    if level == held.level or cache.tokens < SMALLEST_CACHE:
        return False
    if rank(level) > rank(held.level):
        return _misses(situation, held) >= MISSES_PER_TASK
    return STEPS_SAVED * cache.reasoning_per_step <= MISS_IN_OUTPUT_TOKENS * cache.tokens


def _in_field(situation: Situation, wanted: Wish, level: str, cache: Cache) -> Placement:
    held, sent = situation.held, wanted.level
    ours = bool(sent) or bool(held and held.sent)
    missed = ours and held is not None and level != held.request_level and cache.tokens >= SMALLEST_CACHE
    effort = Effort(
        rung=wanted.rung,
        sent=sent,
        request_level=level,
        level=held.level if held and held.marked and level != "none" else level,
        marked=bool(held and held.marked),
        toggled=bool(held and held.toggled) or (bool(sent) and (level == "none") != (situation.baseline == "none")),
        misses=(_misses(situation, held) if held else 0) + missed,
        reason=wanted.reason,
    )
    return Placement(effort, bool(sent) and sent != "none" and cache.their_marker_is_new, missed)


def _misses(situation: Situation, held: Effort) -> int:
    return 0 if situation.new_task else held.misses


def _default(situation: Situation) -> str:
    return situation.ladder.family.default if situation.ladder.known else ""
