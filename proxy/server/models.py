"""The judge's and the scorer's model: where it is, whose key it uses, and how it is asked."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from yarl import URL

from proxy.conversation.asking import Answer, AskFailed, Question
from proxy.conversation.redact import redact
from proxy.conversation.view import IMAGE_TOKENS, Usage
from proxy.effort.ladder import ladder_for
from proxy.effort.scorers import scorer_endpoint
from proxy.errors import Refusal
from proxy.metering.row import Kind
from proxy.metering.tokens import estimate_tokens
from proxy.protocols import WIRES
from proxy.protocols.rawjson import ODD_SHAPE, decode, edited, encode
from proxy.protocols.reply import Ending
from proxy.protocols.wire import Wire
from proxy.server.meter import Meter
from proxy.server.transport import read_whole, retry_after
from proxy.server.upstreams import ACCOUNT_HEADERS, Upstream
from proxy.settings.section import ProtocolName

ANTHROPIC_VERSION = "2023-06-01"
LENT_HEADERS = ACCOUNT_HEADERS | {"anthropic-version", "user-agent", "traceparent"}
_ABOUT_EFFORT = re.compile(r"\A(?!.*logprob).*(effort|thinking|reasoning)", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class Lender:
    """The request on whose behalf a model is asked."""

    model: str
    protocol: ProtocolName
    upstream: Upstream  # the one that serves it
    first: Upstream  # the one that it first routes to, and so the only one that may see its key
    headers: Mapping[str, str]


def judge_model(meter: Meter, lender: Lender | None) -> "Model":
    verifier = meter.services.settings.verifier
    model = verifier.model or (lender.model if lender else None)
    if model is None:
        raise Refusal(400, "no_judge", "Set verifier.model: a tool call has no model request to borrow a judge from.")
    key = verifier.api_key.get_secret_value() if verifier.api_key else None
    return _model(meter, "judge", model, verifier.base_url, key, verifier.protocol, lender)


def scorer_model(meter: Meter, lender: Lender | None) -> "Model":
    effort = meter.services.settings.effort
    return _model(meter, "scorer", *scorer_endpoint(effort), effort.scorer_protocol, lender)


def _model(
    meter: Meter,
    kind: Kind,
    name: str,
    url: str | None,
    key: str | None,
    protocol: ProtocolName | None,
    lender: Lender | None,
) -> "Model":
    upstreams = meter.services.upstreams
    if url:
        configured = (each for each in upstreams.all.values() if each.base == URL(url))
        upstream = next(configured, None) or Upstream(kind, URL(url))
    else:
        upstream = lender.upstream if lender and name == lender.model else upstreams.route(name)[0]
    beside = lender if lender and upstream.same_origin(lender.first) else None
    headers = {name: value for name, value in beside.headers.items() if name in LENT_HEADERS} if beside else {}
    usual = lender.protocol if lender and upstream is lender.upstream else None
    wire = WIRES[protocol or usual or ("messages" if upstream.provider == "anthropic" else "chat")]
    return Model(meter, kind, replace(upstream, key=key) if key else upstream, wire, name, headers)


class Model:
    def __init__(
        self, meter: Meter, kind: Kind, upstream: Upstream, wire: Wire, model: str, lent: Mapping[str, str]
    ) -> None:
        self.model = model
        self.identity = f"{upstream.base.with_query(None)} {wire.name} {model}"
        self.upstream = upstream
        self._meter = meter
        self._kind = kind
        self._wire = wire
        self._ladder = ladder_for(model, wire.name, upstream.provider, meter.services.settings.effort.models)
        version = {"anthropic-version": ANTHROPIC_VERSION} if wire.name == "messages" else {}
        self._headers = upstream.headers({**version, **lent, "content-type": "application/json"}, wire.path)

    def price(self, usage: Usage) -> float | None:
        rates = self._meter.rates(self.upstream, self.model, usage.input)
        return rates.cost(usage) if rates else None

    async def ask(self, question: Question) -> Answer:
        ladder = self._ladder
        plain = encode(self._wire.question(question, self.model, ladder.family))
        level = ladder.level_of(question.effort) if ladder.known and ladder.thinking else ""
        if level:
            request = self._wire.parse(plain)
            changes = self._wire.dial(request, level, ladder.family, self.upstream.provider)
            try:
                return await self._call(question, edited(request.fields, changes), level)
            except AskFailed as failure:
                if failure.status not in (400, 422) or not _ABOUT_EFFORT.match(failure.message):
                    raise
        return await self._call(question, plain, "")

    async def _call(self, question: Question, body: bytes, level: str) -> Answer:
        said, prompt = "", question.system + question.prompt + question.ending
        images = IMAGE_TOKENS * len(question.images)

        async def estimate() -> Usage:
            return Usage(input=await estimate_tokens(prompt) + images, output=await estimate_tokens(said))

        def most() -> Usage:
            return Usage(input=len(prompt.encode()) // 3 + images, output=question.max_tokens)

        call = await self._meter.open(self._kind, self.upstream, self._wire.name, self.model, most, estimate)
        call.row.effort = level
        try:
            response = await self._meter.services.transport.send(self.upstream, self._wire.path, self._headers, body)
            whole = await read_whole(self.upstream, response)
        except Refusal as refusal:
            await call.fail(0)
            raise AskFailed(0, refusal.message) from None
        except BaseException:
            await call.abandon("cancelled")
            raise
        try:
            if response.status != 200:
                raise LookupError
            reply, tokens = self._wire.read_reply(whole), self._wire.tokens(decode(whole))
        except (*ODD_SHAPE, UnicodeDecodeError, RecursionError):
            # Whether a model gives logprobs is learnt by trying, so that refusal is no failure.
            tried = response.status in (400, 422) and question.top_logprobs > 0
            await call.fail(response.status, "refused" if tried else "error")
            status = 502 if response.status == 200 else response.status
            raise AskFailed(status, self._without_keys(whole), retry_after(response)) from None
        said, row = reply.text, call.row
        row.status = response.status
        await call.measure(reply.usage)
        call.record()
        usage = reply.usage or Usage(input=row.input_tokens, output=row.output_tokens)
        return Answer(said, usage, row.cost, tokens, truncated=reply.ending is not Ending.NORMAL)

    def _without_keys(self, body: bytes) -> str:
        text = body[:10_000].decode(errors="replace")
        for name in ACCOUNT_HEADERS & self._headers.keys():
            if len(secret := self._headers[name].removeprefix("Bearer ")) > 8:
                text = text.replace(secret, "[key]")
        return redact(text)[:1000]
