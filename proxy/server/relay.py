"""Routes under /v1 whose replies are passed on as they are."""

import asyncio
import re
from codecs import BOM_UTF8
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase

from aiohttp import ClientResponse

from proxy.conversation.history import alias
from proxy.conversation.view import Usage
from proxy.errors import Refusal
from proxy.protocols.rawjson import ODD_SHAPE, Json, count, decode, encode, split_object, word
from proxy.protocols.wire import MAX_MODEL_NAME, check_model_field
from proxy.server import dispatch
from proxy.server.client import Client, ClientLeft
from proxy.server.exchange import Exchange, Plan, sized
from proxy.server.meter import UNLIMITED_OUTPUT, Meter
from proxy.server.transport import BROKEN, read_whole, relayed_headers
from proxy.server.upstreams import ACCOUNT_HEADERS, Upstream, forwardable, without_account

ALWAYS_KEYED = ("models", "models/*")
FREE_ROUTES = ("messages/count_tokens", "responses/input_tokens")
MODEL_LIST_SECONDS = 10
# A file that the upstream serves must not run as a page of this origin, where the console is.
INERT = [(b"content-security-policy", b"sandbox"), (b"x-content-type-options", b"nosniff")]
_STORED_REPLY = re.compile(r"responses/([\w-]+)(.*)")
_UNREADABLE = (*ODD_SHAPE, UnicodeDecodeError, RecursionError)


async def relay(client: Client, meter: Meter, path: str, body: bytes) -> None:
    services, method = meter.services, client.scope["method"]
    model = await sized(len(body), lambda: _model_in(body))
    await services.access.admit(meter.caller, model)
    upstream, headers = services.upstreams.route(model)[0], forwardable(client.headers)
    if (method, path) == ("GET", "models") and len(services.upstreams.all) > 1:
        return await _merge_models(client, meter, upstream, headers)
    allowed = (*upstream.key_routes, *(ALWAYS_KEYED if method == "GET" else ()))
    if upstream.key and not any(fnmatchcase(path, pattern) for pattern in allowed):
        if ACCOUNT_HEADERS.isdisjoint(headers):
            message = f"The server's key is not used for this route. Allow it in upstreams.{upstream.name}.key_routes."
            raise Refusal(403, "route_not_allowed", message)
        upstream = replace(upstream, key=None)
    path = await _as_upstream_knows_it(meter, path)
    most = Usage(input=len(body) // 3, output=0 if path == "embeddings" else UNLIMITED_OUTPUT)
    return await _pass_on(client, meter, upstream, path, upstream.headers(headers, path), body, model, most)


async def relay_exchange(exchange: Exchange, plan: Plan) -> None:
    """A request that has a history to restore, though its reply is none of ours to read."""
    upstream = exchange.route[0]
    body, headers = await exchange.off_loop(lambda: dispatch.render(exchange, plan, upstream))
    model = None if exchange.path in FREE_ROUTES else exchange.traits.model
    most = Usage(input=len(body) // 3, output=exchange.traits.output_limit or UNLIMITED_OUTPUT)
    await _pass_on(exchange.client, exchange.meter, upstream, exchange.path, headers, body, model, most)


async def _pass_on(
    client: Client,
    meter: Meter,
    upstream: Upstream,
    path: str,
    headers: Mapping[str, str],
    body: bytes,
    model: str | None,
    most: Usage,
) -> None:
    """A call that names a model is metered."""

    async def estimate() -> Usage:
        return Usage(input=len(body) // 4)

    call = await meter.open("relay", upstream, "", model, lambda: most, estimate) if model else None
    query = client.scope["query_string"].decode("latin-1")
    try:
        response = await meter.services.transport.send(upstream, path, headers, body, query, client.scope["method"])
    except Refusal:
        if call:
            await call.fail(0)
        raise
    is_whole = response.status >= 400 or (call and response.content_type == "application/json")
    whole = await read_whole(upstream, response) if is_whole else None
    if call and response.status >= 300:
        await call.fail(response.status)
    elif call:
        call.row.status = response.status
        await call.measure(await sized(len(whole), lambda: _usage_in(whole)) if whole else None)
        call.record()
    if whole is None:
        await _stream(client, response)
    else:
        await client.respond(response.status, relayed_headers(response) + INERT, whole)


async def _stream(client: Client, response: ClientResponse) -> None:
    headers = relayed_headers(response) + INERT
    if response.content_length is not None and "content-encoding" not in response.headers:
        headers.append((b"content-length", b"%d" % response.content_length))
    try:
        await client.start(response.status, headers)
        while chunk := await response.content.readany():
            await client.send({"type": "http.response.body", "body": chunk, "more_body": True})
    except BROKEN:
        raise ClientLeft from None  # dropping the connection is the only way left to say that the body is cut short
    finally:
        response.close()
    await client.send({"type": "http.response.body"})


async def _as_upstream_knows_it(meter: Meter, path: str) -> str:
    """The id that a client got for a reply with rounds behind it is, upstream, the rejected draft's."""
    if found := _STORED_REPLY.fullmatch(path):
        line = await meter.services.lines.find_kept(alias(meter.caller.id, found[1]))
        if line and line.upstream_reply_id:
            return f"responses/{line.upstream_reply_id}{found[2]}"
    return path


async def _merge_models(client: Client, meter: Meter, first: Upstream, headers: Mapping[str, str]) -> None:
    """An upstream that does not answer is left out."""
    services = meter.services

    async def listed(upstream: Upstream) -> list[Json]:
        lent = headers if upstream.same_origin(first) else without_account(headers)
        with suppress(Refusal, TimeoutError, *_UNREADABLE):
            async with asyncio.timeout(MODEL_LIST_SECONDS):
                own = upstream.headers({"anthropic-version": "2023-06-01", **lent}, "models")
                response = await services.transport.send(upstream, "models", own, b"", method="GET")
                return [model for model in decode(await read_whole(upstream, response))["data"] if word(model, "id")]
        return []

    merged: dict[str, Json] = {}
    for models in await asyncio.gather(*map(listed, services.upstreams.all.values())):
        for model in models:
            merged.setdefault(model["id"], model)
    if not merged:
        raise Refusal(502, "upstream_unreachable", "No upstream listed its models. Run `effortgate doctor`.")
    listing = {"object": "list", "data": list(merged.values()), "has_more": False}
    await client.respond(200, [(b"content-type", b"application/json")], encode(listing))


def _model_in(body: bytes) -> str | None:
    with suppress(*_UNREADABLE):
        check_model_field(fields := split_object(body.removeprefix(BOM_UTF8)))
        return word({"model": decode(fields["model"])}, "model")[:MAX_MODEL_NAME] or None
    return None


def _usage_in(body: bytes) -> Usage | None:
    with suppress(*_UNREADABLE):
        usage = decode(split_object(body)["usage"])
        prompt = count(usage, "prompt_tokens") or count(usage, "input_tokens")
        output = count(usage, "completion_tokens") or count(usage, "output_tokens")
        return Usage(prompt, count(usage, "input_tokens_details", "cached_tokens"), output=output) if prompt else None
    return None
