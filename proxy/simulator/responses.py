"""OpenAI Responses, with the history that `previous_response_id` and `conversation` keep on the server."""

import time
from collections.abc import Iterator, MutableMapping, Sequence
from itertools import pairwise

from proxy.simulator import rules
from proxy.simulator.chat import openai_error
from proxy.simulator.models import Model
from proxy.simulator.prompt import Call, Invalid, Item, Json, Prompt, Reply, Usage, dumps, pieces, text_of, tools_item
from proxy.simulator.script import Seen

COMPACTION_TRIGGER = Item("other", dumps({"type": "compaction_trigger"}))


class Responses:
    name = "responses"

    def __init__(self, stored: MutableMapping[tuple[str, str], list[Json]]) -> None:
        self._stored = stored  # (key, id of a response or conversation): its items

    def read(self, seen: Seen, model: Model) -> Prompt:
        body, entries = seen.body, self._history(seen)
        effort = rules.effort_of(model, (body.get("reasoning") or {}).get("effort"), "reasoning.effort")
        rules.check_sampling(model, body, effort)
        if "reasoning_effort" in body:
            raise rules.unsupported("reasoning_effort", " In the Responses API it has moved to 'reasoning.effort'.")
        if "include_usage" in (body.get("stream_options") or {}):
            raise Invalid("Unknown parameter: 'stream_options.include_usage'.", "stream_options", "unknown_parameter")
        items = [item for entry in entries if (item := _item(entry, model))]
        _check_markers(body, items)
        _check_items(entries, items)
        tools = body.get("tools") or []
        offered = tools + [
            tool for entry in entries if entry.get("type") == "additional_tools" for tool in entry["tools"]
        ]
        wanted = (
            body.get("top_logprobs") or 0 if "message.output_text.logprobs" in (body.get("include") or ()) else None
        )
        return Prompt(
            items=[tools_item(tools), Item("system", body.get("instructions") or ""), *items],
            tools=[tool["name"] for group in offered for tool in group.get("tools", [group]) if "name" in tool],
            effort=effort,
            limit=body.get("max_output_tokens"),
            top_logprobs=rules.logprobs_given(model, wanted, effort),
        )

    def write(self, seen: Seen, model: Model, reply: Reply) -> Json:
        body = seen.body
        output = [_compaction(reply)] if seen.items[-1] == COMPACTION_TRIGGER else list(_output(reply))
        response = {
            "id": f"resp_{reply.id}",
            "object": "response",
            "created_at": int(time.time()),
            "status": "incomplete" if reply.truncated else "completed",
            "error": None,
            "incomplete_details": {"reason": "max_output_tokens"} if reply.truncated else None,
            "model": body["model"],
            "output": output,
            "parallel_tool_calls": body.get("parallel_tool_calls", True),
            "previous_response_id": body.get("previous_response_id"),
            "reasoning": {"effort": model.default, "summary": None} | (body.get("reasoning") or {}),
            "tool_choice": body.get("tool_choice", "auto"),
            "tools": body.get("tools") or [],
            "usage": _usage(reply.usage) if reply.usage else None,
        }
        if conversation := _conversation(body):
            response["conversation"] = {"id": conversation}
        if body.get("store") is not False:
            self._stored[seen.key, conversation or response["id"]] = self._history(seen) + output
        return response

    def stream(self, seen: Seen, model: Model, reply: Reply) -> Iterator[Json | str]:
        for number, event in enumerate(_events(self.write(seen, model, reply))):
            yield event | {"sequence_number": number}

    def error(self, invalid: Invalid) -> Json:
        return openai_error(invalid)

    def error_event(self, invalid: Invalid) -> Json:
        return {"type": "error", "code": "server_error", "message": invalid.message, "param": None}

    def _history(self, seen: Seen) -> list[Json]:
        body = seen.body
        previous, conversation, sent = body.get("previous_response_id"), _conversation(body), body.get("input") or []
        if previous and conversation:
            message = "Mutually exclusive parameters: provide only one of 'previous_response_id' or 'conversation'."
            raise Invalid(message, code="mutually_exclusive_parameters")
        if previous and (seen.key, previous) not in self._stored:
            message = f"Previous response with id '{previous}' not found."
            raise Invalid(message, "previous_response_id", "previous_response_not_found")
        earlier = self._stored.get((seen.key, previous or conversation or ""), [])
        return earlier + ([{"role": "user", "content": sent}] if isinstance(sent, str) else sent)


def _conversation(body: Json) -> str | None:
    named: str | dict[str, str] | None = body.get("conversation")
    return named["id"] if isinstance(named, dict) else named


def _item(entry: Json, model: Model) -> Item | None:
    match entry.get("type", "message"):
        case "message" if entry["role"] in ("user", "assistant"):
            return Item(entry["role"], text) if (text := text_of(entry["content"])) else None
        case "message":
            return Item("system", text_of(entry["content"]))
        case "reasoning":
            return Item("thinking", text_of(entry["summary"]))
        case "function_call" | "custom_tool_call":
            return Item("call", entry["input" if "input" in entry else "arguments"], entry["call_id"], entry["name"])
        case "function_call_output" | "custom_tool_call_output":
            return Item("result", text_of(entry["output"]), entry["call_id"])
        case "configuration_update" if model.marker and model.vendor == "openai":
            return Item("marker", rules.effort_of(model, entry["reasoning"]["effort"], "reasoning.effort"))
        case "configuration_update":
            raise Invalid("The 'configuration_update' item type is not supported with this model.", "input")
    return Item("other", dumps({key: value for key, value in entry.items() if key != "id"}))


