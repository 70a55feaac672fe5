"""Sends a plan upstream. A request that works without the proxy must work through it, so a refused change is undone."""

import time
from collections.abc import Sequence

import structlog
from msgspec import Raw, structs

from proxy.conversation.splices import restore
from proxy.errors import Refusal
from proxy.metering.row import Kind
from proxy.protocols.rawjson import Json
from proxy.server.attempt import Attempt
from proxy.server.continuity import cached_tokens
from proxy.server.exchange import Exchange, Plan
from proxy.server.transport import Unreachable, read_whole, retry_after
from proxy.server.upstreams import Upstream

REFUSALS = (400, 422)
REMEMBERED_SECONDS = 3600
REST_SECONDS = 5  # for an upstream that failed without saying how long to wait
log = structlog.get_logger()


async def send(exchange: Exchange, plan: Plan, route: Sequence[Upstream], round_: int = 0) -> Attempt:
    """The first answer that is no reason to fall back, or else the last. An error's body has been read."""
    services = exchange.services
    for upstream in route[:-1]:
        try:
            attempt = await _send_to(exchange, plan, upstream, round_)
            if attempt.response.status != 429 and attempt.response.status < 500:
                return attempt
            wait = retry_after(attempt.response)
        except Unreachable:
            wait = None
        services.upstreams.rest(upstream, exchange.caller.id, REST_SECONDS if wait is None else wait)
        services.metrics.count_event("fallback")
    return await _send_to(exchange, plan, route[-1], round_)


async def _send_to(exchange: Exchange, plan: Plan, upstream: Upstream, round_: int) -> Attempt:
    services = exchange.services
    if services.refused:
        plan = _without_known_refusals(exchange, plan, upstream)
    attempt = await _call(exchange, plan, upstream, round_)
    if attempt.response.status in REFUSALS and (remedy := _remedy(exchange, attempt)):
        lesser, refusal = remedy
        await attempt.call.fail(attempt.response.status, "refused")
        services.metrics.count_event("refusal_retry" if refusal else "signature_recovery")
        attempt = await _call(exchange, lesser, upstream, round_)
        if attempt.response.status < 300:
            log.warning("upstream refused our change", model=exchange.traits.model, effort=plan.effort.level)
            if refusal:
                services.refused[refusal] = time.monotonic() + REMEMBERED_SECONDS
    if attempt.response.status >= 300:
        await attempt.call.fail(attempt.response.status)
    return attempt


async def _call(exchange: Exchange, plan: Plan, upstream: Upstream, round_: int) -> Attempt:
    body, headers = await exchange.off_loop(lambda: render(exchange, plan, upstream))
    attempt, meter = Attempt(exchange, plan, upstream), exchange.meter
    kind: Kind = "side" if exchange.side_call else "answer"
    attempt.call = await meter.open(
        kind, upstream, exchange.wire.name, exchange.traits.model, attempt.most, attempt.estimate
    )
    _describe(exchange, attempt, round_)
    query = exchange.client.scope["query_string"].decode("latin-1")
    try:
        attempt.response = await exchange.services.transport.send(upstream, exchange.path, headers, body, query)
        attempt.call.row.status = attempt.response.status
        if attempt.response.status >= 300:
            attempt.body = await read_whole(upstream, attempt.response)
    except Refusal:
        await attempt.call.fail(0)
        raise
    return attempt


