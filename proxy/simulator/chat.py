"""Chat Completions, with the habits of OpenAI, DeepSeek, Gemini, xAI and OpenRouter."""

import time
from collections.abc import Iterator, Sequence

from proxy.simulator import rules
from proxy.simulator.models import Model
from proxy.simulator.prompt import Invalid, Item, Json, Prompt, Reply, Usage, pieces, text_of, tools_item
from proxy.simulator.script import Seen


class Chat:
    name = "chat"

    def read(self, seen: Seen, model: Model) -> Prompt:
        body = seen.body
        effort, tools = _effort(body, model), body.get("tools") or ()
        rules.check_sampling(model, body, effort)
        if body.get("stream_options") and not body.get("stream"):
            raise Invalid("The 'stream_options' parameter is only allowed when 'stream' is enabled.", "stream_options")
        if model.vendor == "openai" and not model.routed:
            _check_openai(body, model, effort)
        if model.vendor == "deepseek" and effort != "none" and tools:
            _check_deepseek(body)
        _check_calls_are_answered(body["messages"])
        ignored = model.vendor in ("deepseek", "zai")
        wanted = body.get("top_logprobs") or 0 if body.get("logprobs") else None
        return Prompt(
            items=[tools_item(tools), *_items(body["messages"], model)],
            tools=[tool[tool["type"]]["name"] for tool in tools if tool["type"] in tool],
            effort=effort,
            limit=body.get("max_tokens") or (None if ignored else body.get("max_completion_tokens")),
            top_logprobs=rules.logprobs_given(model, wanted, effort),
        )

    def write(self, seen: Seen, model: Model, reply: Reply) -> Json:
        message: Json = {"role": "assistant", "content": reply.text or (None if reply.calls else "")}
        if reply.reasoning is not None and (field := _reasoning_field(model)):
            message[field] = reply.reasoning
        if reply.calls:
            message["tool_calls"] = [
                {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
                for call in reply.calls
            ]
        choice = {"message": message, "logprobs": _logprobs(reply), "finish_reason": _finish(reply)}
        choices = [{"index": index, **choice} for index in range(seen.body.get("n") or 1)]
        usage = {"usage": _usage(reply.usage, model)} if reply.usage else {}
        return _envelope(seen, reply, "chat.completion") | {"choices": choices} | usage

    def stream(self, seen: Seen, model: Model, reply: Reply) -> Iterator[Json | str]:
        head, indexes = _envelope(seen, reply, "chat.completion.chunk"), range(seen.body.get("n") or 1)
        usage = {"usage": _usage(reply.usage, model)} if reply.usage else {}
        for delta in _deltas(reply, model):
            for index in indexes:
                yield head | {"choices": [{"index": index, "delta": delta, "finish_reason": None}]}
        finish = "stop" if model.vendor == "google" and not reply.truncated else _finish(reply)
        on_finish = model.vendor in ("deepseek", "google")
        for index in indexes:
            choice = {"index": index, "delta": {}, "logprobs": _logprobs(reply), "finish_reason": finish}
            yield head | {"choices": [choice]} | (usage if on_finish else {})
        if usage and not on_finish and (model.routed or (seen.body.get("stream_options") or {}).get("include_usage")):
            yield head | {"choices": []} | usage
        yield "[DONE]"

    def error(self, invalid: Invalid) -> Json:
        return openai_error(invalid)

    def error_event(self, invalid: Invalid) -> Json:
        return openai_error(invalid)


def openai_error(invalid: Invalid) -> Json:
    kind = "invalid_request_error" if invalid.status < 500 else "server_error"
    return {"error": {"message": invalid.message, "type": kind, "param": invalid.param, "code": invalid.code}}


def _effort(body: Json, model: Model) -> str:
    nested = body.get("reasoning") or {}
    if nested.get("effort") == "auto":
        raise rules.unsupported_level("reasoning.effort", "auto", model.levels or ("none",))
    named = body.get("reasoning_effort")
    if model.routed or model.vendor == "local":
        named = nested.get("effort", named)
    off = (
        (body.get("thinking") or {}).get("type") == "disabled"
        or body.get("enable_thinking") is False
        or (body.get("chat_template_kwargs") or {}).get("enable_thinking") is False
        or nested.get("enabled") is False
    )
    if model.vendor == "deepseek" and named == "none" and not model.routed:
        raise rules.unsupported_level("reasoning_effort", "none", model.levels[1:])
    return rules.effort_of(model, named, "reasoning_effort", off=off)


def _check_openai(body: Json, model: Model, effort: str) -> None:
    for param in ("reasoning", "thinking", "enable_thinking"):
        if param in body:
            raise Invalid(f"Unknown parameter: '{param}'.", param, "unknown_parameter")
    if effort == "max":
        raise rules.unsupported_level("reasoning_effort", effort, model.levels[:-1])
    if model.levels and "max_tokens" in body:
        raise rules.unsupported("max_tokens", " Use 'max_completion_tokens' instead.")
    allowed = {"always": True, "none": effort == "none", "omitted": "reasoning_effort" not in body}
    if body.get("tools") and not allowed[model.chat_tools]:
        raise Invalid(
            f"Function tools with reasoning_effort are not supported for {body['model']} in /v1/chat/completions. "
            "To use function tools, use /v1/responses or set reasoning_effort to 'none'.",
            "reasoning_effort",
        )


def _check_deepseek(body: Json) -> None:
    if body.get("tool_choice") not in (None, "auto", "none"):
        raise Invalid("Thinking mode does not support this tool_choice")
    if any(message["role"] == "assistant" and message.get("reasoning_content") is None for message in body["messages"]):
        raise Invalid("The `reasoning_content` in the thinking mode must be passed back to the API.")


def _check_calls_are_answered(messages: Sequence[Json]) -> None:
    waiting: list[str] = []
    for message in (*messages, {"role": "end"}):
        if message["role"] == "tool":
            if message["tool_call_id"] not in waiting:
                raise Invalid(
                    "Invalid parameter: messages with role 'tool' must be a response to a preceeding message "
                    "with 'tool_calls'.",
                    "messages",
                )
            waiting.remove(message["tool_call_id"])
        elif waiting:
            raise Invalid(
                "An assistant message with 'tool_calls' must be followed by tool messages responding to each "
                f"'tool_call_id'. The following tool_call_ids did not have response messages: {', '.join(waiting)}",
                "messages",
            )
        else:
            waiting = [call["id"] for call in message.get("tool_calls") or ()]


def _items(messages: Sequence[Json], model: Model) -> Iterator[Item]:
    for index, message in enumerate(messages):
        role, text = message["role"], text_of(message.get("content"))
        if "configuration_update" in message:
            param = f"messages[{index}].configuration_update"
            if not (model.routed and model.marker):
                raise Invalid(f"Unknown parameter: '{param}'.", param, "unknown_parameter")
            yield Item("marker", rules.effort_of(model, message["configuration_update"]["reasoning"]["effort"], param))
        elif role == "assistant":
            if reasoning := message.get("reasoning_content") or message.get("reasoning"):
                yield Item("thinking", reasoning)
            if text:
                yield Item("assistant", text)
            for call in message.get("tool_calls") or ():
                made = call[call.get("type", "function")]
                yield Item("call", made.get("arguments", made.get("input")), call["id"], made["name"])
        elif role == "tool":
            yield Item("result", text, message["tool_call_id"])
        else:
            yield Item("user" if role == "user" else "system", text)


def _deltas(reply: Reply, model: Model) -> Iterator[Json]:
    yield {"role": "assistant", "content": ""}
    if field := _reasoning_field(model):
        yield from ({field: piece} for piece in pieces(reply.reasoning or ""))
    yield from ({"content": piece} for piece in pieces(reply.text))
    for index, call in enumerate(reply.calls):
        function = {"name": call.name, "arguments": ""}
        yield {"tool_calls": [{"index": index, "id": call.id, "type": "function", "function": function}]}
        for piece in pieces(call.arguments):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}


