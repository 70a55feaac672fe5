"""Finds a request's line, and leaves the next one behind."""

import time
from collections.abc import Sequence

from msgspec import Raw

from proxy.conversation import kept, marks
from proxy.conversation.history import alias
from proxy.conversation.line import Effort, Line, Splice
from proxy.conversation.outline import outline
from proxy.conversation.speech import Speech
from proxy.conversation.task import Task
from proxy.conversation.view import Message
from proxy.effort.ladder import ladder_for
from proxy.effort.placement import SMALLEST_CACHE
from proxy.server.attempt import Attempt
from proxy.server.exchange import Exchange
from proxy.taste import rules_text


async def restore_history(exchange: Exchange) -> None:
    services, history, meter, traits = exchange.services, exchange.history, exchange.meter, exchange.traits
    if traits.continues:
        line = await services.lines.find_kept(alias(exchange.caller.id, traits.continues))
        if line:  # the provider has the spliced history already
            line.size, line.splices = 0, ()
    else:
        line = await services.lines.find(history)
    before = line.task if line else Task()
    exchange.line = line
    exchange.task = task = before.after(history.since(line.size if line else 0))
    exchange.new_task = line is None or task.number != before.number
    exchange.stored = (
        await services.lines.items(line, exchange.settings.retention.splice_days) if line and line.splices else {}
    )
    if line is None and exchange.own_session:
        await _bridge_compaction(exchange)
    meter.session = exchange.own_session or (line.session if line else meter.request_id)
    meter.agent, meter.turn, meter.step = exchange.agent.name, max(task.turn, 1), task.step + 1
    if (same_task := line or exchange.forebear) and not exchange.new_task:
        exchange.task_id = same_task.task_id
    else:  # the same for a request that the client sends again, so that it gets no new budget
        exchange.task_id = history.anchor(len(history.spine))[:16] + (line.task_id[:8] if line else "")
    route = services.upstreams.route(traits.model)
    cached_at = line.upstream if line and len(route) > 1 and _is_warm(exchange, line) else ""
    exchange.route = services.upstreams.in_order(route, exchange.caller.id, cached_at)


async def _bridge_compaction(exchange: Exchange) -> None:
    """A compacted history starts a new line, but its task keeps its tier, its count of turns and its budgets."""
    task, outlines = exchange.task, exchange.history.outlines
    if exchange.side_call or exchange.is_subagent or not any(each.speech is Speech.SUMMARY for each in outlines):
        return
    if last := await exchange.services.lines.find_kept(_last_of_session(exchange)):
        task.turn = last.task.turn + (not task.compacted)
        if task.compacted:
            exchange.forebear, exchange.new_task, task.step = last, False, last.task.step


def _last_of_session(exchange: Exchange) -> str:
    return alias(exchange.caller.id, f"\nsession {exchange.own_session}")


def cached_tokens(exchange: Exchange) -> int:
    line = exchange.line
    return line.context_tokens if line and _is_warm(exchange, line) else 0


def _is_warm(exchange: Exchange, line: Line) -> bool:
    family = ladder_for(line.model, exchange.wire.name, None, exchange.settings.effort.models).family
    return line.model == exchange.traits.model and time.time() - line.at < family.cache_seconds


def taste_domain(exchange: Exchange) -> str | None:
    header = exchange.client.headers.get("x-effortgate-domain")
    return exchange.caller.domain or header or exchange.settings.taste.default_domain


async def rules_splice(exchange: Exchange) -> Splice | None:
    """Only where a line starts, since a change at the head of a running one would cost its cache."""
    history, domain = exchange.history, taste_domain(exchange)
    if not domain or exchange.line or exchange.side_call or exchange.traits.continues or not history.spine:
        return None
    if history.answered_size() and not exchange.task.compacted:
        return None
    if not (rules := await exchange.services.taste.rules_in_force(domain)):
        return None
    return Splice("insert", 0, _store(exchange, [exchange.wire.user_message(rules_text(rules))]))


