"""Turns what the model says into a reply with ids, reasoning, token counts and logprobs."""

import math
import re
import secrets
from collections.abc import Mapping

from proxy.simulator.models import Model
from proxy.simulator.prompt import CHARS_PER_TOKEN, Call, Item, Json, Prompt, Reply, Usage, count_tokens, dumps
from proxy.simulator.script import Say

# The ratios follow published figures per task: Claude Opus 5.5's, and DeepSeek's for the top of a three-level ladder.
SHORT_LADDER_MAX = 520
REASONING_TOKENS = {"none": 0, "minimal": 20, "low": 100, "medium": 250, "high": 400, "xhigh": 750, "max": 1300}
TOKEN = re.compile(r"</?\w+>| ?\w+|\s+|\S")


def compose(say: Say, model: Model, prompt: Prompt, effort: str, call_prefix: str) -> tuple[Reply, Usage]:
    """Thinking gives way to the answer under an output limit; the answer is cut only if it alone is too long."""
    serial, limit = secrets.token_hex(12), math.inf if prompt.limit is None else prompt.limit
    calls = [
        Call(
            f"{call_prefix}_{serial}{index}",
            call.name,
            call.arguments if isinstance(call.arguments, str) else dumps(call.arguments),
            isinstance(call.arguments, str),
            call.namespace,
        )
        for index, call in enumerate(say.calls)
    ]
    text, spoken = say.text, count_tokens(say.text) + sum(count_tokens(call.name + call.arguments) for call in calls)
    if overflows := spoken > limit:
        text, calls, spoken = text[: int(limit) * CHARS_PER_TOKEN], [], int(limit)
    reasoning = say.reasoning
    if reasoning is None and effort != "none":
        reasoning = f"Thinking at {effort} effort ({serial[:6]})."
    usual = SHORT_LADDER_MAX if effort == "max" and "medium" not in model.levels else REASONING_TOKENS[effort]
    wished = max(round(usual * say.difficulty), count_tokens(reasoning or ""))
    thought = int(min(wished, limit - spoken))
    reply = Reply(id=serial, text=text, calls=calls, reasoning=reasoning, truncated=overflows or say.truncated)
    if prompt.top_logprobs is not None:
        reply.logprobs = _logprobs(text, say.alternatives, prompt.top_logprobs)
    return reply, Usage(output=spoken + thought, reasoning=thought)


def said(reply: Reply) -> list[Item]:
    """The reply as it should come back in a later history."""
    text = [Item("assistant", reply.text)] if reply.text else []
    return text + [Item("call", call.arguments, call.id, call.name) for call in reply.calls]


def _logprobs(text: str, alternatives: Mapping[str, Mapping[str, float]], top: int) -> list[Json]:
    entries, previous = [], ""
    for token in TOKEN.findall(text):
        odds = {f" {letter}": chance for letter, chance in alternatives.get(previous, {}).items()} or {token: 1.0}
        likeliest = sorted(odds, key=odds.__getitem__, reverse=True)[:top]
        entries.append(_entry(token, odds.get(token, 1.0)) | {"top_logprobs": [_entry(t, odds[t]) for t in likeliest]})
        previous = token
    return entries


def _entry(token: str, chance: float) -> Json:
    return {"token": token, "logprob": math.log(chance), "bytes": list(token.encode())}
