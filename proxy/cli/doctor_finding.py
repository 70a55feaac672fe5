"""What `effortgate doctor` reports."""

from typing import Literal

from msgspec import Struct

Status = Literal["ok", "skipped", "warning", "failed"]


class Finding(Struct, frozen=True):
    check: Literal["settings", "data", "database", "keys", "upstream", "effort", "price", "judge", "scorer"]
    status: Status
    message: str
    fix: str = ""
