"""What a caller may say, and the event that history keeps of it. An event's JSON is a stored format."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, AwareDatetime, ConfigDict, Field, TypeAdapter, model_validator

from proxy.conversation.caller import Caller, KeyRole
from proxy.settings.taste import Domain
from proxy.taste.fields import (
    Candidates,
    Clause,
    Line,
    Model,
    OptionalLine,
    Prose,
    RevisionNumber,
    RuleId,
    as_line,
    fingerprint,
)


class Wording(Model):
    """What a rule says, whether a file or an agent wrote it."""

    domain: Domain
    rule_id: RuleId
    clause: Clause
    candidates: Candidates
    selected: Line | None = None

    @model_validator(mode="after")
    def _check_choice(self) -> Self:
        if self.selected is not None and self.selected not in self.candidates:
            raise ValueError(f"selected must be one of the candidates: {list(self.candidates)}")
        return self

    def digest(self) -> str:
        return fingerprint(self.domain, self.rule_id, self.clause, self.candidates, self.selected)


class Proposal(Wording):
    selected: Line
    case: Line
    reason: Prose
    anchor: Prose
    model: Line


class Target(Model):
    proposal_id: Line
    revision: RevisionNumber


class Opinion(Model):
    case: Line = Field(description="The point that was judged, as an id from taste_case.")
    verdict: Line = Field(description="One of the rule's candidates, exactly.")
    anchor: Prose = Field(description="Where the evidence is, such as a file and line.")
    reason: Prose = Field(description="Why.")
    model: Line = Field(description="The model that judged.")
    ctx: OptionalLine | None = Field(None, description="Start it with `decision:` if you are following a decision.")


class Vote(Opinion, Target):
    pass


class Judgment(Opinion):
    domain: Domain
    rule: RuleId = Field(description="A rule_id from taste_rules.")


class Ruling(Target):
    disposition: Literal["accept", "reject"]
    verdict: Line | None = None  # the candidate that `accept` ratifies; the author's choice if None
    reason: Prose


def _in_utc(moment: datetime) -> datetime:
    return moment.astimezone(UTC)


class Stamp(Model):
    kind: str
    at: Annotated[AwareDatetime, AfterValidator(_in_utc)]
    domain: Domain
    by: Line
    name: OptionalLine
    role: KeyRole | None


class Proposed(Proposal, Stamp):
    kind: Literal["proposal"] = "proposal"
    proposal_id: Line
    revision: RevisionNumber
    content_hash: Line


class Shown(Target, Stamp):
    """The caller learnt a revision's choice, by proposing the very same."""

    kind: Literal["shown"] = "shown"


class Voted(Vote, Stamp):
    kind: Literal["vote"] = "vote"
    blind: bool  # false if the voter had been shown, or could see, the choice, reason, author, model or tally


class Claimed(Target, Stamp):
    kind: Literal["claim"] = "claim"


class Resolved(Ruling, Stamp):
    kind: Literal["resolution"] = "resolution"
    overrides: Line | None = None  # the digest of the file's rule at the time


class Recorded(Judgment, Stamp):
    kind: Literal["judgment"] = "judgment"


class Violated(Stamp):
    """The judge's reason may quote a conversation, so it is kept apart, under `detail`, and expires."""

    kind: Literal["violation"] = "violation"
    rule: RuleId
    model: OptionalLine
    detail: Line


INBOX = ("judgment", "violation")
Event = Proposed | Shown | Voted | Claimed | Resolved | Recorded | Violated
EVENT: TypeAdapter[Event] = TypeAdapter(
    Annotated[Event, Field(discriminator="kind")], config=ConfigDict(defer_build=True)
)


def stamp(caller: Caller, domain: str) -> dict[str, Any]:
    who = {"by": caller.id, "name": as_line(caller.name), "role": caller.role}
    return who | {"at": datetime.now(UTC), "domain": domain}


def event_id(event: Event) -> str:
    """An inbox entry is the same entry whenever it is sent. Other events are told apart by their time too."""
    return fingerprint(event.model_dump_json(exclude={"at"} if event.kind in INBOX else None))[:32]


def proposal_id_of(domain: str, rule_id: str) -> str:
    return f"p_{fingerprint(domain, rule_id)[:16]}"
