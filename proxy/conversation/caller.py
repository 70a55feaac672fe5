"""Who is calling."""

from typing import Literal

from msgspec import Struct

KEY_PREFIX = "eg-"  # marks effortgate's own keys, so that none goes upstream
KeyRole = Literal["agent", "arbiter", "admin"]


class Caller(Struct, frozen=True):
    id: str  # the effortgate key's id, else a keyed hash of the provider key
    name: str = ""  # the key's name, else what the caller calls itself
    role: KeyRole | None = None  # None: no effortgate key, so nothing about it is proven
    domain: str | None = None
