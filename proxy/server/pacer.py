"""When an upstream's stream is read, and when it is given up on.

Waking up for each token costs more than handling it. A stream whose chunks come close together is therefore not read
again until the next beat, when all such streams are served in one go. A slower one is read as it arrives.
"""

import asyncio
from time import monotonic

from aiohttp import ClientResponse, SocketTimeoutError

BEAT_SECONDS = 0.008  # the longest that a chunk waits, and half of one frame on a screen
FAST_SECONDS = 2 * BEAT_SECONDS


class Beat:
    def __init__(self) -> None:
        self._paused: list[asyncio.Transport] = []

    def pause(self, transport: asyncio.Transport) -> None:
        if not self._paused:
            asyncio.get_running_loop().call_later(BEAT_SECONDS, self._resume)
        transport.pause_reading()
        self._paused.append(transport)

    def _resume(self) -> None:
        paused, self._paused = self._paused, []
        for transport in paused:
            if not transport.is_closing():
                transport.resume_reading()


class Pacer:
    """For one stream, as a context manager. It takes over the time-out, for which aiohttp sets a timer at each read."""

    def __init__(self, response: ClientResponse, beat: Beat, silence_seconds: float) -> None:
        self._content = response.content
        self._beat = beat
        self._silence_seconds = silence_seconds
        self._read_at = monotonic() - FAST_SECONDS
        self._transport = None
        if (connection := response.connection) and connection.protocol:  # it has none once all of the reply is in
            self._transport, connection.protocol.read_timeout = connection.transport, None

    def __enter__(self) -> "Pacer":
        self._timer = asyncio.get_running_loop().call_later(self._silence_seconds, self._check_silence)
        return self

    def __exit__(self, *_: object) -> None:
        self._timer.cancel()

    def has_read(self) -> None:
        before, self._read_at = self._read_at, monotonic()
        if self._read_at - before < FAST_SECONDS and self._transport and not self._content.is_eof():
            self._beat.pause(self._transport)

    def _check_silence(self) -> None:
        if (left := self._read_at + self._silence_seconds - monotonic()) > 0:
            self._timer = asyncio.get_running_loop().call_later(left, self._check_silence)
        else:
            self._content.set_exception(SocketTimeoutError())