def render(exchange: Exchange, plan: Plan, upstream: Upstream) -> tuple[bytes, dict[str, str]]:
    wire, request, effort, ladder = exchange.wire, exchange.request, plan.effort, exchange.situation.ladder
    takes_effort = wire.companions.get(exchange.path, True)
    splices = [splice for splice in plan.splices if takes_effort or splice.kind != "marker"]
    items: Sequence[Raw] = restore(exchange.history, splices, exchange.stored, side_call=bool(exchange.side_call))
    if plan.rounds:
        items = plan.rounds if request.traits.shared_log else [*items, *plan.rounds]
    if not takes_effort and effort.marked:
        items = [item for item in items if not wire.read(item).marker]
    if effort.toggled and ladder.family.passback and request.traits.tools and effort.level != "none":
        items = wire.with_reasoning_field(items)
    changes: Json = wire.usage_changes(request) if plan.asks_usage else {}
    sent = effort.sent if takes_effort else None
    if sent is not None or request.traits.says_auto:
        changes |= wire.dial(request, sent or "", ladder.family, upstream.provider)
    if exchange.line and exchange.line.upstream_reply_id and request.traits.continues:
        changes |= wire.continuing(request, exchange.line.upstream_reply_id)
    if plan.recovers:
        changes |= wire.recovery(request, changes)
    headers = upstream.headers(exchange.headers, exchange.path)
    headers |= wire.header_changes(headers, markers=effort.marked, recovery=plan.recovers)
    return request.encode(items, changes), headers


def _remedy(exchange: Exchange, attempt: Attempt) -> tuple[Plan, tuple[object, ...] | None] | None:
    """The plan to try instead, and the refusal to remember if that works."""
    plan, line, wire = attempt.plan, exchange.line, exchange.wire
    if wire.is_unbound_thinking(attempt.body):
        # If we know the whole line and never spliced it, the client broke the binding, and should hear so.
        not_ours = line and line.size == exchange.history.answered_size() and not plan.splices and not plan.rounds
        return None if not_ours or plan.recovers else (structs.replace(plan, recovers=True), None)
    asked_usage = plan.asks_usage and bool(wire.usage_changes(exchange.request))
    if asked_usage and (b"stream_options" in attempt.body or b"include_usage" in attempt.body or not plan.undone):
        return structs.replace(plan, asks_usage=False), _usage_refusal(exchange, attempt.upstream)
    if plan.undone:
        undone = structs.replace(plan.undone, asks_usage=plan.asks_usage)
        return undone, _change_refusal(exchange, plan, attempt.upstream)
    return None


def _without_known_refusals(exchange: Exchange, plan: Plan, upstream: Upstream) -> Plan:
    def is_known(refusal: tuple[object, ...]) -> bool:
        return exchange.services.refused.get(refusal, 0) > time.monotonic()

    if plan.undone and is_known(_change_refusal(exchange, plan, upstream)):
        plan = plan.undone
    return structs.replace(plan, asks_usage=False) if is_known(_usage_refusal(exchange, upstream)) else plan


def _usage_refusal(exchange: Exchange, upstream: Upstream) -> tuple[object, ...]:
    return exchange.caller.id, upstream.name, exchange.path, exchange.traits.model


def _change_refusal(exchange: Exchange, plan: Plan, upstream: Upstream) -> tuple[object, ...]:
    traits = exchange.traits
    shape = (traits.tools, traits.sampling, traits.forced_tool, traits.structured, plan.effort.marked)
    # Where another level of ours is known to work, only this one is in doubt.
    level = plan.effort.level if plan.undone and plan.undone.effort.sent else None
    return *_usage_refusal(exchange, upstream), shape, level


def _describe(exchange: Exchange, attempt: Attempt, round_: int) -> None:
    row, effort, wish = attempt.call.row, attempt.plan.effort, exchange.wish
    row.attempt, row.tier, row.planned_effort = round_, wish.tier, wish.planned
    row.arm = "fixed" if wish.arm == "live" and effort.sent is None else wish.arm
    row.effort, row.reason, row.baseline_effort = effort.level[:16], effort.reason, exchange.situation.baseline[:16]
    row.scorer, row.score, row.score_reasons = effort.scorer, effort.score, effort.score_reasons
    answers = [call.row for call in exchange.meter.calls[:-1] if call.row.kind in ("answer", "draft")]
    if attempt.plan.missed:
        attempt.call.at_risk = max([cached_tokens(exchange), *(answer.input_tokens for answer in answers)])
    if not answers:
        row.overhead_ms = round((time.perf_counter() - exchange.began) * 1000, 3)
