"""The few facts that matter about a history item, remembered by its bytes so that it is decoded only once."""

import secrets
from collections.abc import Callable, Sequence
from hashlib import blake2b

from msgspec import Raw, Struct, msgpack
from xxhash import xxh3_64_intdigest, xxh3_128_intdigest

from proxy.conversation import marks
from proxy.conversation.agents import failed
from proxy.conversation.calls import is_consequential
from proxy.conversation.speech import Speech, listen, unwrapped
from proxy.conversation.view import IMAGE_TOKENS, Call, Message, Result, Role

GENERATION = 40_000  # two generations hold the histories of about 800 busy agents in under 25 MB


class CallOutline(Struct, gc=False):
    name: str
    fingerprint: int
    consequential: bool
    argument_chars: int


class ResultOutline(Struct, gc=False):
    fingerprint: int
    failed: bool


class Outline(Struct, gc=False):
    role: Role
    digest: bytes  # this item's part in anchors; empty for what clients vary: system text, reasoning, markers
    speech: Speech
    has_text: bool
    tokens: int  # a generous guess
    marked: bool  # may hold a badge
    marker: str | None
    calls: tuple[CallOutline, ...]
    results: tuple[ResultOutline, ...]


def outline(message: Message) -> Outline:
    return Outline(
        message.role,
        _digest(message),
        listen(message)[0],
        any(message.texts),
        len(message.content.encode()) // 3 + IMAGE_TOKENS * len(message.images),
        marks.OPENING in message.text,
        message.marker,
        tuple(map(_call_outline, message.calls)),
        tuple(map(_result_outline, message.results)),
    )


def _result_outline(result: Result) -> ResultOutline:
    return ResultOutline(_fingerprint(result.text), failed(result))


def _call_outline(call: Call) -> CallOutline:
    fingerprint = _fingerprint(call.name + call.arguments.replace(" ", ""))  # clients serialise arguments anew
    return CallOutline(call.name[-64:].lower(), fingerprint, is_consequential(call.name), len(call.arguments))


def _digest(message: Message) -> bytes:
    """Part of a stored format: a change here needs a new `history.ANCHOR_VERSION`."""
    if message.role == "system" and not message.is_summary:
        return b""
    # Clients trim, split and join text, renew their reminders, and serialise a call's arguments anew.
    texts = map(marks.unmarked if message.role == "assistant" else unwrapped, message.texts)
    words = "".join(map(str.strip, texts)).encode().translate(None, b" \t\r\n")
    calls = [(call.id, call.name) for call in message.calls]
    results = [(result.call_id, unwrapped(result.text)) for result in message.results]
    if not (words or calls or results or message.role == "user" or message.is_summary):
        return b""
    images = [_fingerprint(image) for image in message.images]
    return blake2b(msgpack.encode((message.role, words, calls, results, images)), digest_size=16).digest()


def _fingerprint(text: str) -> int:
    return xxh3_64_intdigest(text.encode())


class Outlines:
    def __init__(self) -> None:
        self._secret = secrets.randbits(64)
        self._young: dict[int, Outline] = {}
        self._old: dict[int, Outline] = {}

    def of(self, items: Sequence[Raw], read: Callable[[Raw], Message], owner: str) -> list[Outline]:
        # A secret seed per owner: no caller can plant an entry for another.
        seed = xxh3_64_intdigest(owner.encode(), self._secret)
        if len(self._young) > GENERATION:
            self._young, self._old = {}, self._young
        young, old, found = self._young, self._old, []
        for item in items:
            key = xxh3_128_intdigest(item, seed)
            known = young.get(key)
            if known is None:
                known = young[key] = old.get(key) or outline(read(item))
            found.append(known)
        return found
