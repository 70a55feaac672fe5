"""uvicorn's HTTP/1.1, with a bound on a request's head, and with a short response sent in one write."""

import asyncio
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

GATHERED_BYTES = 65_536  # more than this goes out at once, so that a slow client still holds its stream back
MAX_HEAD = 65_536  # uvicorn has no bound, and its cost is quadratic
_WHY = b'{"error":{"code":"head_too_large","message":"The URL and headers are over %d bytes."}}' % MAX_HEAD
HEAD_TOO_LARGE = (
    b"HTTP/1.1 431 Request Header Fields Too Large\r\ncontent-type: application/json\r\nconnection: close\r\n"
    b"content-length: %d\r\n\r\n%s" % (len(_WHY), _WHY)
)


class Connection(HttpToolsProtocol):
    _head_bytes = 0  # of a head that has not ended yet

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self.transport = _Gathering(transport, self.loop)  # type: ignore[assignment]
        self.timeout_keep_alive_task = self.loop.call_later(self.timeout_keep_alive, self.timeout_keep_alive_handler)

    def data_received(self, data: bytes | memoryview) -> None:
        idling, self.timeout_keep_alive_task = self.timeout_keep_alive_task, None  # it runs until a head is whole
        super().data_received(data)
        if self.scope is None or "method" not in self.scope:
            self._head_bytes, self.timeout_keep_alive_task = self._head_bytes + len(data), idling
        else:
            self._head_bytes = 0
            if idling:
                idling.cancel()
        if self._head_bytes > MAX_HEAD:
            self.transport.write(HEAD_TOO_LARGE)
            self.transport.close()


class _Gathering:
    """Keeps a response's head back until the loop's next turn. A write of its own costs 7% of a small request."""

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport = transport
        self._loop = loop
        self._gathered = b""
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
        if not self._gathered:
            if not data.startswith(b"HTTP/"):
                return self._transport.write(data)
            self._loop.call_soon(self._flush)
        self._gathered += data
        if len(self._gathered) > GATHERED_BYTES:
            self._flush()
        return None

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        gathered, self._gathered = self._gathered, b""
        if gathered and not self._transport.is_closing():
            self._transport.write(gathered)
