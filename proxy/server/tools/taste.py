"""The five taste tools."""

from typing import TYPE_CHECKING, Any, Literal, TypeVar

import msgspec
from pydantic import Field, ValidationError

from proxy.conversation.caller import Caller
from proxy.errors import Refusal
from proxy.server.tools.tool import Tool
from proxy.settings.taste import Domain
from proxy.taste import Judgment, Proposal, Ruling, Vote, case_id
from proxy.taste.fields import Model, Prose, explain

if TYPE_CHECKING:
    from proxy.server.services import Services

M = TypeVar("M", bound=Model)


class Scope(Model):
    domain: Domain | None = Field(None, description="Leave it out for every domain that you may see.")


class Point(Model):
    object: Prose = Field(description="What is judged, such as a file, a function or a page.")
    position: Prose = Field(description="The point in it, such as its name or its error message.")


class Blind(Model):
    proposal_id: str = Field(max_length=200)


class Update(Model):
    """One flat object, since many clients cannot take a union as a tool's arguments. Each action checks its own."""

    action: Literal["propose", "list", "blind", "endorse", "resolve"]
    domain: str | None = Field(None, description="propose; optional for list.")
    rule_id: str | None = Field(None, description="propose: a short name. An existing one gets a new revision.")
    clause: str | None = Field(None, description="propose: the point to settle, without your choice. 500 characters.")
    candidates: list[str] | None = Field(None, description="propose: the 2 to 10 possible choices.")
    selected: str | None = Field(None, description="propose: your choice among the candidates.")
    proposal_id: str | None = Field(None, description="blind, endorse, resolve.")
    revision: int | None = Field(None, description="endorse, resolve: the revision that you reviewed.")
    case: str | None = Field(None, description="propose, endorse: an id from taste_case.")
    verdict: str | None = Field(None, description="endorse, resolve: one of the candidates, exactly.")
    disposition: Literal["accept", "reject"] | None = Field(None, description="resolve.")
    anchor: str | None = Field(None, description="propose, endorse: where the evidence is, such as a file and line.")
    reason: str | None = Field(None, description="propose, endorse, resolve: why.")
    model: str | None = Field(None, description="propose, endorse: the model that judged.")
    ctx: str | None = Field(None, description="endorse: start it with `decision:` if you are following a decision.")

    def as_(self, model: type[M]) -> M:
        try:
            return model.model_validate(self.model_dump(include=set(model.model_fields), exclude_none=True))
        except ValidationError as error:
            raise Refusal(400, "invalid_arguments", f"taste_update {self.action}: {explain(error)}") from None


async def _rules(services: "Services", caller: Caller, scope: Scope) -> dict[str, Any]:
    return _plain(await services.taste.rules(caller, scope.domain))


async def _case(_services: "Services", _caller: Caller, point: Point) -> dict[str, Any]:
    return {"case": case_id(point.object, point.position)}


async def _record(services: "Services", caller: Caller, judgment: Judgment) -> dict[str, Any]:
    judgment_id, is_new = await services.taste.record(caller, judgment)
    return {"judgment_id": judgment_id, "duplicate": not is_new}


async def _queue(services: "Services", caller: Caller, scope: Scope) -> dict[str, Any]:
    queue = await services.taste.queue(caller, scope.domain)
    disputes = [{"kind": "revision"} | _plain(dispute) for dispute in queue.disputes]
    cases = [{"kind": "case"} | _plain(case) for case in queue.cases]
    return _plain({"arbitrate": disputes + cases, "settle": queue.settle, "more_cases": queue.more_cases})


async def _update(services: "Services", caller: Caller, update: Update) -> dict[str, Any]:
    taste = services.taste
    match update.action:
        case "propose":
            return _plain(await taste.propose(caller, update.as_(Proposal)))
        case "list":
            return _plain({"proposals": await taste.proposals(caller, update.as_(Scope).domain)})
        case "blind":
            return _plain(await taste.blind(caller, update.as_(Blind).proposal_id))
        case "endorse":
            return _plain(await taste.endorse(caller, update.as_(Vote)))
        case "resolve":
            return _plain(await taste.resolve(caller, update.as_(Ruling)))


def _plain(view: object) -> dict[str, Any]:
    plain: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(view))
    return plain


TOOLS = [
    Tool(
        "taste_rules",
        "The team's rules on choices that no test settles, such as naming, tone and layout, and the status of each "
        "proposal. Follow the rules that are effective; `ratified` says that a person confirmed one.",
        Scope,
        _rules,
    ),
    Tool(
        "taste_case",
        "The id of a point to judge, the same for every agent that meets it. Spacing and letter case do not matter.",
        Point,
        _case,
    ),
    Tool(
        "taste_record",
        "Record how you judged one case under an existing rule. Safe to repeat. It is never a vote.",
        Judgment,
        _record,
    ),
    Tool(
        "taste_queue",
        "What waits for a person. `arbitrate`: disputed revisions, and cases whose judgments disagree. "
        "`settle`: revisions that have a quorum and no ruling.",
        Scope,
        _queue,
    ),
    Tool(
        "taste_update",
        "Change the rules. `propose` adds a revision, which two other agents must support before it takes effect. "
        "`list` shows the latest revisions. `blind` shows one without its author's choice: read it, judge for "
        "yourself, then `endorse` the candidate that you prefer, which is also how to dissent. `resolve` is an "
        "arbiter's ruling. Proposing, endorsing and resolving need an effortgate key.",
        Update,
        _update,
    ),
]
