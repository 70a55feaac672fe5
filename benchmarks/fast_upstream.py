"""A canned model server that costs almost no CPU, for timing what stands before it.

Usage: fast_upstream.py PORT. A streaming request gets 200 chunks, 5 ms apart. A request that offers tools gets a tool
call, a judge's gets a pass, and any other gets 200 words. Request headers change that:

    x-words: N    x-gap-ms: N    x-stop: 1 (no tool call)    x-stamp: 1 (each word is the time that it was sent)
"""

import asyncio
import json
import socket
import sys
import time
from functools import cache

import canned
import httptools
import uvloop

PROTOCOL_AT = {path.encode(): protocol for protocol, path in canned.PATHS.items()}
STREAM_HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
CLOSING_FRAMES = 3  # sent together


def whole(payload: canned.Json) -> bytes:
    body = json.dumps(payload).encode()
    return b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%s" % (len(body), body)


@cache
def reply(protocol: str, text: str, call_id: str = "") -> bytes:
    return whole(canned.whole_reply(protocol, text, call_id))


@cache
def frames(protocol: str, words: int, call_id: str) -> list[bytes]:
    every = canned.streamed_reply(protocol, words, call_id)
    return [*every[:-CLOSING_FRAMES], b"".join(every[-CLOSING_FRAMES:])]


class Upstream(asyncio.Protocol):
    def connection_made(self, transport: asyncio.Transport) -> None:
        self.transport, self.parser = transport, httptools.HttpRequestParser(self)

    def data_received(self, data: bytes) -> None:
        self.parser.feed_data(data)

    def on_url(self, url: bytes) -> None:
        self.protocol, self.headers, self.body = PROTOCOL_AT.get(url), {}, []

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name] = value

    def on_body(self, data: bytes) -> None:
        self.body.append(data)

    def on_message_complete(self) -> None:
        body, self.body = b"".join(self.body), []
        ends = body[:300] + body[-600:]
        call_id = "call_x" if b'"tools"' in ends and b"x-stop" not in self.headers else ""
        words = int(self.headers.get(b"x-words", 200))
        if not self.protocol:
            self.transport.write(
                whole({"object": "list", "data": [{"id": "gpt-5", "object": "model", "owned_by": "x"}]})
            )
        elif b"<score_A>" in ends:
            self.transport.write(reply(self.protocol, canned.VERDICT))
        elif b'"stream":true' in ends or b'"stream": true' in ends:
            self.transport.write(STREAM_HEAD)
            self.began = time.monotonic()
            self.drip(frames(self.protocol, words, call_id), 0, int(self.headers.get(b"x-gap-ms", 5)) / 1000)
        else:
            self.transport.write(reply(self.protocol, "Reading on." if call_id else canned.WORD * words, call_id))

    def drip(self, stream: list[bytes], index: int, gap: float) -> None:
        if self.transport.is_closing():
            return
        frame, end, wait = stream[index], index + 1, gap
        if b"x-stamp" in self.headers:  # such a stream keeps its rate, however late this process gets its turn
            now = time.monotonic()
            end = max(end, int((now - self.began) / gap) + 1)
            frame = b"".join(stream[index:end]).replace(b'"word "', b'"@%.6f "' % now)
            wait = self.began + end * gap - now
        self.transport.write(b"%x\r\n%s\r\n%s" % (len(frame), frame, b"0\r\n\r\n" * (end >= len(stream))))
        if end < len(stream):
            asyncio.get_running_loop().call_later(wait, self.drip, stream, end, gap)


async def main() -> None:
    bound = socket.create_server(("127.0.0.1", int(sys.argv[1])))
    for _ in range(16):  # each takes one connection a turn of the loop
        await asyncio.get_running_loop().create_server(Upstream, sock=bound.dup(), backlog=4096)
    await asyncio.Event().wait()


if __name__ == "__main__":
    uvloop.run(main())
