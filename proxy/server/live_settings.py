"""The settings in force, which follow what the console stores, on every replica."""

from collections.abc import Mapping
from typing import Any

import structlog
from msgspec import json

from proxy.errors import SettingsError
from proxy.settings import Sources
from proxy.store.records import FOREVER, Records

RECORD = "settings:console"
log = structlog.get_logger()


class LiveSettings:
    def __init__(self, sources: Sources, records: Records) -> None:
        self.current = sources.settings()
        self.stored: Mapping[str, Any] = {}  # by dotted name
        self._sources = sources
        self._records = records

    async def refresh(self) -> None:
        stored = json.decode(await self._records.get(RECORD) or b"{}")
        if stored != self.stored:
            self.stored = stored
            try:
                self.current = self._sources.settings(stored)
            except SettingsError as error:
                log.warning("stored settings ignored", cause=error.message)

    async def update(self, changes: Mapping[str, Any]) -> None:
        """A value of None removes the stored one. Raises SettingsError, and then changes nothing."""
        await self.refresh()
        stored = {name: value for name, value in {**self.stored, **changes}.items() if value is not None}
        settings = self._sources.settings(stored)
        self._records.put(RECORD, json.encode(stored), FOREVER, session="\n")
        await self._records.flush()
        self.stored, self.current = stored, settings
