"""Which event may come next. Live calls and imports both pass through here."""

from collections.abc import Collection

from proxy.conversation.caller import KeyRole
from proxy.errors import Refusal
from proxy.taste.book import ARBITERS, Book, Revision, Thread
from proxy.taste.events import Claimed, Event, Proposed, Resolved, Shown, Voted, proposal_id_of
from proxy.taste.fields import MAX_RULES


def check(book: Book, event: Event) -> None:
    if book.claim and not isinstance(event, Resolved):
        raise Refusal(400, "broken_ruling", "The claim before this has no resolution.")
    match event.kind:
        case "proposal":
            _check_proposal(book, event)
        case "shown":
            _latest(book, event)
        case "vote":
            revision = _latest(book, event)
            _check_unruled(revision)
            check_verdict(event.verdict, revision.proposed.candidates)
        case "claim" | "resolution":
            _check_ruling(book, event)


def check_key(role: KeyRole | None) -> None:
    if role is None:
        message = (
            "Proposing, endorsing and resolving need an effortgate key, from `effortgate keys create`. "
            "A caller that only names itself may read and record."
        )
        raise Refusal(403, "key_required", message)


def check_arbiter(role: KeyRole | None) -> None:
    check_key(role)
    if role not in ARBITERS:
        raise Refusal(403, "arbiter_required", "Only an arbiter's or admin's key may resolve. This is an agent's.")


def check_verdict(verdict: str, candidates: Collection[str]) -> None:
    if verdict not in candidates:
        raise Refusal(
            400, "not_a_candidate", f"The verdict {verdict!r} is not a candidate. Use one of {sorted(candidates)}."
        )


def check_unfrozen(thread: Thread) -> None:
    if thread.latest.frozen:
        message = f"{_named(thread.latest)} is disputed, so the rule is frozen until an arbiter resolves it."
        raise Refusal(409, "rule_frozen", message)


def find_thread(book: Book, proposal_id: str, domain: str | None) -> Thread:
    """A proposal outside `domain` is answered like one that does not exist."""
    thread = book.threads.get(proposal_id)
    if thread is None or domain not in (None, thread.latest.proposed.domain):
        where = f" in the domain {domain!r}" if domain else ""
        raise Refusal(404, "no_such_proposal", f"There is no proposal {proposal_id!r}{where}.")
    return thread


def _check_proposal(book: Book, event: Proposed) -> None:
    check_key(event.role)
    if (event.proposal_id, event.content_hash) != (proposal_id_of(event.domain, event.rule_id), event.digest()):
        raise Refusal(400, "altered_proposal", "The proposal's id or content_hash does not match its text.")
    thread = book.threads.get(event.proposal_id)
    expected = len(thread.revisions) + 1 if thread else 1
    if event.revision != expected:
        message = f"The next revision of {event.rule_id!r} here is {expected}, not {event.revision}."
        raise Refusal(409, "histories_differ", message)
    if thread:
        check_unfrozen(thread)
    if not (thread and thread.is_live):
        others = book.domains.get(event.domain, {}).values()
        if sum(other.is_live for other in others) >= MAX_RULES:
            message = f"The domain {event.domain!r} has {MAX_RULES} rules in force or proposed, which is the limit."
            raise Refusal(409, "too_many_rules", f"{message} Revise one, or have an arbiter reject some.")


def _check_ruling(book: Book, event: Claimed | Resolved) -> None:
    check_arbiter(event.role)
    thread = find_thread(book, event.proposal_id, event.domain)
    if event.revision > len(thread.revisions):
        raise _stale(thread, event.revision)
    revision = thread.revisions[event.revision - 1]
    _check_unruled(revision)
    # A newer proposal must not put a rule that has a quorum beyond an arbiter's reach.
    if revision is not thread.latest and revision is not thread.consensus:
        raise _stale(thread, event.revision)
    if isinstance(event, Resolved):
        claim = book.claim
        if not claim or (claim.by, claim.proposal_id, claim.revision) != (event.by, event.proposal_id, event.revision):
            raise Refusal(400, "broken_ruling", "This resolution does not follow its claim.")
        if event.disposition == "accept" and event.verdict is not None:
            check_verdict(event.verdict, revision.proposed.candidates)


def _latest(book: Book, event: Shown | Voted) -> Revision:
    check_key(event.role)
    thread = find_thread(book, event.proposal_id, event.domain)
    if event.revision != len(thread.revisions):
        raise _stale(thread, event.revision)
    return thread.latest


def _check_unruled(revision: Revision) -> None:
    if revision.ruling:
        outcome = "rejected" if revision.rejected else "ratified"
        message = f"{_named(revision)} was already {outcome}, and a ruling is final. Propose a new revision."
        raise Refusal(409, "already_resolved", message)


def _stale(thread: Thread, asked: int) -> Refusal:
    return Refusal(409, "stale_revision", f"{_named(thread.latest)} is the latest, not {asked}. Review that one.")


def _named(revision: Revision) -> str:
    return f"Revision {revision.proposed.revision} of {revision.proposed.rule_id!r}"
