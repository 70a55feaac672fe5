"""Messages requests and whole replies."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec import Raw

from proxy.conversation.asking import Question
from proxy.conversation.marks import FEEDBACK_OPENING
from proxy.conversation.view import Message, Result
from proxy.errors import Refusal
from proxy.protocols.messages import effort
from proxy.protocols.messages.reader import MessagesReader, as_history, call_of, ending_of, usage_of
from proxy.protocols.messages.writer import MessagesWriter
from proxy.protocols.rawjson import DELETE, Json, decode, dig, edited, edited_inside, raw, split_object, word
from proxy.protocols.reply import Ornament, Reply
from proxy.protocols.request import Request, Traits
from proxy.protocols.wire import Wire, limit_of, offers, samples, texts_of
from proxy.settings.families import Family

MARKER_BETA = "mid-conversation-output-config-2026-07-01"
RECOVERY_BETA = "thinking-binding-controls-2026-08-01"
ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    503: "overloaded_error",
}


class Messages(Wire):
    name = "messages"
    path = "messages"
    companions: Mapping[str, bool] = {"messages/count_tokens": True}
    marker_leads = False

    def _traits(self, options: Json, fields: Mapping[str, Raw], items: Sequence[Raw]) -> Traits:
        return Traits(
            model=word(options, "model"),
            stream=options.get("stream") is True,
            tools=offers(fields, "tools"),
            output_limit=limit_of(options, "max_tokens"),
            effort=effort.named(options),
            says_auto=dig(options, "output_config", "effort") == "auto",
            thinks=dig(options, "thinking", "type") in ("enabled", "adaptive"),
            budget=bool(dig(options, "thinking", "budget_tokens")),
            sampling=samples(options),
            forced_tool=dig(options, "tool_choice", "type") in ("any", "tool"),
            structured=bool(dig(options, "output_config", "format") or options.get("output_format")),
            # A thread's history is on the server, in a beta form that we do not follow.
            housekeeping=options.get("max_tokens") == 0 or bool(options.get("thread")),
        )

    def _read(self, item: Json) -> Message:
        role, content = item.get("role"), item.get("content")
        blocks = content if isinstance(content, list) else ()
        if role == "assistant":
            calls = [call_of(block) for block in blocks if block.get("type") == "tool_use"]
            return Message("assistant", texts_of(content), calls)
        if role != "user":
            return Message("system", marker=word(item, "output_config", "effort") or None)
        results = [
            Result(word(block, "tool_use_id"), "\n".join(texts_of(block.get("content"))), bool(block.get("is_error")))
            for block in blocks
            if block.get("type") == "tool_result"
        ]
        return Message("user", texts_of(content), results=results, images=list(_images(blocks)))

    def dial(self, request: Request, level: str, family: Family, provider: str | None) -> Json:
        return effort.dial(request, level, family)

    def marker(self, level: str) -> Raw:
        return raw({"role": "system", "content": [], "output_config": {"effort": level}})

    def with_marker(self, item: Raw, level: str) -> Raw:
        fields = split_object(item)
        return Raw(edited(fields, {"output_config": edited_inside(fields["output_config"], {"effort": level})}))

    def in_place_of(self, held: Sequence[Raw], stored: Sequence[Raw]) -> Sequence[Raw]:
        """The client's cache breakpoint moves to the message that stands in for its own."""
        content = decode(held[-1]).get("content") if b'"cache_control"' in bytes(held[-1]) else None
        breakpoint_ = dig(content[-1], "cache_control") if content else None
        last = decode(stored[-1]) if breakpoint_ else {}
        if not isinstance(last.get("content"), list) or "thinking" in last["content"][-1]["type"]:
            return stored
        last["content"][-1]["cache_control"] = breakpoint_
        return [*stored[:-1], raw(last)]

    def is_unbound_thinking(self, error: bytes) -> bool:
        return b"is bound to a different conversation" in error

    def recovery(self, request: Request, changes: Json) -> Json:
        thinking = changes.get("thinking", request.options.get("thinking"))
        thinking = decode(thinking) if isinstance(thinking, Raw) else thinking
        if thinking is DELETE or not isinstance(thinking, dict):
            thinking = {"type": "adaptive"}
        if thinking.get("type") != "adaptive":
            return {}
        return {"thinking": thinking | {"block_binding": {"prefix_mismatch_behavior": "drop_block"}}}

    def header_changes(self, headers: Mapping[str, str], *, markers: bool, recovery: bool) -> dict[str, str]:
        theirs = [beta.strip() for beta in headers.get("anthropic-beta", "").split(",") if beta.strip()]
        ours = [beta for beta, needed in ((MARKER_BETA, markers), (RECOVERY_BETA, recovery)) if needed]
        return {"anthropic-beta": ",".join(dict.fromkeys(theirs + ours))} if ours else {}

    def error_body(self, refusal: Refusal) -> Json:
        kind = ERROR_TYPES.get(refusal.status, "invalid_request_error" if refusal.status < 500 else "api_error")
        return {"type": "error", "error": {"type": kind, "message": refusal.message}}

    def feedback(self, reply: Reply, text: str) -> list[Raw]:
        results: list[Json] = [{"type": "tool_result", "tool_use_id": call.id, "content": text} for call in reply.calls]
        # Results alone are not new input, and a marker waits for new input.
        said = f"{FEEDBACK_OPENING}] Its findings are in the result above." if results else text
        return [raw({"role": "user", "content": [*results, {"type": "text", "text": said}]})]

    def question(self, question: Question, model: str, family: Family | None) -> Json:
        content: list[Json] = [{"type": "text", "text": question.prompt}, *map(_image_block, question.images)]
        if question.ending:
            content[-1]["cache_control"] = {"type": "ephemeral"}
            content.append({"type": "text", "text": question.ending})
        messages = [{"role": "user", "content": content}]
        return {"model": model, "max_tokens": question.max_tokens, "system": question.system, "messages": messages}

    def read_reply(self, body: bytes) -> Reply:
        whole = decode(body)
        message = self._read({"role": "assistant", "content": whole["content"]})
        return Reply(
            id=word(whole, "id"),
            parts=list(message.texts),
            calls=list(message.calls),
            ending=ending_of(whole.get("stop_reason")),
            usage=usage_of(whole.get("usage")),
            rebuild=lambda: as_history(whole["content"]),
        )

    def ornamented(self, body: bytes, ornament: Ornament) -> bytes:
        return edited(self.with_suffix(body, ornament) if ornament.suffix else body, {"effortgate": ornament.summary})

    def saying(self, body: bytes, text: str) -> bytes:
        return edited(body, {"content": [{"type": "text", "text": text}], "stop_reason": "end_turn"})

    def reader(self, keep: bool) -> MessagesReader:
        return MessagesReader(keep)

    def writer(self, request: Request) -> MessagesWriter:
        return MessagesWriter(self.error_body)


def _images(blocks: Any) -> Iterator[str]:
    for block in blocks:
        if block.get("type") == "image":
            source = block["source"]
            if data := word(source, "data"):
                yield f"data:{source.get('media_type')};base64,{data}"
            elif url := word(source, "url"):
                yield url
        elif isinstance(block.get("content"), list):
            yield from _images(block["content"])


def _image_block(url: str) -> Json:
    if not url.startswith("data:"):
        return {"type": "image", "source": {"type": "url", "url": url}}
    kind, _, data = url.removeprefix("data:").partition(";base64,")
    return {"type": "image", "source": {"type": "base64", "media_type": kind, "data": data}}
