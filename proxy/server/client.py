"""The connection to the client: its request, and our response."""

import asyncio
import sys
import time
import zlib
from collections.abc import Callable, Iterable
from types import TracebackType
from typing import Any

from starlette.types import Receive, Scope, Send

from proxy.errors import Refusal
from proxy.protocols.large import LARGE
from proxy.protocols.rawjson import encode

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

Headers = list[tuple[bytes, bytes]]
WATCH_AFTER_SECONDS = 0.05  # a quicker request is not worth a task that watches it
BODY_SILENCE_SECONDS = 60
BODY_LOOK_SECONDS = 0.5
MAX_COMPRESSED_FRAMES = 1000
_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    "gzip": lambda: zlib.decompressobj(zlib.MAX_WBITS | 16),
    "deflate": zlib.decompressobj,
    "zstd": zstd.ZstdDecompressor,
}


class ClientLeft(Exception):
    pass


class Client:
    _task: asyncio.Task[object] | None
    _watcher: asyncio.TimerHandle | asyncio.Task[None]

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.scope = scope
        self.send = send
        self.status = 0  # of our response, once it has begun
        self._receive = receive
        self._heard_at: float | None = time.monotonic()  # None once the body is in
        self._cause: Exception | None = None
        self.headers: dict[str, str] = {}
        for raw_name, raw_value in scope["headers"]:
            name, value = raw_name.decode("latin-1"), raw_value.decode(errors="replace")
            self.headers[name] = f"{self.headers[name]},{value}" if name in self.headers else value

    async def body(self, limit: int) -> bytes:
        """Decompressed."""
        if int(self.headers.get("content-length") or 0) > limit:
            raise _too_large(limit)
        chunks, size, more = [], 0, True
        while more:
            message = await self._receive()
            if message["type"] != "http.request":
                raise ClientLeft
            chunks.append(message["body"])
            size, more = size + len(chunks[-1]), message.get("more_body", False)
            self._heard_at = time.monotonic() if more else None
            if size > limit:
                raise _too_large(limit)
        encoding = self.headers.get("content-encoding", "identity").lower()
        if encoding == "identity" or not size:
            return await asyncio.to_thread(b"".join, chunks) if size > LARGE else b"".join(chunks)
        return await asyncio.to_thread(_decompressed, chunks, encoding, limit)

    async def start(self, status: int, headers: Iterable[tuple[bytes, bytes]]) -> None:
        self.status = status
        await self.send({"type": "http.response.start", "status": status, "headers": headers})

    async def respond(self, status: int, headers: Headers, body: bytes) -> None:
        await self.start(status, [*headers, (b"content-length", b"%d" % len(body))])
        await self.send({"type": "http.response.body", "body": body})

    async def refuse(self, refusal: Refusal, body: object) -> None:
        headers = [(b"content-type", b"application/json")]
        if refusal.retry_after is not None:
            headers.append((b"retry-after", b"%d" % refusal.retry_after))
        await self.respond(refusal.status, headers, encode(body))

    def __enter__(self) -> None:
        """Until the block ends, a client that leaves or stalls cancels it. One timer serves both."""
        self._task = task = asyncio.current_task()
        assert task
        self._watcher = task.get_loop().call_later(WATCH_AFTER_SECONDS, self._look)

    def __exit__(self, kind: type[BaseException] | None, error: object, trace: TracebackType | None) -> None:
        self._watcher.cancel()
        if self._cause and self._task and self._task.uncancel() == 0 and kind is asyncio.CancelledError:
            raise self._cause

    def _look(self) -> None:
        if self._heard_at is None:
            self._watcher = asyncio.create_task(self._watch())
        elif time.monotonic() - self._heard_at < BODY_SILENCE_SECONDS:
            self._watcher = asyncio.get_running_loop().call_later(BODY_LOOK_SECONDS, self._look)
        else:
            self._cancel(Refusal(408, "body_stalled", f"No more of the body came in {BODY_SILENCE_SECONDS} s."))

    async def _watch(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
        self._cancel(ClientLeft())

    def _cancel(self, cause: Exception) -> None:
        assert self._task
        self._cause = cause
        self._task.cancel()


def _decompressed(chunks: list[bytes], encoding: str, limit: int) -> bytes:
    if encoding not in _DECOMPRESSORS:
        raise Refusal(415, "unsupported_encoding", f"Content-Encoding must be one of {', '.join(_DECOMPRESSORS)}.")
    parts: list[bytes] = []
    data = b"".join(chunks)
    while data and len(parts) < MAX_COMPRESSED_FRAMES:
        decompressor = _DECOMPRESSORS[encoding]()
        room = limit - sum(map(len, parts))
        try:
            parts.append(decompressor.decompress(data, room + 1))
        except (zlib.error, zstd.ZstdError) as error:
            raise Refusal(400, "invalid_encoding", f"The body is not valid {encoding}: {error}") from None
        if len(parts[-1]) > room:
            raise _too_large(limit)
        if not decompressor.eof:
            raise Refusal(400, "invalid_encoding", f"The body is not valid {encoding}: it ends early.")
        data = decompressor.unused_data
    if data:
        raise Refusal(400, "invalid_encoding", f"The body has over {MAX_COMPRESSED_FRAMES} {encoding} frames.")
    return b"".join(parts)


def _too_large(limit: int) -> Refusal:
    return Refusal(413, "body_too_large", f"The request body is over {limit} bytes (limits.max_body).")