def _check_markers(body: Json, items: Sequence[Item]) -> None:
    if not any(item.kind == "marker" for item in items):
        return
    if any(first.kind == second.kind == "marker" for first, second in pairwise(items)):
        raise Invalid("Consecutive 'configuration_update' items are not allowed.", "input")
    if (body.get("reasoning") or {}).get("mode") == "pro" or body["model"].endswith("-pro"):
        raise Invalid("The 'configuration_update' item type is not supported with pro or tournament models.", "input")
    if body.get("context_management") or body.get("truncation") == "auto":
        raise Invalid("'configuration_update' items cannot be used with automatic compaction or truncation.", "input")


def _check_items(entries: Sequence[Json], items: Sequence[Item]) -> None:
    ids = sorted(entry["id"] for entry in entries if entry.get("id"))
    if twice := next((first for first, second in pairwise(ids) if first == second), None):
        raise Invalid(f"Duplicate item found with id {twice}. Remove duplicate items from your input.", "input")
    calls, results = ({item.ref for item in items if item.kind == kind} for kind in ("call", "result"))
    if calls - results:
        raise Invalid(f"No tool output found for function call {min(calls - results)}.", "input")
    if results - calls:
        raise Invalid(f"No tool call found for function call output with call_id {min(results - calls)}.", "input")
    for entry, following in pairwise(entries):  # it may come last: Codex sends that after a broken stream
        if entry.get("type") == "reasoning" and following.get("role", "assistant") != "assistant":
            message = f"Item '{entry.get('id')}' of type 'reasoning' was provided without its required following item."
            raise Invalid(message, "input")


def _output(reply: Reply) -> Iterator[Json]:
    if reply.reasoning is not None:
        summary = [{"type": "summary_text", "text": reply.reasoning}]
        yield {"id": f"rs_{reply.id}", "type": "reasoning", "summary": summary, "encrypted_content": reply.signature}
    if reply.text or not reply.calls:
        yield {
            "id": f"msg_{reply.id}",
            "type": "message",
            "status": "incomplete" if reply.truncated else "completed",
            "role": "assistant",
            "phase": "commentary" if reply.calls else "final_answer",
            "content": [
                {"type": "output_text", "text": reply.text, "annotations": [], "logprobs": reply.logprobs or []}
            ],
        }
    yield from map(_call, reply.calls)


def _compaction(reply: Reply) -> Json:
    return {"id": f"cmp_{reply.id}", "type": "compaction", "encrypted_content": reply.signature}


def _call(call: Call) -> Json:
    prefix, kind, field = ("ctc", "custom_tool_call", "input") if call.custom else ("fc", "function_call", "arguments")
    item = {"id": f"{prefix}_{call.id[5:]}", "type": kind, "status": "completed", "call_id": call.id, "name": call.name}
    return item | {field: call.arguments} | ({"namespace": call.namespace} if call.namespace else {})


def _events(response: Json) -> Iterator[Json]:
    started: Json = response | {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
    yield {"type": "response.created", "response": started}
    yield {"type": "response.in_progress", "response": started}
    for index, item in enumerate(response["output"]):
        empty, inner = _item_events(item)
        yield {"type": "response.output_item.added", "output_index": index, "item": item | empty}
        yield from (event | {"item_id": item["id"], "output_index": index} for event in inner)
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": f"response.{response['status']}", "response": response}


def _item_events(item: Json) -> tuple[Json, Iterator[Json]]:
    """How the item differs when it is announced, and the events that fill it."""
    if item["type"] == "compaction":
        return {}, iter(())
    if item["type"] == "reasoning":
        events = _part_events("reasoning_summary_part", "reasoning_summary_text", item["summary"][0])
        return {"summary": [], "encrypted_content": None}, (event | {"summary_index": 0} for event in events)
    if item["type"] == "message":
        events = _part_events("content_part", "output_text", item["content"][0])
        return {"content": [], "status": "in_progress"}, (event | {"content_index": 0} for event in events)
    field = "input" if "input" in item else "arguments"
    return {field: "", "status": "in_progress"}, _text_events(f"{item['type']}_{field}", field, item[field])


def _part_events(part_name: str, text_name: str, part: Json) -> Iterator[Json]:
    blank: Json = {"logprobs": []} if "logprobs" in part else {}
    yield {"type": f"response.{part_name}.added", "part": part | {"text": ""} | blank}
    yield from (event | blank for event in _text_events(text_name, "text", part["text"]))
    yield {"type": f"response.{part_name}.done", "part": part}


def _text_events(name: str, field: str, text: str) -> Iterator[Json]:
    yield from ({"type": f"response.{name}.delta", "delta": piece} for piece in pieces(text))
    yield {"type": f"response.{name}.done", field: text}


def _usage(usage: Usage) -> Json:
    return {
        "input_tokens": usage.input,
        "input_tokens_details": {"cached_tokens": usage.cached, "cache_write_tokens": usage.written},
        "output_tokens": usage.output,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning},
        "total_tokens": usage.input + usage.output,
    }
