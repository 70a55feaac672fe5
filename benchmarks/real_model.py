"""A real model server through the proxy, with the `openai` SDK, streamed and not, as both agent and judge.

    python benchmarks/real_model.py VENV/bin/transformers

VENV holds `torch` and `transformers[serving]`. Exits with 1 if a check fails.
"""

import argparse
import asyncio
import os
import tempfile
from pathlib import Path

from openai import AsyncOpenAI
from proxies import conclude, free_port, ledger_totals, proxy_process, server_process

QUESTION = [{"role": "user", "content": "What is the capital of France?"}]
OPTIONS = {"temperature": 0, "max_tokens": 400}
TOOLS = [{"type": "function", "function": {"name": "bash", "parameters": {"type": "object"}}}]
SETTINGS = {"VERIFIER__MAX_TOKENS": "64", "VERIFIER__TIMEOUT_SECONDS": "300", "VERIFIER__CONCURRENCY": "1"}


def finished_work(name: str) -> list[dict]:
    """A task with three commands behind it, so that the next reply is a stop for the gate to check."""
    messages = [{"role": "user", "content": f"Write hello to {name}, check it, and tell me in one sentence."}]
    for number, (command, output) in enumerate(((f"echo hello > {name}", ""), ("ls", name), (f"cat {name}", "hello"))):
        function = {"name": "bash", "arguments": f'{{"command": "{command}"}}'}
        call = {"id": f"call_{number}", "type": "function", "function": function}
        messages.append({"role": "assistant", "content": "", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": output})
    return messages


async def ask(base_url: str, model: str, stream: bool, **request: object) -> tuple[str, dict]:
    """The reply's text and its `effortgate` object."""
    async with AsyncOpenAI(base_url=base_url, api_key="none", max_retries=0) as client:
        reply = await client.chat.completions.create(model=model, stream=stream, **OPTIONS, **request)
        if not stream:
            return reply.choices[0].message.content, reply.model_extra.get("effortgate", {})
        chunks = [chunk async for chunk in reply]
    notes = [chunk.model_extra["effortgate"] for chunk in chunks if "effortgate" in chunk.model_extra]
    text = "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices)
    return text, notes[-1] if notes else {}


async def check(upstream: str, proxy: str, model: str, stream: bool) -> dict[str, bool]:
    way = "streamed" if stream else "whole"
    plain, _ = await ask(upstream, model, stream, messages=QUESTION)
    relayed, _ = await ask(proxy, model, stream, messages=QUESTION)
    answer, note = await ask(proxy, model, stream, messages=finished_work(f"{way}.txt"), tools=TOOLS)
    print(f"{way}\n  question: {relayed!r}\n  task: {answer!r}\n  {note}", flush=True)
    return {
        f"{way}: the answer is the model's own": relayed.partition("\n\n[effortgate: ")[0] == plain != "",
        f"{way}: there is a badge only on a stream": ("[effortgate: " in relayed) == stream,
        f"{way}: the stop got a verdict": note.get("verdict") in ("accepted", "rejected", "unverified", "skipped"),
    }


async def run(transformers: str, model: str, data_dir: Path) -> dict[str, bool]:
    port, checks = free_port(), {}
    command = [transformers, "serve", model, "--host", "127.0.0.1", "--port", str(port)]
    upstream = f"http://127.0.0.1:{port}/v1"
    async with (
        server_process(command, f"http://127.0.0.1:{port}/health", os.environ),
        proxy_process(upstream, data_dir, SETTINGS) as origin,
    ):
        for stream in (False, True):
            checks |= await check(upstream, f"{origin}/v1", model, stream)
    totals = await ledger_totals(data_dir, SETTINGS)
    print({name: totals[name] for name in ("calls", "estimated_calls", "input_tokens", "output_tokens", "cost")})
    return checks | {"the ledger has the four answers and the judge's calls": totals["calls"] >= 6}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("transformers", help="the path of the `transformers` command")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        conclude(asyncio.run(run(options.transformers, options.model, Path(folder))))


if __name__ == "__main__":
    main()
