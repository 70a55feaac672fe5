"""`effortgate taste export` and `import`. They work on the store itself, never through a server."""

import sys
from json import dumps
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from proxy.cli.store import open_database
from proxy.errors import Refusal
from proxy.settings import Sources
from proxy.taste.transfer import export_events, import_events

STREAM = Path("-")
MAX_BYTES = 256 * 2**20  # some 600,000 events, all of which are checked in memory before any is stored
File = Annotated[Path, Parameter(allow_leading_hyphen=True)]


def export_history(file: File = STREAM, *, config: Path | None = None, json: bool = False) -> None:
    """Write the history as JSON Lines.

    Args:
        file: A new file, or - for standard output.
        config: The settings file.
        json: With a file, print the count as JSON.
    """
    with open_database(Sources.read(config).settings()) as database:
        try:
            with open(sys.stdout.fileno(), "wb", closefd=False) if file == STREAM else file.open("xb") as out:
                count = export_events(database, out)
        except OSError as error:
            raise Refusal(400, "cannot_write", f"Cannot write {file}: {error.strerror}.") from None
        if json and file != STREAM:
            print(dumps({"exported": count}))
        else:
            print(f"Exported {count:,} events from {database.engine.url.database}.", file=sys.stderr)


def import_history(file: File, *, config: Path | None = None, json: bool = False) -> None:
    """Add the events of an export that this store lacks: all of them, or none.

    Args:
        file: The export, or - for standard input.
        config: The settings file.
        json: Print JSON.
    """
    lines = _read(file).split("\n")  # splitlines would also cut at separators inside JSON strings
    with open_database(Sources.read(config).settings()) as database:
        added, known = import_events(database, lines)
        summary = f"Imported {added:,} events into {database.engine.url.database}; {known:,} were already there."
    print(dumps({"imported": added, "already_there": known}) if json else summary)


def _read(file: Path) -> str:
    try:
        with open(
            sys.stdin.fileno() if file == STREAM else file, encoding="utf-8-sig", closefd=file != STREAM
        ) as source:
            content = source.read(MAX_BYTES + 1)
    except UnicodeDecodeError:
        raise Refusal(400, "invalid_history", f"{file} is not UTF-8. Save it as UTF-8.") from None
    except OSError as error:
        raise Refusal(400, "invalid_history", f"Cannot read {file}: {error.strerror}.") from None
    if len(content) > MAX_BYTES:
        raise Refusal(413, "too_large", f"{file} is over {MAX_BYTES >> 20} MiB. Import it in parts, in order.")
    return content
