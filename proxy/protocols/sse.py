"""Server-sent events. A frame is one event's lines, without the blank line that ends it."""

from msgspec import DecodeError, Raw, json

MAX_FRAME = 64 * 2**20  # a generated image arrives as one event
LF, CR = b"\n\r"  # as numbers, which `in` finds several times faster


class FrameTooLarge(Exception):
    pass


class Framer:
    """Cuts a byte stream into frames, wherever its reads happen to end."""

    def __init__(self) -> None:
        self._rest = bytearray()
        self._after_cr = False

    def feed(self, data: bytes) -> list[bytes]:
        if self._after_cr or CR in data:
            data = self._with_plain_newlines(data)
        if self._rest:
            searched = len(self._rest) - 1
            self._rest += data
            if self._rest.find(b"\n\n", searched) < 0:
                if len(self._rest) > MAX_FRAME:
                    raise FrameTooLarge(f"an event is over {MAX_FRAME} bytes")
                return []
            data = bytes(self._rest)
            self._rest.clear()
        frames = data.split(b"\n\n")
        if rest := frames.pop():
            self._rest += rest
        return frames

    def rest(self) -> bytes:
        """What the stream ended on, where it lacked the last blank line."""
        return bytes(self._rest).strip()

    def _with_plain_newlines(self, data: bytes) -> bytes:
        whole, self._after_cr = data.removeprefix(b"\n") if self._after_cr else data, data.endswith(b"\r")
        return whole.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def data_of(frame: bytes) -> bytes:
    """Empty for a comment."""
    head, found, data = frame.partition(b"data:")
    if found and LF not in data and (not head or head[-1] == LF):
        return data
    lines = frame.removeprefix(b"\xef\xbb\xbf").split(b"\n")
    return b"\n".join(line[5:] for line in lines if line.startswith(b"data:"))


def with_data(frame: bytes, data: bytes) -> bytes:
    others = [line for line in frame.split(b"\n") if line and not line.startswith(b"data:")]
    return b"\n".join([*others, b"data: " + data.replace(b"\n", b" ")])


def frame(data: bytes, event: str = "") -> bytes:
    return (b"event: %s\n" % event.encode() if event else b"") + b"data: " + data


def joined(frames: list[bytes]) -> bytes:
    """An empty frame is one that was left out."""
    body = b"\n\n".join(filter(None, frames))
    return body and body + b"\n\n"


def is_whole(frame: bytes) -> bool:
    try:
        return data_of(frame).strip() == b"[DONE]" or bool(json.decode(data_of(frame), type=Raw))
    except (DecodeError, RecursionError):
        return False
