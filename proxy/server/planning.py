"""Turns the effort policy's wish into the plan for an upstream request."""

from collections.abc import Sequence

import structlog
from msgspec import Raw, structs

from proxy.conversation.line import Effort, Splice
from proxy.effort import policy
from proxy.effort.ladder import ladder_for
from proxy.effort.placement import Cache, Placement, place
from proxy.effort.policy import Situation, Wish
from proxy.effort.scorers import Score, score_locally
from proxy.server.attempt import Attempt
from proxy.server.continuity import cached_tokens, rules_splice
from proxy.server.exchange import Exchange, Plan
from proxy.server.models import scorer_model

log = structlog.get_logger()


async def choose_effort(exchange: Exchange, always_automatic: bool) -> Plan:
    line, history = exchange.line, exchange.history
    exchange.situation = situation = _situation(exchange, always_automatic)
    score = await _score(exchange) if policy.needs_score(situation) and policy.is_automatic(situation) else None
    exchange.wish = wish = policy.wish(situation, score)
    _note(exchange, wish)
    known_size = line.size if line and line.model == exchange.traits.model else 0
    their_markers = history.marker_gaps(known_size) if situation.their_marker else []
    last = history.last
    new_input = bool(last and last.role == "user" and last.has_text)
    cache = Cache(
        tokens=cached_tokens(exchange),
        reasoning_per_step=line.reasoning_tokens if line else 0,
        marker_works_here=new_input or exchange.wire.marks_in_tool_loop,
        their_marker_is_new=bool(their_markers),
    )
    placement = place(situation, wish, cache)
    _add_score(placement.effort, score, situation.held)
    rules = await rules_splice(exchange)
    new = [rules] if rules else []
    if placement.marker:
        own = len(history.spine) - (new_input and exchange.wire.marker_leads)
        new += [Splice("marker", gap, placement.effort.level) for gap in their_markers or [own]]
    plan = _plan(exchange, placement, new, cache)
    if new and not exchange.side_call and plan.undone and not await exchange.services.lines.can_store():
        exchange.services.metrics.count_event("splice_skipped")
        return structs.replace(plan.undone, effort=structs.replace(plan.undone.effort, reason="store_down"))
    return plan


def plan_next_round(exchange: Exchange, attempt: Attempt, feedback: Sequence[Raw]) -> Plan:
    """The same request with the draft and its feedback added, one tier up."""
    before, wire = attempt.plan, exchange.wire
    situation = structs.replace(exchange.situation, held=before.effort, new_task=False, task=exchange.task.afresh())
    exchange.wish = policy.wish(situation, None, rejected=True)
    new_input = wire.read(feedback[-1]).role == "user"
    cache = Cache(tokens=attempt.call.row.input_tokens, marker_works_here=new_input or wire.marks_in_tool_loop)
    placement = place(situation, exchange.wish, cache)
    _add_score(placement.effort, None, before.effort)
    earlier = [] if exchange.traits.shared_log else [*before.rounds, *wire.reply_items(exchange.request, attempt.reply)]
    plain = structs.replace(before, rounds=[*earlier, *feedback], missed=False, undone=None)
    if placement.marker:
        marker = wire.marker(placement.effort.level)
        feedback = [marker, *feedback] if new_input and wire.marker_leads else [*feedback, marker]
    plan = structs.replace(plain, effort=placement.effort, rounds=[*earlier, *feedback], missed=placement.missed)
    if placement.effort.level != before.effort.level:
        plan.undone = structs.replace(plain, effort=structs.replace(before.effort, reason="refused"))
    return plan


def _situation(exchange: Exchange, always_automatic: bool) -> Situation:
    line, traits, settings = exchange.line, exchange.traits, exchange.settings.effort
    held = line.effort if line and line.model == traits.model else None
    if not held and (before := line or exchange.forebear):  # another model or history has its own cache and levels
        held = Effort(rung=before.effort.rung, toggled=before.effort.toggled)
    markers = [outline.marker for outline in exchange.history.outlines if outline.marker]
    return Situation(
        settings=settings,
        ladder=ladder_for(traits.model, exchange.wire.name, exchange.route[0].provider, settings.models),
        traits=traits,
        session=exchange.meter.session,
        task=exchange.task,
        held=held,
        header=exchange.chosen.get("x-effortgate-effort"),
        always_automatic=always_automatic,
        side_call=exchange.side_call,
        new_task=exchange.new_task,
        their_marker=markers[-1] if markers else None,
        marks_in_tool_loop=exchange.wire.marks_in_tool_loop,
    )


async def _score(exchange: Exchange) -> Score | None:
    text = await exchange.off_loop(exchange.history.last_request)
    if not text:
        return None
    settings, ladder = exchange.settings.effort, exchange.situation.ladder
    of_use = ladder.thinking and (ladder.known or exchange.situation.asks or exchange.situation.named)
    if settings.scorer in ("llm", "hybrid") and not of_use:
        return score_locally(text)  # a tier that changes nothing is not worth a model's fee
    return await exchange.services.scorers.score(
        text,
        settings,
        exchange.caller.id,
        lambda: scorer_model(exchange.meter, exchange.lender(exchange.route[0])),
        exchange.settings.verifier.redact_patterns,
    )


def _add_score(effort: Effort, score: Score | None, held: Effort | None) -> None:
    if score:
        effort.scorer, effort.score, effort.score_reasons = score.scorer, score.value, "; ".join(score.reasons)
    elif held and effort.rung is not None:
        effort.scorer, effort.score, effort.score_reasons = held.scorer, held.score, held.score_reasons


def _note(exchange: Exchange, wish: Wish) -> None:
    if wish.reason == "clamped" and wish.level:
        exchange.services.metrics.count_event("clamped")
        log.info("effort clamped", model=exchange.traits.model, named=exchange.situation.named, sent=wish.level)
    if exchange.task.stalled:
        exchange.task = exchange.task.afresh()


def _plan(exchange: Exchange, placement: Placement, new: list[Splice], cache: Cache) -> Plan:
    line, situation, effort = exchange.line, exchange.situation, placement.effort
    old = line.splices if line else ()
    if line and line.model != exchange.traits.model:
        old = tuple(splice for splice in old if splice.kind != "marker")
    recovers = bool(line and line.drop_unbound_thinking)
    plan = Plan(effort=effort, splices=(*old, *new), missed=placement.missed, recovers=recovers)
    held = situation.held
    if held and held.level and (new or effort.sent != held.sent):
        level = situation.their_marker if cache.their_marker_is_new else None
        undone = structs.replace(held, level=level or held.level)
    elif new or effort.sent is not None:
        baseline = situation.baseline
        undone = structs.replace(
            effort, sent=None, request_level=baseline, level=held.level if held and held.marked else baseline
        )
    else:
        return plan
    undone.rung, undone.reason = effort.rung, "refused"
    plan.undone = Plan(effort=undone, splices=old, recovers=recovers)
    return plan
