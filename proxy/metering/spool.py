"""Spool files: rows as JSON lines, on their way to the database.

A process holds a lock on the file that it writes. A file with no lock is finished, whether it was rotated or its writer
was killed, and is deleted once imported. A last line without its newline belongs to a reply that never ended.
"""

import contextlib
import errno
import fcntl
import os
import time
from pathlib import Path
from typing import BinaryIO

import msgspec
import structlog

from proxy.metering.row import Row, new_id

SUFFIX = ".jsonl"
ROTATE_BYTES = 8 * 2**20
ROTATE_SECONDS = 300
PROBE = b" " * 2**16  # room for a hundred rows, so that a nearly full disk does not flap
# Callers and upstreams choose some values, and one that the database refused would hold up every row behind it.
MAX_TEXT = 256
MAX_COUNT = 2**31 - 1
ORDINARY_LINE = 1400  # no indexed text in a line of this length is too long for PostgreSQL
log = structlog.get_logger()
_decoder = msgspec.json.Decoder(Row)


class Spool:
    """The file that this process writes. It is made at the first row."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file: int | None = None
        self._size = 0
        self._opened_at = 0.0

    def write(self, lines: bytes) -> None:
        """Writes all of `lines`, or raises OSError."""
        file = self._open() if self._file is None else self._file
        if os.pwrite(file, lines, self._size) < len(lines):
            os.ftruncate(file, self._size)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        self._size += len(lines)

    def probe(self) -> None:
        """Raises OSError unless there is room for more rows."""
        self.write(PROBE)
        self._size -= len(PROBE)
        assert self._file is not None
        os.ftruncate(self._file, self._size)

    def rotate_if_due(self) -> None:
        if self._size > ROTATE_BYTES or time.monotonic() - self._opened_at > ROTATE_SECONDS:
            self.rotate()

    def rotate(self) -> None:
        if self._size:
            self.close()

    def close(self) -> None:
        if self._file is not None:
            os.close(self._file)
        self._file, self._size = None, 0

    def _open(self) -> int:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft = self._folder / new_id()  # locked before it gets the name that importers look for
        file = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            fcntl.flock(file, fcntl.LOCK_EX)
            draft.rename(draft.with_suffix(SUFFIX))
        except OSError:
            os.close(file)
            draft.unlink()
            raise
        self._file, self._opened_at = file, time.monotonic()
        return file


def is_finished(file: BinaryIO) -> bool:
    with contextlib.suppress(BlockingIOError):
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        return True
    return False


def encode(row: Row) -> bytes:
    line = msgspec.json.encode(row)
    counts = row.input_tokens | row.cached_tokens | row.cache_write_tokens | row.output_tokens | row.reasoning_tokens
    if len(line) > ORDINARY_LINE or b"\\u0000" in line or not 0 <= counts | row.missed_tokens <= MAX_COUNT:
        line = msgspec.json.encode({name: _storable(value) for name, value in msgspec.structs.asdict(row).items()})
    return line + b"\n"


def _storable(value: object) -> object:
    if isinstance(value, str):
        return value[:MAX_TEXT].replace("\0", "\ufffd")
    return min(max(value, 0), MAX_COUNT) if type(value) is int else value


def read(file: BinaryIO, position: int, size: int) -> tuple[list[Row], int]:
    """The rows of about `size` bytes from `position` on, and the position after them."""
    file.seek(position)
    data = file.read(size) + file.readline()
    data = data[: data.rfind(b"\n") + 1]
    try:
        rows = _decoder.decode_lines(data)
    except (msgspec.DecodeError, UnicodeDecodeError):
        rows = [row for line in data.splitlines() if (row := _salvage(line))]
    return rows, position + len(data)


def _salvage(line: bytes) -> Row | None:
    try:
        return _decoder.decode(line.lstrip(b"\0"))  # a power cut can leave zeros in a file
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        log.error("unreadable spool line skipped", cause=str(error))
        return None
