"""One upstream call for an answer, from its response headers to its measurement."""

from collections.abc import Sequence

from aiohttp import ClientResponse
from msgspec import Raw

from proxy.conversation.view import IMAGE_TOKENS, Usage
from proxy.metering.tokens import estimate_tokens
from proxy.protocols.reply import Reply
from proxy.protocols.stream import Event, Reader
from proxy.server.exchange import Exchange, Plan
from proxy.server.meter import UNLIMITED_OUTPUT, MeteredCall
from proxy.server.upstreams import Upstream

PROMPT_FIELDS = ("system", "instructions", "tools")


class Attempt:
    call: MeteredCall
    response: ClientResponse
    reader: Reader  # of a streamed reply

    def __init__(self, exchange: Exchange, plan: Plan, upstream: Upstream) -> None:
        self.plan = plan
        self.upstream = upstream
        self.reply = Reply()
        self.body = b""  # of a whole reply, or an error
        self.held: list[Event] = []
        self.released = False  # the client has seen some of its answer
        self.stands_in = False  # the client's copy is not this reply alone, even without a round before it
        self.answered_by: Sequence[Raw] = ()  # results for calls that the client is never given
        self._exchange = exchange

    @property
    def streamed(self) -> bool:
        return "text/event-stream" in self.response.headers.get("content-type", "").lower()

    def behind_the_reply(self) -> Sequence[Raw]:
        """What the upstream has in place of the client's one reply; nothing if they are the same."""
        if not self.plan.rounds and not self.stands_in:
            return ()
        own = self._exchange.wire.reply_items(self._exchange.request, self.reply)
        return [*self.plan.rounds, *own, *self.answered_by]

    def most(self) -> Usage:
        exchange = self._exchange
        raw = [*self.plan.rounds, *(exchange.request.fields.get(name, b"") for name in PROMPT_FIELDS)]
        raw += [item for items in exchange.stored.values() for item in items]
        prompt = sum(outline.tokens for outline in exchange.history.outlines) + sum(map(len, raw)) // 3
        known = exchange.line.context_tokens if exchange.line else 0
        prompt = prompt + known if exchange.traits.continues else max(prompt, known)
        replies = exchange.request.options["n"] if exchange.traits.several else 1
        output = (exchange.traits.output_limit or UNLIMITED_OUTPUT) * (replies if isinstance(replies, int) else 1)
        return Usage(input=prompt, output=max(output, 0))

    async def estimate(self) -> Usage:
        """For a call that ended without the provider's full count."""
        reply, line = self.reply, self._exchange.line
        reasoning = reply.reasoning_chars // 4
        output = await estimate_tokens(reply.message.content) + reasoning
        if stated := reply.usage:
            return Usage(
                stated.input,
                stated.cached,
                stated.cache_write,
                stated.cache_write_long,
                max(stated.output, output),
                reasoning,
            )
        text, images = await self._exchange.off_loop(self._prompt)
        prompt = await estimate_tokens(text) + images * IMAGE_TOKENS
        cached = line.context_tokens if line and not self.plan.missed else 0
        prompt += cached if self._exchange.traits.continues else 0
        return Usage(input=prompt, cached=min(cached, prompt), output=output, reasoning=reasoning)

    def _prompt(self) -> tuple[str, int]:
        exchange = self._exchange
        messages = [exchange.wire.read(item) for item in (*exchange.history.items, *self.plan.rounds)]
        fields = (bytes(exchange.request.fields.get(name, b"")).decode(errors="replace") for name in PROMPT_FIELDS)
        return "".join((*fields, *(each.content for each in messages))), sum(len(each.images) for each in messages)
