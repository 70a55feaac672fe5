"""What a client makes of the bytes that it got. It shares no code with the proxy's readers."""

import json
from dataclasses import dataclass, field


@dataclass
class Heard:
    text: str = ""
    call_id: str = ""
    arguments: str = ""
    summary: dict = field(default_factory=dict)
    ended: bool = False  # the protocol's last event came
    failed: bool = False  # an SDK would raise

    def looks_complete(self, closed_in_order):
        """SDKs end a stream without complaint when its connection closes in good order, last event or not."""
        return not self.failed and (self.ended or closed_in_order)


def hear(protocol, body, streamed):
    heard = Heard()
    if streamed:
        lines = (line for frame in body.split(b"\n\n")[:-1] for line in frame.split(b"\n"))
        payloads = [line[5:].strip() for line in lines if line.startswith(b"data:")]
    else:
        payloads = [body]
    for payload in payloads:
        if payload == b"[DONE]":
            heard.ended = True
            break
        try:
            event = json.loads(payload)
        except ValueError:
            event = {"error": "not JSON"}
        if event.get("error") or event.get("type") in ("error", "response.failed"):
            heard.failed = True
            break
        heard.summary = event.get("effortgate") or event.get("response", {}).get("effortgate") or heard.summary
        TAKE[protocol](heard, event)
    return heard


def _chat(heard, event):
    for choice in event["choices"]:
        said = choice.get("delta") or choice.get("message") or {}
        heard.text += said.get("content") or ""
        for call in said.get("tool_calls") or ():
            heard.call_id = call.get("id") or heard.call_id
            heard.arguments += call["function"].get("arguments", "")


def _responses(heard, event):
    kind = event.get("type")
    if kind == "response.output_text.delta":
        heard.text += event["delta"]
    heard.ended |= kind == "response.completed"
    for item in [event["item"]] if kind == "response.output_item.done" else event.get("output", ()):
        if item["type"] == "function_call":
            heard.call_id, heard.arguments = item["call_id"], item["arguments"]
        elif item["type"] == "message" and not kind:
            heard.text += "".join(part["text"] for part in item["content"])


def _messages(heard, event):
    delta = event.get("delta", {})
    heard.text += delta.get("text", "")
    heard.arguments += delta.get("partial_json", "")
    heard.ended |= event["type"] == "message_stop"
    for block in [event["content_block"]] if "content_block" in event else event.get("content", ()):
        heard.text += block.get("text", "")
        if block["type"] == "tool_use":
            heard.call_id, heard.arguments = block["id"], json.dumps(block["input"]) if block["input"] else ""


TAKE = {"chat": _chat, "responses": _responses, "messages": _messages}


def as_history(protocol, heard, output):
    """The reply, and `output` as the result of its call, as the next request holds them."""
    call, arguments = heard.call_id, heard.arguments
    if not call:
        return [
            {"role": "assistant", "content": heard.text} | ({"reasoning_content": ""} if protocol == "chat" else {})
        ]
    if protocol == "chat":
        calls = [{"id": call, "type": "function", "function": {"name": "bash", "arguments": arguments}}]
        return [
            {"role": "assistant", "content": None, "reasoning_content": "", "tool_calls": calls},
            {"role": "tool", "tool_call_id": call, "content": output},
        ]
    if protocol == "responses":
        return [
            {"type": "function_call", "call_id": call, "name": "bash", "arguments": arguments},
            {"type": "function_call_output", "call_id": call, "output": output},
        ]
    use = {"type": "tool_use", "id": call, "name": "bash", "input": json.loads(arguments)}
    return [
        {"role": "assistant", "content": [use]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call, "content": output}]},
    ]
