"""One client for all three protocols, on the official SDKs, that keeps its history as an agent would."""

import json
from dataclasses import dataclass, field

import pytest

from proxy.simulator import Say, ToolCall

MODELS = {"chat": "deepseek-v4-pro", "responses": "gpt-6.2-sol", "messages": "claude-opus-5-6"}
PATHS = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "messages": "/v1/messages"}
EASY = "hi there"
HARD = "Prove that there are infinitely many primes p such that p + 2 is a product of at most two primes. Be rigorous."
TOOLS = ("bash", "submit", "read")
every_protocol = pytest.mark.parametrize("protocol", MODELS)
both_ways = pytest.mark.parametrize("stream", [True, False], ids=["streamed", "whole"])


@dataclass
class Heard:
    text: str
    calls: list  # (id, name, arguments)
    summary: dict
    headers: dict
    input_tokens: int
    id: str
    events: list = field(default_factory=list)


def bash(command):
    return ToolCall("bash", {"command": command})


def request_body(protocol, text=EASY, **extra):
    messages = [{"role": "user", "content": text}]
    limit = {"max_tokens": 32000} if protocol == "messages" else {}
    return {"model": MODELS[protocol], "input" if protocol == "responses" else "messages": messages, **limit, **extra}


def events_of(body):
    lines = (line[5:].strip() for line in body.decode().splitlines() if line.startswith("data:"))
    return [json.loads(line) for line in lines if line != "[DONE]"]


class Talk:
    def __init__(self, gateway, protocol, *, stream=True, model=None, prefix="", tools=True, headers=None, **options):
        self.gateway, self.protocol, self.stream, self.prefix = gateway, protocol, stream, prefix
        self.model, self.tools, self.headers, self.options = model or MODELS[protocol], tools, headers or {}, options
        self.history = []
        self.last = None
        self._sdk = (None, None)

    async def say(self, text):
        self.history.append({"role": "user", "content": text})
        return await self.step()

    async def answer(self, output="ok", *, failed=False):
        """Gives a result for each call of the last reply."""
        ids, output = [call[0] for call in self.last.calls], f"Exit code 1\n{output}" if failed else output
        if self.protocol == "chat":
            self.history += [{"role": "tool", "tool_call_id": id_, "content": output} for id_ in ids]
        elif self.protocol == "responses":
            self.history += [{"type": "function_call_output", "call_id": id_, "output": output} for id_ in ids]
        else:
            results = [{"type": "tool_result", "tool_use_id": id_, "content": output} for id_ in ids]
            self.history.append({"role": "user", "content": results})
        return await self.step()

    async def work(self, *then, task=EASY, output="ok"):
        """Three commands, which make the task eligible for the gate; `then` scripts what follows them."""
        self.gateway.sim.script(*(Say(calls=[bash(f"step {n} {len(self.history)}")]) for n in range(3)), *then)
        await self.say(task)
        for _ in range(3):
            await self.answer(output)
        return self.last

    async def step(self):
        if self._sdk[0] is not self.gateway.services:  # a restart makes new ones
            make = self.gateway.anthropic if self.protocol == "messages" else self.gateway.openai
            self._sdk = self.gateway.services, make(self.prefix, default_headers=self.headers)
        self.last = await getattr(self, f"_{self.protocol}")(self._sdk[1], {"model": self.model, **self.options})
        return self.last

    async def _chat(self, sdk, options):
        options["messages"] = self.history
        if self.tools:
            options["tools"] = [{"type": "function", "function": {"name": name, "parameters": {}}} for name in TOOLS]
        events = []
        if self.stream:
            async with sdk.chat.completions.stream(**options, stream_options={"include_usage": True}) as stream:
                events = [event.chunk.to_dict() async for event in stream if event.type == "chunk"]
                reply, headers = await stream.get_final_completion(), stream._response.headers
        else:
            raw = await sdk.chat.completions.with_raw_response.create(**options)
            reply, headers = raw.parse(), raw.headers
        message = reply.choices[0].message
        self.history.append(message.to_dict())
        calls = [
            (call.id, call.function.name, json.loads(call.function.arguments)) for call in message.tool_calls or ()
        ]
        summary = (events[-1] if events else reply.to_dict())["effortgate"]
        return Heard(message.content or "", calls, summary, headers, reply.usage.prompt_tokens, reply.id, events)

    async def _responses(self, sdk, options):
        options = {"input": self.history, "store": False, "include": ["reasoning.encrypted_content"]} | options
        if self.tools:
            options["tools"] = [{"type": "function", "name": name, "parameters": {}, "strict": False} for name in TOOLS]
        events = []
        if self.stream:
            async with sdk.responses.stream(**options) as stream:
                events = [event.to_dict(warnings=False) async for event in stream]
                reply, headers = await stream.get_final_response(), stream._response.headers
        else:
            raw = await sdk.responses.with_raw_response.create(**options)
            reply, headers = raw.parse(), raw.headers
        self.history += [without_nulls(item.to_dict(warnings=False)) for item in reply.output]
        calls = [(c.call_id, c.name, json.loads(c.arguments)) for c in reply.output if c.type == "function_call"]
        summary = reply.model_extra["effortgate"]
        return Heard(reply.output_text, calls, summary, headers, reply.usage.input_tokens, reply.id, events)

    async def _messages(self, sdk, options):
        options = {"messages": self.history, "max_tokens": 20000} | options
        if self.tools:
            options["tools"] = [{"name": name, "input_schema": {"type": "object"}} for name in TOOLS]
        events = []
        if self.stream:
            async with sdk.messages.stream(**options) as stream:
                events = [event.to_dict(warnings=False) async for event in stream]
                reply, headers = await stream.get_final_message(), stream.response.headers
        else:
            raw = await sdk.messages.with_raw_response.create(**options)
            reply, headers = await raw.parse(), raw.headers
        content = [without_nulls(block.to_dict(warnings=False)) for block in reply.content]
        self.history.append({"role": "assistant", "content": content})
        calls = [(block["id"], block["name"], block["input"]) for block in content if block["type"] == "tool_use"]
        text, usage = "".join(block.get("text", "") for block in content), reply.usage
        tokens = usage.input_tokens + (usage.cache_read_input_tokens or 0) + (usage.cache_creation_input_tokens or 0)
        summary = (events[-2] if events else reply.to_dict())["effortgate"]
        return Heard(text, calls, summary, headers, tokens, reply.id, events)


def without_nulls(value):
    if isinstance(value, dict):
        return {name: without_nulls(inner) for name, inner in value.items() if inner is not None}
    return [without_nulls(inner) for inner in value] if isinstance(value, list) else value
