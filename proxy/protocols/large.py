"""JSON of many megabytes, handled in pieces.

Such work runs in a thread, but one call into msgspec holds the GIL throughout. On memory that a virtual machine has not
touched yet, that is 150 ms for 50 MB, during which no stream moves.
"""

import time
from io import BytesIO
from typing import Any

from msgspec import Raw

from proxy.protocols.rawjson import Bytes, decode, encode, split_list, split_object

LARGE = 2**20  # bytes
SPLIT_LEVELS = 4  # down to an image in a tool's result; each level scans the bytes once more


def give_way(handled: Bytes) -> None:
    """Between two calls on a large value, since a stream's chunk needs the GIL several times."""
    if len(handled) > LARGE:
        time.sleep(0.001)


def decode_in_pieces(value: Raw, levels: int = SPLIT_LEVELS) -> Any:
    if len(value) <= LARGE:
        return decode(value)
    give_way(value)
    opening = memoryview(value)[0] if levels else None
    if opening == ord("{"):
        return {name: decode_in_pieces(inner, levels - 1) for name, inner in split_object(value).items()}
    if opening == ord("["):
        return [decode_in_pieces(inner, levels - 1) for inner in split_list(value)]
    return decode(value)


def encode_in_pieces(value: object) -> bytes:
    out = BytesIO()
    _write(value, out)
    return out.getvalue()


def _write(value: object, out: BytesIO) -> None:
    if isinstance(value, Raw):
        for start in range(0, len(value), LARGE):
            out.write(memoryview(value)[start : start + LARGE])
    elif value and isinstance(value, dict):
        for index, (name, inner) in enumerate(value.items()):
            out.write(b"%s%s:" % (b"," if index else b"{", encode(name)))
            _write(inner, out)
        out.write(b"}")
    elif value and isinstance(value, list):
        for index, inner in enumerate(value):
            out.write(b"," if index else b"[")
            _write(inner, out)
        out.write(b"]")
    else:
        out.write(encode(value))
