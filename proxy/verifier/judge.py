"""Gets readable scores out of a model, or raises Refusal: no failure ever turns into a score.

`Bench` is what all callers share: the slots, the calls in flight and what was learned about logprobs.
A `Judge` serves one tool call or one review, and counts what that cost.
"""

import asyncio
import random
import re
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any, TypeVar

import msgspec
from cachetools import TTLCache
from msgspec import Struct
from msgspec.structs import replace

from proxy.conversation.asking import Answer, AskFailed, ModelClient, Question
from proxy.conversation.redact import redact
from proxy.conversation.view import IMAGE_TOKENS, Usage
from proxy.errors import Refusal
from proxy.settings import Settings
from proxy.store.records import DAY, Records
from proxy.verifier.budget import Budget, Charge
from proxy.verifier.evidence import fingerprint, off_loop
from proxy.verifier.prompts import fill
from proxy.verifier.results import Stats
from proxy.verifier.scale import Unreadable, read_marks
from proxy.verifier.slots import Slots

CACHE_PLACES = 65_536  # a caller's; a new answer replaces the one in its place, which bounds the cache with no sweep
NOTES_CHARS = 6000  # of what the judge wrote before its scores: the end, where its reasons are
MAX_WAIT_SECONDS = 30
CHARS_PER_TOKEN = 3  # code and logs are denser than prose
LIKELY_OUTPUT_TOKENS = 1000
_ABOUT_IMAGES = re.compile(r"image|vision|multi-?modal", re.IGNORECASE)
_TOO_MANY_LOGPROBS = re.compile(r"less than|greater than|between|\brange\b|at most|\bmax", re.IGNORECASE)
T = TypeVar("T")


class Query(Struct, frozen=True):
    material: str
    ending: str
    tags: Sequence[str]
    images: Sequence[str] = ()
    sample: int = 0  # tells a wanted repeat from a call that the cache may answer


class Reading(Struct):
    scores: list[float]  # by tag: 1 for A, 0 for T
    from_logprobs: int
    notes: str
    digest: str = ""


class JudgeFailed(Refusal):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(504 if code == "judge_timed_out" else 502, code, message)


@dataclass
class _Flight:
    task: asyncio.Task[Reading]
    waiters: int = 0


class Bench:
    def __init__(self, records: Records, settings: Callable[[], Settings]) -> None:
        self.records = records
        self.slots = Slots(lambda: settings().verifier.concurrency)
        self.top_logprobs: TTLCache[tuple[str, str, str], int] = TTLCache(maxsize=10_000, ttl=DAY)
        self._flights: dict[str, _Flight] = {}

    async def once(self, key: str, start: Callable[[], Coroutine[Any, Any, Reading]]) -> tuple[Reading, bool]:
        """Equal calls share one, which ends when the last of them leaves. Also says whether this one joined another."""
        joined = key in self._flights
        if not joined:
            self._flights[key] = _Flight(asyncio.create_task(start()))
        flight = self._flights[key]
        flight.waiters += 1
        try:
            return await asyncio.shield(flight.task), joined
        finally:
            flight.waiters -= 1
            if not flight.waiters:
                del self._flights[key]
                flight.task.cancel()
                # The client meters a cancelled call, and that must be over before the request is.
                await asyncio.gather(flight.task, return_exceptions=True)


