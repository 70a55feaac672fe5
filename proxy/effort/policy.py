"""Who picks a request's effort, and which level they want. Pure: the same situation gives the same wish."""

from typing import Literal
from zlib import crc32

from msgspec import Struct

from proxy.conversation.line import Effort
from proxy.conversation.task import Task
from proxy.effort.ladder import TOP_RUNG, Ladder, rank
from proxy.effort.scorers import Score
from proxy.protocols.request import Traits
from proxy.settings.effort import TIERS, EffortSettings
from proxy.settings.families import LEVELS

MAX_RUNG = len(TIERS) - 1
UNSURE_RUNG = TIERS.index("high")


class Situation(Struct, kw_only=True):
    settings: EffortSettings
    ladder: Ladder
    traits: Traits
    session: str
    task: Task
    held: Effort | None = None  # in force on this line, for this model
    header: str | None = None
    always_automatic: bool = False  # the request came under /auto/v1
    side_call: str | None = None
    new_task: bool = False
    their_marker: str | None = None  # the client's own last marker, which overrides its field
    marks_in_tool_loop: bool = False  # on this API

    @property
    def named(self) -> str | None:
        level = self.their_marker or self.traits.effort
        return None if level == "auto" else level

    @property
    def baseline(self) -> str:
        """What would apply without the proxy; "" if we cannot know."""
        if self.named or not self.ladder.known:
            return self.named or ""
        default = self.ladder.family.default
        return "high" if default == "none" and self.traits.thinks else default

    @property
    def takes_marker(self) -> bool:
        return self.ladder.takes_marker and self.traits.markers_allowed

    @property
    def asks(self) -> bool:
        """The request itself leaves the choice to us."""
        return self.header == "auto" or "auto" in (self.traits.effort, self.their_marker)


class Wish(Struct, kw_only=True):
    reason: str
    level: str | None = None  # None: leave the request as it is. "": remove its effort
    tier: str = ""
    rung: int | None = None  # set where the tier is automatic
    planned: str = ""
    arm: Literal["live", "fixed", "shadow", "control"] = "fixed"


def is_automatic(situation: Situation) -> bool:
    return _spoken_for(situation) is None


def needs_score(situation: Situation) -> bool:
    return situation.new_task or situation.held is None or situation.held.rung is None


def wish(situation: Situation, score: Score | None, *, rejected: bool = False) -> Wish:
    wanted = _spoken_for(situation) or _automatic(situation, score, rejected)
    if wanted.level and (obstacle := _obstacle(situation, wanted)):
        wanted = obstacle
    wanted.planned = wanted.level or situation.baseline
    if situation.settings.shadow and wanted.reason != "disabled":
        wanted.level, wanted.arm = None, "shadow" if wanted.arm == "live" else "fixed"
    elif wanted.arm == "live" and _in_control_group(situation):
        wanted.level, wanted.arm = None, "control"
    return wanted


def _spoken_for(situation: Situation) -> Wish | None:
    """First to speak wins. None: the score decides."""
    settings, ladder = situation.settings, situation.ladder
    if not settings.enabled:
        return Wish(reason="disabled", tier=ladder.tier_of(situation.baseline))
    if situation.side_call == "untouched":
        return Wish(reason="side_call")
    for tier, reason in ((settings.level, "forced"), (situation.header, "header")):
        if tier and tier != "auto":
            if not ladder.thinking:
                return Wish(reason="no_reasoning", tier=tier)
            return Wish(reason=reason, tier=tier, level=ladder.level_of(tier))
    if not situation.always_automatic and not situation.asks and (situation.named or situation.traits.budget):
        return _named(situation)
    if situation.side_call == "title" and situation.baseline not in ("", "none") and ladder.thinking:
        return Wish(reason="title", tier="low", level=min(ladder.thinking[0], situation.baseline, key=rank))
    return Wish(reason="side_call") if situation.side_call else None


