"""The floor: uvicorn and aiohttp passing bytes on, and nothing else. Usage: bare_relay.py PORT BASE_URL."""

import sys
from functools import cache

import aiohttp
import uvicorn
from starlette.types import Receive, Scope, Send
from yarl import URL

UPSTREAM = URL(f"{sys.argv[2]}/chat/completions")


@cache
def session() -> aiohttp.ClientSession:
    connector, jar = aiohttp.TCPConnector(limit=0), aiohttp.DummyCookieJar()
    return aiohttp.ClientSession(connector=connector, cookie_jar=jar, timeout=aiohttp.ClientTimeout())


async def relay(scope: Scope, receive: Receive, send: Send) -> None:
    messages = [await receive()]
    while messages[-1].get("more_body"):
        messages.append(await receive())
    response = await session().post(UPSTREAM, data=b"".join([each.get("body", b"") for each in messages]))
    await send({"type": "http.response.start", "status": response.status})
    while not response.content.at_eof():
        chunk = await response.content.readany()
        await send({"type": "http.response.body", "body": chunk, "more_body": not response.content.at_eof()})


uvicorn.run(relay, port=int(sys.argv[1]), lifespan="off", log_level="error", proxy_headers=False, server_header=False)
