"""Responses requests and whole replies."""

from collections.abc import Mapping, Sequence

from msgspec import Raw

from proxy.conversation.asking import Question, Token
from proxy.conversation.view import Message
from proxy.protocols import rawjson
from proxy.protocols.rawjson import (
    DELETE,
    Json,
    decode,
    dig,
    edited,
    edited_inside,
    raw,
    split_list,
    split_object,
    word,
)
from proxy.protocols.reply import Ornament, Reply
from proxy.protocols.request import Request, Traits
from proxy.protocols.responses import items
from proxy.protocols.responses.reader import ResponsesReader
from proxy.protocols.responses.writer import ResponsesWriter
from proxy.protocols.wire import Wire, limit_of, offers, samples, tokens_of
from proxy.settings.families import Family

LOGPROBS = "message.output_text.logprobs"
SMALLEST_OUTPUT_LIMIT = 16
_TYPE_WITHIN = 200  # bytes from an item's start


class Responses(Wire):
    name = "responses"
    path = "responses"
    items_field = "input"
    companions: Mapping[str, bool] = {"responses/input_tokens": True, "responses/compact": False}
    marks_in_tool_loop = True

    def _items(self, field: Raw | None) -> Sequence[Raw]:
        if field and rawjson.is_string(field):
            return [raw({"role": "user", "content": field})]
        return super()._items(field)

    def _traits(self, options: Json, fields: Mapping[str, Raw], items: Sequence[Raw]) -> Traits:
        conversation = word(options, "conversation") or word(options, "conversation", "id")
        include = options.get("include")
        logprobs = options.get("top_logprobs") or (isinstance(include, list) and LOGPROBS in include)
        return Traits(
            model=word(options, "model"),
            stream=options.get("stream") is True,
            tools=offers(fields, "tools") or _any_of_type(items[:2], b'"additional_tools"'),
            output_limit=limit_of(options, "max_output_tokens"),
            effort=word(options, "reasoning", "effort") or None,
            says_auto=dig(options, "reasoning", "effort") == "auto",
            sampling=samples(options) or bool(logprobs),
            forced_tool=options.get("tool_choice") not in (None, "auto", "none")
            and dig(options, "tool_choice", "mode") != "auto",
            structured=bool(logprobs) or dig(options, "text", "format", "type") not in (None, "text"),
            housekeeping=bool(dig(options, "prompt_cache_options", "prewarm"))
            or _any_of_type(items[-1:], b'"compaction_trigger"'),
            background=bool(options.get("background")),
            fixed_effort=bool(dig(options, "reasoning", "experimental", "persistent")),
            markers_allowed=not options.get("context_management")
            and options.get("truncation") != "auto"
            and dig(options, "reasoning", "mode") != "pro",
            continues=word(options, "previous_response_id") or conversation,
            shared_log=bool(conversation),
            stored=options.get("store") is not False,
        )

    def _read(self, item: Json) -> Message:
        return items.message_of(item)

    def dial(self, request: Request, level: str, family: Family, provider: str | None) -> Json:
        return {"reasoning": edited_inside(request.fields.get("reasoning"), {"effort": level or DELETE})}

    def marker(self, level: str) -> Raw:
        return raw({"type": "configuration_update", "reasoning": {"effort": level}})

    def with_marker(self, item: Raw, level: str) -> Raw:
        fields = split_object(item)
        return Raw(edited(fields, {"reasoning": edited_inside(fields["reasoning"], {"effort": level})}))

    def continuing(self, request: Request, reply_id: str) -> Json:
        return {} if request.traits.shared_log else {"previous_response_id": reply_id}

    def feedback(self, reply: Reply, text: str) -> list[Raw]:
        kinds = {word(item, "call_id"): word(item, "type") for item in map(decode, reply.items())}
        outputs = [{"type": f"{kinds[call.id]}_output", "call_id": call.id, "output": text} for call in reply.calls]
        return [raw(output) for output in outputs] or [self.user_message(text)]

    def user_message(self, text: str) -> Raw:
        return raw({"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]})

    def reply_items(self, request: Request, reply: Reply) -> Sequence[Raw]:
        """Reasoning that is neither stored nor sent along cannot be referred to, nor can the items that follow it."""
        output = [decode(item) for item in reply.items()]
        lost = [item for item in output if item.get("type") == "reasoning" and not _carries_itself(item)]
        if request.traits.stored or not lost:
            return reply.items()
        return [raw({k: v for k, v in item.items() if k != "id"}) for item in output if item not in lost]

    def question(self, question: Question, model: str, family: Family | None) -> Json:
        images = [{"type": "input_image", "image_url": url} for url in question.images]
        ending = [{"type": "input_text", "text": question.ending}] if question.ending else []
        content = [{"type": "input_text", "text": question.prompt}, *images, *ending]
        return {
            "model": model,
            # Not `instructions`, which newer models never cache.
            "input": [{"role": "system", "content": question.system}, {"role": "user", "content": content}],
            "max_output_tokens": max(question.max_tokens, SMALLEST_OUTPUT_LIMIT),
            "store": False,
            **({"top_logprobs": question.top_logprobs, "include": [LOGPROBS]} if question.top_logprobs else {}),
        }

    def tokens(self, body: Json) -> list[Token]:
        parts = [part for item in body["output"] if item.get("type") == "message" for part in item["content"]]
        return [token for part in parts for token in tokens_of(part.get("logprobs"))]

    def read_reply(self, body: bytes) -> Reply:
        whole, reply = decode(body), Reply()
        items.complete(reply, whole, whole["output"])
        return reply

    def ornamented(self, body: bytes, ornament: Ornament) -> bytes:
        fields = split_object(body)
        changes: Json = {"effortgate": ornament.summary}
        if ornament.suffix:
            output = changes["output"] = split_list(fields["output"])
            index = items.last_text_index(decode(fields["output"]))
            output[index] = self.with_suffix(output[index], ornament)
        return edited(fields, changes)

    def saying(self, body: bytes, text: str) -> bytes:
        item_id = f"msg_{word(decode(body), 'id').removeprefix('resp_')}"
        return edited(body, {"output": [items.said(text, item_id)]})

    def reader(self, keep: bool) -> ResponsesReader:
        return ResponsesReader()

    def writer(self, request: Request) -> ResponsesWriter:
        return ResponsesWriter()


def _any_of_type(some: Sequence[Raw], quoted: bytes) -> bool:
    return any(quoted in bytes(memoryview(item)[:_TYPE_WITHIN]) for item in some)


def _carries_itself(reasoning: Json) -> bool:
    return bool(reasoning.get("encrypted_content") or reasoning.get("content"))
