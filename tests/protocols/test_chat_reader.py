import json

from proxy.conversation.view import Call
from proxy.protocols import WIRES
from tests.support.canned import chunk


def read(*deltas):
    reader = WIRES["chat"].reader(keep=True)
    for delta in deltas:
        reader.read(b"data: " + json.dumps(chunk(delta)).encode())
    return reader.reply


def test_a_draft_is_rebuilt_with_the_fields_that_we_do_not_know():
    signature = {"extra_content": {"google": {"thought_signature": "sig"}}}
    reply = read(
        {"role": "assistant", "content": None, "reasoning_content": "Hm"},
        {"role": "assistant", "reasoning_content": "m.", "refusal": None},
        {"tool_calls": [{"index": 0, "id": "a", "type": "function", "function": {"name": "f", "arguments": "{"}}]},
        {"tool_calls": [{"index": 0, "function": {"arguments": "}"}}]},
        {"tool_calls": [{"index": 0, **signature}]},
    )
    call = {"id": "a", "type": "function", "function": {"name": "f", "arguments": "{}"}, **signature}
    expected = {"role": "assistant", "content": "", "reasoning_content": "Hmm.", "tool_calls": [call]}
    assert [json.loads(bytes(item)) for item in reply.items()] == [expected]


def test_calls_without_an_index_are_told_apart_by_id():
    reply = read(*({"tool_calls": [{"id": id_, "function": {"name": "f", "arguments": "{}"}}]} for id_ in "ab"))
    assert reply.calls == [Call("a", "f", "{}"), Call("b", "f", "{}")]
    assert len(json.loads(bytes(reply.items()[0]))["tool_calls"]) == 2
