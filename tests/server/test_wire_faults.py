"""Faults that users of other proxies have reported."""

import asyncio
import gzip
import json

import pytest
from starlette.responses import JSONResponse, Response

from proxy.server.client import zstd
from proxy.simulator import Fault, Say
from tests.support.canned import USAGE, chunk, completion, frames, in_front_of, stream
from tests.support.gateway import KEY, until
from tests.support.talk import PATHS, Talk, bash, both_ways, events_of, every_protocol, request_body

CHAT = PATHS["chat"]
CALL = {"index": 0, "id": "call_1", "type": "function", "function": {"name": "bash", "arguments": '{"command":"ls"}'}}


def text_of(events):
    return "".join(choice["delta"].get("content") or "" for event in events for choice in event["choices"])


@every_protocol
@pytest.mark.parametrize("delivery", [{"split": 1}, {"split": 7, "crlf": True}], ids=["byte by byte", "CRLF"])
async def test_text_and_usage_survive_any_framing(gateway, protocol, delivery):
    gateway.sim.script(Fault(say=Say("你好, wörld 🌍", reasoning="é"), **delivery))
    heard = await Talk(gateway, protocol).say("hi")
    assert heard.text.startswith("你好, wörld 🌍\n\n[effortgate: ")
    [row] = await gateway.rows()
    assert (row.output_tokens, row.estimated) == (gateway.sim.bill.output_tokens, False)


@every_protocol
@pytest.mark.parametrize("fault", [{"cut_after": -4}, {"error_after": 4}], ids=["cut", "error event"])
async def test_a_broken_stream_ends_in_the_protocols_error_and_never_cleanly(gateway, protocol, fault):
    gateway.sim.script(Fault(say=Say(calls=[bash("ls -la /some/long/path")]), **fault))
    response = await gateway.post(PATHS[protocol], request_body(protocol, stream=True))
    body = await response.read()
    last = events_of(body)[-1]
    assert "error" in last or last["type"] in ("error", "response.failed")
    assert not any(end in body for end in (b"[DONE]", b"message_stop", b"response.completed"))
    [row] = await gateway.rows()
    assert (row.outcome, row.estimated) == ("error", True)


async def test_a_stream_that_just_ends_is_an_error(gateway):
    async with in_front_of(gateway, stream(frames(chunk({"content": "Half"})))):
        response = await gateway.post(CHAT, request_body("chat", stream=True))
    assert events_of(await response.read())[-1]["error"]["code"] == "ECONNRESET"


@pytest.mark.parametrize("last", [chunk({}, usage=USAGE), chunk({}, usage=USAGE) | {"choices": []}])
async def test_usage_on_a_last_chunk_is_metered_and_forwarded(gateway, last):
    async with in_front_of(gateway, stream(frames(chunk({"content": "Hi"}), chunk({}, "stop"), last, b"[DONE]"))):
        response = await gateway.post(CHAT, request_body("chat", stream=True, stream_options={"include_usage": True}))
    event = events_of(await response.read())[-1]
    assert (event["usage"], event["effortgate"]["verdict"]) == (USAGE, "skipped")
    assert (await gateway.rows())[0].input_tokens == 11


async def test_usage_that_only_we_asked_for_is_hidden(gateway):
    events = events_of(await (await gateway.post(CHAT, request_body("chat", stream=True))).read())
    assert gateway.sim.requests[0].body["stream_options"] == {"include_usage": True}
    assert all(event["choices"] for event in events)
    assert "effortgate" in events[-1]
    assert not (await gateway.rows())[0].estimated


async def test_an_upstream_that_refuses_stream_options_keeps_our_effort(gateway):
    refusal = JSONResponse({"detail": "stream_options: extra_forbidden"}, 422)
    replies = [stream(frames(chunk({"content": "Hi"}, "stop"), b"[DONE]")) for _ in range(2)]
    async with in_front_of(gateway, refusal, *replies) as upstream:
        for _ in range(2):
            assert (await gateway.post(CHAT, request_body("chat", stream=True))).status == 200
    assert [("stream_options" in body, body["reasoning_effort"]) for body in upstream.bodies[1:]] == [
        (False, "low")
    ] * 2
    assert (await gateway.rows())[-1].estimated


async def test_cumulative_messages_usage_is_counted_once(gateway):
    usage = {"input_tokens": 5, "cache_read_input_tokens": 1, "output_tokens": 1}
    start = {"type": "message_start", "message": {"id": "m", "usage": usage}}
    delta = {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage | {"output_tokens": 9}}
    async with in_front_of(gateway, stream(frames(start, delta, {"type": "message_stop"}))):
        await gateway.post(PATHS["messages"], request_body("messages", stream=True))
    [row] = await gateway.rows()
    assert (row.input_tokens, row.cached_tokens, row.output_tokens) == (6, 1, 9)


