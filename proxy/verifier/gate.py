"""The verdict on a stop: select, compare, track, and then the session check.

Only the session check accepts. Whatever goes wrong at any stage, the verdict is `unverified` and says why.
"""

import asyncio
from collections.abc import Callable, Sequence

import structlog
from msgspec import Struct

from proxy.conversation.asking import ModelClient
from proxy.conversation.redact import redact
from proxy.conversation.view import Message, Work
from proxy.errors import Refusal
from proxy.settings import Settings
from proxy.settings.verifier import VerifierSettings
from proxy.store.quotas import Quotas
from proxy.store.records import Records
from proxy.verifier import checks, feedback
from proxy.verifier.budget import Budget
from proxy.verifier.checks import Contest
from proxy.verifier.evidence import Evidence, clean, off_loop, pack, read_run, reply_pieces, texts_of
from proxy.verifier.judge import Bench, Judge
from proxy.verifier.results import Outcome, SessionCheck
from proxy.verifier.reviews import Review, Tournament, keep_best_of, keep_review
from proxy.verifier.rivals import Leads
from proxy.verifier.saved import SavedRuns
from proxy.verifier.stages import Stages

DRAFT_CHARS = 20_000
WHY_UNVERIFIED = {
    "judge_failed": "the judge failed",
    "judge_timed_out": "the judge timed out",
    "judge_unreadable": "the judge's verdict was unreadable",
    "judge_takes_no_images": "the judge cannot take images",
    "judge_budget_spent": "the judge's budget is spent",
    "budget_exceeded": "the key's budget does not cover the judge",
    "budget_reserved": "the key's budget does not cover the judge",
    "price_unknown": "the key has a budget, and the judge has no known price",
    "store_unavailable": "the database is unavailable",
}
WHY_SKIPPED = {
    "question": "the agent asked a question",
    "blocker": "the agent reported a blocker",
    "waiting": "the agent waits for background work",
}
log = structlog.get_logger()


class Stop(Struct, kw_only=True):
    caller_id: str
    session: str
    task_id: str
    request_id: str
    attempt: int
    work: Work
    reply: Message
    rules: Sequence[tuple[str, str]] = ()  # (rule_id, its text)
    compacted: bool = False
    can_steer: bool = True  # False: no round is left, so only the session check is worth its cost


class Verdict(Struct, kw_only=True):
    status: Outcome
    score: float | None
    why: str  # a fixed phrase, never a model's words
    feedback: str = ""  # set when the agent should be sent back
    violations: Sequence[tuple[str, str]] = ()  # (rule_id, reason)


class Verifier:
    def __init__(self, records: Records, quotas: Quotas, settings: Callable[[], Settings]) -> None:
        self._records = records
        self._quotas = quotas
        self._settings = settings
        self._bench = Bench(records, settings)
        self.saved = SavedRuns(records)

    def judge(self, client: ModelClient, caller_id: str, session: str = "") -> Judge:
        return Judge(self._bench, client, self._settings(), caller_id, session)

    def must_check(self, work: Work) -> bool:
        """Rival candidates or a changed plan make a stop worth checking, however few its calls."""
        leads = Leads.of(work, self._settings().verifier)
        return bool(leads.groups or leads.delegations or leads.plan_steps)

    async def review(self, stop: Stop, judge: ModelClient) -> Verdict:
        """Raises nothing but cancellation."""
        asked, budget = self._on_budget(stop, judge)
        review = Review(caller_id=stop.caller_id, session=stop.session, judge=judge.model, stats=asked.stats)
        try:
            async with asyncio.timeout(asked.settings.verifier.review_seconds):
                verdict = await _decide(stop, asked, budget, review)
        except Exception as error:  # the gate fails closed, and the agent's reply must outlive any fault here
            why, review.error = _explained(error)
            verdict = Verdict(status="unverified", score=None, why=why)
        review.status, review.why, review.feedback = verdict.status, verdict.why, verdict.feedback
        if asked.settings.console.keep_text:
            review.draft = await off_loop(texts_of(Work(""), stop.reply), _draft, stop.reply, asked.settings.verifier)
        keep_review(self._records, stop.request_id, stop.attempt, review, asked.settings.retention.text_days)
        return verdict

    async def pick(self, stop: Stop, replies: Sequence[Message], judge: ModelClient) -> int:
        """The best of several replies to one request, or the first if they cannot be judged."""
        asked, budget = self._on_budget(stop, judge)
        verifier = asked.settings.verifier
        try:
            async with asyncio.timeout(verifier.review_seconds):
                texts = texts_of(stop.work, *replies)
                evidence, contest = await off_loop(texts, _reply_contest, stop.work, replies, verifier)
                _keep_back_final_check(stop, asked, budget, evidence)
                calls = await budget.calls_left(least=len(replies))
                chosen = await checks.select(asked, contest, checks.as_one(verifier.criteria), max_bouts=calls)
        except Exception as error:  # any sample is a valid reply, and the review still follows
            _explained(error)
            return 0
        ids = [str(number) for number in range(1, len(replies) + 1)]
        held = Tournament(ids, [f"sample {number}" for number in ids], chosen.scores, chosen.index, chosen.matches)
        days = asked.settings.retention.text_days
        keep_best_of(self._records, stop.request_id, stop.attempt, stop.session, held, days)
        return chosen.index

    async def save_evidence(self, caller_id: str, session: str, work: Work, *, compacted: bool = False) -> None:
        """Stored on return, so that the tool call finds it on any replica. Raises StoreUnavailable."""
        run = await off_loop(texts_of(work), read_run, work, None, self._settings().verifier.redact_patterns)
        run.compacted = compacted
        await self.saved.save(caller_id, session, run)

    def _on_budget(self, stop: Stop, client: ModelClient) -> tuple[Judge, Budget]:
        judge = self.judge(client, stop.caller_id, stop.session)
        judge.budget = Budget(self._quotas, judge.settings.verifier, f"{stop.caller_id}:{stop.session}", stop.task_id)
        return judge, judge.budget


