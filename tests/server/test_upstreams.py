"""Routing, fallbacks, and where keys may go."""

import asyncio

import pytest
from starlette.responses import JSONResponse, Response

from proxy.access import KeySpec
from proxy.errors import SettingsError
from proxy.server.upstreams import Upstreams
from proxy.settings import Sources
from proxy.simulator import Fault, Say
from tests.support.canned import canned, in_front_of
from tests.support.gateway import KEY
from tests.support.talk import PATHS, Talk, every_protocol, request_body

CHAT = PATHS["chat"]


def upstreams(**named):
    return Upstreams(Sources.read(None, {"upstreams": named}).settings().upstreams)


async def own_key(gateway, **limits):
    _, secret = await gateway.services.access.create_key(KeySpec(name="team", role="agent", **limits))
    return {"authorization": f"Bearer {secret}"}


def test_a_named_model_outranks_a_catch_all_and_a_fallback_comes_second():
    routes = upstreams(
        spare={"url": "openrouter", "api_key": "k"},
        main={"url": "openai", "fallbacks": ["spare"]},
        claude={"url": "anthropic", "models": ["claude-*"]},
    )
    assert [each.name for each in routes.route("Claude-Opus-5")] == ["claude"]
    assert [each.name for each in routes.route("gpt-5")] == ["main", "spare"]


def test_a_fallback_elsewhere_needs_its_own_key():
    with pytest.raises(SettingsError, match="spare needs an api_key"):
        upstreams(main={"url": "openai", "fallbacks": ["spare"]}, spare={"url": "deepseek"})


def test_addresses():
    routes = upstreams(a={"url": "deepseek"}, b={"url": "https://h.example/openai/v1/?api-version=1"}).all
    assert str(routes["a"].url("messages", "beta=true")) == "https://api.deepseek.com/anthropic/v1/messages?beta=true"
    assert (
        str(routes["b"].url("files/a%2Fb", "x=%20&key=eg-1"))
        == "https://h.example/openai/v1/files/a%2Fb?api-version=1&x=%20"
    )


async def test_a_corporate_proxy_carries_the_call(gateway, monkeypatch):
    async with canned() as corporate:
        monkeypatch.setenv("http_proxy", corporate.url.removesuffix("/v1"))
        monkeypatch.setenv("no_proxy", "")
        await gateway.restart({"upstreams.default.url": "http://127.0.0.9:9/v1"})
        assert (await gateway.post(CHAT, request_body("chat"))).status == 200
    assert corporate.requests[0].headers["host"] == "127.0.0.9:9"


@pytest.mark.parametrize("fault", [Fault(status=429, headers={"retry-after": "30"}), Fault(status=503)])
async def test_a_fallback_serves_with_its_own_key_and_the_first_is_left_alone_meanwhile(gateway, fault):
    async with canned() as spare:
        await gateway.restart(
            {"upstreams.default.fallbacks": "b", "upstreams.b": {"url": spare.url, "api_key": "spare-key"}}
        )
        gateway.sim.script(fault)
        for _ in range(2):
            assert (await gateway.post(CHAT, request_body("chat"), {"openai-organization": "mine"})).status == 200
    assert len(gateway.sim.requests) == 1
    assert [request.headers["authorization"] for request in spare.requests] == ["Bearer spare-key"] * 2
    assert "openai-organization" not in spare.requests[0].headers
    assert [row.upstream for row in await gateway.rows()] == ["default", "b", "b"]


async def test_a_conversation_stays_where_its_cache_is(gateway):
    async with canned(JSONResponse({}, 429, {"retry-after": "0"})) as first:
        spare = {"url": gateway.upstream, "api_key": "spare-key"}
        await gateway.restart(
            {"upstreams.default.url": first.url, "upstreams.default.fallbacks": "b", "upstreams.b": spare}
        )
        talk = Talk(gateway, "chat")
        await talk.say("hi")
        await talk.say("and?")
        await gateway.post(CHAT, request_body("chat"))
    assert (len(first.requests), len(gateway.sim.requests)) == (2, 2)


@every_protocol
@pytest.mark.settings({"upstreams.default.api_key": "server-key"})
async def test_our_own_key_never_goes_up(gateway, protocol):
    headers = await own_key(gateway)
    await gateway.post(PATHS[protocol], request_body(protocol), headers | {"cookie": "console=1"})
    await gateway.restart({"upstreams.default.api_key": None})
    beside = {"x-effortgate-key": headers["authorization"].split()[1]}
    await gateway.post(PATHS[protocol], request_body(protocol), beside)
    assert [seen.key for seen in gateway.sim.requests] == ["server-key", KEY]
    assert not any("eg-" in str(seen.headers) or "cookie" in seen.headers for seen in gateway.sim.requests)


