"""The proxy's CPU time per request, for each kind of traffic on each protocol.

    python benchmarks/traffic.py [--only WORD] [--rounds 3] [--postgres URL]

Sixteen conversations run at once, and each really grows: a reply, with its badge, goes into the next request. The
protocols take turns within a round, and the figure is the median of the rounds.
"""

import argparse
import asyncio
import contextlib
import gzip
import json
import os
import statistics
import subprocess
import tempfile
import uuid
from dataclasses import dataclass, field

import aiohttp
import canned
import psutil
import uvloop
from gateways import KEY, cpu_seconds, effortgate, upstream
from proxies import EFFORTGATE

MODELS = {"chat": "gpt-5", "responses": "gpt-5", "messages": "claude-sonnet-5"}
MARKER_MODELS = {"chat": "openai/gpt-6.2-sol", "responses": "gpt-6.2-sol", "messages": "claude-opus-5-6"}
MARKERS_ON_CHAT = {"UPSTREAMS__DEFAULT__PROVIDER": "openrouter"}
PROMPTS = ("thanks, what is the capital of Peru?", "Prove that every planar graph is five-colourable. Be rigorous.")
CONVERSATIONS = 16


@dataclass(frozen=True)
class Case:
    name: str
    requests: int  # of each conversation
    steps: int = 0  # already in its history; with none, it is a chat without tools
    lines: int = 75
    afresh: bool = False  # every request starts a conversation
    stream: bool = False
    compressed: bool = False
    keyed: bool = False
    markers: bool = False
    replicas: int = 1  # a conversation's requests go to each in turn
    headers: dict[str, str] = field(default_factory=dict)
    settings: dict[str, str] = field(default_factory=dict)


def cases(postgres: str | None) -> list[Case]:
    badged = {"x-effortgate-badge": "on", "x-words": "40"}
    shared = {"DATABASE_URL": postgres} if postgres else {}
    return [
        Case("small", 150, afresh=True),
        Case("small, 200 chunks", 3, afresh=True, stream=True),
        Case("agent (230 KB)", 60, steps=50),
        Case("agent, with a marker spliced in", 60, steps=50, markers=True, settings=MARKERS_ON_CHAT),
        Case("agent, ten times the bytes", 20, steps=50, lines=750),
        Case("agent, ten times the messages and bytes", 20, steps=500),
        Case("agent, never seen before", 20, steps=50, afresh=True),
        Case("agent, 200 chunks held until a call", 3, steps=50, stream=True),
        Case("agent, stopping: three judge calls", 5, steps=50, afresh=True, headers={"x-stop": "1"}),
        Case("agent, gzip", 30, steps=50, compressed=True),
        Case("agent, key with rate and budget", 60, steps=50, keyed=True),
        Case("agent, two workers", 60, steps=50, settings={"WORKERS": "2"}),
        Case("chat of 100 turns with badges", 100, headers=badged),
        Case("the same, with a marker at each turn", 100, markers=True, headers=badged, settings=MARKERS_ON_CHAT),
        *[
            Case("agent, PostgreSQL", 60, steps=50, settings=shared),
            Case("agent, PostgreSQL, two replicas in turn", 60, steps=50, replicas=2, settings=shared),
            Case("agent, PostgreSQL, key with rate and budget", 60, steps=50, keyed=True, settings=shared),
        ]
        * bool(shared),
    ]