@dataclass
class Judge:
    bench: Bench
    client: ModelClient
    settings: Settings
    caller_id: str
    session: str = ""
    budget: Budget | None = None
    stats: Stats = field(default_factory=Stats)
    _cached_material: set[str] = field(default_factory=set)  # what the provider has shown that it caches

    async def ask_warm(self, queries: Sequence[Query]) -> list[Reading]:
        """For queries about one material: the first fills the provider's prompt cache, and the rest run together."""
        return [await self.ask(queries[0]), *await together(map(self.ask, queries[1:]))]

    async def ask(self, query: Query) -> Reading:
        digest = await off_loop(query.images, self.digest, query)
        reading, reused = await self.bench.once(f"{self.caller_id}:{digest}", lambda: self._recall(query, digest))
        self.stats.cache_hits += reused
        self.stats.scores_from_logprobs += reading.from_logprobs
        self.stats.scores_from_letters += len(reading.scores) - reading.from_logprobs
        return reading

    def digest(self, query: Query) -> str:
        judge = (self.client.identity, self.settings.verifier.effort, fill("system"))
        return fingerprint((*judge, query.material, query.ending, str(query.sample), *query.images))

    def likely_price(self, queries: Sequence[Query]) -> float | None:
        """Of `ask_warm(queries)`, at a provider that caches prompts."""
        output = min(LIKELY_OUTPUT_TOKENS, self.settings.verifier.max_tokens)
        prices = [self.price(query, output, cached=place > 0) for place, query in enumerate(queries)]
        return None if None in prices else sum(filter(None, prices))

    def price(self, query: Query, output: int, *, cached: bool = False) -> float | None:
        material = len(query.material.encode()) // CHARS_PER_TOKEN + len(query.images) * IMAGE_TOKENS
        rest = (len(fill("system")) + len(query.ending)) // CHARS_PER_TOKEN
        return self.client.price(Usage(input=material + rest, cached=material if cached else 0, output=output))

    async def _recall(self, query: Query, digest: str) -> Reading:
        if not self.settings.verifier.cache:
            return await self._read(query)
        place = f"verifier:score:{self.caller_id}:{int(digest, 16) % CACHE_PLACES}"
        if stored := await self.bench.records.get(place):
            reading = msgspec.json.decode(stored, type=Reading)
            if reading.digest == digest:
                self.stats.cache_hits += 1
                return reading
        reading = replace(await self._read(query), digest=digest)
        days = min(self.settings.retention.cache_days, self.settings.retention.text_days)
        self.bench.records.put(place, msgspec.json.encode(reading), days * DAY, self.session)
        return reading

    async def _read(self, query: Query) -> Reading:
        """An unreadable answer gets one more try, with twice the room if it was cut off."""
        max_tokens = self.settings.verifier.max_tokens
        for attempt in range(min(2, 1 + self.settings.verifier.retries)):
            self.stats.retries += attempt
            answer = await self._answer(query, max_tokens)
            if answer.truncated:
                max_tokens *= 2
                cause = "was cut off. Raise verifier.max_tokens, or lower verifier.effort"
                continue
            try:
                marks, notes = read_marks(answer.text, answer.tokens, query.tags)
            except Unreadable as error:
                cause = f"is unreadable: {error}"
                continue
            notes = redact(notes, self.settings.verifier.redact_patterns)[-NOTES_CHARS:]
            return Reading([mark.score for mark in marks], sum(mark.from_logprobs for mark in marks), notes)
        raise JudgeFailed("judge_unreadable", f"The answer of the judge {self.client.model} {cause}.")

    async def _answer(self, query: Query, max_tokens: int) -> Answer:
        """Retries what may pass, and asks for fewer logprobs when refused. What worked is remembered for a day."""
        verifier = self.settings.verifier
        route = (self.caller_id, self.client.identity, verifier.effort)
        top = known = self.bench.top_logprobs.get(route, verifier.top_logprobs)
        failures = 0
        while True:
            question = Question(
                fill("system"), query.material, query.ending, query.images, verifier.effort, max_tokens, top
            )
            try:
                answer = await self._send(query, question)
            except AskFailed as failure:
                if top and _may_be_about_logprobs(failure, query):
                    top = 5 if top > 5 and _TOO_MANY_LOGPROBS.search(failure.message[:1000]) else 0
                elif failures < verifier.retries and (wait := _wait(failure, failures, verifier.backoff_seconds)):
                    failures += 1
                    await asyncio.sleep(wait)
                else:
                    raise self._explained(failure, query) from None
                self.stats.retries += 1
                continue
            if top != known:
                self.bench.top_logprobs[route] = top
            return answer

    async def _send(self, query: Query, question: Question) -> Answer:
        seconds = self.settings.verifier.timeout_seconds
        most = self.price(query, question.max_tokens, cached=query.material in self._cached_material) or 0
        async with (
            self.budget.call(most) if self.budget else nullcontext(Charge(most)) as charge,
            self.bench.slots.hold((self.caller_id, self.session)),
        ):
            self.stats.calls += 1
            try:
                async with asyncio.timeout(seconds):
                    answer = await self.client.ask(question)
            except TimeoutError:
                message = f"The judge {self.client.model} gave no answer in {seconds:g} s (verifier.timeout_seconds)."
                raise JudgeFailed("judge_timed_out", message) from None
            except (AskFailed, Refusal):
                charge.usd = 0
                raise
            charge.usd = most if answer.cost is None else answer.cost
        self._count(query, answer)
        return answer

    def _count(self, query: Query, answer: Answer) -> None:
        for kind in self.stats.tokens.__struct_fields__:
            setattr(self.stats.tokens, kind, getattr(self.stats.tokens, kind) + getattr(answer.usage, kind))
        self.stats.cost = None if answer.cost is None or self.stats.cost is None else self.stats.cost + answer.cost
        if answer.usage.cached + answer.usage.cache_write > answer.usage.input / 2:
            self._cached_material.add(query.material)

    def _explained(self, failure: AskFailed, query: Query) -> JudgeFailed:
        said = redact(failure.message)[:300]
        if _is_about_images(failure, query):
            advice = "Set verifier.model to one that can"
            return JudgeFailed("judge_takes_no_images", f"{self.client.model} cannot take the images. {advice}: {said}")
        what = f"answered {failure.status}" if failure.status else "could not be reached"
        sent = " (the call had images)" if query.images else ""
        advice = " Give it a key of its own in verifier.api_key." if failure.status == 401 else ""
        return JudgeFailed("judge_failed", f"The judge {self.client.model} {what}{sent}: {said}{advice}")


async def together(jobs: Iterable[Awaitable[T]]) -> list[T]:
    """Like `gather`, but the first failure ends the others, which would only cost money."""
    tasks = [asyncio.ensure_future(job) for job in jobs]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            if not task.cancelling():
                task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def _is_about_images(failure: AskFailed, query: Query) -> bool:
    return bool(query.images and failure.status and _ABOUT_IMAGES.search(failure.message))


def _may_be_about_logprobs(failure: AskFailed, query: Query) -> bool:
    """Some providers refuse a field without naming it."""
    return "logprob" in failure.message.lower() or (
        failure.status in (400, 422) and not _is_about_images(failure, query)
    )


def _wait(failure: AskFailed, failures: int, backoff: float) -> float | None:
    """Seconds until another try, or None where it would not help."""
    if failure.status not in (0, 408, 409, 429) and failure.status < 500:
        return None
    wait = max(failure.retry_after or 0, min(MAX_WAIT_SECONDS, backoff * 2.0**failures * random.uniform(0.5, 1.5)))
    return wait if wait <= MAX_WAIT_SECONDS else None
