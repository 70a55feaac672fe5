"""Where fuzzing starts: the simulator's traffic, and a mutator that keeps JSON valid, to get past the decoder."""

import asyncio
import json
import random
import re

import aiohttp

from proxy.protocols import WIRES
from proxy.simulator import Say, Simulator, ToolCall
from proxy.simulator.client import FIXED_FIELDS, PATHS, Client
from tests.support.talk import HARD, MODELS

BADGE = "\n\n[effortgate: m · high · 1 token · 1 step]"
REPLIES = [Say("It is done."), Say(f"Done.{BADGE}"), Say("So:", [ToolCall("bash", {"command": "ls"})])]
REPLIES += [Say(calls=[ToolCall("submit", {"result": "ok"})])]
VERDICT = "<judge_reason>No.</judge_reason><reply_kind>done</reply_kind><score_A> {} </score_A><score_B> T </score_B>"
ODD_VALUES = [
    None,
    True,
    False,
    0,
    -1,
    1,
    2,
    1.5,
    2**31,
    2**63,
    10**400,
    1e308,
    -1e308,
    "",
    "x",
    "auto",
    "\ud83d",
    "\0",
]
ODD_VALUES += [
    [],
    {},
    [None],
    [[]],
    [{}],
    ["x"],
    [1],
    {"type": "text"},
    {"type": None},
    {"type": []},
    BADGE,
    f"x{BADGE}",
]
_JSON_LINE = re.compile(rb"\{[^\0\n]*\}")


async def _exchanges():
    """(wire, request, reply, judge's reply), for a first step and for one that the gate judges."""
    found, simulator = [], Simulator()
    async with simulator.serve() as url, aiohttp.ClientSession(headers={"anthropic-version": "2023-06-01"}) as http:

        async def reply(protocol, body, say):
            simulator.script(say)
            async with http.post(f"{url}/{PATHS[protocol]}", json=body) as response:
                return await response.read()

        for protocol, model in MODELS.items():
            client = Client(http, protocol, model)
            client.tell(HARD)
            first = _body(client)
            simulator.script(Say("Hello." + BADGE), *[REPLIES[2]] * 3)
            await client.ask(url)
            client.tell("Fix the test.")
            for _ in range(3):
                client.report(dict.fromkeys((await client.ask(url)).commands, "ok"))
            logprobs = {"logprobs": True, "top_logprobs": 2} if protocol == "chat" else {}
            verdicts = [await reply(protocol, first | logprobs, Say(VERDICT.format(letter))) for letter in "TA"]
            for body in (each | {"stream": stream} for each in (first, _body(client)) for stream in (True, False)):
                for say, verdict in zip(REPLIES, [*verdicts, *verdicts[::-1]], strict=True):
                    answer = await reply(protocol, first | {"stream": body["stream"]}, say)
                    found.append((protocol.encode(), json.dumps(body).encode(), answer, verdict))
    return found


def _body(client):
    history = {WIRES[client.protocol].items_field: [json.loads(bytes(item)) for item in client.history]}
    return {"model": client.model} | FIXED_FIELDS[client.protocol] | history


def seeds():
    """By target."""
    exchanges = asyncio.run(_exchanges())
    whole = [
        b"\0".join((wire, options, body, reply, b"", verdict))
        for wire, body, reply, verdict in exchanges
        for options in (b"", b"strict auto agent")
    ]
    return {
        "framer": [b"\x07data: a\n\n: ping\n\nevent: b\r\ndata: c\r\ndata:d\r\n\r\ndata: [DONE]\r\r"],
        "request": sorted({wire + b"\0" + body for wire, body, _, _ in exchanges}),
        "reply": sorted({wire + b"\0" + reply for wire, _, reply, _ in exchanges if reply.startswith(b"{")}),
        "stream": sorted({wire + b"\0" + reply for wire, _, reply, _ in exchanges if not reply.startswith(b"{")}),
        "badges": [f"{text}\0model\0why".encode() for text in ("Done.", f"a{BADGE}(x)", '{"a":1}', "```\nx\n```")],
        "verdict": [VERDICT.format("|B|").encode() + b'\0{"A": -0.1, " b": -2.5, ">C": -9999.0}'],
        "whole": whole,
    }


def reshaped(data, words, seed):
    """`data` with one JSON value changed, or one line dropped or moved. `words` are names and values worth trying."""
    dice = random.Random(seed)
    if not (lines := list(_JSON_LINE.finditer(data))):
        return data
    line = lines[0] if dice.random() < 0.2 else dice.choice(lines)
    try:
        value = json.loads(line[0])
    except (ValueError, RecursionError):
        return data
    if dice.random() < 0.1:
        changed = dice.choice([b"", dice.choice(lines)[0], line[0] + b"\n\ndata: " + dice.choice(lines)[0]])
    else:
        holder = dice.choice(list(_containers(value)))
        _change(holder, words, dice)
        changed = json.dumps(value).encode()
    return data[: line.start()] + changed + data[line.end() :]


def _containers(value):
    if isinstance(value, dict | list):
        yield value
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _containers(inner)


def _change(holder, words, dice):
    odd, word = dice.choice(ODD_VALUES), dice.choice(words)
    new = dice.choice([odd, odd, odd, word, {word: odd}, [{"type": word, dice.choice(words): odd}]])
    places = list(holder if isinstance(holder, dict) else range(len(holder)))
    if places and dice.random() < 0.7:
        if dice.random() < 0.25:
            del holder[dice.choice(places)]
        else:
            holder[dice.choice(places)] = new
    elif isinstance(holder, dict):
        holder[dice.choice(words)] = new
    else:
        holder.append(new)
