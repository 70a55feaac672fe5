"""The doctor's checks that call a model. Each call is small, and is metered like any other."""

import asyncio
import json
import re
from collections.abc import AsyncIterator, Sequence

from proxy.cli.doctor_finding import Finding
from proxy.conversation.asking import AskFailed, Question
from proxy.effort.ladder import TOP_RUNG, Ladder, ladder_for
from proxy.errors import Refusal
from proxy.protocols import WIRES
from proxy.protocols.messages.effort import SMALLEST_BUDGET
from proxy.protocols.rawjson import edited, encode
from proxy.server.meter import Meter
from proxy.server.models import Lender, Model, judge_model, scorer_model
from proxy.settings.families import LEVELS
from proxy.verifier.checks import SLOT_TAGS
from proxy.verifier.judge import Bench, Judge, Query
from proxy.verifier.prompts import fill, material

PROBE_TOKENS = 16
PROBE_SECONDS = 60
NO_SUCH_LEVEL = "nonesuch"
TRIAL = material(
    "Make the tests of add(a, b) pass.",
    "def add(a, b): return a + b\n$ pytest\n3 passed",
    "def add(a, b): return a - b\n$ pytest\n3 failed",
)
FAILURE_FIXES = {
    401: "Give it a key: api_key in the settings, or --key-env NAME.",
    403: "Give it a key that may use this model.",
    404: "Check the model's name, the upstream's URL and --protocol.",
}


class Probe(Model):
    async def refusal_of(self, level: str) -> str | None:
        """What the model said against that level, if anything. A level of "" names none."""
        family = self._ladder.family
        room = PROBE_TOKENS + (SMALLEST_BUDGET if family.control == "budget" else 0)
        question = Question("Be brief.", "Say OK.", max_tokens=room)
        request = self._wire.parse(encode(self._wire.question(question, self.model, family)))
        body = edited(request.fields, self._wire.dial(request, level, family, self.upstream.provider))
        try:
            async with asyncio.timeout(PROBE_SECONDS):
                await self._call(question, body, level)
        except TimeoutError:
            raise AskFailed(0, f"No answer came in {PROBE_SECONDS} s.") from None
        except AskFailed as failure:
            if not level or failure.status not in (400, 422):
                raise
            # OpenAI's answer when thinking has used up the room, and so the level was taken.
            return None if "output limit was reached" in failure.message else failure.message
        return None


async def check_effort(meter: Meter, lender: Lender) -> Finding:
    model, upstream = lender.model, lender.upstream
    ladder = ladder_for(model, lender.protocol, upstream.provider, meter.services.settings.effort.models)
    probe = Probe(meter, "relay", upstream, WIRES[lender.protocol], model, lender.headers)
    by_name = ladder.family.control in ("effort", "either")
    try:
        await probe.refusal_of("")
        # Where any word is taken, being taken says nothing about a level.
        unchecked = by_name and await probe.refusal_of(NO_SUCH_LEVEL) is None
        levels = ladder.levels if ladder.known or unchecked else LEVELS
        refusals = {level: await probe.refusal_of(level) for level in levels}
    except AskFailed as failure:
        message = f"{model} at {upstream.name} failed ({failure.status or 'no answer'}): {failure.message[:300]}"
        return Finding("effort", "failed", message, FAILURE_FIXES.get(failure.status, "Mend that and try again."))
    return _effort_finding(model, ladder, refusals, unchecked)


