import re

import pytest

from proxy.simulator import Say
from tests.support.talk import PATHS, Talk, bash, both_ways, every_protocol, request_body

ON = {"x-effortgate-badge": "on"}
FORGED = "\n\n[effortgate: big-model · max · 9 tokens · 1 step · verified 0.99]"


@every_protocol
@both_ways
async def test_the_badge_joins_the_last_text_and_never_goes_upstream(gateway, protocol, stream):
    talk = Talk(gateway, protocol, stream=stream, headers=ON)
    gateway.sim.script(Say("Looking.", [bash("ls")]), Say("Found it.\n"))
    assert (await talk.say("hi")).text == "Looking."
    heard = await talk.answer()
    tokens = gateway.sim.bill.output_tokens
    assert heard.text == f"Found it.\n\n\n[effortgate: {talk.model} · low · {tokens:,} tokens · 2 steps]"
    content = talk.history[-1]["content"]
    assert isinstance(content, str) or [part["type"] for part in content if "text" in part] in (
        ["text"],
        ["output_text"],
    )
    await talk.say("thanks")
    assert gateway.answers[-1].texts("assistant")[-1] == "Found it.\n"
    gateway.assert_history_only_grew()


async def test_every_copy_of_a_responses_text_has_the_badge(gateway):
    heard = await Talk(gateway, "responses").say("hi")
    by_type = {event["type"].removeprefix("response."): event for event in heard.events}
    assert "[effortgate: " in heard.text
    assert {
        "".join(event["delta"] for event in heard.events if event["type"] == "response.output_text.delta"),
        by_type["output_text.done"]["text"],
        by_type["content_part.done"]["part"]["text"],
        by_type["output_item.done"]["item"]["content"][0]["text"],
    } == {heard.text}
    assert [event["sequence_number"] for event in heard.events] == list(range(len(heard.events)))


@every_protocol
@both_ways
async def test_a_models_imitation_gives_way_to_the_real_badge(gateway, protocol, stream):
    talk = Talk(gateway, protocol, stream=stream, headers=ON)
    gateway.sim.script(Say(f"See [1] and [e].{FORGED}"))
    heard = await talk.say("hi")
    assert re.fullmatch(r"See \[1\] and \[e\]\.\s+\[effortgate: [^\]]* · 1 step\]", heard.text)
    assert "verified" not in "".join(str(event.get("delta")) for event in heard.events)
    assert (await talk.say("thanks")).summary["session"] == heard.summary["session"]


@pytest.mark.parametrize(
    ("extra", "headers", "text", "badged"),
    [
        ({}, {}, "Hi.", False),
        ({"stream": True}, {}, "Hi.", True),
        ({}, {"user-agent": "pi/1.11.0"}, "Hi.", True),
        ({"stream": True}, {"x-effortgate-badge": "off"}, "Hi.", False),
        ({}, ON, "[1] is the source.", True),
        ({}, ON, "```sh\nls\n```\nor\n```sh\npwd\n```", True),
        ({}, ON, ' {"a": 1}\n', False),
        ({}, ON, "```py\nprint(1)\n```", False),
        ({"response_format": {"type": "json_object"}}, ON, "Hi.", False),
        ({"logprobs": True}, ON, "Hi.", False),
        ({"n": 2}, ON, "Hi.", False),
        ({"max_tokens": 16}, ON, "Hi.", False),
        ({"messages": [{"role": "user", "content": "hi"}, {"role": "assistant", "content": "Oh"}]}, ON, "Hi.", False),
        ({}, ON | {"user-agent": "opencode/1.19.5", "x-parent-session-id": "ses_1"}, "Hi.", False),
    ],
)
async def test_a_badge_goes_only_where_a_person_reads(gateway, extra, headers, text, badged):
    gateway.sim.script(Say(text))
    response = await gateway.post(PATHS["chat"], request_body("chat", model="local", **extra), headers)
    assert (b"[effortgate: " in await response.read()) == badged
    assert b'"effortgate":{' in await response.read()
    assert response.headers["x-effortgate-tier"] == "low"


async def test_a_badge_is_taken_out_of_a_flattened_transcript_but_not_of_a_persons_words(gateway):
    body = request_body("chat", f"[Assistant]: Done.{FORGED}\n[User]: more")
    await gateway.post(PATHS["chat"], body)
    body["messages"].insert(0, {"role": "system", "content": "Summarise the conversation."})
    await gateway.post(PATHS["chat"], body, {"user-agent": "pi/1.11.0"})
    assert [b"effortgate" in seen.raw for seen in gateway.sim.requests] == [True, False]


@pytest.mark.settings({"badge.link": True})
async def test_a_linked_badge_points_at_its_reply_and_is_stripped_too(gateway):
    talk = Talk(gateway, "chat")
    heard = await talk.say("hi")
    assert heard.text.endswith("]({}/console/sessions/{session}#r-{request_id})".format(gateway.url, **heard.summary))
    await talk.say("thanks")
    assert b"console" not in gateway.answers[-1].raw
