"""The end of a request's way: the badge, the line, the ledger row and the last byte, in that order."""

from collections.abc import Sequence
from urllib.parse import quote

from proxy import badge
from proxy.conversation.marks import FEEDBACK_OPENING, imitation_length
from proxy.conversation.speech import listen
from proxy.conversation.transcript import encode_shown, keep_shown
from proxy.conversation.view import Message
from proxy.errors import Refusal
from proxy.protocols.reply import Ornament
from proxy.server.attempt import Attempt
from proxy.server.continuity import leave_line, turn_tokens, without_imitation
from proxy.server.exchange import Exchange
from proxy.server.outlet import Outlet, is_whole
from proxy.server.stop_gate import StopGate

UNRUN = f"{FEEDBACK_OPENING}] This call was withheld, as the work was not verified."


def is_badged(exchange: Exchange) -> bool:
    header = exchange.chosen.get("x-effortgate-badge")
    mode = {"on": "always", "off": "off", None: exchange.settings.badge.mode}[header]
    for_a_program = bool(exchange.side_call) or exchange.is_subagent
    return badge.is_wanted(mode, exchange.traits, known_agent=bool(exchange.agent.name), for_a_program=for_a_program)


async def deliver(exchange: Exchange, attempt: Attempt, gate: StopGate, outlet: Outlet) -> None:
    reply, row, verdict = attempt.reply, attempt.call.row, gate.verdict
    row.ends_turn = not exchange.side_call and gate.is_stop(attempt)
    ornament, shown = Ornament(_summary(exchange, attempt, gate)), reply.messages
    if verdict.status in ("rejected", "unverified") and gate.mode == "strict":
        shown = _withhold(exchange, attempt, gate, outlet)
        ornament.summary["withheld"] = True
    elif row.ends_turn and is_badged(exchange) and outlet.can_badge(attempt) and badge.suits(text := reply.text):
        ornament.suffix, ornament.cut = _suffix(exchange, attempt, gate), imitation_length(text)
        shown = without_imitation(shown) if ornament.cut else shown
    if is_whole(attempt):
        await leave_line(exchange, attempt, shown, outlet.client_id(attempt))
    if exchange.settings.console.keep_text and not exchange.side_call:
        await _keep_text(exchange, shown)
    attempt.call.record()
    await outlet.finish(attempt, ornament)


def _withhold(exchange: Exchange, attempt: Attempt, gate: StopGate, outlet: Outlet) -> Sequence[Message]:
    """A normal end of turn, since clients retry an error."""
    text = badge.withheld(gate.verdict.status, gate.verdict.why)
    if not is_whole(attempt):
        raise Refusal(422, "withheld", text)
    outlet.say_instead(attempt, text)
    attempt.stands_in = True
    attempt.answered_by = exchange.wire.feedback(attempt.reply, UNRUN) if attempt.reply.calls else ()
    return [Message("assistant", [text])]


async def _keep_text(exchange: Exchange, shown: Sequence[Message]) -> None:
    history, settings, meter = exchange.history, exchange.settings, exchange.meter

    def encode() -> bytes:
        asked = "\n".join(listen(message)[1] for message in history.messages(history.answered_size()))
        return encode_shown(asked.strip(), shown, settings.verifier.redact_patterns)

    text = await exchange.off_loop(encode)
    keep_shown(exchange.services.records, meter.request_id, text, meter.session, settings.retention.text_days)


def _suffix(exchange: Exchange, attempt: Attempt, gate: StopGate) -> str:
    row, verdict, settings, link = attempt.call.row, gate.verdict, exchange.settings, ""
    if settings.badge.link:
        origin = settings.console.public_url or f"http://{quote(exchange.client.headers.get('host', ''), safe=':[]')}"
        link = f"{origin}/console/sessions/{quote(row.session, safe='')}#r-{row.request_id}"
    notice = badge.notice(verdict.status, verdict.why) if verdict.status in ("rejected", "unverified") else ""
    return notice + badge.badge(
        row.model, row.effort, turn_tokens(exchange), row.step, verdict.status, verdict.score, link
    )


def _summary(exchange: Exchange, attempt: Attempt, gate: StopGate) -> dict[str, object]:
    row, verdict = attempt.call.row, gate.verdict
    summary: dict[str, object] = {
        "tier": row.tier or "none",
        "effort": row.effort or "default",
        "reason": row.reason,
        "session": row.session,
        "request_id": row.request_id,
        "verdict": verdict.status,
        "total": exchange.meter.totals(),
    }
    if verdict.why:
        summary |= {"verdict_score": verdict.score, "verdict_reason": verdict.why, "rounds": row.attempt}
    return summary