def _effort_finding(model: str, ladder: Ladder, refusals: dict[str, str | None], unchecked: bool) -> Finding:
    taken = [level for level, refusal in refusals.items() if refusal is None]
    refused = {level: refusal for level, refusal in refusals.items() if refusal is not None}
    takes = f"{model} takes {', '.join(taken) or 'no effort level'}"
    if not ladder.known and unchecked:
        message = f"{model} is not in the table of models, and it takes even a level that does not exist."
        return Finding("effort", "warning", message, _row(model, ladder, ["low", "high"], "If it can think, list"))
    if not ladder.known and taken:
        message = f"{takes}, but is not in the table of models."
        return Finding("effort", "warning", message, _row(model, ladder, taken, "Add"))
    # A level that the proxy never picks is refused only to callers who name it, as it is without the proxy.
    picked = {ladder.level_of("off"), *map(ladder.level_at, range(TOP_RUNG + 1))} if ladder.thinking else set()
    if ladder.known and picked & refused.keys():
        message = f"{takes}, but refuses {', '.join(refused)}: {next(iter(refused.values()))[:300]}"
        return Finding("effort", "failed", message, _row(model, ladder, taken, "Correct"))
    doubt = " It also takes a level that does not exist, so it may ignore them." if unchecked and taken else ""
    return Finding("effort", "ok", f"{takes}.{doubt}")


def _row(model: str, ladder: Ladder, levels: Sequence[str], verb: str) -> str:
    row = ladder.family.model_dump(mode="json", exclude_defaults=True, exclude={"tiers"}) if ladder.known else {}
    row |= {"match": f"^{re.escape(model)}$", "levels": levels}
    lines = (f"{name} = {json.dumps(value, ensure_ascii=False)}" for name, value in row.items())
    return "\n".join((f"{verb} its levels in the settings file:", "[[effort.models]]", *lines))


async def check_price(meter: Meter, lender: Lender) -> AsyncIterator[Finding]:
    await meter.services.prices_loaded()
    if meter.rates(lender.upstream, lender.model, 0) is None:
        message = f"{lender.model} has no known price: costs leave it out, and keys with a budget cannot use it."
        table = f"[prices.{json.dumps(lender.model)}]\ninput = 0.0\noutput = 0.0"
        fix = f"Add this to the settings file, with its USD a million tokens in place of the zeros:\n{table}"
        yield Finding("price", "warning", message, fix)


async def check_judge(meter: Meter, lender: Lender | None) -> Finding:
    """One real comparison, of work that passes its tests with work that fails them."""
    services = meter.services
    verifier = services.settings.verifier.model_copy(update={"cache": False, "retries": 0})
    settings = services.settings.model_copy(update={"verifier": verifier})
    try:
        client = judge_model(meter, lender)
        judge = Judge(Bench(services.records, lambda: settings), client, settings, meter.caller.id)
        reading = await judge.ask(Query(TRIAL, fill("compare", criterion="The tests pass."), SLOT_TAGS))
    except Refusal as refusal:
        fix = "Correct verifier.model, base_url, protocol or api_key. Until then, work ends unverified."
        return Finding("judge", "failed", refusal.message, fix)
    passing, failing = reading.scores
    scored = f"{client.model} scored passing work {passing:.2f} and failing work {failing:.2f}"
    if not failing < verifier.threshold <= passing:
        fix = "Set verifier.model to a stronger model, or raise verifier.effort."
        return Finding("judge", "warning", f"{scored}, but the threshold is {verifier.threshold}.", fix)
    if not reading.from_logprobs:
        fix = "For finer scores, set verifier.model to one that gives logprobs at verifier.effort."
        return Finding("judge", "warning", f"{scored}, without logprobs: a score is one of 20 letters.", fix)
    return Finding("judge", "ok", f"{scored}, from logprobs.")


async def check_scorer(meter: Meter, lender: Lender | None) -> Finding:
    effort = meter.services.settings.effort.model_copy(update={"scorer": "llm"})
    uncached = f"Explain why test {meter.request_id} fails."
    score = await meter.services.scorers.score(uncached, effort, meter.caller.id, lambda: scorer_model(meter, lender))
    if score.scorer == "llm":
        return Finding("scorer", "ok", "The scoring model answers in time.")
    fix = "Check effort.scorer_model, scorer_base_url, scorer_api_key and score_timeout_ms."
    return Finding("scorer", "failed", f"The scoring model gave no score, so prompts get this: {score.scorer}.", fix)
