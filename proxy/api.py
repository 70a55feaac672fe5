"""effortgate's tools from Python: in this process, or on a running server.

async with connect() as effortgate:
    chosen = await effortgate.select(problem, candidates)
"""

import base64
import io
import mimetypes
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import msgspec

from proxy.errors import Refusal
from proxy.verifier.results import Comparison, Progress, Selection, SessionCheck, Stats

if TYPE_CHECKING:
    from proxy.server.services import Services

__all__ = ["Client", "Comparison", "Progress", "Refusal", "Selection", "SessionCheck", "Stats", "connect"]

CONNECT_SECONDS = 10
Criteria = Sequence[str] | Mapping[str, str]
Image = str | Path  # a data: or https: URL, or a file that this process reads
Send = Callable[[str, bytes], Awaitable[dict[str, Any]]]
T = TypeVar("T")


class Client:
    """Every method raises Refusal, with the status, code and message that the REST interface would give."""

    def __init__(self, send: Send) -> None:
        self._send = send

    async def call(self, tool: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Any tool, the taste tools included. An argument that is None is left out."""
        given = {name: value for name, value in arguments.items() if value is not None}
        try:
            body = msgspec.json.encode(given)
        except UnicodeEncodeError:
            raise Refusal(400, "invalid_arguments", f"{tool}: an argument is not valid Unicode") from None
        return await self._send(tool, body)

    async def compare(
        self,
        problem: str,
        candidate_a: str,
        candidate_b: str,
        *,
        criteria: Criteria | None = None,
        repeats: int = 2,
        images: Sequence[Image] = (),
    ) -> Comparison:
        pair = {"problem": problem, "candidate_a": candidate_a, "candidate_b": candidate_b}
        options = {"criteria": criteria, "repeats": repeats, "images": _urls(images)}
        return await self._typed(Comparison, "verifier_compare", pair | options)

    async def select(
        self,
        problem: str,
        candidates: Sequence[str],
        *,
        criteria: Criteria | None = None,
        strategy: Literal["adaptive", "pivot"] = "adaptive",
        pivots: int = 2,
        repeats: int = 2,
        seed: int = 0,
        images: Sequence[Image] = (),
    ) -> Selection:
        field = {"problem": problem, "candidates": candidates, "criteria": criteria, "images": _urls(images)}
        options = {"strategy": strategy, "pivots": pivots, "repeats": repeats, "seed": seed}
        return await self._typed(Selection, "verifier_select", field | options)

    async def track(
        self,
        problem: str,
        steps: Sequence[str],
        checkpoints: Sequence[int] | None = None,
        *,
        repeats: int = 1,
        images: Sequence[Image] = (),
    ) -> Progress:
        run = {"problem": problem, "steps": steps, "checkpoints": checkpoints}
        return await self._typed(Progress, "verifier_track", run | {"repeats": repeats, "images": _urls(images)})

    async def check_session(
        self,
        transcript: Sequence[Mapping[str, Any]] | str | None = None,
        *,
        task: str | None = None,
        session: str | None = None,
        first: int | None = None,
        last: int | None = None,
        max_chars: int | None = None,
        redact_patterns: Sequence[str] = (),
        criteria: Criteria | None = None,
    ) -> SessionCheck:
        """`verifier_current_session`. `first` and `last` are its `from` and `to`."""
        run = {"transcript": transcript, "task": task, "session": session, "from": first, "to": last}
        options = {"max_chars": max_chars, "redact_patterns": redact_patterns, "criteria": criteria}
        return await self._typed(SessionCheck, "verifier_current_session", run | options)

    async def _typed(self, kind: type[T], tool: str, arguments: Mapping[str, Any]) -> T:
        return msgspec.convert(await self.call(tool, arguments), kind)


@asynccontextmanager
async def connect(
    url: str | None = None, *, key: str | None = None, config: Path | str | None = None
) -> AsyncIterator[Client]:
    """`url` defaults to EFFORTGATE_URL and `key` to EFFORTGATE_KEY. With no URL, the tools run here, by `config`."""
    url = url or os.environ.get("EFFORTGATE_URL", "").strip()
    headers = key_headers(key)
    async with _remote(url, headers) if url else _here(Path(config) if config else None, headers) as send:
        yield Client(send)


def key_headers(key: str | None = None) -> dict[str, str]:
    key = (key or os.environ.get("EFFORTGATE_KEY", "")).strip()
    if not (key.isascii() and key.isprintable()):
        raise Refusal(400, "invalid_key", "The key holds characters that no key has.")
    return {"authorization": f"Bearer {key}"} if key else {}


def open_services(config: Path | None) -> AbstractAsyncContextManager["Services"]:
    import structlog

    from proxy.server.services import Services
    from proxy.settings import Sources

    if not structlog.is_configured():  # by default it would print among the program's own output
        renderer = structlog.processors.KeyValueRenderer(key_order=["event"])
        structlog.configure([renderer], logger_factory=structlog.stdlib.LoggerFactory())
    return Services.open(Sources.read(config))


@asynccontextmanager
async def _here(config: Path | None, headers: Mapping[str, str]) -> AsyncIterator[Send]:
    from proxy.server.tools.catalog import run_tool

    async with open_services(config) as services:

        async def send(tool: str, body: bytes) -> dict[str, Any]:
            if tool.startswith("taste_"):
                await services.taste.borrow_file()
            result = await run_tool(services, await services.identify(headers), tool, msgspec.json.decode(body))
            return msgspec.json.decode(msgspec.json.encode(result), type=dict[str, Any])

        yield send


@asynccontextmanager
async def _remote(url: str, headers: Mapping[str, str]) -> AsyncIterator[Send]:
    import aiohttp

    if not url.startswith(("http://", "https://")):
        raise Refusal(400, "invalid_url", "The server's URL must start with http:// or https://")
    root = url.rstrip("/").removesuffix("/v1").removesuffix("/auto")  # people paste their agent's base URL
    timeout = aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS)
    async with aiohttp.ClientSession(headers={**headers, "content-type": "application/json"}, timeout=timeout) as http:

        async def send(tool: str, body: bytes) -> dict[str, Any]:
            try:
                async with http.post(
                    f"{root}/api/tools/{tool}", data=io.BytesIO(body), allow_redirects=False
                ) as response:
                    return _result(response.status, await response.read(), response.headers.get("retry-after", ""))
            except (aiohttp.ClientError, TimeoutError) as error:
                raise Refusal(502, "server_unreachable", f"Cannot reach the effortgate server: {error}") from None

        yield send


def _result(status: int, body: bytes, retry_after: str) -> dict[str, Any]:
    try:
        reply = msgspec.json.decode(body, type=dict[str, Any])
        if status == 200:
            return reply
        code, message = str(reply["error"].get("code")), str(reply["error"]["message"])
    except (msgspec.DecodeError, KeyError, AttributeError):
        raise Refusal(502, "unexpected_reply", f"The server answered {status}, and not as effortgate does.") from None
    raise Refusal(status, code, message, retry_after=int(retry_after) if retry_after.isdecimal() else None)


def _urls(images: Sequence[Image]) -> list[str]:
    return [_data_url(image) if isinstance(image, Path) else image for image in images]


def _data_url(path: Path) -> str:
    kind = mimetypes.guess_type(path)[0] or {".webp": "image/webp"}.get(path.suffix.lower(), "")
    if not kind.startswith("image/"):
        raise Refusal(400, "invalid_image", f"{path} is not named as an image, such as .png or .jpg")
    try:
        return f"data:{kind};base64,{base64.b64encode(path.read_bytes()).decode()}"
    except OSError as error:
        raise Refusal(400, "invalid_image", f"Cannot read {path}: {error.strerror}") from None
