"""The console's addresses."""

from starlette.responses import Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp

from proxy.console.pages import door, keys, overview, sessions, settings, taste, timeline, trials
from proxy.console.site import STATIC, Site, read_static
from proxy.console.visit import Page, Visit
from proxy.errors import Refusal
from proxy.server.services import Services


def console_app(services: Services) -> ASGIApp:
    site, front = Site(services), overview.Overview()
    return Router(
        [
            site.route("GET", "", front.show),
            site.route("GET", "/", front.show),
            site.route("GET", "/sessions", sessions.show),
            site.route("GET", "/sessions/{session:path}", timeline.show),
            site.route("GET", "/taste", taste.show),
            site.route("POST", "/taste", taste.rule),
            site.route("GET", "/taste/inbox", taste.inbox),
            site.route("GET", "/taste/rules/{proposal:path}", taste.revisions),
            site.route("GET", "/keys", keys.show),
            site.route("POST", "/keys", keys.create),
            site.route("POST", "/keys/revoke", keys.revoke),
            site.route("GET", "/settings", settings.show),
            site.route("POST", "/settings", settings.save),
            site.route("GET", "/models", trials.list_models),
            site.route("POST", "/score", trials.score),
            site.route("GET", "/sign-in", door.show, for_anyone=True),
            site.route("POST", "/sign-in", door.enter, for_anyone=True),
            site.route("POST", "/sign-out", door.leave),
            *(_static(name, media_type) for name, media_type in STATIC.items()),
            site.route("GET", "/{rest:path}", _not_found),
        ]
    )


def _static(name: str, media_type: str) -> Route:
    """Pages name each file with a hash of them all, so a browser may keep it."""
    headers = {"cache-control": "max-age=31536000, immutable", "x-content-type-options": "nosniff"}
    return Route(f"/console/static/{name}", Response(read_static(name), headers=headers, media_type=media_type))


async def _not_found(visit: Visit) -> Page:
    raise Refusal(404, "not_found", "The console has no such page.")
