"""The state of every rule: a pure fold over events. It keeps an event's number in place of its long texts."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, Literal

from msgspec import Struct, json

from proxy.conversation.caller import KeyRole
from proxy.taste.events import Claimed, Proposed, Resolved

QUORUM = 2
DECISION = "decision:"
ARBITERS: tuple[KeyRole, ...] = ("arbiter", "admin")
Status = Literal["pending_review", "effective", "needs_arbitration", "rejected"]


class Gist(Struct, gc=False):
    """All that the fold needs of the kinds of event that make up most of history, without validating again."""

    kind: str
    domain: str
    by: str
    proposal_id: str = ""
    rule: str = ""
    case: str = ""
    verdict: Any = ""  # null in some rulings
    ctx: str | None = None


_GIST = json.Decoder(Gist)


class Said(Struct, gc=False):
    verdict: str
    number: int  # of the event


@dataclass(slots=True)
class Revision:
    proposed: Proposed
    counted: dict[str, Said] = field(default_factory=dict)  # each voter's last vote that counts
    votes: list[int] = field(default_factory=list)  # every vote
    shown_to: tuple[str, ...] = ()
    supporters: int = 0
    sealed: bool = True  # until a quorum or a ruling makes it public
    disputed: bool = False  # only a ruling ends a dispute
    ruling: Resolved | None = None

    @property
    def dissenters(self) -> int:
        return len(self.counted) - self.supporters

    @property
    def agreed(self) -> bool:
        return self.supporters >= QUORUM and not self.disputed and self.ruling is None

    @property
    def frozen(self) -> bool:
        return self.disputed and self.ruling is None

    @property
    def rejected(self) -> bool:
        return self.ruling is not None and self.ruling.disposition == "reject"

    def counts(self, voter: str, ctx: str | None) -> bool:
        return voter != self.proposed.by and not (ctx or "").lower().startswith(DECISION)

    def is_known_to(self, caller_id: str, role: KeyRole | None) -> bool:
        """Whether the caller may see its choice, reason, author, model and tally."""
        involved = caller_id == self.proposed.by or caller_id in self.counted or caller_id in self.shown_to
        return involved or not self.sealed or role in ARBITERS

    def add(self, vote: Gist, number: int) -> None:
        self.votes.append(number)
        if self.counts(vote.by, vote.ctx):
            if before := self.counted.get(vote.by):
                self.supporters -= before.verdict == self.proposed.selected
            self.counted[vote.by] = Said(vote.verdict, number)
            self.supporters += vote.verdict == self.proposed.selected
            self.disputed |= self.dissenters >= QUORUM
            self.sealed &= not (self.disputed or self.agreed)


@dataclass(slots=True)
class Thread:
    """The revisions of one rule."""

    revisions: list[Revision] = field(default_factory=list)
    ratified: Revision | None = None
    agreed_before: list[Revision] = field(default_factory=list)  # by consensus, before a newer revision came

    @property
    def latest(self) -> Revision:
        return self.revisions[-1]

    @property
    def consensus(self) -> Revision | None:
        """The newest revision that has a quorum and no ruling."""
        if self.latest.agreed:
            return self.latest
        return self.agreed_before[-1] if self.agreed_before else None

    @property
    def is_live(self) -> bool:
        return bool(self.ratified or self.consensus) or not self.latest.rejected

    def add(self, proposed: Proposed) -> None:
        if self.revisions and self.latest.agreed:
            self.agreed_before.append(self.latest)
        self.revisions.append(Revision(proposed))

    def rule(self, ruling: Resolved) -> None:
        revision = self.revisions[ruling.revision - 1]
        revision.ruling, revision.sealed = ruling, False
        if ruling.disposition == "accept":
            self.ratified, self.agreed_before = revision, []
        elif self.agreed_before and self.agreed_before[-1] is revision:
            self.agreed_before.pop()


@dataclass(slots=True)
class Cases:
    """The judgments under one rule since it was last ratified."""

    first: dict[str, Said] = field(default_factory=dict)
    split: dict[str, dict[str, int]] = field(default_factory=dict)  # for each verdict, its latest judgment

    def add(self, judgment: Gist, number: int) -> None:
        first = self.first.setdefault(judgment.case, Said(judgment.verdict, number))
        if first.verdict != judgment.verdict or judgment.case in self.split:
            self.split.setdefault(judgment.case, {first.verdict: first.number})[judgment.verdict] = number


class Book:
    def __init__(self) -> None:
        self.length = 0
        self.threads: dict[str, Thread] = {}  # by proposal id
        self.domains: dict[str, dict[str, Thread]] = {}  # by domain and rule id
        self.cases: defaultdict[tuple[str, str], Cases] = defaultdict(Cases)
        self.claim: Claimed | None = None  # only between the two events of a ruling

    def apply(self, body: str) -> None:
        """`body` is the JSON of an event that passed `checks.check` against this very state."""
        gist = _GIST.decode(body)
        self.length += 1
        self.claim = Claimed.model_validate_json(body) if gist.kind == "claim" else None
        match gist.kind:
            case "judgment":
                self.cases[gist.domain, gist.rule].add(gist, self.length)
            case "vote":
                self.threads[gist.proposal_id].latest.add(gist, self.length)
            case "shown":
                self.threads[gist.proposal_id].latest.shown_to += (gist.by,)
            case "proposal":
                proposed = Proposed.model_validate_json(body)
                thread = self.threads.setdefault(gist.proposal_id, Thread())
                self.domains.setdefault(gist.domain, {})[proposed.rule_id] = thread
                thread.add(proposed)
            case "resolution":
                thread, ruling = self.threads[gist.proposal_id], Resolved.model_validate_json(body)
                thread.rule(ruling)
                if ruling.disposition == "accept":
                    self.cases.pop((gist.domain, thread.latest.proposed.rule_id), None)
