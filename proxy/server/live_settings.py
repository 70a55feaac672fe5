"""The settings in force, which follow what the console stores, on every replica.

A key belongs to the addresses that it was given for. Whatever moves the judge or the scorer elsewhere, be it a new
URL, a model that routes to another upstream or an edit to the file, leaves the key behind.
"""

import asyncio
from collections.abc import Callable, Collection, Mapping
from operator import attrgetter
from typing import Any

import structlog
from msgspec import json
from sqlalchemy import Connection, select
from yarl import URL

from proxy.effort.scorers import scorer_endpoint
from proxy.errors import Refusal, SettingsError
from proxy.server.upstreams import Upstreams
from proxy.settings import Settings, Sources
from proxy.store.records import FOREVER, Records
from proxy.store.tables.records import records

Stored = dict[str, Any]  # by dotted name
RECORD = "settings:console"
JUDGE_KEY, SCORER_KEY = KEYS = ("verifier.api_key", "effort.scorer_api_key")
_EDITABLE = {
    "verifier": "enabled mode threshold max_rounds max_cost_per_task best_of "
    "base_url api_key model protocol effort concurrency cache",
    "effort": "enabled level floor ceiling shadow control_share scorer scorer_model scorer_base_url scorer_api_key",
    "badge": "mode link",
    "console": "keep_text",
}
EDITABLE = frozenset(f"{section}.{name}" for section, names in _EDITABLE.items() for name in names.split())
_READ = select(records.c.value).where(records.c.key == RECORD)
log = structlog.get_logger()


class LiveSettings:
    def __init__(self, sources: Sources, store: Records) -> None:
        self.current = self._beneath = sources.settings()
        self.stored: Stored = {}
        self.withheld: Collection[str] = ()  # keys from the file or environment that are meant for another address
        self.fault = ""  # why what is stored is not in force
        self._sources = sources
        self._database = store.database  # an update reads and writes in one transaction
        self._turn = asyncio.Lock()  # or a slow read could undo a newer update

    async def refresh(self) -> None:
        async with self._turn:
            self._adopt(await self._database.read(_read))

    async def update(self, changes: Mapping[str, Any]) -> None:
        """None unsets a setting, or removes a stored key. Raises a Refusal, and then changes nothing."""
        for name in changes:
            if name not in EDITABLE:
                raise SettingsError(f"Setting {name} cannot be changed while the server runs.")
            if self._sources.is_locked(name):
                raise SettingsError(f"Setting {name} is fixed by a flag or an environment variable.")
        await self._write(lambda stored: self._changed(stored, changes))

    async def reset(self, names: Collection[str]) -> None:
        """Goes back to the file's values, or the defaults."""
        await self._write(lambda stored: {name: value for name, value in stored.items() if name not in names})

    async def _write(self, change: Callable[[Stored], Stored]) -> None:
        def write(connection: Connection) -> Stored:
            self._database.lock(connection, RECORD)
            stored = self._sound(change(_read(connection)))
            row = {"key": RECORD, "session": "\n", "value": json.encode(stored), "expires_at": FOREVER}
            insert = self._database.insert(records).values(row)
            connection.execute(insert.on_conflict_do_update(index_elements=["key"], set_={"value": row["value"]}))
            return stored

        async with self._turn:
            self._adopt(await self._database.write(write))

    def _changed(self, stored: Stored, changes: Mapping[str, Any]) -> Stored:
        settings, stored = self._sources.settings(_values({**stored, **changes})), dict(stored)
        for name in changes:
            value = value_of(settings, name)
            if name in KEYS and value:
                stored |= {name: value.get_secret_value(), _origins(name): sorted(destinations(settings, name))}
            elif name in KEYS or value == value_of(self._beneath, name):
                stored.pop(name, None)
            else:
                stored[name] = value
        return stored

    def _sound(self, stored: Stored) -> Stored:
        """Validated, and without any key that would go to a new address."""
        kept = _values(stored)
        settings = self._sources.settings(kept)
        for key in KEYS:
            reached = destinations(settings, key)
            if key in kept and reached <= set(stored.get(_origins(key), ())):
                kept[_origins(key)] = stored.get(_origins(key), [])
            else:
                kept.pop(key, None)
        return kept

    def _adopt(self, stored: Stored) -> None:
        if stored == self.stored:
            return
        try:
            values, self.fault = _values(self._sound(stored)), ""
        except SettingsError as error:  # the file or the environment has changed since
            values, self.fault = {}, error.message
            log.warning("stored settings ignored", cause=error.message)
        settings = self._sources.settings(values)
        given = [key for key in KEYS if value_of(settings, key) and (key not in values or self._sources.is_locked(key))]
        self.withheld = [key for key in given if not destinations(settings, key) <= destinations(self._beneath, key)]
        for key in self.withheld:
            section, name = key.split(".")
            settings = settings.model_copy(update={section: getattr(settings, section).model_copy(update={name: None})})
        self.stored, self.current = stored, settings


def value_of(settings: Settings, name: str) -> Any:
    return attrgetter(name)(settings)


def destinations(settings: Settings, key: str) -> set[str]:
    """The origins that the judge's or the scorer's key is sent to."""
    judge = settings.verifier.model, settings.verifier.base_url
    model, url = judge if key == JUDGE_KEY else scorer_endpoint(settings.effort)[:2]
    try:
        if url:
            return {str(URL(url).origin())}
        upstreams = Upstreams(settings.upstreams)
        return {str(each.base.origin()) for each in (upstreams.route(model) if model else upstreams.all.values())}
    except ValueError:
        raise SettingsError(f"Setting {key.replace('api_key', 'base_url')}: the host name is not valid") from None
    except Refusal:  # no upstream takes the model
        return set()


def _read(connection: Connection) -> Stored:
    return json.decode(connection.scalar(_READ) or b"{}", type=Stored)


def _values(stored: Stored) -> Stored:
    return {name: value for name, value in stored.items() if name in EDITABLE}


def _origins(key: str) -> str:
    return f"{key} for"
