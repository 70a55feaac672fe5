"""Gives up on a stream that falls silent. aiohttp would too, but it sets a new timer at every chunk."""

import asyncio
from time import monotonic

from aiohttp import ClientResponse, SocketTimeoutError


class Silence:
    """A context manager, inside which the reader sets `heard_at` after each read."""

    def __init__(self, response: ClientResponse, seconds: float) -> None:
        self.heard_at = monotonic()
        self._response = response
        self._seconds = seconds

    def __enter__(self) -> "Silence":
        if (connection := self._response.connection) and connection.protocol:  # none once all of the reply is in
            connection.protocol.read_timeout = None
        self._check()
        return self

    def __exit__(self, *_: object) -> None:
        self._timer.cancel()

    def _check(self) -> None:
        left = self.heard_at + self._seconds - monotonic()
        self._timer = asyncio.get_running_loop().call_later(max(left, 0), self._check if left > 0 else self._give_up)

    def _give_up(self) -> None:
        self._response.content.set_exception(SocketTimeoutError())