async def test_thinking_that_is_counted_outside_the_completion_is_billed(gateway):
    async with in_front_of(gateway, completion(usage=USAGE | {"total_tokens": 118})):
        await gateway.post(CHAT, request_body("chat"))
    [row] = await gateway.rows()
    assert (row.output_tokens, row.reasoning_tokens) == (107, 100)


@every_protocol
async def test_unknown_fields_and_items_and_key_order_go_up_byte_for_byte(gateway, protocol):
    field = "input" if protocol == "responses" else "messages"
    history = b'[{"z":1.50,"type":"novel","role":7}, {"role":"user","content":"hi \\ud83d"},"odd"]'
    tools = b'[{"z":1, "a":{"y":1e2,"b":12345678901234567890123}}]'
    body = b'{"zeta":0.10,"model":"gpt-5","%s":%s,"tools":%s}' % (field.encode(), history, tools)
    async with in_front_of(gateway) as upstream:
        await gateway.post(PATHS[protocol], body)
        await gateway.post(PATHS[protocol], body)
    first, second = (request.state.body for request in upstream.requests)
    assert first == second
    assert first.startswith(body[:-1] + b',"')
    assert b'"low"' in first.removeprefix(body[:-1])


async def test_unknown_reply_fields_and_half_an_emoji_come_down(gateway):
    piece = json.dumps(chunk({"content": "a\ud83d"}, novel={"x": 1})).encode()
    async with in_front_of(
        gateway, stream(frames(piece, chunk({}, "stop"), b"[DONE]")), completion("a\ud83d", novel=1)
    ):
        streamed = await (await gateway.post(CHAT, request_body("chat", stream=True))).read()
        whole = await (await gateway.post(CHAT, request_body("chat"))).json()
    assert piece in streamed
    assert (whole["choices"][0]["message"]["content"], whole["novel"], whole["effortgate"]["tier"]) == (
        "a\ud83d",
        1,
        "low",
    )


async def test_only_the_effort_changes_in_output_config(gateway):
    format_ = {"type": "json_schema", "schema": {"type": "object"}}
    body = request_body("messages", stream=True, output_config={"format": format_, "effort": "max"})
    response = await gateway.post("/auto/v1/messages", body)
    assert gateway.sim.requests[0].body["output_config"] == {"format": format_, "effort": "low"}
    assert b"[effortgate" not in await response.read()


async def test_tool_calls_that_end_in_stop_are_no_stop(gateway):
    async with in_front_of(
        gateway, stream(frames(chunk({"content": "Hm."}), chunk({"tool_calls": [CALL]}, "stop"), b"[DONE]"))
    ):
        response = await gateway.post(CHAT, request_body("chat", stream=True))
    assert text_of(events_of(await response.read())) == "Hm."
    assert not (await gateway.rows())[0].ends_turn


@pytest.mark.parametrize(
    "chunks",
    [
        [chunk({"content": "A"}), chunk({"content": "B"}, "stop")],
        [chunk({"content": "A"}, "stop"), chunk({"content": "B"}, "stop"), chunk({}, "stop")],
        [chunk({"content": "A"}), chunk({"content": "B"})],
    ],
    ids=["text in the last chunk", "stop on every chunk", "no finish reason"],
)
async def test_the_badge_follows_the_text_however_a_server_ends(gateway, chunks):
    async with in_front_of(gateway, stream(frames(*chunks, b"[DONE]"))):
        events = events_of(await (await gateway.post(CHAT, request_body("chat", stream=True))).read())
    assert text_of(events).startswith("AB\n\n[effortgate: ")
    assert "effortgate" in events[-1]


@every_protocol
@pytest.mark.parametrize("after", [None, 5], ids=["before the first token", "after it"])
async def test_a_client_that_leaves_cancels_the_call_and_its_use_is_recorded(gateway, protocol, after):
    gateway.sim.script(Fault(say=Say("one two three four"), stall=20, stall_after=after))
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(gateway.post(PATHS[protocol], request_body(protocol, stream=True)), 0.3)
    await until(lambda: gateway.sim.requests and gateway.sim.requests[0].cancelled)
    [row] = await gateway.rows()
    assert (row.outcome, row.estimated) == ("cancelled", True)
    assert row.input_tokens > 0


