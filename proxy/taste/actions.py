"""What each call adds to history. Nothing here writes: each function returns the events and its answer."""

from collections.abc import Sequence
from copy import copy

from proxy.conversation.caller import Caller
from proxy.errors import Refusal
from proxy.taste import checks
from proxy.taste.book import Book, Revision
from proxy.taste.events import (
    Claimed,
    Event,
    Judgment,
    Proposal,
    Proposed,
    Recorded,
    Resolved,
    Ruling,
    Shown,
    Vote,
    Voted,
    proposal_id_of,
    stamp,
)
from proxy.taste.history import State
from proxy.taste.standing import Standing


def propose(state: State, caller: Caller, proposal: Proposal) -> tuple[Sequence[Event], tuple[str, int]]:
    """Proposing the latest revision's very text returns that revision, with its votes intact."""
    proposal_id, signed = proposal_id_of(proposal.domain, proposal.rule_id), stamp(caller, proposal.domain)
    thread = state.book.threads.get(proposal_id)
    count = len(thread.revisions) if thread else 0
    if thread and not thread.latest.rejected and _says(thread.latest, proposal):
        checks.check_unfrozen(thread)
        shown = Shown(**signed, proposal_id=proposal_id, revision=count)
        return [] if thread.latest.is_known_to(caller.id, caller.role) else [shown], (proposal_id, count)
    fields = proposal.model_dump() | signed
    event = Proposed(**fields, proposal_id=proposal_id, revision=count + 1, content_hash=proposal.digest())
    checks.check(state.book, event)
    return [event], (proposal_id, event.revision)


def endorse(state: State, caller: Caller, vote: Vote) -> tuple[Sequence[Event], tuple[bool, bool]]:
    """The answer: whether the vote counts, and whether it was blind."""
    latest = checks.find_thread(state.book, vote.proposal_id, caller.domain).latest
    blind = not latest.is_known_to(caller.id, caller.role)
    event = Voted(**vote.model_dump(), **stamp(caller, latest.proposed.domain), blind=blind)
    checks.check(state.book, event)
    counts, before = latest.counts(caller.id, vote.ctx), latest.counted.get(caller.id)
    if counts and before and before.verdict == vote.verdict:
        first = state.events([before.number])[before.number]
        return [], (
            True,
            isinstance(first, Voted) and first.blind,
        )  # a retry must not turn a blind vote into a seen one
    return [event], (counts, blind)


def resolve(state: State, caller: Caller, ruling: Ruling) -> tuple[Sequence[Event], None]:
    proposed = checks.find_thread(state.book, ruling.proposal_id, caller.domain).latest.proposed
    registered = Standing.of(state.book, state.file, proposed.domain, proposed.rule_id).registered
    signed = stamp(caller, proposed.domain)
    claim = Claimed(**signed, proposal_id=ruling.proposal_id, revision=ruling.revision)
    resolution = Resolved(**ruling.model_dump(), **signed, overrides=registered.digest() if registered else None)
    checks.check(state.book, claim)
    checks.check(_after(state.book, claim), resolution)
    return [claim, resolution], None


def record(state: State, caller: Caller, judgment: Judgment) -> tuple[Sequence[Event], tuple[Recorded, bool]]:
    """The answer: the event, and whether it is new."""
    event = Recorded(**judgment.model_dump() | stamp(caller, judgment.domain))
    if state.has(event):
        return [], (event, False)
    candidates = Standing.of(state.book, state.file, judgment.domain, judgment.rule).candidates()
    if not candidates:
        message = f"The domain {judgment.domain!r} has no rule {judgment.rule!r}. See taste_rules, or propose it."
        raise Refusal(404, "no_such_rule", message)
    checks.check_verdict(judgment.verdict, candidates)
    return [event], (event, True)


def _says(revision: Revision, proposal: Proposal) -> bool:
    """An arbiter may have ratified another candidate than the author's."""
    overruled = revision.ruling is not None and revision.ruling.verdict not in (None, proposal.selected)
    return revision.proposed.content_hash == proposal.digest() and not overruled


def _after(book: Book, claim: Claimed) -> Book:
    """A claim changes nothing else, so a shallow copy leaves `book` as it was."""
    claimed = copy(book)
    claimed.apply(claim.model_dump_json())
    return claimed
