"""Scores labelled runs with the gate's own session check. Each result is stored at once, so a second start resumes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import msgspec
from msgspec import Struct

from proxy.errors import Refusal
from proxy.store.records import DAY
from proxy.verifier.accuracy import Accuracy, Scored, measure
from proxy.verifier.checks import check_session, session_queries
from proxy.verifier.evidence import Evidence, fingerprint, pack
from proxy.verifier.judge import Judge, JudgeFailed, together
from proxy.verifier.labelled import Labelled, read_labelled
from proxy.verifier.results import SessionCheck, Stats

RESUME_DAYS = 30
FAILURES_IN_A_ROW = 5  # then the judge is at fault, not a run


class Estimate(Struct):
    runs: int = 0
    resumed: int = 0  # scored by an earlier start
    calls: int = 0
    cost: float | None = 0.0  # USD, with prompt caching and answers of likely length; None: the price is unknown
    most_cost: float | None = 0.0  # with no caching and the longest answers, before retries


class Report(Struct):
    judge: str
    threshold: float
    runs: int
    unscored: int  # the judge failed on them; they are in no figure
    last_error: str
    accuracy: Accuracy
    stats: Stats  # of this start alone


@dataclass
class Evaluation:
    judge: Judge
    path: Path
    limit: int | None = None
    _failures: list[str] = field(default_factory=list)
    _failures_in_a_row: int = 0

    async def estimate(self) -> Estimate:
        """Reads the whole file, so that a bad line is found before anything is spent."""
        verifier, estimate = self.judge.settings.verifier, Estimate()
        for _, evidence in self._runs():
            estimate.runs += 1
            if await self.judge.bench.records.get(self._key(evidence)):
                estimate.resumed += 1
                continue
            queries = session_queries(evidence, verifier.criteria)
            estimate.calls += len(queries)
            estimate.cost = _plus(estimate.cost, self.judge.likely_price(queries))
            for query in queries:
                estimate.most_cost = _plus(estimate.most_cost, self.judge.price(query, verifier.max_tokens))
        if not estimate.runs:
            raise Refusal(400, "invalid_runs", f"{self.path} holds no runs.")
        return estimate

    async def run(self, advance: Callable[[], None]) -> Report:
        verifier, waiting = self.judge.settings.verifier, self._runs()
        scored: list[Scored] = []

        async def work() -> None:
            for labelled, evidence in waiting:
                if check := await self._check(evidence):
                    scored.append(Scored(str(labelled.task_name), bool(labelled.reward), check))
                advance()

        await together(work() for _ in range(verifier.concurrency))
        last_error = self._failures[-1] if self._failures else ""
        if not scored:
            raise JudgeFailed("judge_failed", f"No run could be scored. {last_error}")
        runs, accuracy = len(scored) + len(self._failures), measure(scored, verifier.threshold)
        model, stats = self.judge.client.model, self.judge.stats
        return Report(model, verifier.threshold, runs, len(self._failures), last_error, accuracy, stats)

    async def _check(self, evidence: Evidence) -> SessionCheck | None:
        records, key = self.judge.bench.records, self._key(evidence)
        if stored := await records.get(key):
            return msgspec.json.decode(stored, type=SessionCheck)
        try:
            check = await check_session(self.judge, evidence, self.judge.settings.verifier.criteria)
        except JudgeFailed as failure:
            self._note(failure)
            return None
        self._failures_in_a_row = 0
        check.criteria = {}  # the judge's reasons are text, which is not kept this long
        records.put(key, msgspec.json.encode(check), RESUME_DAYS * DAY)
        await records.flush()
        return check

    def _note(self, failure: JudgeFailed) -> None:
        self._failures.append(failure.message)
        self._failures_in_a_row += 1
        if self._failures_in_a_row >= max(FAILURES_IN_A_ROW, self.judge.settings.verifier.concurrency * 2):
            stopped = f"Stopped after {self._failures_in_a_row} failures in a row. The same command resumes."
            raise JudgeFailed(failure.code, f"{failure.message} {stopped}")

    def _runs(self) -> Iterator[tuple[Labelled, Evidence]]:
        verifier = self.judge.settings.verifier
        for number, labelled in enumerate(islice(read_labelled(self.path), self.limit), 1):
            try:
                run = labelled.run(verifier.redact_patterns)
            except Refusal as refusal:
                raise Refusal(400, "invalid_runs", f"{self.path}, run {number}: {refusal.message}") from None
            yield labelled, pack(run, verifier.max_chars)

    def _key(self, evidence: Evidence) -> str:
        """Another judge, effort, criterion or prompt gives another key."""
        digests = map(self.judge.digest, session_queries(evidence, self.judge.settings.verifier.criteria))
        return f"verifier:eval:{self.judge.caller_id}:{fingerprint(digests)}"


def _plus(total: float | None, more: float | None) -> float | None:
    return None if total is None or more is None else total + more