async def leave_line(exchange: Exchange, attempt: Attempt, shown: Sequence[Message], client_id: str) -> None:
    """`shown` is the reply as the client will hold it, without the badge."""
    services, history, traits = exchange.services, exchange.history, exchange.traits
    outlines = [outline(message) for message in shown]
    span, position = sum(bool(each.digest) for each in outlines), len(history.spine)
    if exchange.side_call or traits.several or not span:
        return
    splices = attempt.plan.splices
    if (behind := attempt.behind_the_reply()) and not traits.continues:
        splices += (Splice("replace", position, _store(exchange, behind), span),)
    line = _next_line(exchange, attempt, exchange.task.after(outlines), position + span, splices)
    days = exchange.settings.retention.splice_days
    if traits.stored or traits.shared_log:
        line.upstream_reply_id = attempt.reply.id if attempt.reply.id != client_id else ""
        line.evidence = await _keep_evidence(exchange, shown)
        services.lines.put(alias(exchange.caller.id, traits.continues if traits.shared_log else client_id), line, days)
    if not traits.continues:
        services.lines.put(history.anchor(position, outlines), line, days)
    if exchange.own_session and traits.tools and not exchange.is_subagent:
        services.lines.put(_last_of_session(exchange), line, days)
    if _must_be_stored_first(exchange, line) and not await services.lines.flush():
        services.metrics.count_event("line_unsaved")  # it is still served from memory, and stored later


def _next_line(exchange: Exchange, attempt: Attempt, task: Task, size: int, splices: tuple[Splice, ...]) -> Line:
    before, row, now = exchange.line, attempt.call.row, time.time()
    return Line(
        session=exchange.meter.session,
        task_id=exchange.task_id,
        task=task,
        effort=attempt.plan.effort,
        size=size,
        at=now,
        model=exchange.traits.model,
        upstream=row.upstream,
        context_tokens=row.input_tokens,
        reasoning_tokens=(3 * before.reasoning_tokens + row.reasoning_tokens) // 4 if before else row.reasoning_tokens,
        turn_tokens=turn_tokens(exchange),
        splices=splices,
        renewed_at=before.renewed_at if before and before.splices else now,
        drop_unbound_thinking=attempt.plan.recovers,
    )


def turn_tokens(exchange: Exchange) -> int:
    """The agent's output in this turn, rejected drafts included."""
    line, rows = exchange.line, (call.row for call in exchange.meter.calls)
    earlier = line.turn_tokens if line and line.task.turn == exchange.task.turn else 0
    return earlier + sum(row.output_tokens for row in rows if row.kind not in ("judge", "scorer"))


def _must_be_stored_first(exchange: Exchange, line: Line) -> bool:
    """Any other line can wait for the next batch: if it is lost, the one before it restores the same history."""
    before = exchange.line
    if (
        exchange.services.database.shared
        or line.upstream_reply_id
        or line.splices != (before.splices if before else ())
    ):
        return True
    was = before.effort if before else Effort()
    return line.context_tokens >= SMALLEST_CACHE and before is not None and line.effort.sent != was.sent


async def _keep_evidence(exchange: Exchange, shown: Sequence[Message]) -> str:
    """A client that has sent a whole history before needs no copy of it."""
    line, traits, verifier = exchange.line, exchange.traits, exchange.settings.verifier
    gate_off = (
        not verifier.enabled or exchange.chosen.get("x-effortgate-verify", verifier.mode) == verifier.mode == "manual"
    )
    if gate_off or not traits.tools or (line and not traits.continues):
        return ""
    previous = line.evidence if line else ""
    step = await exchange.off_loop(
        lambda: kept.encode_step(previous, [*exchange.history.messages(), *shown], verifier.redact_patterns)
    )
    return kept.keep_step(
        exchange.services.records, step, exchange.meter.session, exchange.settings.retention.text_days
    )


def without_imitation(messages: Sequence[Message]) -> Sequence[Message]:
    """The reply as it comes back, once a badge that took the place of the model's imitation is stripped."""
    return [
        Message("assistant", [text[: len(text) - marks.imitation_length(text)] for text in each.texts], each.calls)
        if each.texts
        else each
        for each in messages
    ]


def _store(exchange: Exchange, items: Sequence[Raw]) -> str:
    days = exchange.settings.retention.splice_days
    key = exchange.services.lines.put_items(items, exchange.caller.id, exchange.meter.session, days)
    exchange.stored[key] = list(items)
    return key
