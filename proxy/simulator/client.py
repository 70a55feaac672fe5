"""The other end of the wire: an agent's side of a conversation, with one shell tool, on any of the three protocols."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import aiohttp
import msgspec

from proxy.simulator.prompt import Json, text_of

PATHS = {"chat": "chat/completions", "responses": "responses", "messages": "messages"}
SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]}
FIXED_FIELDS: dict[str, Json] = {
    "chat": {"tools": [{"type": "function", "function": {"name": "bash", "parameters": SCHEMA}}]},
    "responses": {"tools": [{"type": "function", "name": "bash", "parameters": SCHEMA}], "store": False},
    "messages": {"tools": [{"name": "bash", "input_schema": SCHEMA}], "max_tokens": 64_000},
}


class RequestFailed(Exception):
    pass


@dataclass(frozen=True)
class Heard:
    text: str
    commands: Mapping[str, str]  # by call id
    note: Json  # the `effortgate` object; empty without a proxy


@dataclass
class Client:
    http: aiohttp.ClientSession
    protocol: str
    model: str
    headers: Mapping[str, str] = field(default_factory=dict)
    history: list[msgspec.Raw] = field(default_factory=list)

    def tell(self, text: str) -> None:
        self._keep({"role": "user", "content": text})

    def report(self, outputs: Mapping[str, str]) -> None:
        """Adds each command's output, by call id."""
        pairs = outputs.items()
        if self.protocol == "chat":
            self._keep(*({"role": "tool", "tool_call_id": call, "content": text} for call, text in pairs))
        elif self.protocol == "responses":
            self._keep(*({"type": "function_call_output", "call_id": call, "output": text} for call, text in pairs))
        else:
            results = [{"type": "tool_result", "tool_use_id": call, "content": text} for call, text in pairs]
            self._keep({"role": "user", "content": results})

    async def ask(self, base_url: str, effort: str | None = None) -> Heard:
        history = {"input" if self.protocol == "responses" else "messages": self.history}
        body = {"model": self.model} | FIXED_FIELDS[self.protocol] | self._effort_field(effort) | history
        headers = {"content-type": "application/json", "anthropic-version": "2023-06-01", **self.headers}
        url = f"{base_url}/{PATHS[self.protocol]}"
        async with self.http.post(url, data=aiohttp.BytesPayload(msgspec.json.encode(body)), headers=headers) as answer:
            if answer.status != 200:
                raise RequestFailed(f"HTTP {answer.status}: {await answer.text()}")
            reply = msgspec.json.decode(await answer.read())
        return Heard(*self._take(reply), reply.get("effortgate", {}))

    def _effort_field(self, effort: str | None) -> Json:
        if effort is None:
            return {}
        if self.protocol == "chat":
            return {"reasoning_effort": effort}
        return {"reasoning" if self.protocol == "responses" else "output_config": {"effort": effort}}

    def _take(self, reply: Json) -> tuple[str, dict[str, str]]:
        if self.protocol == "chat":
            message = reply["choices"][0]["message"]
            self._keep(message)
            calls = message.get("tool_calls") or ()
            return message["content"] or "", {call["id"]: _command(call["function"]["arguments"]) for call in calls}
        if self.protocol == "responses":
            self._keep(*reply["output"])
            text = "".join(text_of(item["content"]) for item in _only("message", reply["output"]))
            calls = _only("function_call", reply["output"])
            return text, {call["call_id"]: _command(call["arguments"]) for call in calls}
        self._keep({"role": "assistant", "content": reply["content"]})
        calls = _only("tool_use", reply["content"])
        return text_of(_only("text", reply["content"])), {call["id"]: call["input"]["command"] for call in calls}

    def _keep(self, *entries: Json) -> None:
        self.history.extend(msgspec.Raw(msgspec.json.encode(entry)) for entry in entries)


def _only(kind: str, parts: Sequence[Json]) -> list[Json]:
    return [part for part in parts if part["type"] == kind]


def _command(arguments: str) -> str:
    return msgspec.json.decode(arguments, type=dict[str, str])["command"]
