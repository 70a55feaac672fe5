"""A small agent on each official SDK: `sdk_agent.py KIND MODEL PROMPT`. Its history lives in ~/history.json."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path

SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}, "description": {"type": "string"}}}


def bash(command: str, description: str) -> str:
    """Run a command."""
    done = subprocess.run(command, shell=True, capture_output=True, text=True)
    return f"{done.stdout}{done.stderr}Exit code {done.returncode}"


def openai_chat(model, history):
    from openai import OpenAI

    tools = [{"type": "function", "function": {"name": "bash", "parameters": SCHEMA}}]
    while True:
        with OpenAI(max_retries=0).chat.completions.stream(model=model, messages=history, tools=tools) as stream:
            message = stream.get_final_completion().choices[0].message
        history.append(message.to_dict(exclude_none=True))
        print(message.content or "")
        if not message.tool_calls:
            return history
        for call in message.tool_calls:
            history.append(
                {"role": "tool", "tool_call_id": call.id, "content": bash(**json.loads(call.function.arguments))}
            )


def openai_responses(model, history):
    from openai import OpenAI

    tools = [{"type": "function", "name": "bash", "parameters": SCHEMA}]
    while True:
        with OpenAI(max_retries=0).responses.stream(model=model, input=history, tools=tools) as stream:
            response = stream.get_final_response()
        history += [item.to_dict(exclude_none=True, warnings=False) for item in response.output]
        print(response.output_text)
        if not (calls := [item for item in response.output if item.type == "function_call"]):
            return history
        for call in calls:
            output = bash(**json.loads(call.arguments))
            history.append({"type": "function_call_output", "call_id": call.call_id, "output": output})


def anthropic_messages(model, history):
    from anthropic import Anthropic

    tools = [{"name": "bash", "input_schema": SCHEMA}]
    while True:
        with Anthropic(max_retries=0).messages.stream(
            model=model, max_tokens=32000, messages=history, tools=tools
        ) as stream:
            print("".join(stream.text_stream))
            message = stream.get_final_message()
        history.append(
            {"role": "assistant", "content": [block.to_dict(exclude_none=True) for block in message.content]}
        )
        if not (calls := [block for block in message.content if block.type == "tool_use"]):
            return history
        results = [{"type": "tool_result", "tool_use_id": call.id, "content": bash(**call.input)} for call in calls]
        history.append({"role": "user", "content": results})


def agents_sdk(model, history):
    from agents import Agent, Runner, function_tool

    async def turn():
        result = Runner.run_streamed(Agent("worker", model=model, tools=[function_tool(bash)]), history)
        async for event in result.stream_events():
            if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
                print(event.data.delta, end="")
        return result.to_input_list()

    return asyncio.run(turn())


def agents_sdk_chat(model, history):
    from agents import set_default_openai_api

    set_default_openai_api("chat_completions")
    return agents_sdk(model, history)


if __name__ == "__main__":
    kind, model, prompt = sys.argv[1:]
    saved = Path.home() / "history.json"
    earlier = json.loads(saved.read_text()) if saved.exists() else []
    kinds = (openai_chat, openai_responses, anthropic_messages, agents_sdk, agents_sdk_chat)
    run = {function.__name__: function for function in kinds}[kind]
    saved.write_text(json.dumps(run(model, [*earlier, {"role": "user", "content": prompt}])))
