"""The stages before the session check: select, compare and track. Each may find a reason to steer the agent on."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import msgspec

from proxy.conversation.redact import redact
from proxy.conversation.view import Call, Result, Work
from proxy.verifier import checks, feedback
from proxy.verifier.budget import TASK_SECONDS, Budget
from proxy.verifier.checks import Contest
from proxy.verifier.evidence import MAX_IMAGES, Evidence, clean, fingerprint, off_loop, pack_steps, texts_of
from proxy.verifier.fitting import Piece
from proxy.verifier.judge import Judge, Query
from proxy.verifier.prompts import fill, material, tagged
from proxy.verifier.results import Match
from proxy.verifier.reviews import Review, Tournament
from proxy.verifier.rivals import Candidate, Group, Leads, with_real_candidates

RIVAL_CONFIDENCE = 0.9
MAX_CHECKPOINTS = 8
NAME_CHARS = 120


@dataclass
class Stages:
    judge: Judge
    budget: Budget
    task_id: str
    work: Work
    evidence: Evidence
    review: Review
    findings: list[str] = field(default_factory=list)
    _judged: list[str] = field(default_factory=list)

    async def run(self) -> None:
        leads = await off_loop(texts_of(self.work), Leads.of, self.work, self.judge.settings.verifier)
        tracks = bool(leads.plan_steps) and await self._is_new(leads.plan_digest)
        groups = [group for group, digest in leads.groups if await self._is_new(digest)]
        if leads.delegations and await self._is_new(leads.delegations_digest):
            groups += await self._classify(leads.delegations)
        groups.sort(key=lambda group: len(group.candidates) == 2)
        for done, group in enumerate(groups):
            # The least tournament is one ring, with one call a bout.
            rings = [len(waiting.candidates) for waiting in groups[done:]]
            calls = await self.budget.calls_left(least=sum(rings) + tracks) - tracks
            await self._hold(group, calls * rings[0] // sum(rings))
        if tracks:
            await self._track(leads.plan_steps)

    def remember(self) -> None:
        """Called once the findings have been acted on, so that the same evidence is not judged again."""
        for key in self._judged:
            self.judge.bench.records.put(key, b"1", TASK_SECONDS, self.judge.session)

    async def _is_new(self, digest: str) -> bool:
        key = f"verifier:judged:{self.judge.caller_id}:{fingerprint((self.judge.session, self.task_id, digest))}"
        if key in self._judged or await self.judge.bench.records.get(key):
            return False
        self._judged.append(key)
        return True

    async def _hold(self, group: Group, calls: int) -> None:
        verifier = self.judge.settings.verifier
        contents = [candidate.content or "" for candidate in group.candidates]
        contest = await off_loop(contents, self._contest, contents)
        criteria: checks.Criteria = verifier.candidate_criteria
        if calls < len(contents) * len(criteria):
            criteria = checks.as_one(criteria)
        ids = [redact(str(candidate.id), verifier.redact_patterns)[:NAME_CHARS] for candidate in group.candidates]
        labels = [redact(c.label or "", verifier.redact_patterns)[:NAME_CHARS] for c in group.candidates]
        if len(contents) == 2:
            pair = await checks.compare(self.judge, contest, criteria, repeats=2)
            winner = {"A": 0, "B": 1}.get(pair.winner)
            match = Match(0, 1, pair.score_a, pair.score_b)
            held = Tournament(ids, labels, [pair.score_a, pair.score_b], winner, [match])
        else:
            chosen = await checks.select(self.judge, contest, criteria, max_bouts=calls // len(criteria))
            held = Tournament(ids, labels, chosen.scores, chosen.index, chosen.matches)
        self.review.tournaments.append(held)
        if held.winner is not None:
            self.findings.append(feedback.about_winner(held, held.winner))

    def _contest(self, contents: Sequence[str]) -> Contest:
        verifier = self.judge.settings.verifier
        candidates = [clean(content, verifier.redact_patterns) for content in contents]
        images = self.work.images[:MAX_IMAGES]
        return Contest(self.evidence.task, candidates, verifier.max_chars, images, self.evidence.earlier)

    async def _track(self, steps: Sequence[int]) -> None:
        """The last checkpoint is the end of the run, since work goes on after the last change of plan."""
        checkpoints = checks.spread(sorted(set(steps)), MAX_CHECKPOINTS)
        progress = self.review.progress = await checks.track(self.judge, self.evidence, checkpoints)
        threshold = self.judge.settings.verifier.progress_threshold
        if progress.scores[-1] < threshold:
            self.findings.append(feedback.about_progress(progress, threshold))

    async def _classify(self, delegations: Sequence[tuple[Call, Result]]) -> list[Group]:
        listing = await off_loop(texts_of(self.work), self._listing, delegations)
        query = Query(material(self.evidence.task, listing), fill("rivals"), ["rival_confidence"])
        reading = await self.judge.ask(query)
        answers = {call.id: result.text for call, result in delegations}
        cited = _cited(reading.notes)
        if reading.scores[0] < RIVAL_CONFIDENCE or not set(cited) <= answers.keys():
            return []
        candidates = [Candidate(call_id, answers[call_id]) for call_id in cited]
        group = with_real_candidates(Group("dsh-verifier-candidates", 1, candidates))
        digest = await off_loop(answers.values(), group.digest)
        return [group] if len(group.candidates) > 1 and await self._is_new(digest) else []

    def _listing(self, delegations: Sequence[tuple[Call, Result]]) -> str:
        verifier = self.judge.settings.verifier
        pieces = []
        for call, result in delegations:
            call_id = clean(" ".join(call.id[:NAME_CHARS].split()), ())
            pieces.append(Piece(f"call id {call_id}", clean(call.arguments, verifier.redact_patterns), "command"))
            pieces.append(Piece("its answer", clean(result.text, verifier.redact_patterns), "prose"))
        return pack_steps(pieces, (verifier.max_chars - len(self.evidence.task)) // 2)[0]


def _cited(notes: str) -> list[str]:
    try:
        return msgspec.json.decode(["[]", *tagged(notes, "rival_ids")][-1], type=list[str])
    except msgspec.DecodeError:
        return []
