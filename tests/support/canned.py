"""An upstream that sends exact bytes, for the faults that the simulator is too well-behaved to have."""

import asyncio
import json
from contextlib import asynccontextmanager

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from proxy.server.embedded import serving

USAGE = {"prompt_tokens": 11, "completion_tokens": 7, "total_tokens": 18}


def chunk(delta, finish=None, **extra):
    choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
    return {"id": "c1", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": choices} | extra


def frames(*events):
    return [
        b"data: %s\n\n" % (e if isinstance(e, bytes) else json.dumps(e, ensure_ascii=False).encode()) for e in events
    ]


def stream(pieces):
    async def drip():
        for piece in pieces:
            yield piece
            await asyncio.sleep(0.001)

    return StreamingResponse(drip(), media_type="text/event-stream")


def completion(text="Hello.", **extra):
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    return Response(
        json.dumps({"id": "c1", "choices": [choice], "usage": USAGE} | extra), media_type="application/json"
    )


class Canned:
    def __init__(self, responses):
        self.responses = list(responses)
        self.requests = []

    async def __call__(self, scope, receive, send):
        request = Request(scope, receive)
        request.state.body = await request.body()
        self.requests.append(request)
        await (self.responses.pop(0) if self.responses else completion())(scope, receive, send)

    @property
    def bodies(self):
        return [json.loads(request.state.body) for request in self.requests]


@asynccontextmanager
async def canned(*responses):
    upstream = Canned(responses)
    async with serving(upstream) as origin:
        upstream.url = f"{origin}/v1"
        yield upstream


@asynccontextmanager
async def in_front_of(gateway, *responses):
    async with canned(*responses) as upstream:
        await gateway.restart({"upstreams.default.url": upstream.url})
        yield upstream
