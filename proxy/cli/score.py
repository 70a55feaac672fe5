"""`effortgate score`. It scores as the proxy would, with the scorer that the settings name."""

import asyncio
import codecs
import gzip
import signal
import sys
import zlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import asynccontextmanager
from json import JSONDecodeError, dumps, loads
from pathlib import Path
from typing import IO, Annotated, Any

import msgspec
from cyclopts import Parameter

from proxy.conversation.speech import unwrapped
from proxy.effort.scorers import Score, score_offline
from proxy.errors import Refusal
from proxy.settings import Sources

MAX_PROMPT = 64 * 2**20  # bytes, as for a request's body
STDIN = Path("-")

Scorer = Callable[[str], Awaitable[Score]]


class _Row(msgspec.Struct):
    prompt: str
    id: Any = msgspec.UNSET


def score(
    text: str | None = None,
    /,
    *,
    jsonl: Annotated[Path | None, Parameter(allow_leading_hyphen=True)] = None,
    json: Annotated[bool, Parameter(negative=())] = False,
    config: Path | None = None,
) -> None:
    """Score how hard a prompt is, from 0 to 100, and give its tier.

    Args:
        text: The prompt. Without it, standard input is read.
        jsonl: Score each row's `prompt` and print one JSON line each, in order. Plain, .gz, or - for standard input.
        json: Print JSON.
        config: The settings file.
    """
    if jsonl is not None and text is not None:
        raise Refusal(400, "invalid_option", "Give a prompt or --jsonl, not both.")
    rows = _read_rows(jsonl) if jsonl else [_Row(_given(text))]
    try:
        asyncio.run(_print_scores(rows, config, as_json=json or jsonl is not None))
    except BrokenPipeError:  # `| head` has read enough
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        signal.raise_signal(signal.SIGPIPE)


async def _print_scores(rows: Iterable[_Row], config: Path | None, *, as_json: bool) -> None:
    async with _scorer(config) as scorer:
        for row in rows:
            found = await scorer(unwrapped(row.prompt))
            print(_json_line(row, found) if as_json else _description(found), flush=True)


@asynccontextmanager
async def _scorer(config: Path | None) -> AsyncIterator[Scorer]:
    settings = Sources.read(config).settings().effort

    async def offline(text: str) -> Score:
        return score_offline(text, settings)

    if settings.scorer in ("local", "heuristic"):
        yield offline
        return

    # Only a scorer that asks a model needs the store and the ledger, which are slow to import.
    from proxy.api import key_headers, open_services
    from proxy.server.meter import Meter
    from proxy.server.models import scorer_model

    async with open_services(config) as services:
        caller, patterns = await services.identify(key_headers()), services.settings.verifier.redact_patterns

        async def metered(text: str) -> Score:
            async with Meter(services, caller) as meter:
                return await services.scorers.score(
                    text, services.settings.effort, caller.id, lambda: scorer_model(meter, None), patterns
                )

        yield metered


def _json_line(row: _Row, found: Score) -> str:
    named = {} if row.id is msgspec.UNSET else {"id": row.id}
    fields = {"score": found.value, "tier": found.tier, "scorer": found.scorer, "reasons": found.reasons}
    return dumps(named | fields)


def _description(found: Score) -> str:
    return (
        f"score    {found.value}\ntier     {found.tier}\nscorer   {found.scorer}\nreasons  {'; '.join(found.reasons)}"
    )


def _given(text: str | None) -> str:
    if text is None and not sys.stdin.isatty():
        try:
            text = _bounded(sys.stdin.buffer.read(MAX_PROMPT + 1)).decode("utf-8-sig")
        except ValueError as error:
            raise Refusal(400, "invalid_prompt", f"Standard input: {error}. Expected UTF-8 text.") from None
    if not text or text.isspace():
        raise Refusal(400, "invalid_prompt", 'There is no prompt. Use `effortgate score "text"` or --jsonl FILE.')
    return text


def _read_rows(path: Path) -> Iterator[_Row]:
    number = 0
    try:
        with _opened(path) as lines:
            while line := lines.readline(MAX_PROMPT + 1):
                number += 1
                if line := _bounded(line).removeprefix(codecs.BOM_UTF8).strip():
                    yield msgspec.convert(loads(line.decode()), _Row)  # `loads` takes half an emoji, and NaN
    except (OSError, EOFError, zlib.error) as error:
        raise Refusal(400, "invalid_file", f"Cannot read {path}: {error}") from None
    except (ValueError, RecursionError) as error:
        expected = 'Expected UTF-8 JSON Lines, each like {"prompt": "text"}.'
        cause = f"{error.msg} at column {error.colno}" if isinstance(error, JSONDecodeError) else error
        raise Refusal(400, "invalid_file", f"{path}, line {number}: {cause}. {expected}") from None


def _opened(path: Path) -> IO[bytes] | gzip.GzipFile:
    if path == STDIN:
        return sys.stdin.buffer
    return gzip.open(path) if path.suffix == ".gz" else path.open("rb")


def _bounded(data: bytes) -> bytes:
    if len(data) > MAX_PROMPT:
        raise ValueError(f"it is longer than {MAX_PROMPT // 2**20} MiB")
    return data
