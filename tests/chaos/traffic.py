"""Agents that hold conversations, and are sometimes slow or gone."""

import asyncio
import itertools
import json
import random
import time
from dataclasses import dataclass, field

import aiohttp

from proxy.simulator.client import FIXED_FIELDS, PATHS
from tests.chaos.hearing import as_history, hear
from tests.chaos.provider import FAULTS, HARMLESS, NUMBER_HEADER, TORN, provider_key
from tests.support.talk import EASY, HARD, MODELS

CALLERS = 12
AGENTS = 24
PATIENCE_SECONDS = 20
SLOW = ("slow upload", "slow reading")
GONE = ("gone in upload", "gone while waiting", "gone in reply")
UPSTREAM_FAULT_SHARE, CLIENT_FAULT_SHARE = 0.12, 0.06
TRIES = 3
BACKOFF_SECONDS = 0.5  # or quick refusals would use up the run's requests


class Vanished(Exception):
    pass


@dataclass
class Step:
    number: int
    caller: int
    protocol: str
    stream: bool
    wants_call: bool
    words: int
    upstream_fault: str | None
    faulty_call: int  # 1: the call after a rejection
    client_fault: str | None
    dice: random.Random = field(repr=False)
    upstream_calls: int = 0


@dataclass
class Received:
    status: int = 0
    headers: dict = field(default_factory=dict)
    body: bytearray = field(default_factory=bytearray)
    broke: str = ""


class Traffic:
    def __init__(self, seed, provider, havoc, tally, budget_keys):
        """`budget_keys` gives some callers an effortgate key with a budget."""
        self.sent = 0
        self._seed, self._provider, self._havoc, self._tally, self._keys = seed, provider, havoc, tally, budget_keys
        self._conversations = itertools.count()
        self._until, self._faults = 0, False

    async def run(self, until, *, faults=True):
        self._until, self._faults = until, faults
        async with aiohttp.ClientSession() as self._http, asyncio.TaskGroup() as agents:
            for _ in range(AGENTS):
                agents.create_task(self._agent())

    async def _agent(self):
        while self.sent < self._until:
            await self._converse(random.Random(f"{self._seed} {next(self._conversations)}"))

    async def _converse(self, dice):
        """Callers share prompts and session names, so that only the caller tells their records apart."""
        caller, protocol, history = dice.randrange(CALLERS), dice.choice(list(PATHS)), []
        headers = {"authorization": f"Bearer {provider_key(caller)}", "anthropic-version": "2023-06-01"}
        headers |= {"x-effortgate-key": self._keys[caller]} if caller in self._keys else {}
        headers |= {"x-effortgate-session": f"shared-{dice.randrange(5000)}"} if dice.random() < 0.5 else {}
        for _turn in range(dice.choice([1, 1, 2, 3])):
            history.append({"role": "user", "content": dice.choice([EASY, HARD])})
            for calls_left in reversed(range(1 + dice.choice([0, 0, 0, 1, 3]))):
                for _try in range(TRIES):
                    if self.sent >= self._until:
                        return
                    if heard := await self._ask(self._step(dice, caller, protocol, calls_left > 0), history, headers):
                        break
                else:
                    return
                history += as_history(protocol, heard, dice.choice(["ok", "ok", "Exit code 1\nfailed"]))

    def _step(self, dice, caller, protocol, wants_call):
        self.sent += 1
        dice = random.Random(dice.random())
        faults = [*FAULTS, *TORN] if self._faults else ["no usage"]  # the baseline includes the tokenizer
        upstream = dice.choice(faults) if dice.random() < UPSTREAM_FAULT_SHARE else None
        client = dice.choice([*SLOW, *GONE]) if self._faults and dice.random() < CLIENT_FAULT_SHARE else None
        words = 2000 if dice.random() < 0.002 else dice.randrange(6)
        stream, faulty_call = dice.random() < 0.5, int(not wants_call and dice.random() < 0.2)
        return Step(self.sent, caller, protocol, stream, wants_call, words, upstream, faulty_call, client, dice)

    async def _ask(self, step, history, headers):
        """What was heard, if it was a whole reply."""
        items = {"input" if step.protocol == "responses" else "messages": history}
        body = {"model": MODELS[step.protocol], "stream": step.stream} | FIXED_FIELDS[step.protocol] | items
        replica, began, tally = self._havoc.route(step.dice), time.monotonic(), self._tally
        tally.requests[f"{step.protocol}, {'streamed' if step.stream else 'whole'}"] += 1
        tally.client_faults.update(filter(None, [step.client_fault]))
        self._provider.steps[str(step.number)] = step
        got = await self._post(step, replica, json.dumps(body).encode(), headers | {NUMBER_HEADER: str(step.number)})
        del self._provider.steps[str(step.number)]
        tally.check_owner(step, got.body)
        if got.status == 200:
            heard = hear(step.protocol, bytes(got.body), "event-stream" in got.headers.get("content-type", ""))
            if heard.looks_complete(not got.broke):
                tally.outcomes["complete"] += 1
                return heard if tally.check_complete(step, heard, got.headers["x-effortgate-request-id"]) else None
        tally.outcomes[got.broke or (f"status {got.status}" if got.status != 200 else "error in the reply")] += 1
        aimed_at = step.upstream_fault not in HARMLESS or step.client_fault in GONE
        if got.broke == "hung" or not (aimed_at or self._havoc.excuses(replica, began, step.caller in self._keys)):
            tally.violation("failed without cause", f"{step}: {got.status} {got.broke} {bytes(got.body[-300:])}")
        await asyncio.sleep(BACKOFF_SECONDS if got.status == 503 else 0.05)
        return None

    async def _post(self, step, replica, body, headers):
        got, url, fault = Received(), f"{replica.url}/v1/{PATHS[step.protocol]}", step.client_fault
        data = _in_pieces(body, fault) if fault in ("slow upload", "gone in upload") else body
        try:
            async with (
                asyncio.timeout(step.dice.uniform(0.001, 0.15) if fault == "gone while waiting" else PATIENCE_SECONDS),
                self._http.post(url, data=data, headers=headers) as response,
            ):
                got.status, got.headers = response.status, response.headers
                while chunk := await response.content.read(max(256, len(got.body)) if fault else 2**16):
                    got.body += chunk
                    if fault == "gone in reply" and step.dice.random() < 0.5:
                        raise Vanished
                    if fault == "slow reading":
                        await asyncio.sleep(0.05)
        except (Vanished, aiohttp.ClientError):
            got.broke = "client left" if fault in GONE else "connection lost"
        except TimeoutError:
            got.broke = "client left" if fault == "gone while waiting" else "hung"
        return got


async def _in_pieces(body, fault):
    size = len(body) // 4 + 1
    for start in range(0, len(body), size):
        yield body[start : start + size]
        await asyncio.sleep(0.05)
        if fault == "gone in upload":
            raise Vanished
