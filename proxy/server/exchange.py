"""One client request on a model API, and what is known about it so far."""

import asyncio
import re
import time
from collections.abc import Callable, Mapping, Sequence
from hashlib import blake2b
from typing import TypeVar

from msgspec import Raw, Struct

from proxy.conversation import agents
from proxy.conversation.history import History
from proxy.conversation.line import Effort, Line, Splice
from proxy.conversation.speech import Speech
from proxy.conversation.task import Task
from proxy.effort.policy import Situation, Wish
from proxy.errors import Refusal
from proxy.protocols.large import LARGE
from proxy.protocols.request import Request
from proxy.protocols.wire import Wire
from proxy.server.client import Client
from proxy.server.meter import Meter
from proxy.server.models import Lender
from proxy.server.upstreams import Upstream, forwardable

T = TypeVar("T")
TITLE_LIMIT = 256
CHOICES = {
    "x-effortgate-effort": ("auto", "off", "low", "high", "max"),
    "x-effortgate-badge": ("on", "off"),
    "x-effortgate-verify": ("manual", "smart", "strict"),
}
_PLAIN_SESSION = re.compile(r"[\w.:@/=+-]{1,128}", re.ASCII)
_ABOUT_A_TITLE = re.compile(rb"\btitles?\b", re.IGNORECASE)


class Plan(Struct, kw_only=True):
    """How one upstream request differs from the client's."""

    effort: Effort
    splices: tuple[Splice, ...]
    rounds: Sequence[Raw] = ()  # rejected drafts and their feedback, after the client's history
    missed: bool = False  # it gives up the prompt cache
    asks_usage: bool = True
    recovers: bool = False
    undone: "Plan | None" = None  # the same without this request's change, should the upstream refuse that


class Exchange:
    # Set by `restore_history`.
    line: Line | None
    forebear: Line | None = None  # the line that compaction cut off in the middle of this task
    task: Task
    task_id: str
    new_task: bool
    stored: dict[str, list[Raw]]  # the items of the splices
    route: list[Upstream]
    # Set by `choose_effort`.
    situation: Situation
    wish: Wish

    def __init__(self, client: Client, meter: Meter, wire: Wire, path: str, request: Request, history: History) -> None:
        self.began = time.perf_counter()
        self.client = client
        self.meter = meter
        self.services = meter.services
        self.settings = meter.services.settings
        self.caller = meter.caller
        self.wire = wire
        self.path = path
        self.request = request
        self.traits = request.traits
        self.history = history
        self.headers = forwardable(client.headers)
        self.agent = agents.recognise(client.headers)
        self.chosen = _choices(client.headers)
        last = history.last
        self.traits.prefill = bool(last and last.role == "assistant" and not last.calls)
        self.side_call = self._side_call()
        self.is_subagent = self.agent.is_subagent(client.headers, lambda: wire.instructions(request))
        self.own_session = _named_session(client.headers, self.agent)

    @classmethod
    async def read(cls, client: Client, meter: Meter, wire: Wire, path: str, body: bytes) -> "Exchange":
        began, services = time.perf_counter(), meter.services

        def split() -> "Exchange":
            request = wire.parse(body)
            if len(request.items) > (most := services.settings.limits.max_items):
                raise Refusal(413, "too_many_items", f"The history has over {most} items (limits.max_items).")
            history = History(request.items, wire, meter.caller.id, services.outlines)
            return cls(client, meter, wire, path, request, history)

        exchange = await sized(len(body), split)
        exchange.began = began
        await services.access.admit(meter.caller, exchange.traits.model)
        return exchange

    @property
    def relayed_unread(self) -> bool:
        return self.path != self.wire.path or self.traits.background

    def lender(self, upstream: Upstream) -> Lender:
        first = self.services.upstreams.route(self.traits.model)[0]
        return Lender(self.traits.model, self.wire.name, upstream, first, self.headers)

    async def off_loop(self, work: Callable[[], T]) -> T:
        return await sized(len(self.request.body), work)

    def _side_call(self) -> str | None:
        """None, or its kind: "untouched", "title" or "other"."""
        agent, traits, last = self.agent, self.traits, self.history.last
        if traits.housekeeping or self.relayed_unread:
            return "untouched"
        if agent.marks_title(self.client.headers):
            return "title"
        if agent.marks_side_call(self.client.headers) or (last and last.speech is Speech.SIDE_CALL):
            return "other"
        if not agent.name or (traits.tools and not agent.side_call_prompts):
            return None
        instructions = self.wire.instructions(self.request)
        if not traits.tools and instructions:  # these agents offer tools at every step of a real turn
            short = traits.output_limit is not None and traits.output_limit <= TITLE_LIMIT
            return "title" if short or _ABOUT_A_TITLE.search(instructions, 0, 1000) else "other"
        searched = instructions + bytes(memoryview(self.request.fields.get("tools", b""))[:200])
        return "other" if any(prompt in searched for prompt in agent.side_call_prompts) else None


async def sized(size: int, work: Callable[[], T]) -> T:
    return await asyncio.to_thread(work) if size > LARGE else work()


def _named_session(headers: Mapping[str, str], agent: agents.Agent) -> str | None:
    for name in ("x-effortgate-session", agent.session_header, *agents.SESSION_HEADERS):
        if value := headers.get(name):
            return value if _PLAIN_SESSION.fullmatch(value) else blake2b(value.encode(), digest_size=16).hexdigest()
    return None


def _choices(headers: Mapping[str, str]) -> dict[str, str]:
    chosen = {name: headers[name].strip().lower() for name in CHOICES if name in headers}
    for name, value in chosen.items():
        if value not in CHOICES[name]:
            raise Refusal(400, "invalid_header", f"The header {name} must be one of {', '.join(CHOICES[name])}.")
    return chosen
