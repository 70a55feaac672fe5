"""The target for everything at once: a request, the upstream's reply and the judge's, through the ASGI app.

It reaches each wire's readers and writers as traffic does, so whatever it finds can happen.
"""

import asyncio
import itertools
import re
from contextlib import AsyncExitStack

from structlog.testing import capture_logs

from proxy.server.app import create_app
from proxy.server.services import Services
from proxy.settings import Sources
from tests.fuzz.parsers import fields, wire_named

SETTINGS = {"badge.mode": "always", "verifier.retries": 0, "verifier.max_rounds": 1, "verifier.criteria": {"a": "b"}}


class Whole:
    """Input: wire, options, request, reply, second reply and judge's reply, divided by NULs."""

    def __init__(self, folder):
        self._folder, self._callers, self._stack = folder, itertools.count(), AsyncExitStack()
        self._runner = asyncio.Runner()

    def __enter__(self):
        self._runner.run(self._open())
        return self

    def __exit__(self, *_error):
        self._runner.run(self._stack.aclose())
        self._runner.close()

    def __call__(self, data):
        name, options, body, first, second, self._verdict = fields(data, 6)
        self._replies = itertools.chain([first], itertools.repeat(second or first))
        with capture_logs() as logs:
            sent = self._runner.get_loop().run_until_complete(self._ask(wire_named(name), options, body))
        assert not [line for line in logs if line.get("exc_info")], logs
        assert [message["type"] for message in sent].count("http.response.start") == 1
        assert sent[0]["status"] != 500
        assert not sent[-1].get("more_body")

    async def _open(self):
        upstream = await self._stack.enter_async_context(await asyncio.start_server(self._upstream, "127.0.0.1", 0))
        url = f"http://127.0.0.1:{upstream.sockets[0].getsockname()[1]}/v1"
        flags = SETTINGS | {"data_dir": self._folder, "upstreams.default.url": url}
        self._services = await self._stack.enter_async_context(Services.open(Sources.read(None, flags)))
        self._app = create_app(self._services)

    async def _upstream(self, reader, writer):
        try:
            while head := await reader.readuntil(b"\r\n\r\n"):
                asked = await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
                reply = self._verdict if b"<judged_task>" in asked else next(self._replies)
                kind = b"text/event-stream" if b"data:" in reply[:100] else b"application/json"
                writer.write(b"HTTP/1.1 200 OK\r\ncontent-type: %s\r\ncontent-length: %d\r\n\r\n" % (kind, len(reply)))
                writer.write(reply)
        except (asyncio.IncompleteReadError, ConnectionError):
            return
        finally:
            writer.close()

    async def _ask(self, wire, options, body):
        # A new caller each time, so that no input depends on the ones before it.
        headers = [(b"authorization", b"Bearer sk-%d" % next(self._callers))]
        headers += [(b"x-effortgate-verify", b"strict")] * (b"strict" in options)
        headers += [(b"user-agent", b"claude-cli/2.1.0")] * (b"agent" in options)
        path = f"{'/auto' * (b'auto' in options)}/v1/{wire.path}"
        scope = {"type": "http", "method": "POST", "path": path, "raw_path": path.encode(), "query_string": b""}
        incoming, sent = asyncio.Queue(), []
        incoming.put_nowait({"type": "http.request", "body": body})

        async def send(message):
            sent.append(message)

        await self._app(scope | {"headers": headers}, incoming.get, send)
        return sent
