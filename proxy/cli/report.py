"""`effortgate report`. It reads the store itself, so it needs no running server, and it calls no API."""

import asyncio
import os
import re
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

import msgspec
from cyclopts import Parameter
from sqlalchemy import Connection

from proxy.cli.report_text import show_report, show_sessions
from proxy.cli.store import open_database
from proxy.errors import Refusal
from proxy.metering import reports
from proxy.metering.ledger import Ledger
from proxy.metering.reports import Dimension, ExportFormat, Scope
from proxy.settings import Settings, Sources
from proxy.store.database import Database
from proxy.store.records import Records

UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400}
MAX_LIMIT = 100_000
RIVALS = (
    ("last", "session", "all", "forget"),
    ("by", "export", "forget"),
    ("json", "export"),
    ("since", "forget"),
    ("caller", "forget"),
)


@Parameter(name="*", negative=(), show_default=False)
@dataclass(frozen=True, kw_only=True)
class Options:
    """What to report.

    Args:
        last: Report on the latest session.
        session: Report on this session. The start of its id is enough.
        all: Report on every call.
        since: Only from then on: 30m, 24h, 7d, 2w, or a date and time in UTC such as 2027-01-31T09:00.
        caller: Only this caller's calls.
        by: How to break the totals down. The default is by tier.
        limit: How many sessions, or suspect steps, to list. The default is 20.
        json: Print JSON.
        export: Print the calls themselves, one a line.
        forget: Delete all that is stored about the session with this whole id.
        config: The settings file.
    """

    last: bool = False
    session: str | None = None
    all: bool = False
    since: str | None = None
    caller: str | None = None
    by: Literal["tier", "model", "day", "caller", "session"] | None = None
    limit: int = 20
    json: bool = False
    export: ExportFormat | None = None
    forget: str | None = None
    config: Path | None = None


SESSION_LIST = Options()


def report(*, options: Options = SESSION_LIST) -> None:
    """Show tokens, cost, savings and verdicts. With no option, list the latest sessions."""
    _check(options)
    settings = Sources.read(options.config).settings()
    if options.forget is not None:
        asyncio.run(_forget(settings, options.forget, as_json=options.json))
        return
    try:
        asyncio.run(_answer(settings, options))
        sys.stdout.flush()
    except BrokenPipeError:  # `| head` has read enough; Python would complain again as it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


async def print_report(settings: Settings, scope: Scope | None = None, by: Dimension = "tier") -> None:
    """Prints what `report --all` would, spooled rows included."""
    async with _opened(settings) as (database, _):
        show_report(await database.read(lambda connection: reports.build_report(connection, scope or Scope(), by)))


def _check(options: Options) -> None:
    given = {name for name, value in vars(options).items() if value is not None and value is not False}
    for rivals in RIVALS:
        if len(both := [f"--{name}" for name in rivals if name in given]) > 1:
            raise Refusal(400, "invalid_option", f"{' and '.join(both)} cannot be used together.")
    if not 0 < options.limit <= MAX_LIMIT:
        raise Refusal(400, "invalid_option", f"--limit must be from 1 to {MAX_LIMIT}. --export has no limit.")
    if options.forget == "":
        raise Refusal(400, "invalid_option", "--forget needs a session's id.")


def _moment(text: str) -> float:
    if ago := re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?([smhdw])", text.strip()):
        return max(time.time() - float(ago[1]) * UNITS[ago[2]], 0)
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        forms = "a duration such as 30m, 24h, 7d or 2w, or a date such as 2027-01-31 or 2027-01-31T09:00"
        raise Refusal(400, "invalid_option", f"--since must be {forms}, not {text!r}.") from None
    return max(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp(), 0)


@asynccontextmanager
async def _opened(settings: Settings) -> AsyncIterator[tuple[Database, Ledger]]:
    with open_database(settings) as database:
        ledger = Ledger(database, settings.data_dir)
        await ledger.catch_up()
        yield database, ledger


async def _answer(settings: Settings, options: Options) -> None:
    scope = Scope(since=None if options.since is None else _moment(options.since), caller=options.caller)
    async with _opened(settings) as (database, _):
        database.run(lambda connection: _print(connection, _narrow(connection, scope, options), options))


def _narrow(connection: Connection, scope: Scope, options: Options) -> Scope:
    if options.session is not None:
        return reports.named_session(connection, scope, options.session)
    return reports.last_session(connection, scope) if options.last else scope


def _print(connection: Connection, scope: Scope, options: Options) -> None:
    wants_totals = options.all or options.last or options.session is not None or options.by
    if options.export:
        reports.export(reports.all_calls(connection, scope), options.export, sys.stdout)
    elif options.by == "session" or not wants_totals:
        page = reports.list_sessions(connection, scope, limit=options.limit)
        (_print_json if options.json else show_sessions)(page)
    else:
        whole = reports.build_report(connection, scope, options.by or "tier", options.limit)
        (_print_json if options.json else show_report)(whole)


async def _forget(settings: Settings, session: str, *, as_json: bool) -> None:
    async with _opened(settings) as (database, ledger):
        records = await Records(database).forget(session)
        calls = await ledger.forget(session)
    if not calls and not records:
        raise Refusal(404, "unknown_session", f"Nothing is stored about session {session!r}. Give its whole id.")
    if as_json:
        _print_json({"session": session, "calls": calls, "records": records})
    else:
        print(f"Forgot session {session!r}. Ledger rows: {calls:,}. Splices, checkpoints and texts: {records:,}.")


def _print_json(value: object) -> None:
    print(msgspec.json.format(msgspec.json.encode(value)).decode())
