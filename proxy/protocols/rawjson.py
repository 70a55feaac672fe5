"""Edits JSON without decoding the parts that stay."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from msgspec import DecodeError, Raw, ValidationError, json

Json = dict[str, Any]
Bytes = bytes | Raw
Encode = Callable[[object], bytes]
DELETE: Any = object()
# What reading a value of an unexpected shape raises. Such a value is the other side's to refuse, so it passes unread.
ODD_SHAPE = (DecodeError, TypeError, AttributeError, LookupError)

encode = json.Encoder().encode
decode = json.Decoder(float_hook=float).decode  # the hook takes numbers that are out of range
split_object = json.Decoder(dict[str, Raw]).decode
split_list = json.Decoder(list[Raw]).decode

_ESCAPES = re.compile(rb"\\(?:\\|u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|u([dD][89a-fA-F]\w\w))")
_HIDDEN_MARK = "\ufdd0".encode()  # a noncharacter, set aside by Unicode for a program's own use
_HIDDEN = re.compile(_HIDDEN_MARK + rb"(?=[dD][89a-fA-F]\w\w)")


def raw(value: object) -> Raw:
    return Raw(encode(value))


def is_string(value: Raw) -> bool:
    return memoryview(value)[0] == ord('"')


def edited(source: Bytes | dict[str, Raw], changes: Mapping[str, Any], encode: Encode = encode) -> bytes:
    """An object with some of its fields set, or removed by DELETE."""
    fields: Json = {**(source if isinstance(source, dict) else split_object(source)), **changes}
    for name, value in changes.items():
        if value is DELETE:
            del fields[name]
    return encode(fields)


def edited_inside(source: Bytes | None, changes: Mapping[str, Any]) -> Any:
    """The new value of a field that holds an object: DELETE once nothing is left in it."""
    try:
        value = edited(source or b"{}", changes)
    except ValidationError:
        value = edited(b"{}", changes)
    return DELETE if value == b"{}" else Raw(value)


def dig(value: Any, *path: str) -> Any:
    for name in path:
        if type(value) is not dict or name not in value:
            return None
        value = value[name]
    return value


def count(value: Any, *path: str) -> int:
    found = dig(value, *path)
    return int(found) if found and isinstance(found, (int, float)) and 0 < found < 2**31 else 0


def word(value: Any, *path: str) -> str:
    found = dig(value, *path)
    return found if isinstance(found, str) else ""


def hide_surrogates(data: bytes) -> bytes:
    """JavaScript agents cut emoji in half. JSON allows the half that is left, and msgspec does not."""
    return _ESCAPES.sub(lambda found: _HIDDEN_MARK + found[1] if found[1] else found[0], data)


def reveal_surrogates(data: bytes) -> bytes:
    may_hide = _HIDDEN_MARK[0] in data and _HIDDEN_MARK in data  # one byte is found twenty times faster than three
    return _HIDDEN.sub(rb"\\u", data) if may_hide else data