class Conversation:
    def __init__(self, case: Case, protocol: str) -> None:
        self._case, self._protocol, self._items = case, protocol, []
        self._name = uuid.uuid4().hex
        self._add({"role": "user", "content": f"Fix the failing test in {self._name}.py."})
        self._add(*canned.agent_steps(protocol, case.steps, case.lines))

    def body(self) -> bytes:
        case, protocol = self._case, self._protocol
        options = {"model": (MARKER_MODELS if case.markers else MODELS)[protocol], "stream": case.stream}
        options |= {"responses": {"store": False}, "messages": {"max_tokens": 32000}}.get(protocol, {})
        options |= {"tools": [canned.bash_tool(protocol)]} if case.steps else {}
        history = b",".join(self._items)
        if case.afresh:
            fresh = uuid.uuid4().hex.encode()
            history = history.replace(self._name.encode(), fresh).replace(b"a line of code", fresh[:14])
        field_name = b"input" if protocol == "responses" else b"messages"
        body = b'%s,"%s":[%s]}' % (json.dumps(options).encode()[:-1], field_name, history)
        return gzip.compress(body, 1) if case.compressed else body

    def hear(self, reply: bytes, number: int) -> None:
        case, protocol = self._case, self._protocol
        if case.afresh:
            return
        if case.steps:
            text = canned.WORD * 200 if case.stream else "Reading on."
            self._add(*canned.said(protocol, text, "call_x"), canned.result(protocol, "call_x", f"{number} files"))
        else:
            whole = json.loads(reply)
            said = whole.get("output") or [whole["choices"][0]["message"] if "choices" in whole else whole]
            self._add(*({"role": "assistant", "content": item["content"]} for item in said))
            self._add({"role": "user", "content": PROMPTS[number % 2]})

    def _add(self, *items: canned.Json) -> None:
        self._items += [json.dumps(item).encode() for item in items]


async def cpu_ms(case: Case, protocol: str, servers: list[tuple[psutil.Process, int]], key: str) -> float:
    headers = {"authorization": f"Bearer {key}", "content-type": "application/json", **case.headers}
    headers |= {"content-encoding": "gzip"} if case.compressed else {}

    async def play(conversation: Conversation, numbers: range) -> None:
        for number in numbers:
            url = f"http://127.0.0.1:{servers[number % len(servers)][1]}{canned.PATHS[protocol]}"
            async with http.post(url, data=aiohttp.BytesPayload(conversation.body())) as response:
                reply = await response.read()
            if response.status != 200 or (b'"accepted"' in reply) != ("x-stop" in headers) or b'"total"' not in reply:
                raise SystemExit(f"{case.name}, {protocol}: {response.status} {reply[-400:]!r}")
            conversation.hear(reply, number)

    def spent() -> float:
        return sum(cpu_seconds(process) for process, _ in servers)

    conversations = [Conversation(case, protocol) for _ in range(CONVERSATIONS)]
    async with aiohttp.ClientSession(headers=headers) as http:
        warm = len(servers)  # as if its earlier steps had passed
        await asyncio.gather(*(play(each, range(warm)) for each in conversations))
        before = spent()
        await asyncio.gather(*(play(each, range(warm, warm + case.requests)) for each in conversations))
    await asyncio.sleep(0.5)  # the ledger's batch counts too
    return 1000 * (spent() - before) / (CONVERSATIONS * case.requests)


def new_key(case: Case, port: int) -> str:
    settings = {f"EFFORTGATE_{name}": value for name, value in {"DATA_DIR": f"data-{port}", **case.settings}.items()}
    argv = [EFFORTGATE, "keys", "create", uuid.uuid4().hex, "--rate", "1000000", "--budget", "1000000"]
    return subprocess.run(argv, env=os.environ | settings, capture_output=True, text=True, check=True).stdout.strip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the cases whose name holds this")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--postgres", default=os.environ.get("EFFORTGATE_TEST_DATABASE_URL"), help="a scratch database")
    args = parser.parse_args()
    print("| CPU ms per request | Chat | Responses | Messages |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), upstream() as up:
        for case in (case for case in cases(args.postgres) if args.only in case.name):
            with contextlib.ExitStack() as stack:
                servers = [stack.enter_context(effortgate(up, **case.settings)) for _ in range(case.replicas)]
                key = new_key(case, servers[0][1]) if case.keyed else KEY
                rounds = [[uvloop.run(cpu_ms(case, p, servers, key)) for p in MODELS] for _ in range(args.rounds)]
            medians = (f"{statistics.median(column):.2f}" for column in zip(*rounds, strict=True))
            print(f"| {case.name} | {' | '.join(medians)} |", flush=True)


if __name__ == "__main__":
    main()
