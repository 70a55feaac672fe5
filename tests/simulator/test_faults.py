import asyncio

import aiohttp
import openai
import pytest

from proxy.simulator import Fault, Say

BODY = {"model": "deepseek-flash", "messages": [{"role": "user", "content": "Hi"}], "stream": True}


async def text_through(gpt):
    return "".join([chunk.choices[0].delta.content or "" async for chunk in await gpt.chat.completions.create(**BODY)])


async def test_a_status_comes_with_its_headers(sim, gpt):
    sim.script(Fault(status=429, headers={"Retry-After": "30"}))
    with pytest.raises(openai.RateLimitError) as caught:
        await text_through(gpt)
    assert caught.value.response.headers["retry-after"] == "30"


async def test_a_cut_stream_is_a_broken_transfer(sim, http):
    sim.script(Fault(cut_after=2))
    with pytest.raises(aiohttp.ClientPayloadError):
        await (await http.post("chat/completions", json=BODY)).read()


@pytest.mark.parametrize(
    ("fault", "error"), [(Fault(error_after=2), openai.APIError), (Fault(garbage=True), ValueError)]
)
async def test_a_failure_in_mid_stream_reaches_the_sdk(sim, gpt, fault, error):
    sim.script(fault)
    with pytest.raises(error):
        await text_through(gpt)


async def test_odd_framing_is_still_valid(sim, gpt, http):
    sim.script(*[Fault(say=Say("你好"), split=7, crlf=True, no_usage=True, delay=0.001)] * 2)
    assert await text_through(gpt) == "你好"
    raw = await (await http.post("chat/completions", json=BODY)).read()
    assert raw.endswith(b"\r\n\r\ndata:[DONE]\r\n\r\n")
    assert b"usage" not in raw


@pytest.mark.parametrize("after", [None, 2])
async def test_a_client_that_leaves_a_stall_is_seen_to_cancel(sim, gpt, after):
    await text_through(gpt)
    sim.script(Fault(stall=60, stall_after=after))
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(text_through(gpt), 0.2)
    async with asyncio.timeout(5):
        while not sim.requests[1].cancelled:
            await asyncio.sleep(0.01)
    assert not sim.requests[0].cancelled
