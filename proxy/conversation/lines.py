"""Keeps lines, and the items that their splices put back.

A line never changes once its reply is out, and is stored before that, so what one process has looked up stays true
whichever replica wrote it. When the store is down a lookup finds nothing: that costs a cache miss, never the request.
"""

import time
from collections.abc import Sequence
from contextlib import suppress
from hashlib import blake2b

from cachetools import LRUCache
from msgspec import Raw, json, msgpack

from proxy.conversation.history import History
from proxy.conversation.line import Line
from proxy.errors import StoreUnavailable
from proxy.store.records import DAY, Records

CACHED_LINES = 10_000
CACHED_ITEM_BYTES = 32 * 2**20
_decode_line = msgpack.Decoder(Line).decode
_decode_items = json.Decoder(list[Raw]).decode


class Lines:
    def __init__(self, records: Records) -> None:
        self._records = records
        # By the anchor of a history's last reply: the newest line in that history, or None.
        self._newest: dict[str, Line | None] = {}
        self._older: dict[str, Line | None] = {}
        self._items: LRUCache[str, bytes] = LRUCache(CACHED_ITEM_BYTES, getsizeof=len)

    async def find(self, history: History) -> Line | None:
        size = history.answered_size()
        if not size:
            return None
        anchor = history.anchor(size)
        for cache in (self._newest, self._older):
            if anchor in cache:
                return cache[anchor]
        try:
            line = await self._newest_of([anchor]) or await self._newest_of(list(history.anchors())[:-1])
        except StoreUnavailable:
            return next(filter(None, map(self._cached, reversed(list(history.anchors())))), None)
        self._remember(anchor, line)
        return line

    async def find_kept(self, alias: str) -> Line | None:
        """For a history that the provider keeps. Never cached: a conversation's name outlives its lines."""
        with suppress(StoreUnavailable):
            return await self._newest_of([alias])
        return None

    def put(self, anchor: str, line: Line, days: int) -> None:
        self._remember(anchor, line)
        # A day to spare, since lifetimes are extended at most once a day.
        self._records.put(f"line:{anchor}", msgpack.encode(line), (days + 1) * DAY, line.session)

    def put_items(self, items: Sequence[Raw], caller_id: str, session: str, days: int) -> str:
        value = json.encode(items)
        key = "splice:" + blake2b(f"{caller_id}\n{session}\n".encode() + value, digest_size=16).hexdigest()
        self._records.put(key, value, (days + 1) * DAY, session)
        self._cache_items(key, value)
        return key

    async def items(self, line: Line, days: int) -> dict[str, list[Raw]]:
        """The stored items of a line's splices, by key. Lost ones are left out."""
        keys = [splice.value for splice in line.splices if splice.kind != "marker"]
        found = {key: self._items[key] for key in keys if key in self._items}
        with suppress(StoreUnavailable):
            for key, value in (await self._records.get_many(set(keys) - set(found))).items():
                found[key] = value
                self._cache_items(key, value)
            if keys and time.time() - line.renewed_at > DAY:
                await self._records.extend(keys, (days + 1) * DAY)
                line.renewed_at = time.time()
        return {key: _decode_items(value) for key, value in found.items()}

    async def can_store(self) -> bool:
        """Asked before a splice is made, by a real write."""
        self._records.put("probe:lines", b"", 0)
        return await self.flush()

    async def flush(self) -> bool:
        try:
            await self._records.flush()
        except StoreUnavailable:
            return False
        return True

    async def _newest_of(self, anchors: Sequence[str]) -> Line | None:
        found = await self._records.get_many([f"line:{anchor}" for anchor in anchors])
        values = (found.get(f"line:{anchor}") for anchor in reversed(anchors))
        return next((_decode_line(value) for value in values if value), None)

    def _cached(self, anchor: str) -> Line | None:
        return self._newest.get(anchor) or self._older.get(anchor)

    def _remember(self, anchor: str, line: Line | None) -> None:
        if len(self._newest) >= CACHED_LINES // 2:
            self._newest, self._older = {}, self._newest
        self._newest[anchor] = line

    def _cache_items(self, key: str, value: bytes) -> None:
        if len(value) < CACHED_ITEM_BYTES // 8:
            self._items[key] = value
