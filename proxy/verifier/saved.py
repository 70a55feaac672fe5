"""Evidence that waits for `verifier_current_session`. It is in the store, so the tool call may land on any replica.

Every key begins with the caller, so a caller can name only its own.
"""

import time
from collections.abc import Callable

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, delete, insert

from proxy.errors import Refusal
from proxy.store.records import Records
from proxy.store.tables.records import records as table
from proxy.verifier.evidence import Run, fingerprint, off_loop
from proxy.verifier.fitting import WHOLE, Piece, shares, shorten

SAVED_SECONDS = 300
SAVED_CHARS = 2_000_000  # the most that a call may ask for with `max_chars`
MAX_LISTED = 20
TITLE_CHARS = 80


class _Entry(Struct):
    at: float
    title: str
    claimed: bool = False


class SavedRuns:
    def __init__(self, records: Records) -> None:
        self._records = records

    async def save(self, caller_id: str, session: str, run: Run) -> None:
        self._records.put(_key(caller_id, session), await off_loop(run.texts, _encoded, run), SAVED_SECONDS, session)
        await self._records.flush()

        def add(listed: dict[str, _Entry]) -> str:
            listed[session] = _Entry(time.time(), run.task[:TITLE_CHARS])
            return session

        await self._change_list(caller_id, add)

    async def claim(self, caller_id: str, named: str | None) -> tuple[str, Run]:
        def take(listed: dict[str, _Entry]) -> str:
            if (session := named or _the_one_meant(listed)) in listed:
                listed[session].claimed = True
            return session

        session = await self._change_list(caller_id, take)
        stored = await self._records.get(_key(caller_id, session))
        if stored is None:
            raise Refusal(
                404,
                "no_saved_session",
                "No conversation of yours is saved. One is saved for five minutes when a model calls this tool through "
                "the proxy, and is found only with the key that the model request used. Or pass `transcript`.",
            )
        return session, await off_loop([stored], lambda: msgspec.msgpack.decode(stored, type=Run))

    async def _change_list(self, caller_id: str, change: Callable[[dict[str, _Entry]], str]) -> str:
        """In one transaction: were an entry lost, its agent would get the verdict on another conversation."""
        key, database = f"verifier:saved:{caller_id}", self._records.database

        def transaction(connection: Connection) -> str:
            database.lock(connection, key)
            stored = connection.scalar(delete(table).where(table.c.key == key).returning(table.c.value))
            entries = msgspec.json.decode(stored or b"{}", type=dict[str, _Entry])
            listed = {session: entry for session, entry in entries.items() if entry.at > time.time() - SAVED_SECONDS}
            session = change(listed)
            if newest := dict(sorted(listed.items(), key=lambda item: item[1].at)[-MAX_LISTED:]):
                row = {"key": key, "session": "", "value": msgspec.json.encode(newest)}
                connection.execute(insert(table), row | {"expires_at": time.time() + SAVED_SECONDS})
            return session

        return await database.write(transaction)


def _the_one_meant(listed: dict[str, _Entry]) -> str:
    """Never guesses between two conversations that both wait for their check."""
    waiting = [session for session, entry in listed.items() if not entry.claimed] or list(listed)
    if len(waiting) > 1:
        choices = "; ".join(f"{session} (task: {listed[session].title!r})" for session in waiting)
        raise Refusal(409, "ambiguous_session", f"Several of your conversations are saved. Pass `session`: {choices}")
    return waiting[0] if waiting else ""


def _key(caller_id: str, session: str) -> str:
    return f"verifier:evidence:{caller_id}:{fingerprint([session])}"


def _encoded(run: Run) -> bytes:
    given = shares(run.pieces, SAVED_CHARS, [{piece.kind: WHOLE for piece in run.pieces}])
    pieces = [Piece(p.label, shorten(p.text, n)[0], p.kind, p.step) for p, n in zip(run.pieces, given, strict=True)]
    task, earlier = (shorten(text, SAVED_CHARS)[0] for text in (run.task, run.earlier))
    return msgspec.msgpack.encode(msgspec.structs.replace(run, task=task, earlier=earlier, pieces=pieces))