async def test_no_pool_caps_streams_and_aborted_ones_leave_nothing_behind(gateway):
    await gateway.post(CHAT, request_body("chat"))
    tasks_before = len(asyncio.all_tasks())
    gateway.sim.script(*[Fault(stall=30, stall_after=1)] * 150)
    calls = [asyncio.create_task(gateway.post(CHAT, request_body("chat", stream=True))) for _ in range(150)]
    await until(lambda: len(gateway.sim.requests) == 151)
    for call in calls:
        call.cancel()
    await until(lambda: len(asyncio.all_tasks()) <= tasks_before)
    assert (await gateway.post(CHAT, request_body("chat"))).status == 200
    assert len(await gateway.rows()) == 152


async def test_a_stream_outlives_a_change_of_settings(gateway):
    gateway.sim.script(Fault(say=Say("Slowly."), stall=0.2, stall_after=2))
    talking = asyncio.create_task(Talk(gateway, "chat").say("hi"))
    await until(lambda: gateway.sim.requests)
    await gateway.services.live.update({"badge.mode": "off"})
    assert (await talking).text.startswith("Slowly.\n\n[effortgate: ")
    assert "[effortgate" not in (await Talk(gateway, "chat").say("hi")).text


async def test_a_zstd_reply_is_readable(gateway):
    packed = Response(
        zstd.compress(completion().body), headers={"content-encoding": "zstd"}, media_type="application/json"
    )
    async with in_front_of(gateway, packed):
        response = await gateway.post(CHAT, request_body("chat"), {"accept-encoding": "zstd"})
    assert (await response.json())["choices"][0]["message"]["content"] == "Hello."


@pytest.mark.parametrize(("encoding", "compress"), [("zstd", zstd.compress), ("gzip", gzip.compress)])
@pytest.mark.settings({"limits.max_body": 10_000})
async def test_a_compressed_request_is_decoded_under_the_size_cap(gateway, encoding, compress):
    async def status(data):
        return (await gateway.post(CHAT, data, {"content-encoding": encoding})).status

    packed = compress(json.dumps(request_body("chat")).encode())
    assert await status(packed) == 200
    assert await status(packed[:-6]) == 400
    assert await status(b"not compressed") == 400
    assert await status(compress(b" " * 2_000_000)) == 413
    assert "content-encoding" not in gateway.sim.requests[0].headers


@every_protocol
@both_ways
async def test_an_upstreams_error_reaches_the_client_as_it_is(gateway, protocol, stream):
    limits = {"retry-after": "30", "x-ratelimit-remaining-tokens": "0"}
    gateway.sim.script(Fault(status=429, message="Slow down.", headers=limits))
    response = await gateway.post(PATHS[protocol], request_body(protocol, stream=stream))
    assert (response.status, (await response.json())["error"]["message"]) == (429, "Slow down.")
    assert {name: response.headers[name] for name in limits} == limits
    assert [(row.outcome, row.status, row.cost) for row in await gateway.rows()] == [("error", 429, 0)]


@every_protocol
async def test_a_refused_effort_is_undone_once_and_remembered(gateway, protocol):
    gateway.sim.script(Fault(status=400))
    body = request_body(protocol)
    for key in (KEY, KEY, "another caller"):
        assert (await gateway.post(PATHS[protocol], body, {"authorization": f"Bearer {key}"})).status == 200
    assert [seen.body == body for seen in gateway.sim.requests] == [False, True, True, False]
    assert [row.outcome for row in await gateway.rows()] == ["refused", "ok", "ok", "ok"]


async def test_a_refusal_that_is_not_about_our_change_is_not_remembered(gateway):
    gateway.sim.script(Fault(status=400), Fault(status=400, message="Too long."))
    response = await gateway.post(CHAT, request_body("chat", reasoning_effort="auto"))
    assert (response.status, (await response.json())["error"]["message"]) == (400, "Too long.")
    await gateway.post(CHAT, request_body("chat"))
    assert [seen.body.get("reasoning_effort") for seen in gateway.sim.requests] == ["low", None, "low"]


async def test_no_key_or_prompt_is_in_a_log_an_error_or_the_store(gateway, capfd):
    async with in_front_of(gateway):
        await gateway.post(f"{CHAT}?key={KEY}", request_body("chat", "my private words"))
    response = await gateway.post(f"{CHAT}?key={KEY}", request_body("chat", "my private words"))
    assert response.status == 502
    await gateway.rows()
    metrics = await (await gateway.http.get("/metrics")).text()
    stored = b"".join(path.read_bytes() for path in gateway.flags["data_dir"].rglob("*") if path.is_file())
    everything = "".join([*capfd.readouterr(), await response.text(), metrics, stored.decode("latin-1")])
    assert "deepseek-v4-pro" in everything
    assert KEY not in everything
    assert "private words" not in everything
