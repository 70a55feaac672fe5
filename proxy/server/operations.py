"""Health checks and metrics."""

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from proxy.server.services import Services

OPEN_PATHS = ("/healthz", "/readyz")


def operation_routes(services: Services) -> list[Route]:
    async def healthz(request: Request) -> Response:
        return JSONResponse({"status": "ok"})

    async def readyz(request: Request) -> Response:
        """Ready while the database is down too: traffic flows then, and every replica would fail together."""
        status = "draining" if services.draining else "ok" if services.ledger.writable else "ledger_unwritable"
        database = "up" if services.database.available else "down"
        return JSONResponse({"status": status, "database": database}, 200 if status == "ok" else 503)

    async def metrics(request: Request) -> Response:
        if not on_metrics_port(services, request.scope["server"]):
            await services.identify(request.headers)
        body, media_type = services.metrics.render()
        return Response(body, headers={"content-type": media_type})

    return [Route("/healthz", healthz), Route("/readyz", readyz), Route("/metrics", metrics)]


def on_metrics_port(services: Services, server: tuple[str, int] | None) -> bool:
    return server is not None and server[1] == services.settings.metrics_port
