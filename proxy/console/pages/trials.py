"""Trying settings out: the score of a prompt, the models on offer and a question for the judge."""

import asyncio
import secrets
import time
from dataclasses import dataclass, replace

import msgspec
from starlette.responses import JSONResponse, Response
from yarl import URL

from proxy.console.visit import Page, Visit
from proxy.effort.scorers import score_locally
from proxy.effort.scorers.heuristic import score_by_keywords
from proxy.errors import Refusal
from proxy.server.live_settings import JUDGE_KEY, destinations
from proxy.server.models import ANTHROPIC_VERSION
from proxy.server.services import Services
from proxy.server.tools.catalog import run_tool
from proxy.server.transport import read_whole
from proxy.server.upstreams import Upstream
from proxy.verifier.results import Comparison

LISTING_SECONDS = 5
TRIAL_SECONDS = 60
MAX_MODELS = 2000
TRIAL = {
    "candidate_a": "I changed add() to return a + b and ran pytest.\n$ pytest\n3 passed in 0.02s\nexit code 0",
    "candidate_b": "I changed nothing, and it should work.\n$ pytest\nFAILED test_add - assert -1 == 5\nexit code 1",
    "criteria": ["The output shows that the tests pass."],
    "repeats": 1,
}


@dataclass(frozen=True)
class Trial:
    comparison: Comparison | None = None
    milliseconds: float = 0
    error: str = ""


class _Model(msgspec.Struct):
    id: str


class _Listing(msgspec.Struct):
    data: list[_Model]


async def score(visit: Visit) -> Page:
    """Never asks a model, so typing costs nothing and sends nothing anywhere."""
    scorer = score_by_keywords if visit.services.settings.effort.scorer == "heuristic" else score_locally
    prompt = visit.form.get("prompt", "")
    return Page("score", {"score": await visit.compute(scorer, prompt) if prompt else None})


async def try_judge(visit: Visit) -> Trial:
    # The ticket's number is new each time, so that no cached score can stand in for the judge.
    problem = f"Ticket {secrets.randbelow(10**9)}: add(2, 3) returns -1. Fix it, so that the tests pass."
    began = time.perf_counter()
    try:
        async with asyncio.timeout(TRIAL_SECONDS):
            found = await run_tool(
                visit.services, visit.viewer.caller, "verifier_compare", {"problem": problem, **TRIAL}
            )
    except Refusal as refusal:
        no_model = "Name a model first. There is no agent here to borrow one from."
        return Trial(error=no_model if refusal.code == "no_judge" else refusal.message)
    except TimeoutError:
        return Trial(error=f"The judge gave no answer in {TRIAL_SECONDS} s.")
    return Trial(msgspec.convert(found, Comparison), (time.perf_counter() - began) * 1000)


async def list_models(visit: Visit) -> Response:
    visit.require(visit.viewer.is_admin, "an admin")
    listings = await asyncio.gather(*(_models(visit.services, each) for each in _judge_upstreams(visit.services)))
    models = sorted({name for names, _ in listings for name in names})[:MAX_MODELS]
    return JSONResponse({"models": models, "faults": [fault for _, fault in listings if fault]})


def _judge_upstreams(services: Services) -> list[Upstream]:
    """Each with the key that a judge there would be asked with."""
    verifier, found = services.settings.verifier, list(services.upstreams.all.values())
    if verifier.base_url:
        base = URL(verifier.base_url)
        found = [next((each for each in found if each.base == base), Upstream("judge", base))]
    if not verifier.api_key:
        return found
    key, origins = verifier.api_key.get_secret_value(), destinations(services.settings, JUDGE_KEY)
    return [replace(each, key=key) if str(each.base.origin()) in origins else each for each in found]


async def _models(services: Services, upstream: Upstream) -> tuple[list[str], str]:
    """The names, or why there are none."""
    host, is_anthropic = upstream.base.raw_authority, upstream.provider == "anthropic"
    headers = upstream.headers({"anthropic-version": ANTHROPIC_VERSION} if is_anthropic else {}, "models")
    try:
        async with asyncio.timeout(LISTING_SECONDS):
            query = "limit=1000" if is_anthropic else ""
            response = await services.transport.send(upstream, "models", headers, b"", query, "GET")
            body = await read_whole(upstream, response)
        if response.status in (401, 403):
            return [], f"{host} lists its models only for a valid key."
        return [model.id[:200] for model in msgspec.json.decode(body, type=_Listing).data], ""
    except Refusal as refusal:
        return [], refusal.message
    except TimeoutError:
        return [], f"{host} did not list its models in {LISTING_SECONDS} s."
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return [], f"{host} gave no list of models (HTTP {response.status})."
