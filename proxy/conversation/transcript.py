"""What a person asked and was told, for the console. Kept only where `console.keep_text` is on."""

from collections.abc import Collection, Sequence

from msgspec import Struct, msgpack

from proxy.conversation.redact import redact
from proxy.conversation.view import Message
from proxy.store.records import DAY, Records

KEPT_CHARS = 20_000


class Shown(Struct):
    asked: str  # empty where the person said nothing new
    said: str


def encode_shown(asked: str, reply: Sequence[Message], patterns: Sequence[str]) -> bytes:
    said = [text for message in reply for text in (*message.texts, *(f"{c.name} {c.arguments}" for c in message.calls))]
    return msgpack.encode(Shown(*(redact(text, patterns)[:KEPT_CHARS] for text in (asked, "\n".join(said).strip()))))


def keep_shown(records: Records, request_id: str, shown: bytes, session: str, days: int) -> None:
    records.put(f"shown:{request_id}", shown, days * DAY, session)


async def shown_texts(records: Records, request_ids: Collection[str]) -> dict[str, Shown]:
    found = await records.get_many([f"shown:{request_id}" for request_id in request_ids])
    return {key.removeprefix("shown:"): msgpack.decode(value, type=Shown) for key, value in found.items()}
