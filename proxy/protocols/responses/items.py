"""Responses items, which are the same in a request's input and a reply's output."""

from collections.abc import Sequence
from typing import Any

from proxy.conversation.view import Call, Message, Result, Usage
from proxy.protocols.rawjson import Json, count, encode, raw, word
from proxy.protocols.reply import Ending, Reply
from proxy.protocols.wire import texts_of

CLIENT_CALLS = ("function_call", "custom_tool_call")
_ENDINGS = {"incomplete": Ending.CUT, "failed": Ending.FAILED, "cancelled": Ending.CUT, "queued": Ending.CUT}


def message_of(item: Json) -> Message:
    kind, role = word(item, "type") or "message", item.get("role")
    if kind == "message" and role == "assistant":
        return Message("assistant", texts_of(item.get("content")))
    if (kind == "message" and role == "user") or kind == "agent_message":
        return Message("user", texts_of(item.get("content")), images=_images(item.get("content")))
    if kind.endswith("_output"):
        output = item.get("output")
        text = "\n".join(texts_of(output)) if kind.startswith(CLIENT_CALLS) else encode(output).decode()
        return Message("tool", results=[Result(word(item, "call_id"), text)], images=_images(output))
    if "call_id" in item or kind == "mcp_approval_request":
        return Message("assistant", calls=[call_of(item)])
    if kind in ("reasoning", "item_reference") or kind.endswith("_call"):
        return Message("assistant")
    marker = word(item, "reasoning", "effort") if kind == "configuration_update" else ""
    return Message("system", marker=marker or None, is_summary=kind == "compaction")


def call_of(item: Json) -> Call:
    arguments = item.get("arguments") or item.get("input") or item.get("action") or item.get("operation") or ""
    name = word(item, "name") or word(item, "type").removesuffix("_call")
    return Call(word(item, "call_id"), name, arguments if isinstance(arguments, str) else encode(arguments).decode())


def complete(reply: Reply, response: Json, output: Sequence[Json]) -> None:
    """Fills in a reply from its final object."""
    reply.id = word(response, "id")
    reply.split = [message_of(item) for item in output]
    answered = {result.call_id for message in reply.split for result in message.results}  # by a hosted tool
    reply.calls = [call for message in reply.split for call in message.calls if call.id not in answered]
    reply.parts = [text for message in reply.split for text in message.texts]
    reply.usage = _usage(response.get("usage"))
    reply.ending = _ENDINGS.get(word(response, "status"), Ending.NORMAL)
    reply.rebuild = lambda: [raw(item) for item in output]


def last_text_index(output: Sequence[Json]) -> int:
    return [index for index, item in enumerate(output) if any(message_of(item).texts)][-1]


def said(text: str, item_id: str) -> Json:
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "id": item_id, "status": "completed", "role": "assistant", "content": content}


def _images(content: Any) -> list[str]:
    return [url for part in content if (url := word(part, "image_url"))] if isinstance(content, list) else []


def _usage(usage: Any) -> Usage | None:
    details = usage.get("input_tokens_details") if isinstance(usage, dict) else None
    counted = Usage(
        input=count(usage, "input_tokens"),
        cached=count(details, "cached_tokens"),
        cache_write=count(details, "cache_write_tokens"),
        cache_write_long=count(details, "cache_write_tokens_details", "ttl_12h_tokens"),
        output=count(usage, "output_tokens"),
        reasoning=count(usage, "output_tokens_details", "reasoning_tokens"),
    )
    return counted if counted.input or counted.output else None
