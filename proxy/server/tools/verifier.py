"""The verifier's four tools."""

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from msgspec import Struct, to_builtins
from msgspec.structs import replace

from proxy.conversation.caller import Caller
from proxy.conversation.redact import redact
from proxy.errors import Refusal
from proxy.server.tools.tool import Tool
from proxy.server.tools.verifier_arguments import CompareArguments, SelectArguments, SessionArguments, TrackArguments
from proxy.verifier import checks
from proxy.verifier.checks import Contest
from proxy.verifier.evidence import Evidence, Run, clean, off_loop, pack
from proxy.verifier.fitting import Piece
from proxy.verifier.judge import Judge
from proxy.verifier.transcript import read_transcript

if TYPE_CHECKING:
    from proxy.server.services import Services

DEFAULT_CHECKPOINTS = 10


def judge_of(services: "Services", caller: Caller, session: str = "") -> Judge:
    if not services.settings.verifier.enabled:
        raise Refusal(403, "verifier_disabled", "The verifier is switched off (verifier.enabled = false).")
    try:
        return services.verifier.judge(services.judge_for(caller, session), caller.id, session)
    except Refusal as refusal:
        if refusal.code != "no_upstream":
            raise
        raise Refusal(400, "no_judge", "No upstream serves verifier.model. Set verifier.base_url.") from None


async def _compare(services: "Services", caller: Caller, given: CompareArguments) -> dict[str, Any]:
    judge = judge_of(services, caller)
    contest = await _contest(judge, given.problem, [given.candidate_a, given.candidate_b], given.images)
    criteria = given.criteria or judge.settings.verifier.candidate_criteria
    return _plain(await checks.compare(judge, contest, criteria, given.repeats))


async def _select(services: "Services", caller: Caller, given: SelectArguments) -> dict[str, Any]:
    judge = judge_of(services, caller)
    contest = await _contest(judge, given.problem, given.candidates, given.images)
    criteria = given.criteria or judge.settings.verifier.candidate_criteria
    options = given.model_dump(include={"strategy", "pivots", "repeats", "seed"})
    return _plain(await checks.select(judge, contest, criteria, **options))


async def _track(services: "Services", caller: Caller, given: TrackArguments) -> dict[str, Any]:
    judge = judge_of(services, caller)
    checkpoints = given.checkpoints or checks.spread(range(1, len(given.steps) + 1), DEFAULT_CHECKPOINTS)
    evidence = await off_loop([given.problem, *given.steps], _steps_evidence, judge, given, max(checkpoints))
    return _plain(await checks.track(judge, evidence, checkpoints, given.repeats))


async def _current_session(services: "Services", caller: Caller, given: SessionArguments) -> dict[str, Any]:
    judge = judge_of(services, caller)
    verifier = judge.settings.verifier
    if given.transcript is None:
        session, run = await services.verifier.saved.claim(caller.id, given.session)
        judge = judge_of(services, caller, session)
        patterns = given.redact_patterns
    else:
        every_pattern = (*verifier.redact_patterns, *given.redact_patterns)
        run, patterns = await asyncio.to_thread(read_transcript, given.transcript, given.task, every_pattern), ()
    evidence = await off_loop(run.texts, _excerpt, run, given, patterns, given.max_chars or verifier.max_chars)
    check = await checks.check_session(judge, evidence, given.criteria or verifier.criteria)
    return _plain(replace(check, session=judge.session))


async def _contest(judge: Judge, problem: str, candidates: Sequence[str], images: Sequence[str]) -> Contest:
    return await off_loop([problem, *candidates], Contest.of_raw, judge, problem, candidates, images)


def _steps_evidence(judge: Judge, given: TrackArguments, last: int) -> Evidence:
    patterns = judge.settings.verifier.redact_patterns
    pieces = [Piece(f"step {n}", clean(text, patterns), "command", n) for n, text in enumerate(given.steps[:last], 1)]
    pieces[-1].kind = "last"
    return pack(Run(clean(given.problem, patterns), "", pieces, given.images), judge.settings.verifier.max_chars)


def _excerpt(run: Run, given: SessionArguments, patterns: Sequence[str], max_chars: int) -> Evidence:
    """The final reply, which is no numbered step, goes with the last step."""
    steps = max(1, run.steps)
    if given.first > steps:
        raise Refusal(400, "invalid_arguments", f"from is {given.first}, but the run ends at step {steps}.")
    pieces = [piece for piece in run.pieces if given.first <= (piece.step or steps) <= (given.last or steps)]
    if patterns:
        run.task, run.earlier = redact(run.task, patterns), redact(run.earlier, patterns)
        for piece in pieces:
            piece.text = redact(piece.text, patterns)
    return pack(replace(run, pieces=pieces), max_chars)


def _plain(result: Struct) -> dict[str, Any]:
    return dict(to_builtins(result))


TOOLS = [
    Tool(
        "verifier_compare",
        "Has a judge model score two rival solutions to one problem from 0 to 1, and names the winner. "
        "Include real output, such as test results, in each candidate.",
        CompareArguments,
        _compare,
    ),
    Tool(
        "verifier_select",
        "Picks the best of several rival solutions to one problem, by a tournament before a judge model. "
        "Returns its index (from 0), the ranking and a score for each.",
        SelectArguments,
        _select,
    ),
    Tool(
        "verifier_track",
        "Scores how complete a task was after chosen steps of a run, from 0 (certainly not done) to 1 (verified done).",
        TrackArguments,
        _track,
    ),
    Tool(
        "verifier_current_session",
        "Has a judge model check the work done so far in this conversation against what the user asked. "
        "Needs no arguments. Returns a verdict, a score from 0 to 1, and reasons by criterion.",
        SessionArguments,
        _current_session,
    ),
]
