import json

import pytest

from proxy.simulator.script import Say
from tests.support.verifier import read_review

CANDIDATES = {
    "protocol": "dsh-verifier-candidates",
    "version": 1,
    "groupId": "g",
    "candidates": [
        {"id": name, "label": name, "status": "completed", "content": content}
        for name, content in {"quick": "It fails.", "merge": "It works.", "heap": "Unsure."}.items()
    ],
}


@pytest.mark.parametrize(
    "tool",
    [
        "subagent",
        pytest.param("mcp__team__ask", marks=pytest.mark.settings({"verifier.candidate_tools": ["mcp__*__ask"]})),
    ],
)
async def test_a_sub_agents_candidates_steer_the_model_within_one_response(gateway, tool):
    calls = [{"id": "c", "type": "function", "function": {"name": tool, "arguments": "{}"}}]
    messages = [
        {"role": "user", "content": "Find the best way to sort."},
        {"role": "assistant", "tool_calls": calls},
        {"role": "tool", "tool_call_id": "c", "content": json.dumps(CANDIDATES)},
    ]
    gateway.sim.script(Say("I used quick."), Say("I used merge."))
    reply = await gateway.openai().chat.completions.create(model="local", messages=messages)
    assert (reply.choices[0].message.content, reply.effortgate["verdict"]) == ("I used merge.", "accepted")
    assert 'id "merge" scored best' in gateway.answers[1].texts("user")[-1]
    first, second = [await read_review(gateway.services.records, reply.effortgate["request_id"], n) for n in (0, 1)]
    assert (first.tournaments[0].winner, second.tournaments) == (1, [])
