"""Anthropic Messages."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import msgspec

from proxy.simulator import rules
from proxy.simulator.models import Model
from proxy.simulator.prompt import (
    Invalid,
    Item,
    Json,
    Prompt,
    Reply,
    Usage,
    canonical,
    dumps,
    pieces,
    text_of,
    tools_item,
)
from proxy.simulator.script import Seen

MARKER_BETAS = {"mid-conversation-output-config-2026-07-01", "per-turn-control-2026-07-01"}
BINDING_BETA = "thinking-binding-controls-2026-08-01"
ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}


class Messages:
    name = "messages"

    def read(self, seen: Seen, model: Model) -> Prompt:
        body, betas = seen.body, {beta.strip() for beta in seen.headers.get("anthropic-beta", "").split(",")}
        thinking, tools = body.get("thinking") or {}, body.get("tools") or ()
        if "max_tokens" not in body and not seen.path.endswith("/count_tokens"):
            raise Invalid("max_tokens: Field required")
        if "block_binding" in thinking and BINDING_BETA not in betas:
            raise Invalid("thinking.block_binding: Extra inputs are not permitted")
        if model.vendor == "anthropic":
            _check_thinking(body, model)
            _check_options(seen, model)
        _check_calls_are_answered(body["messages"])
        system = [block["text"] for block in _blocks(body.get("system") or [])]
        return Prompt(
            items=[
                tools_item(tools),
                *(Item("system", text) for text in system if not text.startswith("x-anthropic-billing-header")),
                *_items(body["messages"], model, betas),
            ],
            tools=[tool["name"] for tool in tools if "name" in tool],
            effort=_effort(body, model),
            budget=thinking.get("budget_tokens"),
            limit=body.get("max_tokens"),
            drop_blocks=thinking.get("block_binding", {}).get("prefix_mismatch_behavior") == "drop_block",
        )

    def write(self, seen: Seen, model: Model, reply: Reply) -> Json:
        message = {
            "id": f"msg_{reply.id}",
            "type": "message",
            "role": "assistant",
            "model": seen.body["model"],
            "content": list(_content(reply)),
            "stop_reason": "max_tokens" if reply.truncated else "tool_use" if reply.calls else "end_turn",
            "stop_sequence": None,
        }
        if reply.dropped:
            drop = {"type": "thinking_dropped", "reason": "prefix_binding_mismatch"}
            message["input_transformations"] = [drop | {"path": path} for path in reply.dropped]
        return message | ({"usage": _usage(reply.usage)} if reply.usage else {})

    def stream(self, seen: Seen, model: Model, reply: Reply) -> Iterator[Json | str]:
        message = self.write(seen, model, reply)
        usage = {"usage": message["usage"]} if reply.usage else {}
        so_far = {"usage": message["usage"] | {"output_tokens": 1, "output_tokens_details": None}} if usage else {}
        yield {"type": "message_start", "message": message | {"content": [], "stop_reason": None} | so_far}
        yield {"type": "ping"}
        for index, block in enumerate(message["content"]):
            empty, deltas = _deltas(block)
            yield {"type": "content_block_start", "index": index, "content_block": block | empty}
            yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
            yield {"type": "content_block_stop", "index": index}
        yield {"type": "message_delta", "delta": {"stop_reason": message["stop_reason"], "stop_sequence": None}} | usage
        yield {"type": "message_stop"}

    def error(self, invalid: Invalid) -> Json:
        kind = ERROR_TYPES.get(invalid.status, "api_error")
        return {"type": "error", "error": {"type": kind, "message": invalid.message}}

    def error_event(self, invalid: Invalid) -> Json:
        return {"type": "error", "error": {"type": "overloaded_error", "message": invalid.message}}


def _effort(body: Json, model: Model) -> str:
    thinking, named = body.get("thinking") or {}, (body.get("output_config") or {}).get("effort")
    off = thinking.get("type") in ("disabled", "between_tools") or (not thinking and not model.thinks)
    if model.vendor != "anthropic":
        level = rules.effort_of(model, named, "output_config.effort", off=off)
        return "medium" if level == "none" and thinking and not off else level
    if named is not None and not model.levels:
        raise Invalid("This model does not support the effort parameter.")
    level = rules.effort_of(model, named, "output_config.effort")
    if off and model.thinks and level in ("xhigh", "max"):
        raise Invalid(f"output_config.effort '{level}' is not supported when thinking is disabled on this model.")
    if budget := thinking.get("budget_tokens"):
        return "low" if budget <= 4096 else "medium" if budget < 16384 else "high"
    return "none" if off else level


def _check_thinking(body: Json, model: Model) -> None:
    if not (thinking := body.get("thinking")):
        return
    if thinking["type"] == "adaptive" and "adaptive" not in model.thinking:
        raise Invalid("adaptive thinking is not supported on this model")
    if thinking["type"] not in model.thinking:
        raise Invalid(
            f'"thinking.type.{thinking["type"]}" is not supported for this model. '
            'Use "thinking.type.adaptive" and "output_config.effort" to control thinking behavior.'
        )
    if thinking["type"] != "enabled":
        if "budget_tokens" in thinking:
            raise Invalid(f"thinking.{thinking['type']}.budget_tokens: Extra inputs are not permitted")
    elif thinking.get("budget_tokens", 0) < 1024:
        raise Invalid("thinking.enabled.budget_tokens: Input should be greater than or equal to 1024")
    elif "max_tokens" in body and thinking["budget_tokens"] >= body["max_tokens"]:
        raise Invalid("`max_tokens` must be greater than `thinking.budget_tokens`.")


def _check_options(seen: Seen, model: Model) -> None:
    body = seen.body
    mode = (body.get("thinking") or {}).get("type")
    if "anthropic-version" not in seen.headers:
        raise Invalid("anthropic-version: header is required")
    for param in ("reasoning_effort", "reasoning", "logprobs", "top_logprobs", "stream_options"):
        if param in body:
            raise Invalid(f"{param}: Extra inputs are not permitted")
    for param, allowed in (("temperature", 1), ("top_p", 0.95), ("top_k", float("inf"))):
        if param in body and not model.sampling:
            raise Invalid(f"`{param}` is deprecated for this model.")
        if param in body and mode in ("enabled", "adaptive") and body[param] < allowed:
            raise Invalid(f"`{param}` may not be set to this value when thinking is enabled.")
    if (body.get("tool_choice") or {}).get("type") in ("any", "tool") and (mode == "enabled" or not model.forced_tools):
        raise Invalid("Thinking may not be enabled when tool_choice forces tool use.")
    if body["messages"][-1]["role"] == "assistant" and (mode == "enabled" or not model.prefill):
        raise Invalid(
            "This model does not support assistant message prefill. The conversation must end with a user message."
        )
    if (found := seen.raw.count(b'"cache_control":')) > 4:
        raise Invalid(f"A maximum of 4 blocks with cache_control may be provided. Found {found}.")


def _check_calls_are_answered(messages: Sequence[Json]) -> None:
    waiting: set[str] = set()
    for _, turn in groupby([*messages, {"role": "end", "content": []}], key=lambda message: message["role"]):
        blocks = [block for message in turn for block in _blocks(message["content"])]
        answered = {block["tool_use_id"] for block in blocks if block["type"] == "tool_result"}
        leading = {block.get("tool_use_id") for block in blocks[: len(waiting)]}
        if missing := waiting - leading:
            raise Invalid(f"`tool_use` ids were found without `tool_result` blocks immediately after: {min(missing)}.")
        if stray := answered - waiting:
            raise Invalid(f"unexpected `tool_use_id` found in `tool_result` blocks: {min(stray)}.")
        waiting = {block["id"] for block in blocks if block["type"] == "tool_use"}


def _blocks(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _items(messages: Sequence[Json], model: Model, betas: set[str]) -> Iterator[Item]:
    for index, message in enumerate(messages):
        if not message["content"] and message["role"] != "system":
            raise Invalid(f"messages.{index}: all messages must have non-empty content")
        for position, block in enumerate(_blocks(message["content"])):
            yield _item(block, message["role"], f"messages.{index}.content.{position}")
        if "output_config" in message:
            if not betas & MARKER_BETAS or message["role"] != "system":
                raise Invalid(f"messages.{index}.output_config: Extra inputs are not permitted")
            if not model.marker:
                raise Invalid(f"messages.{index}.output_config requires a model that supports per-turn effort")
            yield Item("marker", rules.effort_of(model, message["output_config"]["effort"], "output_config.effort"))


def _item(block: Json, role: str, path: str) -> Item:
    match block["type"]:
        case "text" if not block["text"].strip():
            raise Invalid(f"{path}: text content blocks must contain non-whitespace text")
        case "text":
            return Item("user" if role == "user" else "assistant" if role == "assistant" else "system", block["text"])
        case "thinking" if not block.get("signature"):
            raise Invalid(f"{path}: Invalid `signature` in `thinking` block")
        case "thinking":
            return Item("thinking", block["thinking"], block["signature"], path)
        case "tool_use":
            return Item("call", dumps(block["input"]), block["id"], block["name"])
        case "tool_result":
            return Item("result", text_of(block.get("content")), block["tool_use_id"])
    return Item("user" if role == "user" else "other", canonical(block))


def _content(reply: Reply) -> Iterator[Json]:
    if reply.reasoning is not None:
        yield {"type": "thinking", "thinking": reply.reasoning, "signature": reply.signature}
    if reply.text:
        yield {"type": "text", "text": reply.text}
    for call in reply.calls:
        yield {"type": "tool_use", "id": call.id, "name": call.name, "input": msgspec.json.decode(call.arguments)}


def _deltas(block: Json) -> tuple[Json, list[Json]]:
    """How the block differs when it starts, and the deltas that fill it."""
    if block["type"] == "text":
        return {"text": ""}, [{"type": "text_delta", "text": piece} for piece in pieces(block["text"])]
    if block["type"] == "tool_use":
        arguments = pieces(dumps(block["input"]))
        return {"input": {}}, [{"type": "input_json_delta", "partial_json": piece} for piece in arguments]
    deltas = [{"type": "thinking_delta", "thinking": piece} for piece in pieces(block["thinking"])]
    return {"thinking": "", "signature": ""}, [*deltas, {"type": "signature_delta", "signature": block["signature"]}]


def _usage(usage: Usage) -> Json:
    return {
        "input_tokens": usage.input - usage.cached - usage.written,
        "cache_read_input_tokens": usage.cached,
        "cache_creation_input_tokens": usage.written,
        "cache_creation": {"ephemeral_5m_input_tokens": usage.written, "ephemeral_1h_input_tokens": 0},
        "output_tokens": usage.output,
        "output_tokens_details": {"thinking_tokens": usage.reasoning},
    }
