"""What the four checks return: the tools' JSON, the Python API's types and the console's details."""

from typing import Literal

from msgspec import Struct, field

ReplyKind = Literal["done", "question", "blocker", "waiting"]
Outcome = Literal["accepted", "rejected", "unverified", "skipped"]
TIE = 1e-6  # scores closer than this are equal
TASTE = "team rules"  # the criterion that can only reject


class Tokens(Struct):
    input: int = 0  # includes the cached and written ones
    cached: int = 0
    cache_write: int = 0
    output: int = 0  # includes reasoning
    reasoning: int = 0


class Stats(Struct):
    calls: int = 0  # sent to the judge, retries included
    retries: int = 0
    cache_hits: int = 0  # answered from the score cache, or by an equal call in flight
    tokens: Tokens = field(default_factory=Tokens)
    cost: float | None = 0.0  # USD; None: the judge's price is unknown
    scores_from_logprobs: int = 0
    scores_from_letters: int = 0
    omitted_chars: int = 0  # cut to fit `verifier.max_chars`


class CriterionScores(Struct):
    score_a: float
    score_b: float
    reason: str


class Comparison(Struct):
    score_a: float
    score_b: float
    winner: Literal["A", "B", "tie"]
    criteria: dict[str, CriterionScores]
    stats: Stats


class Match(Struct):
    """Candidate `a` in slot A against `b` in slot B, with each score the mean of the criteria."""

    a: int
    b: int
    score_a: float
    score_b: float


class Selection(Struct):
    index: int
    ranking: list[int]  # indices, best first
    scores: list[float]  # in the candidates' order
    strategy: str
    matches: list[Match]
    stats: Stats


class Progress(Struct):
    scores: list[float]  # one a checkpoint: 0 is certainly not done, 1 verified done
    checkpoints: list[int]
    reason: str
    stats: Stats


class CriterionCheck(Struct):
    score: float
    baseline: float
    reason: str


class Violation(Struct):
    rule_id: str
    reason: str


class SessionCheck(Struct):
    verdict: Outcome
    score: float
    baseline: float
    threshold: float
    reply_kind: ReplyKind
    criteria: dict[str, CriterionCheck]
    violations: list[Violation]
    stats: Stats
    session: str = ""

    @property
    def breaks_rules(self) -> bool:
        """Also when the judge finds them more likely broken than kept, and names none that exists."""
        return bool(self.violations) or (TASTE in self.criteria and self.criteria[TASTE].score < 0.5)

    def verdict_at(self, threshold: float) -> Outcome:
        if self.reply_kind != "done":
            return "skipped"
        is_enough = self.score >= threshold - TIE and self.score > self.baseline + TIE
        return "accepted" if is_enough and not self.breaks_rules else "rejected"
