"""The simulator as an ASGI app."""

import asyncio
import math
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import msgspec
import uvicorn
from cachetools import LRUCache
from starlette.requests import ClientDisconnect, Request
from starlette.types import Receive, Scope, Send

from proxy.simulator import judge, rules
from proxy.simulator.agent import default_agent
from proxy.simulator.bill import Bill
from proxy.simulator.cache import PromptCache
from proxy.simulator.chat import Chat, openai_error
from proxy.simulator.delivery import Delivery
from proxy.simulator.history import History
from proxy.simulator.messages import Messages
from proxy.simulator.models import LISTED, Model, find_model
from proxy.simulator.prompt import Invalid, Json, Prompt, Reply
from proxy.simulator.reply import compose, said
from proxy.simulator.responses import Responses
from proxy.simulator.script import Fault, Say, Seen

Wire = Chat | Responses | Messages
NO_FAULT = Fault()
BOUNDED_HASHES = 200_000
BOUNDED_RESPONSES = 1000


class Simulator:
    def __init__(self, *, keep: int | None = None) -> None:
        """With `keep`, only that many requests stay in `requests`, and the cache is bounded too."""
        self.requests: list[Seen] = []
        self.bill = Bill()
        self.agent: Callable[[Seen], Say | Fault] = default_agent
        self._keep = keep
        self._script: deque[Say | Fault] = deque()
        self._judge = judge.Judge()
        self._cache = PromptCache(math.inf if keep is None else BOUNDED_HASHES)
        self._wires: dict[str, Wire] = {
            "/chat/completions": Chat(),
            "/responses": Responses(LRUCache(math.inf if keep is None else BOUNDED_RESPONSES)),
            "/messages": Messages(),
            "/messages/count_tokens": Messages(),
        }

    def script(self, *replies: Say | Fault) -> None:
        """Queues the next replies, except the judge's. When they run out, `agent` decides."""
        self._script.extend(replies)

    def judge_script(self, *verdicts: str | Say | Fault) -> None:
        """Queues one entry for each coming session check: slot A's letter, a whole answer, or a fault."""
        self._judge.script(verdicts)

    @asynccontextmanager
    async def serve(self, port: int = 0) -> AsyncIterator[str]:
        """Serves on loopback in the running event loop, and yields the base URL."""
        config = uvicorn.Config(self, port=port, lifespan="off", ws="none", log_config=None, access_log=False)
        config.timeout_keep_alive = 600
        config.load()
        server = uvicorn.Server(config)
        server.lifespan = config.lifespan_class(config)
        # Server.serve would take over the process's signal handlers, and needs 0.2 s to stop.
        await server.startup()
        try:
            yield f"http://127.0.0.1:{server.servers[0].sockets[0].getsockname()[1]}/v1"
        finally:
            server.servers[0].close()
            for connection in list(server.server_state.connections):
                connection.transport.abort()
            await asyncio.gather(*server.server_state.tasks)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            seen = Seen(scope["path"], dict(request.headers), await request.body(), scope["query_string"].decode())
        except ClientDisconnect:
            return
        self.requests.append(seen)
        if self._keep is not None:
            del self.requests[: max(0, len(self.requests) - self._keep)]
        delivery = self._answer(seen)
        seen.status = delivery.status
        sending, leaving = asyncio.ensure_future(delivery.send(send)), asyncio.ensure_future(receive())
        await asyncio.wait((sending, leaving), return_when=asyncio.FIRST_COMPLETED)
        leaving.cancel()
        seen.cancelled = sending.cancel()

    def _answer(self, seen: Seen) -> Delivery:
        if "upgrade" in seen.headers:
            return Delivery.of_body(426, openai_error(Invalid("WebSocket mode is not simulated.")), NO_FAULT)
        wire = next((wire for ending, wire in self._wires.items() if seen.path.endswith(ending)), None)
        if wire is None:
            return Delivery.of_body(*self._other_route(seen.path), NO_FAULT)
        seen.protocol, counting = wire.name, seen.path.endswith("/count_tokens")
        self.bill.calls += not counting
        try:
            model, prompt, history = _read(seen, wire)
        except Invalid as invalid:
            return self._refuse(seen, wire, invalid, NO_FAULT)
        if counting:
            return Delivery.of_body(200, {"input_tokens": history.tokens[-1]}, NO_FAULT)
        say, fault = self._decide(seen)
        if fault.status:
            return self._refuse(seen, wire, Invalid(fault.message, status=fault.status), fault)
        reply = self._generate(seen, model, prompt, history, say)
        if fault.reported_input and reply.usage:
            reply.usage.input = fault.reported_input
        if fault.no_usage:
            reply.usage = None
        if not seen.body.get("stream"):
            return Delivery.of_body(200, wire.write(seen, model, reply), fault)
        return Delivery.of_events(
            wire.stream(seen, model, reply), wire.error_event(Invalid(fault.message, status=500)), fault
        )

    def _other_route(self, path: str) -> tuple[int, Json]:
        if path.endswith("/models"):
            models = [
                {"id": name, "object": "model", "type": "model", "created": 0, "owned_by": "simulator"}
                for name in LISTED
            ]
            return 200, {"object": "list", "data": models, "has_more": False}
        return 404, openai_error(Invalid(f"Invalid URL ({path})"))

    def _refuse(self, seen: Seen, wire: Wire, invalid: Invalid, fault: Fault) -> Delivery:
        self.bill.refused += 1
        seen.error = invalid.message
        return Delivery.of_body(invalid.status, wire.error(invalid), fault)

    def _decide(self, seen: Seen) -> tuple[Say, Fault]:
        if seen.is_judge:
            entry = self._judge.decide(seen)
        else:
            entry = self._script.popleft() if self._script else self._unscripted(seen)
        if isinstance(entry, Say):
            return entry, NO_FAULT
        say = entry.say or (None if entry.status else self._unscripted(seen))
        return say if isinstance(say, Say) else Say(), entry

    def _unscripted(self, seen: Seen) -> Say | Fault:
        if seen.is_judge:
            return judge.read_evidence(seen)
        return judge.score_difficulty(seen) if seen.is_scorer else self.agent(seen)

    def _generate(self, seen: Seen, model: Model, prompt: Prompt, history: History, say: Say) -> Reply:
        reply, usage = compose(say, model, prompt, seen.effort, "toolu" if seen.protocol == "messages" else "call")
        if (
            reply.reasoning
            and seen.protocol == "messages"
            and (seen.body.get("thinking") or {}).get("display") == "omitted"
        ):
            reply.reasoning = ""
        reply.signature, reply.dropped, reply.usage = history.sign(reply.reasoning or ""), history.dropped, usage
        usage.input, config = history.tokens[-1], f"{prompt.effort} {prompt.budget}"
        usage.cached, missed = self._cache.read(history, seen.key, seen.body["model"], config)
        if model.price[2]:
            usage.written = usage.input - usage.cached
        if not seen.is_judge:
            seen.effort_miss, seen.prefix_break = missed, self._cache.is_broken(history, seen.key)
            self._cache.remember_reply(history, seen.key, said(reply))
        self.bill.effort_misses += seen.effort_miss
        self.bill.prefix_breaks += seen.prefix_break
        seen.cost = self.bill.charge(model, usage)
        return reply


def _read(seen: Seen, wire: Wire) -> tuple[Model, Prompt, History]:
    try:
        seen.body = msgspec.json.decode(seen.raw, type=dict)
        seen.is_judge, model = judge.is_judging(seen), find_model(seen.body["model"])
        prompt = wire.read(seen, model)
        seen.items, seen.tools = prompt.items, prompt.tools
        seen.is_scorer = judge.is_scoring(seen)
        items = judge.in_blocks(prompt.items) if seen.is_judge else prompt.items
        history = History(items, bound=model.bound, drop_blocks=prompt.drop_blocks)
    except (msgspec.DecodeError, LookupError, TypeError, AttributeError) as error:
        raise Invalid(f"The request body is malformed: {error!r}") from error
    seen.effort = rules.applied_effort(model, prompt.items, prompt.effort)
    return model, prompt, history