async def _decide(stop: Stop, judge: Judge, budget: Budget, review: Review) -> Verdict:
    verifier = judge.settings.verifier
    evidence = await off_loop(texts_of(stop.work, stop.reply), _evidence, stop, verifier)
    stages = Stages(judge, budget, stop.task_id, stop.work, evidence, review)
    if stop.can_steer:
        _keep_back_final_check(stop, judge, budget, evidence)
        await stages.run()
        budget.keep_back(0, 0)
    check = review.check = await checks.check_session(judge, evidence, verifier.criteria, stop.rules)
    if check.verdict == "skipped":
        return Verdict(status="skipped", score=None, why=WHY_SKIPPED[check.reply_kind])
    stages.remember()
    if check.verdict == "rejected" or stages.findings:
        return _rejection(check, stages.findings, stop.rules)
    if check.verdict == "unverified":
        return Verdict(status="unverified", score=check.score, why="evidence was lost to compaction")
    return Verdict(status="accepted", score=check.score, why="the judge accepted the work")


def _evidence(stop: Stop, verifier: VerifierSettings) -> Evidence:
    run = read_run(stop.work, stop.reply, verifier.redact_patterns)
    run.compacted = stop.compacted
    return pack(run, verifier.max_chars)


def _draft(reply: Message, verifier: VerifierSettings) -> str:
    return redact("\n".join(piece.text for piece in reply_pieces(reply)), verifier.redact_patterns)[:DRAFT_CHARS]


def _rejection(check: SessionCheck, findings: list[str], rules: checks.Rules) -> Verdict:
    """All findings go back in one round."""
    if check.verdict == "rejected":
        findings = [*findings, feedback.about_session(check, dict(rules))]
        why = "a team rule is broken" if check.violations else "the judge found the work incomplete"
    else:
        why = "a chosen candidate or the plan is still to be carried out"
    violations = [(broken.rule_id, broken.reason) for broken in check.violations]
    text = feedback.feedback(findings)
    return Verdict(status="rejected", score=check.score, why=why, feedback=text, violations=violations)


def _keep_back_final_check(stop: Stop, judge: Judge, budget: Budget, evidence: Evidence) -> None:
    """Calls for the check at this stop and at those that its feedback may lead to, and money for this one."""
    verifier = judge.settings.verifier
    queries = checks.session_queries(evidence, verifier.criteria, stop.rules)
    later_stops = min(2, max(0, verifier.max_rounds - stop.attempt)) if stop.can_steer else 0
    budget.keep_back(len(queries), judge.likely_price(queries) or 0, spare_calls=len(queries) * later_stops)


def _reply_contest(work: Work, replies: Sequence[Message], verifier: VerifierSettings) -> tuple[Evidence, Contest]:
    """The run goes with the task, ahead of the slots, so that all matches share its prompt cache."""
    evidence = pack(read_run(work, None, verifier.redact_patterns), verifier.max_chars * 2 // 3)
    problem = f"{evidence.task}\n\n⟦the run so far; each slot holds one way to go on⟧\n{evidence.steps}"
    texts = [
        "\n".join(f"⟦{piece.label}⟧ {clean(piece.text, verifier.redact_patterns)}" for piece in reply_pieces(reply))
        for reply in replies
    ]
    return evidence, Contest(problem, texts, verifier.max_chars, evidence.images, evidence.earlier)


def _explained(error: Exception) -> tuple[str, str]:
    """The verdict's phrase and the console's detail. The log gets neither a prompt nor a provider's words."""
    if isinstance(error, Refusal):
        why, detail = WHY_UNVERIFIED.get(error.code, "the judge call was refused"), error.message
    elif isinstance(error, TimeoutError):
        why, detail = WHY_UNVERIFIED["judge_timed_out"], "The review took longer than verifier.review_seconds."
    else:
        why, detail = "the check failed", type(error).__name__
    log.warning("judge_gave_no_verdict", why=why, error=type(error).__name__)
    return why, detail
