"""Signing in and out."""

from starlette.responses import RedirectResponse, Response

from proxy.console import signin
from proxy.console.visit import HOME, Page, Visit
from proxy.errors import Refusal


async def show(visit: Visit) -> Page | Response:
    if not (token := visit.query.get("token")):
        return Page("sign_in", {"refusal": None})
    try:
        return _welcome(visit, await signin.sign_in_by_link(visit.services, token), HOME)
    except Refusal:
        if visit.viewer.is_admin:  # the same person has clicked the link again
            return RedirectResponse(HOME, 303)
        raise


async def enter(visit: Visit) -> Response:
    cookie = await signin.sign_in_by_key(visit.services, visit.form.get("key", ""))
    return _welcome(visit, cookie, visit.after_sign_in)


async def leave(visit: Visit) -> Response:
    if "everyone" in visit.form:
        visit.require(visit.viewer.is_admin, "an admin")
        await visit.services.records.forget(signin.ALL_SIGN_INS)
    await signin.sign_out(visit.services, visit.cookie)
    response = RedirectResponse(HOME, 303)
    response.delete_cookie(visit.cookie_name, path=HOME)
    return response


def _welcome(visit: Visit, cookie: str, address: str) -> Response:
    """The cookie is Lax, so that a badge's link in another site's page arrives signed in."""
    response = RedirectResponse(address, 303)
    secure = visit.is_https or visit.request.headers.get("origin", "").startswith("https://")
    response.set_cookie(
        visit.cookie_name, cookie, signin.SIGN_IN_SECONDS, path=HOME, secure=secure, httponly=True, samesite="lax"
    )
    return response
