"""The judge's logprob path against a real llama.cpp server, through `effortgate serve`.

    python benchmarks/verifier_logprobs.py LLAMA_SERVER MODEL.gguf

A small model cannot keep to the answer's form, so a relay adds a grammar for it. The logprobs stay the model's own,
and each score is worked out again from what the relay saw. Exits with 1 if a check fails.
"""

import argparse
import asyncio
import math
import os
import re
import tempfile
from pathlib import Path
from statistics import fmean
from typing import Any

import aiohttp
from aiohttp import web
from proxies import conclude, free_port, proxy_process, server_process

from proxy.api import Client, Refusal, connect

LETTERS = "ABCDEFGHIJKLMNOPQRST"
TASK, CRITERIA = "What is 2 + 2?", ["The answer is right."]
SETTINGS = {"VERIFIER__MODEL": "local", "VERIFIER__MAX_TOKENS": "150", "VERIFIER__TIMEOUT_SECONDS": "300"}


class Relay:
    def __init__(self, llama: str) -> None:
        self.llama = llama
        self.space: str | None = " "  # around the letter; None: no grammar
        self.scores: list[list[float]] = []  # of each answer

    async def handle(self, request: web.Request) -> web.Response:
        body = await request.json() | {"seed": 0}
        tags = re.findall(r"^<(\w+)> X </", body["messages"][-1]["content"], re.MULTILINE)
        if self.space is not None:
            lines = (f'"\\n<{tag}>{self.space}" [A-T] "{self.space}</{tag}>"' for tag in tags)
            body["grammar"] = f'root ::= "<judge_reason>" [a-zA-Z ,.]{{10,40}} "</judge_reason>" {" ".join(lines)}'
        async with aiohttp.request("POST", self.llama + request.path, json=body) as response:
            answer = await response.json()
        self.scores.append(expectations(answer["choices"][0]["logprobs"]["content"]))
        return web.json_response(answer)


def expectations(tokens: list[dict[str, Any]]) -> list[float]:
    """Written apart from `proxy.verifier.scale`, so that the two can disagree."""
    found, said = [], ""
    for token in tokens:
        before, said = said, said + token["token"]
        letter = re.search(r"<(?:score_[AB]|c\d+)> ?([A-T])[ </]*$", said)
        if letter and letter.start(1) >= len(before):
            chances: dict[str, float] = {}
            for other in token["top_logprobs"]:
                if len(name := other["token"].strip(" \n\t<>/*").upper()) == 1 and name in LETTERS:
                    chances[name] = max(chances.get(name, 0), math.exp(other["logprob"]))
            chances = chances or {letter[1]: 1}
            found.append(1 - sum(LETTERS.index(name) * p for name, p in chances.items()) / sum(chances.values()) / 19)
    return found


async def check(client: Client, relay: Relay) -> dict[str, bool]:
    checks = {}

    def note(name: str, given: list[float], expected: list[float], stats: Any) -> None:
        gap = max(abs(a - b) for a, b in zip(given, expected, strict=True))
        print(f"{name}: {[round(score, 4) for score in given]}, off by {gap:.0e}\n  {stats}", flush=True)
        checks[f"{name}: scores are the expectation over real logprobs"] = gap < 1e-6 and stats.scores_from_logprobs > 0
        relay.scores.clear()

    for name, relay.space in (("compare", " "), ("compare, no space after the tag", "")):
        pair = await client.compare(f"{TASK} ({name})", "4", "5", criteria=CRITERIA, repeats=1)
        note(name, [pair.score_a, pair.score_b], relay.scores[-1], pair.stats)
    relay.space = " "
    chosen = await client.select(TASK, ["3", "4", "22"], criteria=CRITERIA)
    given = sorted(score for match in chosen.matches for score in (match.score_a, match.score_b))
    note("select", given, sorted(score for answer in relay.scores for score in answer), chosen.stats)
    progress = await client.track(TASK, ["Read the question.", "Answered 4."])
    note("track", progress.scores, [1 - score for score in relay.scores[-1]], progress.stats)
    session = await client.check_session("$ python -c 'print(2 + 2)'\n4", task=TASK)
    means = [fmean(slot) for slot in zip(*relay.scores, strict=True)]
    note("session", [session.score, session.baseline], means, session.stats)
    checks["the first call warms the server's cache"] = session.stats.tokens.cached > session.stats.tokens.input / 3

    relay.space = None
    try:
        free = await client.compare(TASK, "four", "five", criteria=CRITERIA, repeats=1)
        print(f"With no grammar: {free.winner}")
    except Refusal as refusal:
        print(f"With no grammar: {refusal.message}")
        checks["an answer out of form is an error, not a score"] = refusal.code == "judge_unreadable"
    return checks


async def run(llama_server: str, model: str, data_dir: Path) -> dict[str, bool]:
    port, relay_port = free_port(), free_port()
    relay, app = Relay(f"http://127.0.0.1:{port}"), web.Application()
    app.router.add_post("/v1/chat/completions", relay.handle)
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", relay_port).start()
    command = [llama_server, "-m", model, "--port", str(port), "-c", "4096", "-np", "1", "-t", "1", "--log-disable"]
    try:
        async with (
            server_process(command, f"{relay.llama}/health", os.environ),
            proxy_process(f"http://127.0.0.1:{relay_port}/v1", data_dir, SETTINGS) as origin,
            connect(origin) as client,
        ):
            return await check(client, relay)
    finally:
        await runner.cleanup()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("llama_server", help="the path of `llama-server`")
    parser.add_argument("model", help="a chat model, as a GGUF file")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        conclude(asyncio.run(run(options.llama_server, options.model, Path(folder))))
