"""What is refused at the door, and in whose words."""

import asyncio
import json

import pytest
from yarl import URL

from proxy.access import KeySpec
from proxy.metering.spool import Spool
from proxy.simulator import Fault, Say
from tests.support.canned import in_front_of
from tests.support.gateway import until
from tests.support.talk import PATHS, events_of, every_protocol, request_body

CHAT = PATHS["chat"]


@every_protocol
@pytest.mark.settings({"limits.max_body": 500_000, "limits.max_items": 10})
async def test_bad_input_gets_the_protocols_own_error_with_its_cause(gateway, protocol):
    many = [{"role": "user", "content": "hi"}] * 11
    for body, headers, status, cause in [
        (b'{"model": ', {}, 400, "not valid JSON"),
        (b"[]", {}, 400, "JSON object"),
        (b'{"model": "\xff"}', {}, 400, "not valid"),
        (b'{"a":' + b"[" * 200_000 + b"]" * 200_000 + b"}", {}, 400, "nested too deeply"),
        (b" " * 500_001, {}, 413, "limits.max_body"),
        ({"model": "m", "messages": many, "input": many}, {}, 413, "limits.max_items"),
        (request_body(protocol), {"x-effortgate-effort": "huge"}, 400, "auto, off, low, high, max"),
        (request_body(protocol), {"host": "evil.example"}, 403, "Host"),
        (request_body(protocol), {"origin": "https://evil.example"}, 403, "other sites"),
        (request_body(protocol), {"origin": "null"}, 403, "other sites"),
    ]:
        response = await gateway.post(PATHS[protocol], body, headers)
        error = await response.json()
        assert (response.status, error.get("type")) == (status, "error" if protocol == "messages" else None)
        assert cause in error["error"]["message"]
    assert gateway.sim.requests == []


@pytest.mark.settings({"upstreams.default.url": "http://127.0.0.1:9/v1"})
async def test_an_unreachable_upstream_is_a_502_that_names_it(gateway):
    response = await gateway.post(CHAT, request_body("chat"))
    assert response.status == 502
    assert "127.0.0.1:9 could not be reached (Connection refused)" in (await response.json())["error"]["message"]


@pytest.mark.settings({"limits.silence_seconds": 0.1})
async def test_a_silent_upstream_is_a_504(gateway):
    gateway.sim.script(Fault(stall=5))
    assert (await gateway.post(CHAT, request_body("chat"))).status == 504


@pytest.mark.settings({"limits.silence_seconds": 0.3})
async def test_a_stream_may_outlast_the_limit_on_silence_but_not_fall_silent_for_it(gateway):
    gateway.sim.script(Fault(say=Say("word " * 60), delay=0.05), Fault(stall=5, stall_after=2))
    slow, silent = [await gateway.post(CHAT, request_body("chat", stream=True)) for _ in range(2)]
    assert (await slow.read()).endswith(b"[DONE]\n\n")
    assert (await gateway.rows())[0].latency_ms > 300
    assert events_of(await silent.read())[-1]["error"]["code"] == "ETIMEDOUT"


async def test_a_websocket_upgrade_gets_426(gateway):
    response = await gateway.http.get("/auto/v1/responses", headers={"upgrade": "websocket", "connection": "upgrade"})
    assert response.status == 426


async def test_a_path_cannot_leave_v1(gateway):
    response = await gateway.http.get(URL("/v1/models/%2e%2e/%2e%2e/admin", encoded=True))
    assert (response.status, gateway.sim.requests) == (400, [])


@pytest.mark.settings({"host": "0.0.0.0"})  # only the setting: the test's socket is on loopback
async def test_beyond_loopback_only_the_health_checks_need_no_key(gateway):
    paths = ("/healthz", "/readyz", "/metrics", "/v1/models")
    assert [(await gateway.http.get(path)).status for path in paths] == [200, 200, 401, 401]
    assert [(await gateway.post(path, {})).status for path in (CHAT, "/mcp", "/api/tools/taste_rules")] == [401] * 3
    _, secret = await gateway.services.access.create_key(KeySpec(name="team", role="agent"))
    headers = {"x-effortgate-key": secret, "host": "gateway.example"}
    assert (await gateway.post(CHAT, request_body("chat"), headers)).status == 200


@pytest.mark.settings({"limits.max_concurrent": 1})
async def test_past_the_limit_a_quick_503(gateway):
    gateway.sim.script(Fault(stall=5))
    slow = asyncio.create_task(gateway.post(CHAT, request_body("chat")))
    await until(lambda: gateway.sim.requests)
    response = await gateway.post(CHAT, request_body("chat"))
    assert (response.status, response.headers["retry-after"]) == (503, "1")
    assert (await gateway.http.get("/healthz")).status == 200
    slow.cancel()


async def test_without_a_spool_no_reply_is_completed_and_readiness_fails(gateway, monkeypatch):
    def full(*args):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Spool, "write", full)
    monkeypatch.setattr(Spool, "probe", full)
    streamed = await gateway.post(CHAT, request_body("chat", stream=True))
    assert events_of(await streamed.read())[-1]["error"]["code"] == "ledger_unwritable"
    assert (await gateway.post(CHAT, request_body("chat"))).status == 503
    assert (await gateway.http.get("/readyz")).status == 503
    assert len(gateway.sim.requests) == 1


async def test_a_body_that_stops_coming_is_a_408(gateway, monkeypatch):
    monkeypatch.setattr("proxy.server.client.BODY_SILENCE_SECONDS", 0.01)
    reader, writer = await asyncio.open_connection("127.0.0.1", int(gateway.url.rpartition(":")[2]))
    writer.write(b"POST /v1/chat/completions HTTP/1.1\r\nhost: localhost\r\ncontent-length: 100\r\n\r\n{")
    assert b" 408 " in await reader.readline()
    writer.close()


async def test_headers_without_end_are_a_431(gateway):
    reader, writer = await asyncio.open_connection("127.0.0.1", int(gateway.url.rpartition(":")[2]))
    writer.write(b"GET /healthz HTTP/1.1\r\nhost: localhost\r\nx-long: " + b"a" * 70_000)
    assert b" 431 " in await reader.readline()
    writer.close()


async def test_a_body_of_megabytes_arrives_whole_and_with_its_length(gateway):
    async with in_front_of(gateway) as upstream:
        await gateway.post(PATHS["chat"], request_body("chat", "é" * 2**20))
    [sent] = upstream.requests
    assert upstream.bodies[0]["messages"][0]["content"] == "é" * 2**20
    assert (int(sent.headers["content-length"]), "transfer-encoding" in sent.headers) == (len(sent.state.body), False)


async def test_a_base_url_without_v1_is_told_so(gateway):
    response = await gateway.post("/chat/completions", request_body("chat"))
    assert (response.status, "/v1" in (await response.json())["error"]["message"]) == (404, True)


async def test_a_body_saved_with_a_byte_order_mark_is_read(gateway):
    response = await gateway.post(CHAT, json.dumps(request_body("chat")).encode("utf-8-sig"))
    assert (response.status, response.headers["x-effortgate-reason"]) == (200, "score")


@pytest.mark.parametrize("path", [CHAT, "/v1/embeddings"])
async def test_a_second_model_cannot_hide_in_another_case(gateway, path):
    response = await gateway.post(path, request_body("chat", Model="dear"))
    assert (response.status, gateway.sim.requests) == (400, [])
