"""Judgments that agents recorded and violations that the gate found."""

from datetime import datetime
from typing import Literal

import msgspec
from sqlalchemy import select

from proxy.conversation.caller import Caller
from proxy.store.database import Database
from proxy.store.records import Records
from proxy.store.tables.taste import taste_events as table
from proxy.taste.book import ARBITERS
from proxy.taste.events import EVENT, INBOX

MAX_REASON = 2000


class Entry(msgspec.Struct, kw_only=True, omit_defaults=True):
    number: int  # pass the last one as `before` to get the next page
    kind: Literal["judgment", "violation"]
    at: datetime
    domain: str
    rule: str
    by: str
    name: str
    role: str | None  # None: the name is the caller's own claim
    model: str
    case: str | None = None
    verdict: str | None = None
    anchor: str | None = None
    ctx: str | None = None
    reason: str | None = None  # of a violation: for its owner and admins, until it expires
    session: str | None = None  # likewise


class Inbox:
    def __init__(self, database: Database, records: Records) -> None:
        self._database = database
        self._records = records

    async def keep_detail(self, detail: str, session: str, reason: str, seconds: float) -> None:
        self._records.put(_record(detail), msgspec.json.encode([session, reason[:MAX_REASON]]), seconds, session)
        await self._records.flush()

    async def page(self, caller: Caller, domain: str | None, limit: int, before: int | None) -> list[Entry]:
        query = select(table.c.number, table.c.body).where(table.c.kind.in_(INBOX))
        if domain:
            query = query.where(table.c.domain == domain)
        if before is not None:
            query = query.where(table.c.number < before)
        if caller.role not in ARBITERS:
            query = query.where(table.c.caller == caller.id)
        query = query.order_by(table.c.number.desc()).limit(limit)
        rows = await self._database.read(lambda connection: connection.execute(query).all())
        events = [EVENT.validate_json(body).model_dump() | {"number": number} for number, body in rows]
        allowed = [
            event for event in events if "detail" in event and (caller.role == "admin" or event["by"] == caller.id)
        ]
        details = await self._records.get_many([_record(event["detail"]) for event in allowed])
        for event in allowed:
            if stored := details.get(_record(event["detail"])):
                event["session"], event["reason"] = msgspec.json.decode(stored)
        return msgspec.convert(events, list[Entry])


def _record(detail: str) -> str:
    return f"violation:{detail}"
