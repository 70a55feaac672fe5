"""The simulator, told by each request's number what to say and how to fail."""

import asyncio
import random
import re
import socket
import struct
from dataclasses import dataclass

from proxy.simulator import Fault, Say, Simulator, ToolCall

NUMBER_HEADER = "x-chaos-request"
OWNER = re.compile(rb"owner-(\d+)-")
SILENCE_SECONDS = 4
FAULTS = {
    "429": lambda dice: Fault(status=429, headers={"retry-after": "1"}),
    "500": lambda dice: Fault(status=500),
    "502 page": lambda dice: Fault(status=502, garbage=True),
    "closed": lambda dice: Fault(cut_after=dice.choice([0, 1, 2, 4, -3, -2, -1])),
    "error event": lambda dice: Fault(error_after=dice.randrange(5)),
    "garbage": lambda dice: Fault(garbage=True),
    "silence": lambda dice: Fault(stall=SILENCE_SECONDS * 3, stall_after=dice.choice([None, 0, 3])),
    "pause": lambda dice: Fault(stall=dice.uniform(0.05, 0.5), stall_after=dice.choice([None, 0, 3])),
    "dribble": lambda dice: Fault(split=dice.randrange(30, 300), crlf=dice.random() < 0.5),
    "no usage": lambda dice: Fault(no_usage=True),
}
TORN = ("reset", "ends early", "not HTTP")
HARMLESS = (None, "pause", "dribble", "no usage")
JUDGE_FAULTS = ("429", "500", "502 page", "closed", "garbage")


def provider_key(caller):
    return f"sk-chaos-{caller}-secret"


def answer_text(caller, number, words):
    return f"owner-{caller}-{number} " + "naïve 答案 🙂 " * words + "over."


@dataclass
class Torn:
    """Stops at any byte."""

    whole: object
    how: str
    share: float
    status: int = 200

    async def send(self, send):
        transport = send.__self__.transport
        if self.how == "not HTTP":
            transport.write(b"\x16\x03\x01 not HTTP\r\n\r\n")
            return transport.close()
        body = b"".join(self.whole.frames)
        headers = [(b"content-type", self.whole.content_type.encode())]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        part = body[: int(len(body) * self.share)]
        await send({"type": "http.response.body", "body": part, "more_body": self.how == "reset"})
        if self.how == "reset":
            await asyncio.sleep(0.002)
            if not transport.is_closing():
                transport.get_extra_info("socket").setsockopt(
                    socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
                )
                transport.abort()
        return None


class Provider(Simulator):
    def __init__(self, seed, tally):
        super().__init__(keep=1)
        self.steps = {}  # by number, while a client waits
        self._tally = tally
        self._connections = set()
        self._dice = random.Random(seed)

    async def __call__(self, scope, receive, send):
        self._connections.add(send.__self__.transport)
        await super().__call__(scope, receive, send)

    def close_idle_connections(self):
        while self._connections:
            self._connections.pop().close()

    def _answer(self, seen):
        owners = {int(found) for found in OWNER.findall(seen.raw)}
        if any(provider_key(owner) != seen.key for owner in owners) or "x-effortgate-key" in seen.headers:
            self._tally.violation("crossed callers", f"{seen.key} was sent with the text of {owners}")
        self._step = step = self.steps.get(seen.headers.get(NUMBER_HEADER))
        self._fault = None
        if step:
            self._fault = step.upstream_fault if step.upstream_calls == step.faulty_call else None
            step.upstream_calls += 1
        delivery = super()._answer(seen)
        if self._fault:
            self._tally.upstream_faults[self._fault] += 1
        return Torn(delivery, self._fault, step.dice.random()) if self._fault in TORN else delivery

    def _decide(self, seen):
        if seen.is_judge:
            say, fault = super()._decide(seen)
            if self._dice.random() < 0.05:
                self._tally.upstream_faults["judge"] += 1
                fault = FAULTS[self._dice.choice(JUDGE_FAULTS)](self._dice)
            return say, fault
        if not (step := self._step):
            return Say("Nobody is listening."), Fault()
        # The owner comes from the key that arrived, so a swapped key shows in the client's reply.
        text = answer_text(seen.key.split("-")[2], step.number, step.words)
        say = Say(calls=[ToolCall("bash", {"command": text})]) if step.wants_call else Say(text)
        return say, FAULTS[self._fault](step.dice) if self._fault in FAULTS else Fault()
