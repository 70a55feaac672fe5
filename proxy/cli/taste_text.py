"""The taste tools' results, as lines for a person."""

from collections.abc import Iterator
from typing import Any

Result = dict[str, Any]
SOURCES = {"file": "from the rules file", "consensus": "by consensus", "ruling": "by a ruling"}


def rules(result: Result) -> Iterator[str]:
    yield "Rules" if result["rules"] else "No rules."
    for rule in result["rules"]:
        standing = "open" if not rule["effective"] else "ratified" if rule["ratified"] else "not ratified"
        yield f"  {rule['domain']} / {rule['rule_id']} ({SOURCES[rule['source']]}, {standing})"
        yield f"    {rule['clause']} -> {rule['selected'] or ' | '.join(rule['candidates'])}"
    if result["proposals"]:
        yield "Proposals"
        yield from (f"  {_heading(proposal)}" for proposal in result["proposals"])


def proposals(result: Result) -> Iterator[str]:
    if not result["proposals"]:
        yield "No proposals."
    for proposal in result["proposals"]:
        yield from revision(proposal)


def revision(shown: Result) -> Iterator[str]:
    yield _heading(shown)
    yield f"  {shown['clause']}"
    yield f"  Candidates: {' | '.join(shown['candidates'])}"
    yield f"  Case: {shown['case']}"
    if "selected" in shown:
        yield _said(shown["author"], f"chose {shown['selected']}", shown["reason"])
        yield f"  {shown['supporters']} for, {shown['dissenters']} against"
    for vote in shown.get("votes", ()):
        notes = ("" if vote["blind"] else ", not blind") + ("" if vote["counted"] else ", not counted")
        yield _said(vote["name"], f"voted {vote['verdict']}{notes}", vote["reason"])
    if ruling := shown.get("ruling"):
        yield _said(
            ruling["name"], f"ruled {ruling['disposition']} {ruling['verdict'] or ''}".strip(), ruling["reason"]
        )


def queue(result: Result) -> Iterator[str]:
    if not (result["arbitrate"] or result["settle"]):
        yield "Nothing is waiting."
    for title, items in (("To arbitrate", result["arbitrate"]), ("To ratify", result["settle"])):
        if items:
            yield title
        for item in items:
            yield from (f"  {line}" for line in (_case(item) if item.get("kind") == "case" else revision(item)))
    if result["more_cases"]:
        yield f"And {result['more_cases']:,} more cases whose judgments disagree."


def outcome(result: Result) -> Iterator[str]:
    yield f"{result['proposal_id']} revision {result['revision']}: {result['status']}"
    if result.get("counted") is False:
        yield "This vote does not count: it is the author's, or follows a decision."


def recorded(result: Result) -> Iterator[str]:
    yield f"{'Already recorded' if result['duplicate'] else 'Recorded'} as {result['judgment_id']}."


def _case(case: Result) -> Iterator[str]:
    yield f"{case['domain']} / {case['rule_id']}: case {case['case']} was judged {' and '.join(case['verdicts'])}"
    for judgment in case.get("judgments", ()):
        name = judgment["name"] if judgment["has_key"] else f"{judgment['name']} (no key)".strip()
        yield _said(name, f"judged {judgment['verdict']}", judgment["reason"])


def _heading(shown: Result) -> str:
    status = f", {shown['status']}" if "status" in shown else ""
    return f"{shown['domain']} / {shown['rule_id']}: {shown['proposal_id']} revision {shown['revision']}{status}"


def _said(name: str, did: str, reason: str) -> str:
    """On one line, so that a reason cannot pass for another's vote."""
    return f"  {name} {did}: {' '.join(reason.split())}"
