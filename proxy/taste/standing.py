"""Where one rule stands, given its revisions and its entry in the team's file."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from proxy.taste.book import Book, Revision, Status, Thread
from proxy.taste.events import Wording
from proxy.taste.registry import Registered, Registrations
from proxy.taste.rules import Rule


@dataclass(slots=True)
class Standing:
    thread: Thread | None
    registered: Registered | None

    @classmethod
    def of(cls, book: Book, file: Registrations, domain: str, rule_id: str) -> "Standing":
        return cls(book.domains.get(domain, {}).get(rule_id), file.get(domain, {}).get(rule_id))

    def in_force(self) -> Revision | None:
        """None if the file's rule holds, or nothing does."""
        if self.thread is None:
            return None
        ratified = self.thread.ratified
        if self.registered and self.registered.ratified and self.registered.selected:
            # People stand behind both, so the later word wins: a ruling holds until the file's rule is edited.
            overridden = ratified and ratified.ruling and ratified.ruling.overrides == self.registered.digest()
            return ratified if overridden else None
        return ratified or self.thread.consensus

    def rule(self) -> Rule | None:
        if revision := self.in_force():
            proposed, ruling = revision.proposed, revision.ruling
            selected = (ruling and ruling.verdict) or proposed.selected
            return _rule(proposed, selected, proposed.revision, bool(ruling), "ruling" if ruling else "consensus")
        if entry := self.registered:
            return _rule(entry, entry.selected, 0, entry.ratified and entry.selected is not None, "file")
        return None

    def status(self, revision: Revision) -> Status:
        if revision.ruling:
            return "rejected" if revision.rejected else "effective"
        if revision.disputed:
            return "needs_arbitration"
        # A quorum against a ratified clause waits for a ruling.
        return "effective" if revision is self.in_force() else "pending_review"

    def candidates(self) -> set[str]:
        """What a judgment may say: the choices of the rule as it stands, and of an open revision."""
        rule = self.rule()
        is_open = self.thread and not self.thread.latest.rejected
        proposed = self.thread.latest.proposed.candidates if self.thread and is_open else ()
        return {*proposed, *(rule.candidates if rule else ())}


def standings(book: Book, file: Registrations, domain: str | None) -> Iterator[Standing]:
    """In a fixed order, so that every replica words a domain's rules alike."""
    for name in [domain] if domain else sorted(book.domains.keys() | file.keys()):
        threads, registered = book.domains.get(name, {}), file.get(name, {})
        for rule_id in sorted(threads.keys() | registered.keys()):
            yield Standing(threads.get(rule_id), registered.get(rule_id))


def _rule(
    wording: Wording,
    selected: str | None,
    revision: int,
    ratified: bool,
    source: Literal["file", "consensus", "ruling"],
) -> Rule:
    return Rule(
        domain=wording.domain,
        rule_id=wording.rule_id,
        clause=wording.clause,
        candidates=wording.candidates,
        selected=selected,
        revision=revision,
        effective=selected is not None,
        ratified=ratified,
        source=source,
    )
