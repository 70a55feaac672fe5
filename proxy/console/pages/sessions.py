"""The list of sessions."""

import msgspec

from proxy.console.visit import Page, Visit
from proxy.errors import Refusal
from proxy.metering import reports

PAGE = 50


async def show(visit: Visit) -> Page:
    given = {name: value.strip() for name, value in visit.query.items() if value.strip()}
    try:
        only = msgspec.convert(given, reports.SessionFilter, strict=False)
    except msgspec.ValidationError as error:
        raise Refusal(400, "invalid_query", f"This filter is not valid: {error}") from None
    scope, page = reports.Scope(caller=visit.viewer.confined_to or given.get("caller")), visit.number("page")
    found = await visit.services.database.read(
        lambda db: reports.list_sessions(db, scope, only, limit=PAGE, offset=page * PAGE)
    )
    filtered = only != reports.SessionFilter() or "caller" in given
    return Page("sessions", {"found": found, "only": only, "page": page, "filtered": filtered})
