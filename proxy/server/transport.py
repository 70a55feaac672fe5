"""HTTP to the upstreams. aiohttp, because it costs a third of the CPU of httpx."""

import asyncio
import os
import ssl
import time
from collections.abc import AsyncIterator, Mapping
from email.utils import parsedate_to_datetime

import aiohttp
from aiohttp import ClientResponse
from aiohttp.http import HttpProcessingError

from proxy.errors import Refusal, SettingsError
from proxy.protocols.large import LARGE
from proxy.server.client import Headers
from proxy.server.upstreams import HOP_BY_HOP, Upstream
from proxy.settings.root import LimitsSettings

BROKEN = (aiohttp.ClientError, HttpProcessingError, TimeoutError, ConnectionError)
MAX_REPLY = 256 * 2**20
IDLE_CONNECTION_SECONDS = 50  # under the 60 s at which most load balancers drop one
TRAILER_SECONDS = 1
CA_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
NOT_RELAYED = frozenset(
    name.encode() for name in (*HOP_BY_HOP, "content-length", "content-encoding", "date", "set-cookie", "alt-svc")
)


class Unreachable(Refusal):
    """No whole answer came. The message names the kind of fault alone: aiohttp's own may quote a key in the URL.

    Agents decide whether to try again by an error's code and words, so these are the ones that they look for.
    """

    def __init__(self, upstream: Upstream, error: BaseException | None, *, midway: bool = False) -> None:
        cause = getattr(error, "os_error", error)
        number = cause.errno if isinstance(cause, ConnectionError) else None
        detail = os.strerror(number) if number else type(cause).__name__ if cause else "the stream ended early"
        if isinstance(error, aiohttp.SocketTimeoutError):
            status, code, what = 504, "ETIMEDOUT", "fell silent: timed out"
        elif midway:
            status, code, what = 502, "ECONNRESET", "broke off its reply: connection lost"
        else:
            status, code, what = 502, "upstream_unreachable", "could not be reached"
        where = f"The upstream {upstream.name!r} at {upstream.base.raw_authority}"
        super().__init__(status, code, f"{where} {what} ({detail}).")


class Transport:
    def __init__(self, limits: LimitsSettings) -> None:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=IDLE_CONNECTION_SECONDS, ssl=_trust()),
            timeout=aiohttp.ClientTimeout(sock_connect=limits.connect_seconds, sock_read=limits.silence_seconds),
            cookie_jar=aiohttp.DummyCookieJar(),  # or one caller's cookies would go out with another's requests
            max_field_size=65_536,
        )
        self._draining: set[asyncio.Task[None]] = set()

    async def send(
        self,
        upstream: Upstream,
        path: str,
        headers: Mapping[str, str],
        body: bytes,
        query: str = "",
        method: str = "POST",
    ) -> ClientResponse:
        """Returns once the response's headers are in. Redirects are not followed, so a key stays where it was sent."""
        url, data = upstream.url(path, query), _in_pieces(body) if len(body) > LARGE else body or None
        if len(body) > LARGE:
            headers = {**headers, "content-length": str(len(body))}
        try:
            return await self._session.request(
                method, url, headers=headers, data=data, proxy=upstream.proxy, allow_redirects=False
            )
        except BROKEN as error:
            raise Unreachable(upstream, error) from None
        except ValueError:
            raise Refusal(400, "invalid_header", "A header holds a character that HTTP does not allow.") from None

    def release(self, response: ClientResponse) -> None:
        """After a stream's last event. Its last bytes may still be due, and the connection is worth the wait."""
        if not response.closed:
            task = asyncio.create_task(_drain(response))
            self._draining.add(task)
            task.add_done_callback(self._draining.discard)

    async def close(self) -> None:
        await self._session.close()
        await asyncio.gather(*self._draining)


async def read_whole(upstream: Upstream, response: ClientResponse) -> bytes:
    chunks, size = [], 0
    try:
        while size <= MAX_REPLY and (chunk := await response.content.readany()):
            chunks.append(chunk)
            size += len(chunk)
    except BROKEN as error:
        raise Unreachable(upstream, error, midway=True) from None
    finally:
        response.close()
    if size > MAX_REPLY:
        raise Refusal(502, "reply_too_large", f"The upstream's reply is over {MAX_REPLY} bytes.")
    body = b"".join(chunks)
    # Providers quote a key that they refuse, and this one is not the caller's to see.
    return body.replace(upstream.key.encode(), b"[key]") if upstream.key and response.status >= 400 else body


def relayed_headers(response: ClientResponse) -> Headers:
    return [
        (name, value)
        for given, value in response.raw_headers
        if (name := given.lower()) not in NOT_RELAYED and not name.startswith(b"x-effortgate-")
    ]


def retry_after(response: ClientResponse) -> float | None:
    value = response.headers.get("retry-after", "")
    try:
        return (
            float(value)
            if value.replace(".", "", 1).isdigit()
            else parsedate_to_datetime(value).timestamp() - time.time()
        )
    except ValueError:
        return None


def _trust() -> ssl.SSLContext | bool:
    for variable in CA_VARIABLES:
        if path := os.environ.get(variable):
            try:
                return ssl.create_default_context(cafile=path)
            except OSError as error:
                raise SettingsError(f"{variable} names {path}, which is no PEM file of CAs: {error.strerror}") from None
    return True


async def _in_pieces(body: bytes) -> AsyncIterator[memoryview]:
    """So that other streams get their turn."""
    for start in range(0, len(body), LARGE):
        yield memoryview(body)[start : start + LARGE]
        await asyncio.sleep(0)


async def _drain(response: ClientResponse) -> None:
    try:
        async with asyncio.timeout(TRAILER_SECONDS):
            while await response.content.readany():
                pass
    except BROKEN:
        pass
    finally:
        response.close()
