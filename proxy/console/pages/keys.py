"""Effortgate's keys, and what each has spent."""

import time

from starlette.responses import RedirectResponse, Response

from proxy.access import KeySpec
from proxy.console.visit import Page, Visit
from proxy.errors import Refusal
from proxy.metering import reports
from proxy.metering.measures import DAY


async def show(visit: Visit) -> Page:
    visit.require(visit.viewer.signed_in, "a sign-in")
    return await _page(visit)


async def create(visit: Visit) -> Page:
    visit.require(visit.viewer.is_admin, "an admin")
    try:
        spec = KeySpec.parse({name: visit.form.get(name) or None for name in KeySpec.model_fields})
        key, secret = await visit.services.access.create_key(spec)
    except Refusal as refusal:
        return await _page(visit, refusal=refusal)
    return await _page(visit, made=(key.name, secret))


async def revoke(visit: Visit) -> Response:
    visit.require(visit.viewer.is_admin, "an admin")
    await visit.services.access.revoke_key(visit.form.get("id", ""))
    return RedirectResponse("/console/keys", 303)


async def _page(visit: Visit, made: tuple[str, str] | None = None, refusal: Refusal | None = None) -> Page:
    services, own = visit.services, visit.viewer.confined_to
    keys = [key for key in await services.access.list_keys() if own in (None, key.id)]
    month = reports.Scope(since=(time.time() // DAY - 29) * DAY, caller=own)
    groups = await visit.read(lambda db: reports.grouped(db, month, "caller"))
    context = {
        "keys": sorted(keys, key=lambda key: key.revoked_at is not None),
        "used": {group.name: group.totals for group in groups},
        "made": made,
        "refusal": refusal,
        "typed": visit.form if refusal else {},
    }
    return Page("keys", context, refusal.status if refusal else 200)