async def test_a_judge_elsewhere_does_not_get_the_callers_key(gateway):
    async with canned() as elsewhere:
        await gateway.restart({"verifier.model": "judge", "verifier.base_url": elsewhere.url, "verifier.retries": 0})
        await Talk(gateway, "chat").work(Say("Done."))
    assert elsewhere.requests
    assert not any(KEY in str(request.headers) for request in elsewhere.requests)


@pytest.mark.settings({"upstreams.default.api_key": "server-key", "upstreams.default.key_routes": "embeddings"})
async def test_the_servers_key_is_for_model_routes_alone(gateway):
    refusal = JSONResponse({"error": "Incorrect key: server-key"}, 401)
    async with in_front_of(gateway, Response(), refusal) as upstream:
        headers = await own_key(gateway)
        assert (await gateway.http.get("/v1/files", headers=headers)).status == 403
        await gateway.http.get("/v1/files", headers={"authorization": "Bearer mine"})
        response = await gateway.post("/v1/embeddings", {"model": "e", "input": "x"}, headers)
    assert [request.headers["authorization"] for request in upstream.requests] == ["Bearer mine", "Bearer server-key"]
    assert "server-key" not in await response.text()


async def test_other_routes_are_relayed_as_they_are(gateway):
    usage = JSONResponse({"data": [], "usage": {"prompt_tokens": 8}})
    async with in_front_of(gateway, Response(b"\x00\xff", 201, {"x-novel": "1"}), usage) as upstream:
        response = await gateway.http.put("/auto/v1/files/a%20b?x=1", data=b"\xfe", headers={"x-mine": "2"})
        assert (response.status, await response.read(), response.headers["x-novel"]) == (201, b"\x00\xff", "1")
        await gateway.post("/v1/embeddings", {"model": "e", "input": "x"})
    sent = upstream.requests[0]
    assert (sent.method, sent.scope["raw_path"], sent.url.query, sent.state.body) == (
        "PUT",
        b"/v1/files/a%20b",
        "x=1",
        b"\xfe",
    )
    assert sent.headers["x-mine"] == "2"
    assert [(row.kind, row.input_tokens) for row in await gateway.rows()] == [("relay", 8)]


async def test_model_lists_are_merged(gateway):
    async with canned(JSONResponse({"data": [{"id": "extra"}]})) as other:
        await gateway.restart({"upstreams.b": {"url": other.url, "models": "extra"}})
        listed = [model.id async for model in gateway.openai().models.list()]
    assert {"extra", "deepseek-v4-pro"} <= set(listed)
    assert "authorization" not in other.requests[0].headers


async def test_of_eight_calls_against_a_budget_for_one_only_one_is_made(gateway):
    await gateway.restart({"prices": {"m": {"input": 0, "output": 1000}}})
    headers = await own_key(gateway, budget=1.5)
    gateway.sim.script(Fault(stall=0.5))
    body = request_body("chat", model="m", max_tokens=1000)
    responses = await asyncio.gather(*(gateway.post(CHAT, body, headers) for _ in range(8)))
    assert sorted(response.status for response in responses) == [200] + [429] * 7
    [row], [key] = await gateway.rows(), await gateway.services.access.list_keys()
    assert key.spent == pytest.approx(row.cost)


async def test_a_key_may_use_only_its_models(gateway):
    response = await gateway.post(CHAT, request_body("chat"), await own_key(gateway, models=["gpt-*"]))
    assert (response.status, gateway.sim.requests) == (403, [])


async def test_each_call_is_a_span_in_the_callers_trace(gateway, monkeypatch):
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    trace_id = "4bf92f3577b34da6a3ce929d0e0e4736"
    parent = {"traceparent": f"00-{trace_id}-00f067aa0ba902b7-01"}
    async with canned(Response()) as collector:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url.removesuffix("/v1"))
        await gateway.restart({"tracing": True})
        await gateway.post(CHAT, request_body("chat"), parent)
        await gateway.restart({"tracing": False})
    [span] = (
        ExportTraceServiceRequest.FromString(collector.requests[0].state.body).resource_spans[0].scope_spans[0].spans
    )
    tokens = next(each.value.int_value for each in span.attributes if each.key == "gen_ai.usage.output_tokens")
    assert (span.trace_id.hex(), span.name, tokens) == (
        trace_id,
        "chat deepseek-v4-pro",
        gateway.sim.bill.output_tokens,
    )
    assert gateway.sim.requests[0].headers["traceparent"] == parent["traceparent"]
