"""One session: its turns, their replies, and the calls and reviews behind each."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace
from sqlalchemy import Connection, func, select

from proxy.console.visit import Page, Visit
from proxy.conversation.transcript import Shown, shown_texts
from proxy.errors import Refusal
from proxy.metering import reports
from proxy.metering.reports import Call, Scope
from proxy.store.tables.ledger import ledger
from proxy.verifier.reviews import Review, Tournament, read_reviews

PAGE = 60  # replies
LIVE_SECONDS = 3600  # a session that has been quiet for longer is not watched
KINDS = {"answer": "", "draft": "Draft", "candidate": "Lost sample", "side": "Side call", "relay": "Relayed"}
# What the ledger's word for the choice of effort means. Others are shown as they are.
REASONS = {
    "score": "from the request's score",
    "kept": "kept from earlier in the task",
    "floor": "raised to effort.floor",
    "ceiling": "held at effort.ceiling",
    "rejected": "stepped up after the gate rejected a draft",
    "tool_upgrade": "stepped up for a large tool call",
    "stalled": "stepped up because the agent stalled",
    "cache_held": "held, since a change would cost more cache than it saves",
    "deferred": "held until a marker can change it",
    "named": "named by the client",
    "header": "set by x-effortgate-effort",
    "forced": "set by effort.level",
    "clamped": "moved to a level that the model takes",
    "disabled": "routing is off",
    "side_call": "the agent's housekeeping, left as it came",
    "title": "lowered for a title",
    "unknown_model": "left as it came: the model's levels are unknown",
    "no_reasoning": "left as it came: the request does not reason",
    "unsupported": "the request allows no other effort",
    "output_limit": "held down by the request's output limit",
    "refused": "the upstream refused the change",
    "store_down": "left as it was while the database was down",
}
row = ledger.c


@dataclass
class Reply:
    """Everything behind one response to the client."""

    id: str
    calls: list[Call] = field(default_factory=list)
    reviews: dict[int, Review] = field(default_factory=dict)  # by attempt
    shown: Shown | None = None

    @property
    def tries(self) -> list[Call]:
        """A tool's own request has none but the judge's."""
        return [call for call in self.calls if call.kind not in ("judge", "scorer")]

    @property
    def helpers(self) -> dict[str, list[Call]]:
        kinds = {kind: [call for call in self.calls if call.kind == kind] for kind in ("scorer", "judge")}
        return {kind: calls for kind, calls in kinds.items() if calls}


@dataclass
class Turn:
    number: int
    replies: list[Reply] = field(default_factory=list)

    @property
    def calls(self) -> list[Call]:
        return [call for reply in self.replies for call in reply.calls]

    @property
    def scored(self) -> Call | None:
        return next((call for call in self.calls if call.score is not None and call.kind != "side"), None)


@dataclass
class Timeline:
    session: reports.Session
    namesakes: list[str]  # other callers that sent the same id
    summary: reports.Summary
    turns: list[Turn]
    earlier: str | None  # the first reply of the page before
    later: str | None


async def show(visit: Visit) -> Page:
    services, viewer = visit.services, visit.viewer
    scope = Scope(session=visit.request.path_params["session"], caller=viewer.confined_to)
    caller, wanted = visit.query.get("caller"), visit.query.get("reply")
    timeline = await visit.read(lambda db: _read(db, scope, caller, wanted))
    may_read = viewer.may_read_text_of(timeline.session.caller)
    with_text = may_read and services.settings.console.keep_text
    replies = {reply.id: reply for turn in timeline.turns for reply in turn.replies}
    judged = {(call.request_id, call.attempt) for reply in replies.values() for call in reply.calls if call.verdict}
    for (request_id, attempt), review in (await read_reviews(services.records, judged)).items():
        replies[request_id].reviews[attempt] = _as_allowed(review, may_read, with_text)
    for request_id, shown in (await shown_texts(services.records, replies if with_text else ())).items():
        replies[request_id].shown = shown
    is_live = not timeline.later and time.time() - timeline.session.last_at < LIVE_SECONDS
    words = {"kinds": KINDS, "reasons": REASONS, "flags": reports.FLAGS}
    # Updates name the page, which may not stay the last one.
    watched = visit.link(reply=next(iter(replies), None)) if is_live else None
    return Page("timeline", {"timeline": timeline, "may_read": may_read, "watched": watched, **words})


def _read(connection: Connection, scope: Scope, caller: str | None, wanted: str | None) -> Timeline:
    sessions = reports.list_sessions(connection, scope).sessions
    if wanted and not caller and len(sessions) > 1:
        caller = connection.scalar(select(row.caller).where(*scope.of_rows(), row.request_id == wanted).limit(1))
    session = next((each for each in sessions if caller in (None, each.caller)), None)
    if session is None:
        raise Refusal(404, "no_such_session", "There is no such session, or it is another key's.")
    scope = replace(scope, caller=session.caller)
    in_order = select(row.request_id).where(*scope.of_rows()).group_by(row.request_id)
    ids = list(connection.scalars(in_order.order_by(func.max(row.turn), func.min(row.at))))
    start = (ids.index(wanted) if wanted in ids else max(len(ids) - 1, 0)) // PAGE * PAGE
    return Timeline(
        session,
        [each.caller for each in sessions if each is not session],
        reports.summary(connection, scope),
        _turns(connection, scope, ids[start : start + PAGE]),
        ids[start - PAGE] if start else None,
        ids[start + PAGE] if start + PAGE < len(ids) else None,
    )


def _turns(connection: Connection, scope: Scope, ids: Sequence[str]) -> list[Turn]:
    replies = {request_id: Reply(request_id) for request_id in ids}
    query = select(*(row[name] for name in Call.__struct_fields__)).where(*scope.of_rows(), row.request_id.in_(ids))
    for found in connection.execute(query.order_by(row.at, row.id)):
        replies[found.request_id].calls.append(Call(**dict(zip(Call.__struct_fields__, found, strict=True))))
    turns: dict[int, Turn] = {}
    for reply in replies.values():
        number = max((call.turn for call in reply.calls), default=0)
        turns.setdefault(number, Turn(number)).replies.append(reply)
    return list(turns.values())


def _as_allowed(review: Review, may_read: bool, with_text: bool) -> Review:
    if may_read:
        return review if with_text else replace(review, draft="")
    # Copied field by field, so that a new field stays private until it is named here.
    figures = Review(caller_id=review.caller_id, session=review.session, judge=review.judge, why=review.why)
    figures.tournaments, figures.best_of = [_unnamed(held) for held in review.tournaments], review.best_of
    figures.progress = review.progress and replace(review.progress, reason="")
    if check := review.check:
        criteria = {name: replace(each, reason="") for name, each in check.criteria.items()}
        figures.check = replace(check, criteria=criteria, violations=[])
    return figures


def _unnamed(held: Tournament) -> Tournament:
    names = [f"candidate {place + 1}" for place in range(len(held.ids))]
    return replace(held, ids=names, labels=names)
