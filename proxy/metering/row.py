"""One ledger row: one upstream call. It holds no key and no prompt text."""

import random
import time
from typing import Literal

from msgspec import Struct

# answer: reached the client. draft: rejected by the gate. candidate: a best-of-N sample that lost.
# side: an agent's housekeeping. relay: another /v1 route that reported usage.
Kind = Literal["answer", "draft", "candidate", "side", "judge", "scorer", "relay"]
DELIVERED = ("answer", "side")  # the kinds that a client would have paid for without the proxy too
# refused: the upstream refused our change, and the request was sent again without it.
Outcome = Literal["ok", "error", "refused", "cancelled"]
# live: the proxy set effort by score. fixed: someone else named it, or the model takes none.
Arm = Literal["live", "fixed", "shadow", "control"]


class Row(Struct, kw_only=True, gc=False):
    id: str  # unique; begins with the time, so that ids sort by age
    at: float
    request_id: str  # shared by all calls behind one client response
    caller: str
    session: str
    agent: str = ""
    turn: int = 0  # counts the person's messages
    step: int = 0  # counts replies in the turn
    attempt: int = 0  # above 0: asked again after the gate's feedback
    kind: Kind = "answer"
    protocol: str = ""
    upstream: str = ""
    model: str = ""

    tier: str = ""  # as decided, in shadow mode and the control group too
    effort: str = ""  # the level that really applied: none, minimal, low, medium, high, xhigh, max; "" unknown
    baseline_effort: str = ""  # what would have applied without the proxy
    planned_effort: str = ""  # what the tier maps to; differs from `effort` when shadowed, held or deferred
    arm: Arm = "fixed"
    reason: str = ""  # one of a fixed set of words: docs/effort.md
    scorer: str = ""
    score: int | None = None
    score_reasons: str = ""

    input_tokens: int = 0  # includes cached and written tokens
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0  # includes reasoning
    reasoning_tokens: int = 0
    missed_tokens: int = 0  # input that would have been cached, had the proxy not changed effort
    estimated: bool = False  # the provider gave no usage
    cost: float | None = None  # USD; None: the price is unknown
    output_price: float | None = None  # USD a token, at the time of the call
    miss_cost: float | None = None  # USD that `missed_tokens` cost above the cached price

    latency_ms: float = 0
    first_token_ms: float | None = None
    overhead_ms: float | None = None  # the proxy's own time before the request went upstream
    outcome: Outcome = "ok"
    status: int = 0
    ends_turn: bool = False
    verdict: str = ""  # on the answer or draft that a gate looked at
    verdict_score: float | None = None


def new_id() -> str:
    return f"{time.time_ns() // 1000:014x}{random.getrandbits(48):012x}"  # unique, and no secret