def _named(situation: Situation) -> Wish:
    ladder, level = situation.ladder, situation.named or ""
    forced_thinking = ladder.thinking and "none" not in ladder.levels
    level = "none" if level == "off" else level
    if situation.settings.clamp_forced_thinking and forced_thinking and level in LEVELS and level not in ladder.levels:
        level = ladder.accepted(level)
        return Wish(reason="clamped", tier=ladder.tier_of(level), level=level)
    return Wish(reason="named", tier=ladder.tier_of(level))


def _automatic(situation: Situation, score: Score | None, rejected: bool) -> Wish:
    rung, reason = _rung(situation, score, rejected)
    now, settings = rung, situation.settings
    if 0 < settings.tool_upgrade_chars < situation.task.latest_arguments and rung < TIERS.index(settings.ceiling):
        now, reason = TIERS.index(settings.ceiling), "tool_upgrade"  # for this step alone
    ladder, tier = situation.ladder, TIERS[min(now, MAX_RUNG)]
    invited = situation.asks or situation.always_automatic
    if not ladder.known and not (situation.asks or (invited and situation.named not in (None, "none"))):
        return Wish(reason="unknown_model", tier=tier, rung=rung)
    if not ladder.thinking or (situation.baseline == "none" and not invited):
        return Wish(reason="no_reasoning", tier=tier, rung=rung)
    return Wish(reason=reason, tier=tier, rung=rung, level=ladder.level_at(now), arm="live")


def _rung(situation: Situation, score: Score | None, rejected: bool) -> tuple[int, str]:
    """The task's own tier. It starts modest, goes up after a sign that more is needed, and never comes down."""
    settings, task, held = situation.settings, situation.task, situation.held
    floor, ceiling = TIERS.index(settings.floor), TIERS.index(settings.ceiling)
    if held and held.rung is not None and not situation.new_task:
        rung, reason = held.rung, "kept"
    else:
        rung, reason = TIERS.index(score.tier) if score else UNSURE_RUNG, "score"
    if rung < floor:
        rung, reason = floor, "floor"
    comes_down_freely = situation.marks_in_tool_loop and situation.takes_marker  # so a large call raises one step only
    if rejected:
        rung, reason = min(rung + 1, TOP_RUNG), "rejected"
    elif rung < MAX_RUNG and 0 < settings.tool_upgrade_chars < task.longest_arguments and not comes_down_freely:
        rung, reason = MAX_RUNG, "tool_upgrade"
    elif rung < MAX_RUNG and task.stalled:
        rung, reason = rung + 1, "stalled"
    return (ceiling, "ceiling") if ceiling < MAX_RUNG and rung > ceiling else (rung, reason)


def _obstacle(situation: Situation, wanted: Wish) -> Wish | None:
    """A lesser wish, where the wanted level would break a request that works."""
    traits, ladder, level = situation.traits, situation.ladder, wanted.level or ""
    baseline = situation.baseline or ladder.family.default

    def instead(reason: str, other: str | None) -> Wish:
        arm = wanted.arm if other and reason == "output_limit" else "fixed"
        return Wish(reason=reason, tier=wanted.tier, rung=wanted.rung, level=other, arm=arm)

    if traits.fixed_effort:
        return instead("unsupported", None)
    if traits.tools and ladder.with_tools != "any":
        return instead("unsupported", "none" if ladder.with_tools == "none" else "" if situation.named else None)
    if baseline == "none" and level != "none" and (traits.sampling or traits.forced_tool or traits.prefill):
        return instead("unsupported", None)
    # The level in force has already been afforded; agents shrink the limit as their context fills.
    afforded = situation.held.level if situation.held and situation.held.sent else baseline
    roomy = ladder.within(level, traits.output_limit, max(baseline, afforded, key=rank))
    if roomy != level and wanted.reason != "clamped":
        return instead("output_limit", roomy if roomy in ladder.levels else None)
    return None


def _in_control_group(situation: Situation) -> bool:
    share = situation.settings.control_share
    return share > 0 and crc32(situation.session.encode()) < share * 2**32
