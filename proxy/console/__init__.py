"""The console: pages rendered on the server, which work without script and update live with it.

`signin` says who is looking, `site` puts every page behind the same checks and headers, and each module under `pages`
turns a visit into what its template shows. Nothing but this file and `signin` is imported before the first visit.
"""

import asyncio

from starlette.routing import BaseRoute, Route
from starlette.types import ASGIApp, Receive, Scope, Send

from proxy.console.signin import sign_in_link
from proxy.server.services import Services

__all__ = ["console_routes", "sign_in_link"]


def console_routes(services: Services) -> list[BaseRoute]:
    console = _LoadedOnFirstVisit(services)
    return [Route("/console", console), Route("/console/{rest:path}", console)]


class _LoadedOnFirstVisit:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._app: ASGIApp | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._app = self._app or await asyncio.to_thread(self._load)
        await self._app(scope, receive, send)

    def _load(self) -> ASGIApp:
        from proxy.console.app import console_app

        return console_app(self._services)
