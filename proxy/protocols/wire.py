"""What every protocol offers, and the part of it that they share."""

from abc import ABC, abstractmethod
from codecs import BOM_UTF8
from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import Any

from msgspec import DecodeError, Raw, ValidationError

from proxy.conversation.asking import Question, Token
from proxy.conversation.view import Message
from proxy.errors import Refusal
from proxy.protocols import rawjson
from proxy.protocols.large import decode_in_pieces, give_way
from proxy.protocols.rawjson import ODD_SHAPE, Json, decode, edited, raw, split_list, split_object
from proxy.protocols.reply import Ornament, Reply
from proxy.protocols.request import Request, Traits
from proxy.protocols.stream import Reader, Writer
from proxy.settings.families import Family
from proxy.settings.section import ProtocolName

MAX_MODEL_NAME = 512
LARGE_FIELDS = frozenset(("messages", "input", "tools", "functions", "system", "instructions", "prediction"))
_MODEL_IN_ANOTHER_CASE = frozenset(map("".join, product(*zip("model", "MODEL", strict=True)))) - {"model"}
TEXT_PARTS = ("text", "input_text", "output_text")


class Wire(ABC):
    name: ProtocolName
    path: str
    items_field = "messages"
    companions: Mapping[str, bool] = {}  # other routes that take a history, and whether they take effort with it
    marker_leads = True  # a marker goes before the user's message, not after it
    marks_in_tool_loop = False

    # Requests

    def parse(self, body: bytes) -> Request:
        try:
            try:
                return self._parse(body, body)
            except DecodeError:
                return self._parse(body, rawjson.hide_surrogates(body.removeprefix(BOM_UTF8)))
        except ValidationError:
            raise Refusal(400, "invalid_json", "The request body must be a JSON object.") from None
        except (DecodeError, UnicodeDecodeError) as error:
            raise Refusal(400, "invalid_json", f"The request body is not valid JSON: {error}") from None
        except RecursionError:
            raise Refusal(400, "invalid_json", "The request body is nested too deeply.") from None

    def _parse(self, body: bytes, readable: bytes) -> Request:
        fields = split_object(readable)
        give_way(body)
        check_model_field(fields)
        options = {name: decode(value) for name, value in fields.items() if name not in LARGE_FIELDS}
        items = self._items(fields.get(self.items_field))
        traits = self._traits(options, fields, items)
        if len(traits.model) > MAX_MODEL_NAME:
            raise Refusal(400, "invalid_model", f"The model's name is over {MAX_MODEL_NAME} characters.")
        return Request(body, fields, options, self.items_field, items, traits, readable is not body)

    def _items(self, field: Raw | None) -> Sequence[Raw]:
        try:
            return split_list(field) if field else []
        except ValidationError:
            return []

    def read(self, item: Raw) -> Message:
        try:
            return self._read(decode_in_pieces(item))
        except ODD_SHAPE:
            return Message("system")
        except UnicodeDecodeError:
            raise Refusal(400, "invalid_json", "The request body is not valid UTF-8.") from None
        except RecursionError:
            raise Refusal(400, "invalid_json", "The request body is nested too deeply.") from None

    def instructions(self, request: Request) -> bytes:
        """The system prompt's raw bytes, to search in."""
        if field := request.fields.get("system") or request.fields.get("instructions"):
            return bytes(field)
        return bytes(request.items[0]) if request.items and self.read(request.items[0]).role == "system" else b""

    def with_text(self, item: Raw, change: Callable[[str], str]) -> Raw:
        message = decode(item)
        content = message.get("content")
        if isinstance(content, str):
            message["content"] = change(content)
        for part in content if isinstance(content, list) else ():
            if rawjson.word(part, "type") in TEXT_PARTS and (text := rawjson.word(part, "text")):
                part["text"] = change(text)
        return raw(message)

    def with_suffix(self, item: rawjson.Bytes, ornament: Ornament) -> Raw:
        """A message whose last text ends in the badge."""
        content = decode(split_object(item)["content"])
        if isinstance(content, str):
            content = ornament.apply(content)
        else:
            last = [part for part in content if part.get("type") in TEXT_PARTS and part.get("text")][-1]
            last["text"] = ornament.apply(last["text"])
        return Raw(edited(item, {"content": content}))

    def in_place_of(self, held: Sequence[Raw], stored: Sequence[Raw]) -> Sequence[Raw]:
        return stored

    def user_message(self, text: str) -> Raw:
        return raw({"role": "user", "content": text})

    def with_reasoning_field(self, items: Sequence[Raw]) -> Sequence[Raw]:
        """For models that refuse an earlier turn in which thinking was off."""
        return items

    def usage_changes(self, request: Request) -> Json:
        """What makes the upstream report usage."""
        return {}

    def continuing(self, request: Request, reply_id: str) -> Json:
        """What makes the request continue the provider's copy of that reply."""
        return {}

    def is_unbound_thinking(self, error: bytes) -> bool:
        return False

    def recovery(self, request: Request, changes: Json) -> Json:
        """What makes the upstream drop thinking that is bound to a history which we can no longer restore."""
        return {}

    def header_changes(self, headers: Mapping[str, str], *, markers: bool, recovery: bool) -> dict[str, str]:
        return {}

    def error_body(self, refusal: Refusal) -> Json:
        kind = "invalid_request_error" if refusal.status < 500 else "server_error"
        return {"error": {"message": refusal.message, "type": kind, "param": None, "code": refusal.code}}

    @abstractmethod
    def _traits(self, options: Json, fields: Mapping[str, Raw], items: Sequence[Raw]) -> Traits: ...

    @abstractmethod
    def _read(self, item: Json) -> Message: ...

    @abstractmethod
    def dial(self, request: Request, level: str, family: Family, provider: str | None) -> Json:
        """The changes that set the request's own effort field. A level of "" removes it."""

    @abstractmethod
    def marker(self, level: str) -> Raw: ...

    @abstractmethod
    def with_marker(self, item: Raw, level: str) -> Raw: ...

    @abstractmethod
    def feedback(self, reply: Reply, text: str) -> list[Raw]:
        """What answers a rejected reply: a result for each of its calls, else a user message."""

    @abstractmethod
    def question(self, question: Question, model: str, family: Family | None) -> Json: ...

    # Replies

    def reply_items(self, request: Request, reply: Reply) -> Sequence[Raw]:
        return reply.items()

    def tokens(self, body: Json) -> list[Token]:
        return []

    @abstractmethod
    def read_reply(self, body: bytes) -> Reply:
        """Raises one of ODD_SHAPE if the body is no reply."""

    @abstractmethod
    def ornamented(self, body: bytes, ornament: Ornament) -> bytes: ...

    @abstractmethod
    def saying(self, body: bytes, text: str) -> bytes:
        """The reply with `text` in place of all that it said."""

    @abstractmethod
    def reader(self, keep: bool) -> Reader: ...

    @abstractmethod
    def writer(self, request: Request) -> Writer: ...


