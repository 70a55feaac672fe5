"""`effortgate run`: one agent behind a proxy that lives as long as it does."""

import asyncio
import os
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Annotated

import uvloop
from cyclopts import Parameter
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from proxy.cli.launch import Target, launch_for
from proxy.cli.report_text import show_report
from proxy.console import console_routes
from proxy.errors import Refusal, SettingsError
from proxy.metering import reports
from proxy.server.app import create_app
from proxy.server.embedded import serving
from proxy.server.logs import configure_logs
from proxy.server.services import Services
from proxy.settings import Sources
from proxy.settings.upstreams import PRESETS

NO_CALLS = (
    "effortgate: no model call came through the proxy. If the agent did reach a model, it used another of its "
    "providers: name that one with --redirect."
)


def run(
    *command: Annotated[str, Parameter(allow_leading_hyphen=True)],
    upstream: str | None = None,
    provider: str | None = None,
    redirect: str | None = None,
    config: Path | None = None,
) -> None:
    """Run one agent through a proxy of its own, then print the report on standard error.

    For example: effortgate run --upstream anthropic -- claude

    Args:
        command: The agent and its arguments, after `--`. claude, codex, opencode, pi, qwen and dsh are known; any
            other program gets OPENAI_BASE_URL or ANTHROPIC_BASE_URL.
        upstream: The provider's base URL (…/v1), or a preset, as for `serve`.
        provider: Whose rules and prices apply, where the URL does not tell.
        redirect: The provider in the agent's own configuration to send through the proxy. By default, the upstream's.
        config: A TOML file of settings.
    """
    if not command:
        raise Refusal(400, "no_command", "Name the agent after `--`: effortgate run --upstream anthropic -- claude")
    if not shutil.which(command[0]):
        raise Refusal(400, "no_command", f"Cannot find the program {command[0]!r}.")
    flags = {"upstreams.default.url": upstream, "upstreams.default.provider": provider, "host": "127.0.0.1"}
    sources = Sources.read(config, flags)
    if not sources.settings().upstreams:
        raise SettingsError(f"Name an upstream: --upstream URL, or one of the presets {', '.join(PRESETS)}.")
    configure_logs("error")  # the terminal is the agent's
    sys.exit(uvloop.run(_run(sources, command, redirect)))


class _NotingSessions:
    """Other proxies may share the ledger, so this one notes which sessions are its own."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self.sessions: set[str] = set()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def noting(message: Message) -> None:
            if session := dict(message.get("headers", ())).get(b"x-effortgate-session"):
                self.sessions.add(session.decode())
            await send(message)

        await self._app(scope, receive, noting)


async def _run(sources: Sources, command: Sequence[str], redirect: str | None) -> int:
    started = time.time()
    async with Services.open(sources) as services:
        app = _NotingSessions(create_app(services, console_routes(services)))
        with tempfile.TemporaryDirectory(prefix="effortgate-") as scratch:
            async with serving(app) as origin:
                preset = services.upstreams.all.get("default", next(iter(services.upstreams.all.values()))).provider
                launch = launch_for(command[0], Target(f"{origin}/auto", Path(scratch), preset, redirect))
                services.load_prices()
                status = await _wait_for([command[0], *launch.arguments, *command[1:]], launch.environment)
        with redirect_stdout(sys.stderr):  # standard output may be a pipe that expects the agent's alone
            await _report(services, started, app.sessions)
    return status


async def _wait_for(command: Sequence[str], changes: Mapping[str, str]) -> int:
    direct = ",".join(filter(None, (os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), "127.0.0.1")))
    environment = {**os.environ, "no_proxy": direct, "NO_PROXY": direct, **changes}
    try:
        agent = await asyncio.create_subprocess_exec(*command, env=environment)
    except OSError as error:
        raise Refusal(400, "no_command", f"Cannot start {command[0]!r}: {error.strerror}.") from None

    def pass_on(number: int) -> None:
        with suppress(ProcessLookupError):
            agent.send_signal(number)

    loop = asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGINT, lambda: None)  # the terminal sends it to the agent too, which may go on
    for number in (signal.SIGTERM, signal.SIGHUP):
        loop.add_signal_handler(number, pass_on, number)
    status = await agent.wait()
    return status if status >= 0 else 128 - status


async def _report(services: Services, since: float, sessions: set[str]) -> None:
    if not sessions:
        print(NO_CALLS)
        return
    await services.ledger.flush()
    whole = reports.Scope(since=since)
    alone = await services.database.read(lambda connection: reports.count_sessions(connection, whole)) <= len(sessions)
    scopes = [whole] if alone else [reports.Scope(since=since, session=session) for session in sorted(sessions)]
    print()
    for report in await services.database.read(lambda db: [reports.build_report(db, scope) for scope in scopes]):
        show_report(report)
