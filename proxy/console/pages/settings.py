"""Reading and changing the settings."""

from collections.abc import Mapping

from starlette.responses import RedirectResponse, Response

from proxy.console.fields import FORMS, Form
from proxy.console.pages.trials import try_judge
from proxy.console.visit import Page, Visit
from proxy.errors import Refusal
from proxy.server.live_settings import KEYS, value_of
from proxy.settings.upstreams import PRESETS


async def show(visit: Visit) -> Page:
    await visit.services.live.refresh()  # another replica may have taken the change that leads here
    return _page(visit, saved=visit.query.get("saved"), dropped="dropped" in visit.query)


async def save(visit: Visit) -> Page | Response:
    visit.require(visit.viewer.is_admin, "an admin")
    name, action, live = visit.form.get("form", ""), visit.form.get("action"), visit.services.live
    if name not in FORMS:
        raise Refusal(400, "invalid_form", f"form must be one of {', '.join(FORMS)}.")
    keys = [key for key in KEYS if key in live.stored and f"remove:{key}" not in visit.form]
    try:
        if action == "reset":
            await live.reset([field.name for field in FORMS[name].fields])
        else:
            await live.update(_changes(visit, FORMS[name]))
    except Refusal as refusal:
        return _page(visit, refusal.status, refused=name, refusal=refusal)
    dropped = action != "reset" and any(key not in live.stored for key in keys)
    if action == "test":
        return _page(visit, saved=name, dropped=dropped, trial=await try_judge(visit))
    return RedirectResponse(f"/console/settings?saved={name}{'&dropped' if dropped else ''}#{name}", 303)


def _changes(visit: Visit, form: Form) -> Mapping[str, object]:
    """Only what this person edited, so that an old form does not undo another's change."""
    given, changes = visit.form, dict[str, object]()
    # A new key is for the address and model that this person saw, whatever they have become since.
    has_key = any(given.get(field.name) for field in form.fields if field.kind == "key")
    for field in form.fields:
        text, before = given.get(field.name, ""), given.get(f"was:{field.name}")
        if field.kind == "key" and not text and f"remove:{field.name}" in given:
            changes[field.name] = None
        elif before is None:
            changes |= {field.name: field.parse(text)} if text else {}
        elif text != before or (has_key and field.kind in ("address", "text")):
            changes[field.name] = field.parse(text)
    return changes


def _page(visit: Visit, status: int = 200, **news: object) -> Page:
    context = {"forms": FORMS, "presets": PRESETS, "value_of": value_of, "live": visit.services.live}
    return Page("settings", context | dict.fromkeys(("saved", "dropped", "refused", "refusal", "trial")) | news, status)
