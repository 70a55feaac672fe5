"""Ledger rows as CSV or JSON lines."""

import csv
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Literal, TextIO

import msgspec

from proxy.metering.reports.calls import Call

ExportFormat = Literal["csv", "jsonl"]
FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")
_AT = Call.__struct_fields__.index("at")


def export(calls: Iterable[Call], form: ExportFormat, out: TextIO) -> None:
    if form == "jsonl":
        out.writelines(f"{msgspec.json.encode(call).decode()}\n" for call in calls)
        return
    # Quoted text stays in one cell where a spreadsheet also splits at semicolons or tabs.
    writer = csv.writer(out, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(Call.__struct_fields__)
    writer.writerows(map(_cells, calls))


def _cells(call: Call) -> list[object]:
    """Callers choose some of the text, and a spreadsheet would run a cell that looks like a formula."""
    cells = [
        f"'{value}" if type(value) is str and value.lstrip().startswith(FORMULA_STARTS) else value
        for value in msgspec.structs.astuple(call)
    ]
    cells[_AT] = datetime.fromtimestamp(call.at, UTC).isoformat(timespec="milliseconds")
    return cells