def check_model_field(fields: Mapping[str, Raw]) -> None:
    """Servers written in Go take a field's name in any case, which would let a model past a key's list."""
    if not _MODEL_IN_ANOTHER_CASE.isdisjoint(fields):
        raise Refusal(400, "invalid_model", "Spell the field `model` in lower case.")


def offers(fields: Mapping[str, Raw], name: str) -> bool:
    return len(fields.get(name, b"")) > len(b"null")


def limit_of(options: Json, *names: str) -> int | None:
    for name in names:
        if isinstance(value := options.get(name), int):
            return value
    return None


def samples(options: Json) -> bool:
    tuned = options.get("temperature") not in (None, 1) or options.get("top_p") not in (None, 1)
    return tuned or any(map(options.get, ("top_k", "presence_penalty", "frequency_penalty", "logit_bias", "logprobs")))


def texts_of(content: Any) -> list[str]:
    if isinstance(content, str):
        return [content]
    return [rawjson.word(part, "text") for part in content or () if part.get("type") in TEXT_PARTS]


def tokens_of(logprobs: Any) -> list[Token]:
    """OpenAI's form, on Chat and Responses alike."""
    return [
        Token(entry["token"], [(top["token"], top["logprob"]) for top in entry.get("top_logprobs") or ()])
        for entry in logprobs or ()
    ]
