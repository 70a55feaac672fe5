"""Evidence that waits for `verifier_current_session`. It is in the store, so the tool call may land on any replica.

Every key begins with the caller, so a caller can name only its own.
"""

import time

import msgspec
from msgspec import Struct

from proxy.errors import Refusal
from proxy.store.records import Records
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
        listed = await self._listed(caller_id)
        listed.pop(session, None)
        await self._list(caller_id, listed | {session: _Entry(time.time(), run.task[:TITLE_CHARS])}, session)

    async def claim(self, caller_id: str, session: str | None) -> tuple[str, Run]:
        listed = await self._listed(caller_id)
        session = session or _the_one_meant(listed)
        stored = await self._records.get(_key(caller_id, session))
        if stored is None:
            raise Refusal(
                404,
                "no_saved_session",
                "No conversation of yours is saved. One is saved for five minutes when a model calls this tool through "
                "the proxy, and is found only with the key that the model request used. Or pass `transcript`.",
            )
        if session in listed:
            listed[session].claimed = True
            await self._list(caller_id, listed, session)
        return session, await off_loop([stored], lambda: msgspec.msgpack.decode(stored, type=Run))

    async def _listed(self, caller_id: str) -> dict[str, _Entry]:
        stored = await self._records.get(f"verifier:saved:{caller_id}")
        listed = msgspec.json.decode(stored, type=dict[str, _Entry]) if stored else {}
        return {session: entry for session, entry in listed.items() if entry.at > time.time() - SAVED_SECONDS}

    async def _list(self, caller_id: str, listed: dict[str, _Entry], session: str) -> None:
        newest = dict(list(listed.items())[-MAX_LISTED:])
        self._records.put(f"verifier:saved:{caller_id}", msgspec.json.encode(newest), SAVED_SECONDS, session)
        await self._records.flush()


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
