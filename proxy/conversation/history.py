"""The history as the client holds it.

Its *spine* is the items that count toward anchors. Positions are counted along the spine, so they hold when a client
changes its system prompt or drops old reasoning. Gap `n` is whatever lies just before spine item `n`.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from hashlib import blake2b
from typing import Protocol

from msgspec import Raw

from proxy.conversation.outline import Outline, Outlines
from proxy.conversation.speech import Speech, listen
from proxy.conversation.view import Message

ANCHOR_VERSION = "1"


class Codec(Protocol):
    """What this package needs from a wire format."""

    @property
    def name(self) -> str: ...

    def read(self, item: Raw) -> Message: ...

    def with_text(self, item: Raw, change: Callable[[str], str]) -> Raw: ...

    def marker(self, level: str) -> Raw: ...

    def with_marker(self, item: Raw, level: str) -> Raw: ...

    def in_place_of(self, held: Sequence[Raw], stored: Sequence[Raw]) -> Sequence[Raw]: ...


def alias(caller_id: str, name: str) -> str:
    """The anchor of a history that the provider keeps under `name`."""
    return blake2b(f"{ANCHOR_VERSION}\n{caller_id}\nkept\n{name}".encode(), digest_size=16).hexdigest()


class History:
    def __init__(self, items: Sequence[Raw], codec: Codec, caller_id: str, memory: Outlines) -> None:
        self.items = items
        self.codec = codec
        self._owner = f"{ANCHOR_VERSION}\n{caller_id}\n{codec.name}\n"
        self.outlines = memory.of(items, codec.read, self._owner)
        self.spine = [index for index, outline in enumerate(self.outlines) if outline.digest]
        self._digests = [self.outlines[index].digest for index in self.spine]

    def anchor(self, size: int, reply: Iterable[Outline] = ()) -> str:
        digests = [self._owner.encode(), *self._digests[:size], *[outline.digest for outline in reply]]
        return blake2b(b"".join(digests), digest_size=16).hexdigest()

    def anchors(self) -> Iterator[str]:
        """One for each reply, oldest first."""
        running = blake2b(self._owner.encode(), digest_size=16)
        for index, digest in zip(self.spine, self._digests, strict=True):
            running.update(digest)
            if self.outlines[index].role == "assistant":
                yield running.hexdigest()

    def answered_size(self) -> int:
        """The spine's length up to and including the last reply."""
        size = len(self.spine)
        while size and self.outlines[self.spine[size - 1]].role != "assistant":
            size -= 1
        return size

    def gap(self, position: int) -> range:
        start = self.spine[position - 1] + 1 if position else 0
        return range(start, self.spine[position] if position < len(self.spine) else len(self.items))

    def since(self, position: int) -> list[Outline]:
        return self.outlines[self.gap(position).start :]

    def marker_gaps(self, position: int) -> list[int]:
        """The gaps from `position` on in which the client has put an effort marker."""
        gaps = []
        for outline in self.since(position):
            position += bool(outline.digest)
            if outline.marker:
                gaps.append(position)
        return gaps

    @property
    def last(self) -> Outline | None:
        return self.outlines[self.spine[-1]] if self.spine else None

    def last_request(self) -> str | None:
        """What the person last asked, in their own words."""
        outlines, request = self.outlines, Speech.REQUEST
        for index in reversed(self.spine):
            if outlines[index].speech is request:
                return listen(self.codec.read(self.items[index]))[1]
        return None

    def messages(self, position: int = 0) -> list[Message]:
        return [self.codec.read(self.items[index]) for index in self.spine[position:]]
