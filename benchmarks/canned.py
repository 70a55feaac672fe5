"""Replies and histories for timing, in each of the three protocols. They say the same, so their costs compare."""

import json
from typing import Any

Json = dict[str, Any]
PATHS = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "messages": "/v1/messages"}
WORD = "word "
ARGUMENTS = '{"command":"ls"}'
VERDICT = "<reply_kind>done</reply_kind>\n<score_A> A </score_A>\n<score_B> T </score_B>"
_CHAT = {"id": "chatcmpl-1", "created": 1798900000, "model": "gpt-5"}
_CHAT_USAGE = {"prompt_tokens": 20, "completion_tokens": 200, "total_tokens": 220}
_USAGE = {"input_tokens": 20, "output_tokens": 200}


def said(protocol: str, text: str, call_id: str = "", arguments: str = ARGUMENTS) -> list[Json]:
    """An assistant's turn as history items, with a call to `bash` if it is given an id."""
    if protocol == "chat":
        call = {"id": call_id, "type": "function", "function": {"name": "bash", "arguments": arguments}}
        return [{"role": "assistant", "content": text} | ({"tool_calls": [call]} if call_id else {})]
    if protocol == "responses":
        part = {"type": "output_text", "text": text, "annotations": []}
        call = {"type": "function_call", "call_id": call_id, "name": "bash", "arguments": arguments}
        return [{"type": "message", "role": "assistant", "content": [part]}, *[call] * bool(call_id)]
    call = {"type": "tool_use", "id": call_id, "name": "bash", "input": json.loads(arguments)}
    return [{"role": "assistant", "content": [{"type": "text", "text": text}, *[call] * bool(call_id)]}]


def result(protocol: str, call_id: str, output: str) -> Json:
    return {
        "chat": {"role": "tool", "tool_call_id": call_id, "content": output},
        "responses": {"type": "function_call_output", "call_id": call_id, "output": output},
        "messages": {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call_id, "content": output}]},
    }[protocol]


def agent_steps(protocol: str, steps: int, lines: int = 75) -> list[Json]:
    """Each reads a file. Fifty of 75 lines make 230 KB."""
    items = []
    for n in range(steps):
        items += said(protocol, "Reading on.", f"call_{n}", json.dumps({"command": f"sed -n 1,90p f{n}.py"}))
        output = f'def f{n}(x):\n    return {{"k": x + 1}}  # a line of code\n' * lines
        items.append(result(protocol, f"call_{n}", output))
    return items


def bash_tool(protocol: str) -> Json:
    return {
        "chat": {"type": "function", "function": {"name": "bash", "parameters": {"type": "object"}}},
        "responses": {"type": "function", "name": "bash", "parameters": {"type": "object"}},
        "messages": {"name": "bash", "input_schema": {"type": "object"}},
    }[protocol]


def whole_reply(protocol: str, text: str, call_id: str = "") -> Json:
    items = said(protocol, text, call_id)
    if protocol == "chat":
        choice = {"index": 0, "message": items[0], "finish_reason": "tool_calls" if call_id else "stop"}
        return _CHAT | {"object": "chat.completion", "usage": _CHAT_USAGE, "choices": [choice]}
    if protocol == "responses":
        return {"id": "resp_1", "object": "response", "status": "completed", "output": items, "usage": _USAGE}
    ending = "tool_use" if call_id else "end_turn"
    return {"id": "msg_1", "type": "message", **items[0], "stop_reason": ending, "usage": _USAGE}


def streamed_reply(protocol: str, words: int, call_id: str = "") -> list[bytes]:
    whole = whole_reply(protocol, WORD * words, call_id)
    events = {"chat": _chat_events, "responses": _responses_events, "messages": _messages_events}[protocol](
        whole, words
    )
    names = [f"event: {event['type']}\n" if "type" in event else "" for event in events]
    frames = [f"{n}data: {json.dumps(e, separators=(',', ':'))}\n\n" for n, e in zip(names, events, strict=True)]
    return [frame.encode() for frame in (*frames, *["data: [DONE]\n\n"] * (protocol == "chat"))]


def _chat_events(whole: Json, words: int) -> list[Json]:
    def chunk(delta: Json, finish: str | None = None) -> Json:
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return _CHAT | {"object": "chat.completion.chunk", "choices": [choice]}

    choice = whole["choices"][0]
    return [
        chunk({"role": "assistant", "content": ""}),
        *[chunk({"content": WORD})] * words,
        *(chunk({"tool_calls": [{"index": 0} | call]}) for call in choice["message"].get("tool_calls", ())),
        chunk({}, choice["finish_reason"]),
        chunk({}) | {"choices": [], "usage": _CHAT_USAGE},
    ]


def _responses_events(whole: Json, words: int) -> list[Json]:
    message, *calls = whole["output"]
    inside = {"item_id": "msg_1", "output_index": 0, "content_index": 0}
    events: list[tuple[str, Json]] = [
        ("created", {"response": whole | {"status": "in_progress", "output": [], "usage": None}}),
        ("output_item.added", {"output_index": 0, "item": message | {"content": []}}),
        *[("output_text.delta", inside | {"delta": WORD})] * words,
        ("output_text.done", inside | {"text": WORD * words}),
        ("output_item.done", {"output_index": 0, "item": message}),
        *((f"output_item.{stage}", {"output_index": 1, "item": c}) for c in calls for stage in ("added", "done")),
        ("completed", {"response": whole}),
    ]
    return [{"type": f"response.{kind}", "sequence_number": n, **rest} for n, (kind, rest) in enumerate(events)]


def _messages_events(whole: Json, words: int) -> list[Json]:
    events: list[Json] = [
        {"type": "message_start", "message": whole | {"content": [], "stop_reason": None}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        *[{"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": WORD}}] * words,
        {"type": "content_block_stop", "index": 0},
    ]
    for call in whole["content"][1:]:
        events.append({"type": "content_block_start", "index": 1, "content_block": call})
        events.append({"type": "content_block_stop", "index": 1})
    ending = {"type": "message_delta", "delta": {"stop_reason": whole["stop_reason"]}, "usage": _USAGE}
    return [*events, ending, {"type": "message_stop"}]