def _reasoning_field(model: Model) -> str | None:
    if model.routed:
        return "reasoning"
    return None if model.vendor in ("openai", "google") else "reasoning_content"


def _envelope(seen: Seen, reply: Reply, kind: str) -> Json:
    return {"id": f"chatcmpl-{reply.id}", "object": kind, "created": int(time.time()), "model": seen.body["model"]}


def _finish(reply: Reply) -> str:
    return "length" if reply.truncated else "tool_calls" if reply.calls else "stop"


def _logprobs(reply: Reply) -> Json | None:
    return None if reply.logprobs is None else {"content": reply.logprobs}


def _usage(usage: Usage, model: Model) -> Json:
    outside = usage.reasoning if model.vendor in ("google", "xai") and not model.routed else 0
    counts: Json = {
        "prompt_tokens": usage.input,
        "completion_tokens": usage.output - outside,
        "total_tokens": usage.input + usage.output,
        "prompt_tokens_details": {"cached_tokens": usage.cached, "cache_write_tokens": usage.written},
    }
    if model.vendor != "google" or model.routed:
        counts["completion_tokens_details"] = {"reasoning_tokens": usage.reasoning}
    if model.vendor == "deepseek":
        counts |= {"prompt_cache_hit_tokens": usage.cached, "prompt_cache_miss_tokens": usage.input - usage.cached}
    return counts
