"""The gate's copy of a history that the provider keeps: redacted steps, each linked to the one before."""

import secrets
from collections.abc import Sequence

from msgspec import Struct, msgpack

from proxy.conversation.redact import redact
from proxy.conversation.view import Call, Message, Result
from proxy.store.records import DAY, Records


class Step(Struct):
    previous: str
    messages: list[Message]


def encode_step(previous: str, messages: Sequence[Message], patterns: Sequence[str]) -> bytes:
    return msgpack.encode(Step(previous, [_redacted(message, patterns) for message in messages]))


def keep_step(records: Records, step: bytes, session: str, days: int) -> str:
    key = f"step:{secrets.token_hex(16)}"
    records.put(key, step, days * DAY, session)
    return key


async def kept_messages(records: Records, key: str) -> list[Message]:
    """Oldest first, as far back as the steps have not expired."""
    steps = []
    while key and (value := await records.get(key)):
        steps.append(msgpack.decode(value, type=Step))
        key = steps[-1].previous
    return [message for step in reversed(steps) for message in step.messages]


def _redacted(message: Message, patterns: Sequence[str]) -> Message:
    return Message(
        message.role,
        [redact(text, patterns) for text in message.texts],
        [Call(call.id, call.name, redact(call.arguments, patterns)) for call in message.calls],
        [Result(result.call_id, redact(result.text, patterns), result.is_error) for result in message.results],
        message.images,
        is_summary=message.is_summary,
    )
