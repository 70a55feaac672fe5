"""`effortgate taste`: the five tools, with each action of `taste_update` as a command, and export and import."""

import sys
from collections.abc import Callable, Iterable
from json import dumps
from typing import Annotated, Any, Literal

from cyclopts import App, Parameter

from proxy.cli import taste_text as text
from proxy.cli.toolcall import HERE, Target, call_tool

taste = App(
    name="taste",
    help="Read, propose and vote on shared rules. Proposing, voting and ruling need a key in EFFORTGATE_KEY.",
    default_parameter=Parameter(negative=()),
)

Json = Annotated[bool, Parameter(help="Print JSON.")]
Scope = Annotated[str | None, Parameter(help="Only this domain.")]
Case = Annotated[str, Parameter(help="The point that was judged, from `effortgate taste case`.")]
Verdict = Annotated[str, Parameter(help="One of the candidates.")]
Anchor = Annotated[str, Parameter(help="Where the evidence is, such as a file and line.")]
Reason = Annotated[str, Parameter(help="Why.")]
ModelName = Annotated[str, Parameter(help="The model that judged.")]
Context = Annotated[str | None, Parameter(help="Start it with decision: if this only follows a decision.")]


@taste.command
def rules(domain: Scope = None, *, json: Json = False, target: Target = HERE) -> None:
    """Show the rules, and the status of each proposal."""
    _show(call_tool(target, "taste_rules", {"domain": domain}), json, text.rules)


@taste.command
def case(object: str, position: str, *, json: Json = False, target: Target = HERE) -> None:
    """Print the id of a point to judge.

    Args:
        object: What is judged, such as a file or a page.
        position: The point in it, such as its name.
    """
    _show(call_tool(target, "taste_case", {"object": object, "position": position}), json, lambda it: [it["case"]])


@taste.command
def record(
    domain: str,
    rule: str,
    *,
    case: Case,
    verdict: Verdict,
    anchor: Anchor,
    reason: Reason,
    model: ModelName,
    ctx: Context = None,
    json: Json = False,
    target: Target = HERE,
) -> None:
    """Record how one case was judged under a rule. It is never a vote."""
    opinion = {"case": case, "verdict": verdict, "anchor": anchor, "reason": reason, "model": model, "ctx": ctx}
    _show(call_tool(target, "taste_record", {"domain": domain, "rule": rule} | opinion), json, text.recorded)


@taste.command
def queue(domain: Scope = None, *, json: Json = False, target: Target = HERE) -> None:
    """Show what waits for an arbiter."""
    _show(call_tool(target, "taste_queue", {"domain": domain}), json, text.queue)


@taste.command
def propose(
    domain: str,
    rule_id: str,
    *,
    clause: str,
    candidates: Annotated[list[str], Parameter(name=["--candidate", "--candidates"], consume_multiple=True)],
    selected: Verdict,
    case: Case,
    anchor: Anchor,
    reason: Reason,
    model: ModelName,
    json: Json = False,
    target: Target = HERE,
) -> None:
    """Propose a rule, or a new revision of one.

    Args:
        clause: The point to settle, without your choice.
        candidates: The possible choices, two or more.
    """
    wording = {"domain": domain, "rule_id": rule_id, "clause": clause, "candidates": candidates, "selected": selected}
    evidence = {"case": case, "anchor": anchor, "reason": reason, "model": model}
    _show(_update(target, "propose", **wording, **evidence), json, text.outcome)


@taste.command(name="list")
def list_proposals(domain: Scope = None, *, json: Json = False, target: Target = HERE) -> None:
    """Show the latest revision of each rule."""
    _show(_update(target, "list", domain=domain), json, text.proposals)


@taste.command
def blind(proposal_id: str, *, json: Json = False, target: Target = HERE) -> None:
    """Show a revision without its author's choice, to review it."""
    _show(_update(target, "blind", proposal_id=proposal_id), json, text.revision)


@taste.command
def endorse(
    proposal_id: str,
    revision: int,
    *,
    verdict: Verdict,
    case: Case,
    anchor: Anchor,
    reason: Reason,
    model: ModelName,
    ctx: Context = None,
    json: Json = False,
    target: Target = HERE,
) -> None:
    """Vote for a candidate, which is also how to dissent."""
    opinion = {"case": case, "verdict": verdict, "anchor": anchor, "reason": reason, "model": model, "ctx": ctx}
    _show(_update(target, "endorse", proposal_id=proposal_id, revision=revision, **opinion), json, text.outcome)


@taste.command
def resolve(
    proposal_id: str,
    revision: int,
    disposition: Literal["accept", "reject"],
    *,
    reason: Reason,
    verdict: Annotated[str | None, Parameter(help="The candidate to ratify, if not the author's choice.")] = None,
    json: Json = False,
    target: Target = HERE,
) -> None:
    """Ratify or end a revision. Needs an arbiter's key."""
    ruling = {"disposition": disposition, "verdict": verdict, "reason": reason}
    _show(_update(target, "resolve", proposal_id=proposal_id, revision=revision, **ruling), json, text.outcome)


taste.command("proxy.cli.taste_history:export_history", name="export", help="Write the history as JSON Lines.")
taste.command("proxy.cli.taste_history:import_history", name="import", help="Add the events of an export.")


def _update(target: Target, action: str, **arguments: object) -> dict[str, Any]:
    return call_tool(target, "taste_update", {"action": action} | arguments)


def _show(result: dict[str, Any], json: bool, lines: Callable[[dict[str, Any]], Iterable[str]]) -> None:
    if warning := result.get("warning"):
        print(f"effortgate: {warning}", file=sys.stderr)
    print(dumps(result, indent=2, ensure_ascii=False) if json else "\n".join(lines(result)))
