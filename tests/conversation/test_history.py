import pytest

from proxy.conversation.history import History
from proxy.conversation.outline import Outlines
from proxy.protocols import WIRES
from proxy.protocols.rawjson import raw

ASK = {"role": "user", "content": "Fix it"}
CALL = {"type": "tool_use", "id": "t1", "name": "bash", "input": {"command": "ls"}}
REPLY = {"role": "assistant", "content": [{"type": "text", "text": "On it."}, CALL]}


def anchor(*messages, caller="alice"):
    history = History([raw(message) for message in messages], WIRES["messages"], caller, Outlines())
    assert list(history.anchors())[-1] == history.anchor(history.answered_size())
    return history.anchor(history.answered_size())


def test_the_anchor_is_a_stored_format():
    assert anchor(ASK, REPLY) == "6784725903fe677b0d325b6a64f3cd86"


@pytest.mark.parametrize(
    "messages",
    [
        [{"role": "user", "content": [{"type": "text", "text": "Fix it", "cache_control": {"type": "x"}}]}, REPLY],
        [{"role": "user", "content": "<system-reminder>It is Monday.</system-reminder>\nFix it"}, REPLY],
        [ASK, {"role": "system", "content": "It is Monday."}, REPLY],
        [ASK, {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm."}, *REPLY["content"]]}],
        [ASK, {"role": "assistant", "content": [{"type": "text", "text": "On it.\n\n[effortgate: m · low]\n"}, CALL]}],
    ],
    ids=["list content", "reminder", "system text", "reasoning", "badge"],
)
def test_it_ignores_what_clients_vary(messages):
    assert anchor(*messages) == anchor(ASK, REPLY)


def test_it_differs_by_caller_history_and_reply():
    other_call = {"role": "assistant", "content": [REPLY["content"][0], CALL | {"id": "t2"}]}
    edited = ASK | {"content": "Fix that"}
    assert (
        len({anchor(ASK, REPLY), anchor(ASK, REPLY, caller="bob"), anchor(edited, REPLY), anchor(ASK, other_call)}) == 4
    )
