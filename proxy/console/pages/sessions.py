"""The list of sessions."""

import msgspec

from proxy.console.visit import Page, Visit
from proxy.errors import Refusal
from proxy.metering import reports
from proxy.settings.effort import TIERS

PAGE = 50


async def show(visit: Visit) -> Page:
    given = {name: value.strip() for name, value in visit.query.items() if value.strip()}
    try:
        only = msgspec.convert(given, reports.SessionFilter, strict=False)
    except msgspec.ValidationError as error:
        raise Refusal(400, "invalid_query", f"This filter is not valid: {error}") from None
    caller, page = visit.viewer.confined_to or given.get("caller"), visit.number("page")
    scope = reports.Scope(caller=caller)
    found = await visit.read(lambda db: reports.list_sessions(db, scope, only, limit=PAGE, offset=page * PAGE))
    filtered = only != reports.SessionFilter() or "caller" in given
    context = {"found": found, "only": only, "caller": caller, "page": page, "filtered": filtered, "tiers": TIERS}
    return Page("sessions", context)
