"""`effortgate keys`. It works on the store itself, so it needs no running server and no key."""

import asyncio
import sys
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec
from cyclopts import App, Parameter
from rich.console import Console
from rich.table import Table

from proxy.access import Access, Key, KeySpec, Period
from proxy.cli.store import open_database
from proxy.conversation.caller import KeyRole
from proxy.settings import Sources
from proxy.store.database import Database
from proxy.store.records import Records

T = TypeVar("T")
keys = App(name="keys", help="Create, list and revoke effortgate keys.", default_parameter=Parameter(negative=()))


@keys.command
def create(
    name: str,
    *,
    role: KeyRole = "agent",
    domain: str | None = None,
    models: Annotated[list[str] | None, Parameter(name=["--models", "--model"])] = None,
    rate: int | None = None,
    budget: float | None = None,
    period: Period = "month",
    config: Path | None = None,
    json: bool = False,
) -> None:
    """Make a key and print it, once.

    Args:
        name: Who or what will hold it.
        role: An agent proposes and votes, an arbiter also settles disputes, an admin also runs the server.
        domain: The only taste domain that it may use.
        models: The models that it may call, as names or patterns. Repeat it, or separate them with commas.
        rate: Requests a minute.
        budget: US dollars a period.
        period: The budget's period, in UTC.
        config: The settings file.
        json: Print JSON.
    """
    patterns = ",".join(models).split(",") if models else None
    limits = {"models": patterns, "rate": rate, "budget": budget, "period": period}
    spec = KeySpec.parse({"name": name, "role": role, "domain": domain} | limits)
    key, secret = _with_access(config, lambda access: access.create_key(spec))
    if json:
        _print_json({"key": secret} | msgspec.to_builtins(key))
    else:
        print(f"Made the {key.role} key {key.name} ({key.id}). It will not be shown again.", file=sys.stderr)
        print(secret)


@keys.command(name="list")
def list_keys(*, config: Path | None = None, json: bool = False) -> None:
    """Show every key, with its limits and what it has spent.

    Args:
        config: The settings file.
        json: Print JSON.
    """
    found = _with_access(config, Access.list_keys)
    if json:
        _print_json({"keys": found})
    elif not found:
        print("There are no keys. Make one with: effortgate keys create NAME")
    else:
        table = Table("Name", "Id", "Role", "Limits", "Status", box=None, pad_edge=False)
        for column in table.columns:
            column.overflow = "fold"
        for key in found:
            status = f"revoked {_day(key.revoked_at)}" if key.revoked_at else "active"
            table.add_row(key.name, key.id, key.role, _limits(key), status)
        Console(markup=False, emoji=False, highlight=False).print(table)


@keys.command
def revoke(name: str, *, config: Path | None = None, json: bool = False) -> None:
    """End a key. Running servers refuse it within two seconds.

    Args:
        name: The key's name or id.
        config: The settings file.
        json: Print JSON.
    """
    key = _with_access(config, lambda access: access.revoke_key(name))
    if json:
        _print_json(key)
    else:
        print(f"Revoked {key.name} ({key.id}).")


def _with_access(config: Path | None, work: Callable[[Access], Awaitable[T]]) -> T:
    settings = Sources.read(config).settings()

    async def run(database: Database) -> T:
        access = await Access.open(database, Records(database), settings)
        try:
            return await work(access)
        finally:
            await access.close()

    with open_database(settings) as database:
        return asyncio.run(run(database))


def _limits(key: Key) -> str:
    limits = [
        key.domain and f"domain {key.domain}",
        ", ".join(key.models),
        key.rate and f"{key.rate} a minute",
        key.budget is not None and f"${key.spent:.2f} of ${key.budget:.2f} this {key.period}",
    ]
    return "\n".join(limit for limit in limits if isinstance(limit, str) and limit) or "none"


def _day(at: float) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(at))


def _print_json(value: object) -> None:
    print(msgspec.json.format(msgspec.json.encode(value)).decode())
