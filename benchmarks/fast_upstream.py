"""A canned Chat Completions server that costs almost no CPU, for timing what stands before it.

Usage: fast_upstream.py PORT. A streaming request gets 200 chunks, 5 ms apart; a request that
offers tools gets a tool call; any other gets 200 words.
"""

import asyncio
import json
import sys

import httptools
import uvloop

USAGE = {"prompt_tokens": 20, "completion_tokens": 200, "total_tokens": 220}
BASE = {"id": "chatcmpl-1", "created": 1798900000, "model": "gpt-5"}
CALL = {"id": "call_x", "type": "function", "function": {"name": "bash", "arguments": '{"command":"ls"}'}}


def whole(payload):
    body = json.dumps(payload).encode()
    return b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%s" % (len(body), body)


def completion(message, finish):
    choice = {"index": 0, "message": {"role": "assistant"} | message, "finish_reason": finish}
    return whole(BASE | {"object": "chat.completion", "usage": USAGE, "choices": [choice]})


def chunk(delta, finish=None):
    return BASE | {
        "object": "chat.completion.chunk",
        "choices": [{"index": 0, "delta": delta, "finish_reason": finish}],
    }


MODELS = whole({"object": "list", "data": [{"id": "gpt-5", "object": "model", "owned_by": "local"}]})
ANSWER = completion({"content": "word " * 200}, "stop")
TOOL_STEP = completion({"content": "Reading on.", "tool_calls": [CALL]}, "tool_calls")
EVENTS = [
    chunk({"role": "assistant", "content": ""}),
    *[chunk({"content": "word "})] * 200,
    chunk({}, "stop"),
    chunk({}) | {"choices": [], "usage": USAGE},
]
LINES = [f"data: {json.dumps(e, separators=(',', ':'))}\n\n".encode() for e in EVENTS]
FRAMES = [b"%x\r\n%s\r\n" % (len(x), x) for x in [*LINES, b"data: [DONE]\n\n", b""]]


class Upstream(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport, self.body = transport, []
        self.parser = httptools.HttpRequestParser(self)

    def data_received(self, data):
        self.parser.feed_data(data)

    def on_body(self, data):
        self.body.append(data)

    def on_message_complete(self):
        body, self.body = b"".join(self.body), []
        if not body:
            self.transport.write(MODELS)
        elif b'"tools"' in body:
            self.transport.write(TOOL_STEP)
        elif b'"stream":true' in body or b'"stream": true' in body:
            self.transport.write(
                b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
            )
            self.drip(0)
        else:
            self.transport.write(ANSWER)

    def drip(self, n):
        if self.transport.is_closing():
            return
        if n < len(FRAMES) - 4:
            self.transport.write(FRAMES[n])
            asyncio.get_running_loop().call_later(0.005, self.drip, n + 1)
        else:
            self.transport.write(b"".join(FRAMES[n:]))


async def main():
    loop = asyncio.get_running_loop()
    server = await loop.create_server(Upstream, "127.0.0.1", int(sys.argv[1]), backlog=4096)
    await server.serve_forever()


uvloop.run(main())
