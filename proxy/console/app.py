"""The console's addresses."""

from starlette.routing import Router
from starlette.types import ASGIApp

from proxy.server.services import Services


def console_app(services: Services) -> ASGIApp:
    return Router([])
