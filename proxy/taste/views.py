"""What a caller is shown. Every read passes through here, so that none spoils a blind review."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import islice

from msgspec import Struct

from proxy.conversation.caller import Caller
from proxy.taste.book import ARBITERS, Revision, Status
from proxy.taste.events import Event, Recorded, Resolved, Voted
from proxy.taste.history import State
from proxy.taste.rules import Rule
from proxy.taste.standing import Standing, standings

MAX_CASES = 100  # in one answer; the rest are counted
MAX_VOTES = 200  # shown for one revision, the latest


class BlindView(Struct, kw_only=True, omit_defaults=True):
    """No content hash, since trying each candidate against it would give the choice away."""

    proposal_id: str
    domain: str
    rule_id: str
    revision: int
    case: str
    clause: str
    candidates: tuple[str, ...]


class OpinionView(Struct, kw_only=True, omit_defaults=True):
    at: datetime
    by: str
    name: str
    has_key: bool  # if not, the name is the caller's own claim
    case: str
    verdict: str
    anchor: str
    reason: str
    model: str
    ctx: str | None
    blind: bool | None = None  # this and the next are for votes
    counted: bool | None = None


class RulingView(Struct, kw_only=True):
    at: datetime
    by: str
    name: str
    disposition: str
    verdict: str | None
    reason: str


class RevisionView(BlindView, kw_only=True, omit_defaults=True):
    status: Status
    in_force: bool
    ratified: bool
    sealed: bool  # the caller has yet to vote, so all below is withheld
    selected: str | None = None
    reason: str | None = None
    anchor: str | None = None
    author: str | None = None
    model: str | None = None
    at: datetime | None = None
    content_hash: str | None = None
    supporters: int | None = None
    dissenters: int | None = None
    ruling: RulingView | None = None
    votes: list[OpinionView] | None = None  # only in the queue and in a rule's revisions


class CaseView(Struct, kw_only=True, omit_defaults=True):
    domain: str
    rule_id: str
    case: str
    verdicts: list[str]
    judgments: list[OpinionView] | None = None  # one for each verdict, for arbiters


class Summary(Struct):
    proposal_id: str
    domain: str
    rule_id: str
    revision: int
    clause: str
    status: Status


class Rules(Struct, omit_defaults=True):
    rules: list[Rule]
    proposals: list[Summary]  # the latest revision of each
    warning: str | None = None


class Queue(Struct):
    disputes: list[RevisionView]
    cases: list[CaseView]
    more_cases: int
    settle: list[RevisionView]


def rules(state: State, domain: str | None) -> Rules:
    found = Rules([], [])
    for standing in standings(state.book, state.file, domain):
        if rule := standing.rule():
            found.rules.append(rule)
        if standing.thread:
            it, status = standing.thread.latest.proposed, standing.status(standing.thread.latest)
            found.proposals.append(Summary(it.proposal_id, it.domain, it.rule_id, it.revision, it.clause, status))
    return found


def blind(revision: Revision) -> BlindView:
    return BlindView(**{name: getattr(revision.proposed, name) for name in BlindView.__struct_fields__})


def revision(caller: Caller, standing: Standing, shown: Revision) -> RevisionView:
    proposed, ruling = shown.proposed, shown.ruling
    view = RevisionView(
        **{name: getattr(proposed, name) for name in BlindView.__struct_fields__},
        status=standing.status(shown),
        in_force=shown is standing.in_force(),
        ratified=ruling is not None and not shown.rejected,
        sealed=not shown.is_known_to(caller.id, caller.role),
    )
    if not view.sealed:
        view.selected, view.reason, view.anchor = proposed.selected, proposed.reason, proposed.anchor
        view.author, view.model, view.at = proposed.name, proposed.model, proposed.at
        view.content_hash, view.supporters, view.dissenters = proposed.content_hash, shown.supporters, shown.dissenters
        view.ruling = _ruling(ruling) if ruling else None
    return view


def with_votes(state: State, caller: Caller, pairs: Sequence[tuple[Standing, Revision]]) -> list[RevisionView]:
    events = state.events([number for _, shown in pairs for number in shown.votes[-MAX_VOTES:]])
    views = [revision(caller, standing, shown) for standing, shown in pairs]
    for view, (_, shown) in zip(views, pairs, strict=True):
        if not view.sealed:
            counted = {said.number for said in shown.counted.values()}
            view.votes = [_opinion(events[number], number in counted) for number in shown.votes[-MAX_VOTES:]]
    return views


def queue(state: State, caller: Caller, domain: str | None) -> Queue:
    disputes, settle = _waiting(state, domain)
    splits = list(islice(_splits(state, domain), MAX_CASES))
    cases = [CaseView(domain=name, rule_id=rule, case=case, verdicts=sorted(said)) for name, rule, case, said in splits]
    if caller.role in ARBITERS:  # judgments passed no quorum, so their text must not reach other agents
        events = state.events([number for *_, said in splits for number in said.values()])
        for view, (*_, said) in zip(cases, splits, strict=True):
            view.judgments = [_opinion(events[said[verdict]], None) for verdict in view.verdicts]
    more = _count_splits(state, domain) - len(cases)
    return Queue(with_votes(state, caller, disputes), cases, more, with_votes(state, caller, settle))


def queue_size(state: State) -> int:
    return sum(map(len, _waiting(state, None))) + _count_splits(state, None)


def _waiting(state: State, domain: str | None) -> tuple[list[tuple[Standing, Revision]], ...]:
    threads = [(each, each.thread) for each in standings(state.book, state.file, domain) if each.thread]
    disputes = [(standing, thread.latest) for standing, thread in threads if thread.latest.frozen]
    return disputes, [(standing, agreed) for standing, thread in threads if (agreed := thread.consensus)]


def _splits(state: State, domain: str | None) -> Iterator[tuple[str, str, str, dict[str, int]]]:
    for (name, rule_id), cases in state.book.cases.items():
        if domain in (None, name):
            yield from ((name, rule_id, case, said) for case, said in cases.split.items())


def _count_splits(state: State, domain: str | None) -> int:
    return sum(len(cases.split) for (name, _), cases in state.book.cases.items() if domain in (None, name))


def _opinion(event: Event, counted: bool | None) -> OpinionView:
    assert isinstance(event, Voted | Recorded)
    said = event.model_dump(include=set(OpinionView.__struct_fields__))
    return OpinionView(**said, has_key=event.role is not None, counted=counted)


def _ruling(event: Resolved) -> RulingView:
    return RulingView(**event.model_dump(include=set(RulingView.__struct_fields__)))
