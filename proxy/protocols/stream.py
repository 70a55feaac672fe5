"""The two halves of a relayed stream, as every protocol has them."""

from abc import ABC, abstractmethod
from enum import Enum, auto
from typing import Any

from msgspec import Struct, structs

from proxy.errors import Refusal
from proxy.protocols import sse
from proxy.protocols.rawjson import ODD_SHAPE, hide_surrogates
from proxy.protocols.reply import Ending, Ornament, Reply


class Kind(Enum):
    PING = auto()  # says nothing, so it may overtake what is held
    LIVE = auto()  # reasoning, and the start of a reply
    TEXT = auto()
    CALL = auto()
    CLOSE = auto()  # closes a text, which a badge may yet have to join
    END = auto()


class Event(Struct, gc=False):
    kind: Kind
    frame: bytes
    text: str = ""
    head: Any = None  # the fields that the protocol's reader decoded


class Reader(ABC):
    """Follows one upstream stream."""

    def __init__(self, keep: bool) -> None:
        self.reply = Reply()
        self.done = False
        self.last_text: Event | None = None
        self._kept: list[bytes] | None = [] if keep else None  # to rebuild the reply for a splice

    def read(self, frame: bytes) -> Event:
        data = sse.data_of(frame)
        if not data or self.done:
            return Event(Kind.END if data else Kind.PING, frame)
        try:
            if not data.isascii():
                data.decode()  # a reader skips most fields unchecked, and a writer may yet have to edit them
            event = self._read(frame, data)
        except (*ODD_SHAPE, UnicodeDecodeError, RecursionError):
            hidden = hide_surrogates(frame)
            # What cannot be read may be part of the answer, so it is held with the answer.
            return Event(Kind.TEXT, frame) if hidden == frame else self.read(hidden)
        if event.text:
            self.reply.parts.append(event.text)
            self.last_text = event
        if self._kept is not None:
            self._kept.append(data)
        return event

    def end_of_input(self) -> None:
        """The upstream closed the stream in good order."""
        return

    def _fail(self, frame: bytes, head: Any) -> Event:
        self.reply.ending, self.done = Ending.FAILED, True
        return Event(Kind.END, frame, head=head)

    @abstractmethod
    def _read(self, frame: bytes, data: bytes) -> Event: ...


class Writer(ABC):
    """Makes one well-formed client stream, with one id, from the streams of all attempts."""

    def __init__(self) -> None:
        self._continuing = False

    def next_attempt(self) -> None:
        self._continuing = True

    def close(self, reader: Reader, held: list[Event], ornament: Ornament) -> list[bytes]:
        """The stream's last frames: what is still held, with the badge inside the last text."""
        if ornament.suffix and reader.last_text:
            held = self._with_suffix(reader, held, ornament)
        return [frame for event in self._closed(reader, held, ornament) if (frame := self.write(event))]

    def _with_suffix(self, reader: Reader, held: list[Event], ornament: Ornament) -> list[Event]:
        assert reader.last_text
        texts = [index for index, event in enumerate(held) if event.text]
        if not texts:
            return [self._delta(reader.last_text, ornament.suffix), *held]
        held, rest = list(held), ornament
        for index in reversed(texts):
            text = held[index].text
            held[index] = self._retexted(held[index], rest.apply(text))
            rest = structs.replace(rest, suffix="", cut=rest.cut - len(text))
            if rest.cut <= 0:
                break
        return held

    @abstractmethod
    def write(self, event: Event) -> bytes:
        """The event's frame for the client; empty if it is to be left out."""

    @abstractmethod
    def noop(self) -> bytes:
        """An event that resets a client's idle timer, which a comment does not always do."""

    @abstractmethod
    def error(self, refusal: Refusal) -> bytes: ...

    @abstractmethod
    def canned(self, reader: Reader, held: list[Event], text: str) -> list[bytes]:
        """The frames of an upstream stream that says `text`, with the id and usage of the one given."""

    @abstractmethod
    def _retexted(self, event: Event, text: str) -> Event: ...

    def _delta(self, like: Event, text: str) -> Event:
        return self._retexted(like, text)

    @abstractmethod
    def _closed(self, reader: Reader, held: list[Event], ornament: Ornament) -> list[Event]:
        """Brings the closing events in line with the final text, and adds the `effortgate` object."""
