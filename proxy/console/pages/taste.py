"""Taste: the queue for arbiters, the rules and the inbox. `Taste` itself decides what each viewer is shown."""

from pydantic import ValidationError
from starlette.responses import RedirectResponse, Response

from proxy.console.formats import segment
from proxy.console.visit import Page, Visit
from proxy.errors import Refusal
from proxy.taste import Ruling
from proxy.taste.fields import explain

INBOX_PAGE = 50
QUEUE_PAGE = 10  # of each kind; a revision may have hundreds of votes


async def show(visit: Visit, refusal: Refusal | None = None) -> Page:
    taste, caller, domain = visit.services.taste, visit.viewer.caller, visit.query.get("domain")
    queue, rules = await taste.queue(caller, domain), await taste.rules(caller, domain)
    standing = {(rule.domain, rule.rule_id): rule for rule in rules.rules}
    proposed = {(each.domain, each.rule_id): each for each in rules.proposals}
    context = {
        "queue": queue,
        "shown": QUEUE_PAGE,
        "rules": [(*name, standing.get(name), proposed.get(name)) for name in sorted(standing | proposed)],
        "warning": rules.warning,
        "refusal": refusal,
    }
    return Page("taste", context, refusal.status if refusal else 200)


async def rule(visit: Visit) -> Page | Response:
    visit.require(visit.viewer.may_rule, "an arbiter or an admin")
    given = {name: value for name in Ruling.model_fields if (value := visit.form.get(name))}
    if given.get("disposition") != "accept":
        given.pop("verdict", None)
    try:
        outcome = await visit.services.taste.resolve(visit.viewer.caller, Ruling.model_validate(given))
    except ValidationError as error:
        return await show(visit, Refusal(400, "invalid_ruling", explain(error)))
    except Refusal as refusal:
        return await show(visit, refusal)
    return RedirectResponse(f"/console/taste/rules/{segment(outcome.proposal_id)}?ruled={outcome.revision}", 303)


async def revisions(visit: Visit) -> Page:
    found = await visit.services.taste.revisions(visit.viewer.caller, visit.request.path_params["proposal"])
    return Page("taste_rule", {"revisions": found, "ruled": visit.number("ruled")})


async def inbox(visit: Visit) -> Page:
    visit.require(visit.viewer.signed_in, "a sign-in")
    domain, before = visit.query.get("domain"), visit.number("before") or None
    entries = await visit.services.taste.inbox(visit.viewer.caller, domain, INBOX_PAGE + 1, before)
    return Page("taste_inbox", {"entries": entries[:INBOX_PAGE], "more": len(entries) > INBOX_PAGE})
