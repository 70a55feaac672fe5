"""The client's one response, however many upstream calls lie behind it."""

import asyncio
import time
from collections.abc import Awaitable, Collection

from proxy.errors import Refusal
from proxy.protocols import sse
from proxy.protocols.rawjson import ODD_SHAPE, hide_surrogates, reveal_surrogates
from proxy.protocols.reply import Ending, Ornament
from proxy.protocols.stream import Kind, Reader
from proxy.server.attempt import Attempt
from proxy.server.client import Headers
from proxy.server.exchange import Exchange
from proxy.server.silence import Silence
from proxy.server.transport import BROKEN, MAX_REPLY, Unreachable, read_whole, relayed_headers
from proxy.server.valve import Valve


def own_headers(exchange: Exchange, attempt: Attempt) -> Headers:
    row = attempt.call.row
    return [
        (b"x-effortgate-tier", row.tier.encode() or b"none"),
        (b"x-effortgate-effort", row.effort.encode("unicode_escape") or b"default"),  # it may be the client's word
        (b"x-effortgate-reason", row.reason.encode()),
        (b"x-effortgate-session", row.session.encode()),
        (b"x-effortgate-request-id", row.request_id.encode()),
    ]


class WholeOutlet:
    """Nothing reaches the client until the end, so it simply gets the last attempt's reply."""

    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange

    async def relay(self, attempt: Attempt, *, silently: bool = False) -> None:
        attempt.body = await read_whole(attempt.upstream, attempt.response)
        for readable in (bytes, hide_surrogates):
            try:
                attempt.reply = self._exchange.wire.read_reply(body := readable(attempt.body))
            except (*ODD_SHAPE, UnicodeDecodeError, RecursionError):
                continue
            attempt.body = body
            break
        await attempt.call.measure(attempt.reply.usage, "ok" if is_whole(attempt) else "error")

    def client_id(self, attempt: Attempt) -> str:
        return attempt.reply.id

    def can_badge(self, attempt: Attempt) -> bool:
        return True

    def say_instead(self, attempt: Attempt, text: str) -> None:
        attempt.body = self._exchange.wire.saying(attempt.body, text)

    async def finish(self, attempt: Attempt, ornament: Ornament) -> None:
        exchange, body = self._exchange, attempt.body
        if attempt.reply.ending:  # else it is no reply that we can read, and goes on as it came
            body = reveal_surrogates(exchange.wire.ornamented(body, ornament))
        headers = relayed_headers(attempt.response) + own_headers(exchange, attempt)
        await exchange.client.respond(attempt.response.status, headers, body)

    async def fail(self, refusal: Refusal) -> None:
        raise refusal

    def close(self) -> None:
        return


