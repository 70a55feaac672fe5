"""Log lines go to standard error: readable on a terminal, JSON elsewhere."""

import logging
import os
from contextlib import suppress

import structlog
from msgspec import json
from structlog.typing import EventDict, Processor


class _Lines:
    """Traffic goes on when the log's disk is full or its reader is gone."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def msg(self, line: bytes | str) -> None:
        with suppress(OSError):
            os.write(self._descriptor, (line if isinstance(line, bytes) else line.encode()) + b"\n")

    debug = info = warning = error = critical = exception = msg


def configure_logs(level: str, descriptor: int = 2) -> None:
    on_terminal = os.isatty(descriptor)
    encode = json.Encoder(enc_hook=repr).encode

    def as_json(_logger: object, _name: str, event: EventDict) -> bytes:
        return encode(event)

    render: Processor = structlog.dev.ConsoleRenderer(sort_keys=False) if on_terminal else as_json
    stamp = structlog.processors.TimeStamper("%H:%M:%S" if on_terminal else "iso", utc=not on_terminal)
    # Tracebacks are plain text: the richer kinds print local variables, which hold keys and prompts.
    shared: list[Processor] = [structlog.processors.add_log_level, stamp, structlog.processors.format_exc_info]
    structlog.configure(
        processors=[*shared, render],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_names: _Lines(descriptor),
        cache_logger_on_first_use=True,
    )
    logging.basicConfig(handlers=[_Bridge()], level=logging.WARNING, force=True)


class _Bridge(logging.Handler):
    """For the libraries' warnings."""

    def emit(self, record: logging.LogRecord) -> None:
        structlog.get_logger().log(record.levelno, record.getMessage(), logger=record.name, exc_info=record.exc_info)
