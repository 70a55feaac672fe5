"""Reads fast streams on a common beat.

Waking up for each token costs more than handling it. A stream whose chunks come close together is therefore not read
again until the next beat, when all such streams are served in one go. A slower one is read as it arrives.
"""

import asyncio
from time import monotonic

from aiohttp import ClientResponse

BEAT_SECONDS = 0.008  # the longest that a chunk waits, and half of one frame on a screen
FAST_SECONDS = 2 * BEAT_SECONDS


class Pacer:
    def __init__(self) -> None:
        self._paused: list[asyncio.Transport] = []

    def after_read(self, response: ClientResponse, read_before: float) -> float:
        """Returns the time, to be passed back after the stream's next read."""
        now = monotonic()
        connection = response.connection  # None once all of the reply is in
        if now - read_before < FAST_SECONDS and connection and (transport := connection.transport):
            self._pause(transport)
        return now

    def _pause(self, transport: asyncio.Transport) -> None:
        if not self._paused:
            asyncio.get_running_loop().call_later(BEAT_SECONDS, self._beat)
        transport.pause_reading()
        self._paused.append(transport)

    def _beat(self) -> None:
        paused, self._paused = self._paused, []
        for transport in paused:
            if not transport.is_closing():
                transport.resume_reading()
