"""What is stored under a reply's anchor. These structs are a stored format: add fields, never rename them."""

from typing import Literal

from msgspec import Struct

from proxy.conversation.task import Task


class Splice(Struct, omit_defaults=True, frozen=True, gc=False):
    """A difference between what the client holds and what the upstream saw, at a position on the spine."""

    kind: Literal["marker", "insert", "replace"]
    position: int
    value: str  # a marker's level; else the key of the stored items
    span: int = 0  # spine items that the stored ones replace


class Effort(Struct, omit_defaults=True, gc=False):
    """The effort in force."""

    rung: int | None = None  # the automatic tier: 0 low, 1 high, 2 max, 3 one level past it
    sent: str | None = None  # what we put in the request's own field; "" removed it, None left the client's
    request_level: str = ""  # the level that field meant, which the prompt cache is keyed by
    level: str = ""  # what really applied: a marker overrides the field
    marked: bool = False  # a marker of ours is in the history
    toggled: bool = False  # we have turned thinking on or off
    misses: int = 0  # cache misses that effort has cost this task
    reason: str = ""
    scorer: str = ""
    score: int | None = None
    score_reasons: str = ""


class Line(Struct, omit_defaults=True, gc=False):
    session: str
    task_id: str
    task: Task
    effort: Effort
    size: int = 0  # spine items, the reply included
    at: float = 0
    model: str = ""
    upstream: str = ""
    context_tokens: int = 0  # the last request's input, which the provider has cached
    reasoning_tokens: int = 0  # a running mean per step
    turn_tokens: int = 0
    splices: tuple[Splice, ...] = ()
    renewed_at: float = 0  # when the splices' lifetime was last extended
    drop_unbound_thinking: bool = False  # a splice was lost, so every later request asks for the provider's recovery
    upstream_reply_id: str = ""  # where it differs from the id that the client was given
    evidence: str = ""  # the key of the newest step, where the provider keeps the history
