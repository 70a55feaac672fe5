"""Chat requests and whole replies."""

from collections.abc import Mapping, Sequence

from msgspec import Raw

from proxy.conversation.asking import Question, Token
from proxy.conversation.view import Message, Result
from proxy.protocols.chat import effort
from proxy.protocols.chat.reader import ChatReader, as_history, call_of, ending_of, usage_of
from proxy.protocols.chat.writer import ChatWriter
from proxy.protocols.rawjson import Json, decode, dig, edited, edited_inside, raw, split_list, split_object, word
from proxy.protocols.reply import Ending, Ornament, Reply
from proxy.protocols.request import Request, Traits
from proxy.protocols.wire import Wire, limit_of, offers, samples, texts_of, tokens_of
from proxy.settings.families import Family


class Chat(Wire):
    name = "chat"
    path = "chat/completions"

    def _traits(self, options: Json, fields: Mapping[str, Raw], items: Sequence[Raw]) -> Traits:
        several = options.get("n") not in (None, 1)
        formatted = dig(options, "response_format", "type") not in (None, "text")
        constraints = ("logprobs", "audio", "grammar", "json_schema", "regex", "guided_json", "structured_outputs")
        return Traits(
            model=word(options, "model"),
            stream=options.get("stream") is True,
            tools=offers(fields, "tools") or offers(fields, "functions"),
            output_limit=limit_of(options, "max_completion_tokens", "max_tokens"),
            effort=effort.named(options),
            says_auto="auto" in (options.get("reasoning_effort"), dig(options, "reasoning", "effort")),
            thinks=effort.thinks(options),
            budget=effort.has_budget(options),
            sampling=samples(options),
            forced_tool=options.get("tool_choice") not in (None, "auto", "none"),
            structured=several or formatted or any(map(options.get, constraints)),
            several=several,
        )

    def _read(self, item: Json) -> Message:
        role, content = item.get("role"), item.get("content")
        texts = texts_of(content)
        if role == "assistant":
            calls = item.get("tool_calls") or ([{"function": call}] if (call := item.get("function_call")) else [])
            return Message("assistant", texts, [call_of(call) for call in calls])
        parts = content if isinstance(content, list) else ()
        images = [url for part in parts if (url := word(part, "image_url", "url") or word(part, "image_url"))]
        if role in ("tool", "function"):
            return Message("tool", results=[Result(word(item, "tool_call_id"), "\n".join(texts))], images=images)
        if role == "user":
            return Message("user", texts, images=images)
        return Message("system", marker=word(item, "configuration_update", "reasoning", "effort") or None)

    def dial(self, request: Request, level: str, family: Family, provider: str | None) -> Json:
        return effort.dial(request, level, family, provider)

    def marker(self, level: str) -> Raw:
        return raw({"role": "system", "content": "", "configuration_update": {"reasoning": {"effort": level}}})

    def with_marker(self, item: Raw, level: str) -> Raw:
        update = decode(item)["configuration_update"]
        update["reasoning"]["effort"] = level
        return Raw(edited(item, {"configuration_update": update}))

    def with_reasoning_field(self, items: Sequence[Raw]) -> Sequence[Raw]:
        def lacks_it(item: Raw) -> bool:
            return self.read(item).role == "assistant" and "reasoning_content" not in split_object(item)

        return [Raw(edited(item, {"reasoning_content": ""})) if lacks_it(item) else item for item in items]

    def usage_changes(self, request: Request) -> Json:
        if not request.traits.stream or dig(request.options, "stream_options", "include_usage"):
            return {}
        return {"stream_options": edited_inside(request.fields.get("stream_options"), {"include_usage": True})}

    def feedback(self, reply: Reply, text: str) -> list[Raw]:
        results = [raw({"role": "tool", "tool_call_id": call.id, "content": text}) for call in reply.calls]
        return results or [self.user_message(text)]

    def question(self, question: Question, model: str, family: Family | None) -> Json:
        content: object = "\n\n".join(filter(None, (question.prompt, question.ending)))
        if question.images:
            images = [{"type": "image_url", "image_url": {"url": url}} for url in question.images]
            ending = [{"type": "text", "text": question.ending}] if question.ending else []
            content = [{"type": "text", "text": question.prompt}, *images, *ending]
        messages = [{"role": "system", "content": question.system}, {"role": "user", "content": content}]
        logprobs = {"logprobs": True, "top_logprobs": question.top_logprobs} if question.top_logprobs else {}
        limit = family.output_limit if family else "max_tokens"
        return {"model": model, "messages": messages, limit: question.max_tokens, **logprobs}

    def tokens(self, body: Json) -> list[Token]:
        return tokens_of(dig(body["choices"][0], "logprobs", "content"))

    def read_reply(self, body: bytes) -> Reply:
        whole = decode(body)
        choice = whole["choices"][0]
        said = choice["message"]
        message = self._read({**said, "role": "assistant"})
        return Reply(
            id=word(whole, "id"),
            parts=list(message.texts),
            calls=list(message.calls),
            ending=Ending.CUT if said.get("refusal") else ending_of(choice.get("finish_reason")),
            usage=usage_of(whole.get("usage")) or usage_of(choice.get("usage")),
            reasoning_chars=len(word(said, "reasoning_content") or word(said, "reasoning")),
            rebuild=lambda: as_history(said),
        )

    def ornamented(self, body: bytes, ornament: Ornament) -> bytes:
        fields = split_object(body)
        changes: Json = {"effortgate": ornament.summary}
        if ornament.suffix:
            choice = split_object(split_list(fields["choices"])[0])
            changes["choices"] = [choice | {"message": self.with_suffix(choice["message"], ornament)}]
        return edited(fields, changes)

    def saying(self, body: bytes, text: str) -> bytes:
        choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        return edited(body, {"choices": [choice]})

    def reader(self, keep: bool) -> ChatReader:
        return ChatReader(keep)

    def writer(self, request: Request) -> ChatWriter:
        return ChatWriter(bool(self.usage_changes(request)), self.error_body)