class StreamOutlet:
    def __init__(self, exchange: Exchange, finish_tools: Collection[str] | None, badged: bool) -> None:
        """`finish_tools` is None where no gate may run."""
        self._exchange = exchange
        self._finish_tools = finish_tools
        self._badged = badged
        self._writer = exchange.wire.writer(exchange.request)
        self._send = exchange.client.send
        self._writing: Reader | None = None
        self._first_id = ""
        self._said_at = time.monotonic()
        self._keeping_alive: asyncio.Task[None] | None = None

    async def relay(self, attempt: Attempt, *, silently: bool = False) -> None:
        """Ends with the attempt measured, and its closing events, or more, in `attempt.held`."""
        exchange, gated = self._exchange, self._finish_tools is not None
        attempt.reader = exchange.wire.reader(keep=gated)
        attempt.reply = attempt.reader.reply
        try:
            if not exchange.client.status:
                headers = relayed_headers(attempt.response) + own_headers(exchange, attempt)
                await exchange.client.start(attempt.response.status, [*headers, (b"x-accel-buffering", b"no")])
                self._keeping_alive = asyncio.create_task(self._keep_alive()) if gated else None
            await (self._collect(attempt) if silently else self._pump(attempt))
        except (*BROKEN, sse.FrameTooLarge) as error:
            raise Unreachable(attempt.upstream, error, midway=True) from None
        finally:
            if attempt.reader.done:
                exchange.services.transport.release(attempt.response)
            else:
                attempt.response.close()
        self._first_id = self._first_id or attempt.reply.id
        if attempt.reply.ending is None:
            raise Unreachable(attempt.upstream, None, midway=True)
        whole = is_whole(attempt)
        await attempt.call.measure(attempt.reply.usage if whole else None, "ok" if whole else "error")

    def client_id(self, attempt: Attempt) -> str:
        return self._first_id

    def can_badge(self, attempt: Attempt) -> bool:
        return attempt.reader.last_text is not None and (not attempt.released or not attempt.reply.calls)

    def say_instead(self, attempt: Attempt, text: str) -> None:
        frames = self._writer.canned(attempt.reader, attempt.held, text)
        attempt.reader = self._exchange.wire.reader(keep=False)
        attempt.held = [attempt.reader.read(frame) for frame in frames]

    async def finish(self, attempt: Attempt, ornament: Ornament) -> None:
        self.close()
        self._turn_to(attempt.reader)
        held = attempt.held
        if self._finish_tools is not None and not is_whole(attempt):  # an answer that no gate saw stays unseen
            closing = [each for each in held if each.kind is Kind.END or (each.kind is Kind.CLOSE and not each.text)]
            held = closing[-2:]
        await self._write(self._writer.close(attempt.reader, held, ornament), more=False)

    async def fail(self, refusal: Refusal) -> None:
        self.close()
        await self._write([self._writer.error(refusal)], more=False)

    def close(self) -> None:
        if self._keeping_alive:
            self._keeping_alive.cancel()

    async def _pump(self, attempt: Attempt) -> None:
        reader, content, framer = attempt.reader, attempt.response.content, sse.Framer()
        valve, write, row = Valve(attempt, self._finish_tools, self._badged), self._writer.write, attempt.call.row
        self._turn_to(reader)
        with Silence(attempt.response, self._exchange.settings.limits.silence_seconds) as silence:
            while not reader.done:
                data, out = await content.readany(), []
                silence.heard_at = time.monotonic()
                for frame in framer.feed(data) if data else _last_frames(framer):
                    event = reader.read(frame)
                    if valve.passes(event):
                        out.append(write(event))
                    else:
                        out += map(write, valve.push(event))
                        _check_size(attempt)
                if row.first_token_ms is None and _has_spoken(reader):
                    attempt.call.saw_first_token()
                if out:
                    await self._write(out)
                if not data:
                    reader.end_of_input()
                    break

    async def _collect(self, attempt: Attempt) -> None:
        framer = sse.Framer()
        body = await read_whole(attempt.upstream, attempt.response)
        attempt.held = [attempt.reader.read(frame) for frame in (*framer.feed(body), *_last_frames(framer))]
        attempt.reader.end_of_input()

    def _turn_to(self, reader: Reader) -> None:
        if self._writing not in (None, reader):
            self._writer.next_attempt()
        self._writing = reader

    def _write(self, frames: list[bytes], *, more: bool = True) -> Awaitable[None]:
        body = reveal_surrogates(sse.joined(frames))
        if self._keeping_alive and body.find(b"data:") >= 0:
            self._said_at = time.monotonic()
        return self._send({"type": "http.response.body", "body": body, "more_body": more})

    async def _keep_alive(self) -> None:
        seconds = self._exchange.settings.limits.keepalive_seconds
        while True:
            await asyncio.sleep(max(self._said_at + seconds - time.monotonic(), 0.001))
            if time.monotonic() - self._said_at >= seconds:
                self._said_at = time.monotonic()
                await self._write([self._writer.noop()])


Outlet = WholeOutlet | StreamOutlet


def is_whole(attempt: Attempt) -> bool:
    return attempt.reply.ending in (Ending.NORMAL, Ending.CUT)


def _has_spoken(reader: Reader) -> bool:
    return bool(reader.last_text or reader.reply.calls or reader.reply.reasoning_chars)


def _last_frames(framer: sse.Framer) -> list[bytes]:
    """An event that lacks its blank line counts only if it is whole."""
    rest = framer.rest()
    return [rest] if sse.is_whole(rest) else []


def _check_size(attempt: Attempt) -> None:
    if attempt.held and attempt.response.content.total_bytes > MAX_REPLY:
        raise Refusal(502, "reply_too_large", f"The upstream's reply is over {MAX_REPLY} bytes.")
