"""What every page has in common: who may ask, how a form is read, and the headers that it goes out with."""

import asyncio
import hmac
import zlib
from collections.abc import Awaitable, Callable
from pathlib import Path
from urllib.parse import parse_qsl

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from proxy.console.charts import spaced, stacked
from proxy.console.formats import FILTERS
from proxy.console.signin import viewer_with
from proxy.console.visit import Page, Visit
from proxy.effort.scorers.score import HIGH_FROM, MAX_FROM, tier_of
from proxy.errors import Refusal
from proxy.server.services import Services

Handler = Callable[[Visit], Awaitable[Page | Response]]
MAX_FORM_BYTES = 2**20  # a long prompt for the score box, percent-encoded
MAX_FORM_FIELDS = 100
FORM_SECONDS = 30
LANES = 2  # threads that pages may use at once; the database's and the loop's other threads stay free for traffic
STATIC = {"console.css": "text/css", "console.js": "text/javascript", "icon.svg": "image/svg+xml"}
HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-store",
}


class Site:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._lanes = asyncio.Semaphore(LANES)
        self._templates = Environment(
            loader=FileSystemLoader(Path(__file__).with_name("templates")),
            autoescape=True,
            undefined=StrictUndefined,
            auto_reload=False,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        self._templates.filters.update(FILTERS)
        self._templates.globals.update(
            version=zlib.crc32(b"".join(map(read_static, STATIC))),
            spaced=spaced,
            stacked=stacked,
            tier_of=tier_of,
            tier_marks=(HIGH_FROM / 100, MAX_FROM / 100),
        )

    def route(self, method: str, path: str, handler: Handler, *, for_anyone: bool = False) -> Route:
        async def endpoint(request: Request) -> Response:
            visit = Visit(self._services, request, self._lanes)
            try:
                await _admit(visit, for_anyone)
                answer = await handler(visit)
            except Refusal as refusal:
                answer = _refused(refusal)
            response = answer if isinstance(answer, Response) else await visit.compute(self._render, visit, answer)
            response.headers.update(HEADERS)
            return response

        return Route(f"/console{path}", endpoint, methods=[method])

    def _render(self, visit: Visit, page: Page) -> Response:
        template = self._templates.get_template(f"{page.template}.html")
        shared = {"visit": visit, "viewer": visit.viewer, "settings": self._services.settings}
        return HTMLResponse(template.render(shared | dict(page.context)), page.status)


def read_static(name: str) -> bytes:
    return (Path(__file__).with_name("static") / name).read_bytes()


def _refused(refusal: Refusal) -> Page:
    return Page("sign_in" if refusal.status == 401 else "refused", {"refusal": refusal}, refusal.status)


async def _admit(visit: Visit, for_anyone: bool) -> None:
    request = visit.request
    if any("\0" in text for text in (request.scope["path"], *visit.query.values())):
        raise Refusal(400, "invalid_query", "The address holds a NUL character.")
    visit.viewer = await viewer_with(visit.services, visit.cookie)
    if not for_anyone and visit.services.key_required and not visit.viewer.signed_in:
        raise Refusal(401, "sign_in", "")
    if request.method == "POST":
        _check_origin(visit)
        visit.form = await _read_form(request)
        if not for_anyone and not hmac.compare_digest(visit.form.get("csrf", "").encode(), visit.viewer.csrf.encode()):
            status = 403 if visit.viewer.signed_in else 401
            raise Refusal(status, "stale_form", "This form is from another sign-in. Nothing was changed.")


def _check_origin(visit: Visit) -> None:
    """Browsers name the site only over HTTPS and on loopback. Elsewhere they name the origin."""
    headers = visit.request.headers
    if site := headers.get("sec-fetch-site"):
        ours = site == "same-origin"
    else:
        ours = headers.get("origin") in (
            None,
            visit.origin,
            *(f"{s}://{headers.get('host')}" for s in ("http", "https")),
        )
    if not ours:
        raise Refusal(403, "foreign_origin", "This form was sent from another site. Nothing was changed.")


async def _read_form(request: Request) -> dict[str, str]:
    body = bytearray()
    try:
        async with asyncio.timeout(FORM_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > MAX_FORM_BYTES:
                    raise Refusal(413, "form_too_large", f"The form is over {MAX_FORM_BYTES:,} bytes.")
        pairs = parse_qsl(body.decode(), keep_blank_values=True, max_num_fields=MAX_FORM_FIELDS, errors="strict")
    except (TimeoutError, ClientDisconnect):
        raise Refusal(408, "form_stalled", "The form did not arrive in full.") from None
    except ValueError:
        raise Refusal(400, "invalid_form", f"The form is not UTF-8, or has over {MAX_FORM_FIELDS} fields.") from None
    # A value copied from a file or a web page may bring invisible characters with it.
    return {name: value.replace("\r\n", "\n").strip(" \t\r\n\xa0\ufeff\u200b") for name, value in pairs}
