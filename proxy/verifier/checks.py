"""The four checks. Their text is already redacted and fitted, so the tools and the gate share them as they are."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import get_args

from proxy.settings.verifier import Strategy
from proxy.verifier.evidence import Evidence, clean
from proxy.verifier.fitting import shorten
from proxy.verifier.judge import Judge, Query, Reading, together
from proxy.verifier.prompts import as_data, fill, material, tagged
from proxy.verifier.results import (
    TASTE,
    TIE,
    Comparison,
    CriterionCheck,
    CriterionScores,
    Match,
    Progress,
    ReplyKind,
    Selection,
    SessionCheck,
    Violation,
)
from proxy.verifier.tournament import (
    Bout,
    Scores,
    adaptive_bouts,
    adaptive_tournament,
    match_bouts,
    pivot_tournament,
    ranking,
)

Criteria = Mapping[str, str]
Rules = Sequence[tuple[str, str]]
SLOT_TAGS = ("score_A", "score_B")
BASELINE = "No work was done."
REASON_CHARS = 600


class Contest:
    """A problem and its candidates, each cut so that any two fit in one prompt with the problem."""

    def __init__(
        self, problem: str, candidates: Sequence[str], max_chars: int, images: Sequence[str] = (), earlier: str = ""
    ) -> None:
        max_chars -= len(earlier)
        longest_two = sum(sorted(map(len, candidates))[-2:])
        self.problem, self.omitted_chars = shorten(problem, max(max_chars * 3 // 4, max_chars - longest_two))
        room = max_chars - len(self.problem)
        second_longest = longest_two - max(map(len, candidates))
        fitted = [shorten(candidate, max(room // 2, room - second_longest)) for candidate in candidates]
        self.candidates = [text for text, _ in fitted]
        self.omitted_chars += sum(cut for _, cut in fitted)
        self.images = images
        self.earlier = earlier

    @classmethod
    def of_raw(cls, judge: Judge, problem: str, candidates: Sequence[str], images: Sequence[str]) -> "Contest":
        verifier = judge.settings.verifier
        problem, *candidates = (clean(text, verifier.redact_patterns) for text in (problem, *candidates))
        return cls(problem, candidates, verifier.max_chars, images)

    async def play(self, judge: Judge, criteria: Criteria, bout: Bout) -> list[Reading]:
        shown = material(self.problem, self.candidates[bout.a], self.candidates[bout.b], earlier=self.earlier)
        endings = [fill("compare", criterion=_criterion(*item)) for item in criteria.items()]
        return await judge.ask_warm([Query(shown, ending, SLOT_TAGS, self.images, bout.sample) for ending in endings])


async def compare(judge: Judge, contest: Contest, criteria: Criteria, repeats: int) -> Comparison:
    bouts = match_bouts(0, 1, repeats)
    played = await together(contest.play(judge, criteria, bout) for bout in bouts)
    by_criterion = {}
    for name, readings in zip(criteria, zip(*played, strict=True), strict=True):
        looks = list(zip(bouts, readings, strict=True))
        score_a = fmean(reading.scores[bout.a] for bout, reading in looks)
        score_b = fmean(reading.scores[bout.b] for bout, reading in looks)
        by_criterion[name] = CriterionScores(score_a, score_b, _reason(readings[0]))
    score_a = fmean(scores.score_a for scores in by_criterion.values())
    score_b = fmean(scores.score_b for scores in by_criterion.values())
    judge.stats.omitted_chars += contest.omitted_chars
    if abs(score_a - score_b) < TIE:
        return Comparison(score_a, score_b, "tie", by_criterion, judge.stats)
    return Comparison(score_a, score_b, "A" if score_a > score_b else "B", by_criterion, judge.stats)


async def select(
    judge: Judge,
    contest: Contest,
    criteria: Criteria,
    *,
    strategy: Strategy = "adaptive",
    pivots: int = 2,
    repeats: int = 2,
    seed: int = 0,
    max_bouts: int | None = None,
) -> Selection:
    """Equal candidates play as one. `max_bouts` shrinks the adaptive tournament."""
    matches: list[Match] = []
    first_with = {text: index for index, text in reversed(list(enumerate(contest.candidates)))}
    players = sorted(first_with.values())

    async def play(bouts: Sequence[Bout]) -> list[Scores]:
        bouts = [Bout(players[a], players[b], sample) for a, b, sample in bouts]
        played = await together(contest.play(judge, criteria, bout) for bout in bouts)
        scores = [(fmean(r.scores[0] for r in bout), fmean(r.scores[1] for r in bout)) for bout in played]
        matches.extend(Match(bout.a, bout.b, *pair) for bout, pair in zip(bouts, scores, strict=True))
        return scores

    if strategy == "pivot":
        wins = await pivot_tournament(len(players), play, pivots=pivots, repeats=repeats, seed=seed)
    else:
        bouts = adaptive_bouts(len(players), pivots, repeats)
        wins = await adaptive_tournament(len(players), play, bouts=min(bouts, max_bouts or bouts), seed=seed)
    scores = [wins[players.index(first_with[text])] for text in contest.candidates]
    judge.stats.omitted_chars += contest.omitted_chars
    return Selection(ranking(scores)[0], ranking(scores), scores, strategy, matches, judge.stats)


async def track(judge: Judge, evidence: Evidence, checkpoints: Sequence[int], repeats: int = 1) -> Progress:
    tags = [f"c{number}" for number in range(1, len(checkpoints) + 1)]
    ending = fill(
        "track",
        checkpoints="\n".join(f"{tag}: after step {step}" for tag, step in zip(tags, checkpoints, strict=True)),
        tags="\n".join(f"<{tag}> X </{tag}>" for tag in tags),
    )
    shown = material(evidence.task, evidence.steps, earlier=evidence.earlier)
    readings = await judge.ask_warm([Query(shown, ending, tags, evidence.images, n) for n in range(repeats)])
    scores = [1 - fmean(marks) for marks in zip(*(reading.scores for reading in readings), strict=True)]
    judge.stats.omitted_chars += evidence.omitted_chars
    return Progress(scores, list(checkpoints), _reason(readings[0]), judge.stats)


def session_queries(evidence: Evidence, criteria: Criteria, rules: Rules = ()) -> list[Query]:
    texts = [_criterion(*item) for item in criteria.items()]
    if rules:
        lines = (json.dumps({"rule_id": rule_id, "rule": text}, ensure_ascii=False) for rule_id, text in rules)
        texts.append(fill("rules", rules=as_data("\n".join(lines))))
    shown = material(evidence.task, evidence.steps, BASELINE, earlier=evidence.earlier)
    return [Query(shown, fill("session", criterion=text), SLOT_TAGS, evidence.images) for text in texts]


async def check_session(judge: Judge, evidence: Evidence, criteria: Criteria, rules: Rules = ()) -> SessionCheck:
    """The rules can only reject: their score stays out of the mean, so keeping them makes up for nothing."""
    readings = await judge.ask_warm(session_queries(evidence, criteria, rules))
    named = zip([*criteria, TASTE], readings, strict=False)
    by_criterion = {name: CriterionCheck(r.scores[0], r.scores[1], _reason(r)) for name, r in named}
    scored = readings[: len(criteria)]
    score, baseline = (fmean(reading.scores[slot] for reading in scored) for slot in (0, 1))
    violations = _violations(readings[-1], rules)
    threshold, kind = judge.settings.verifier.threshold, _reply_kind(scored)
    judge.stats.omitted_chars += evidence.omitted_chars
    check = SessionCheck("rejected", score, baseline, threshold, kind, by_criterion, violations, judge.stats)
    check.verdict = check.verdict_at(threshold)
    if check.verdict == "accepted" and evidence.compacted:
        check.verdict = "unverified"
    return check


def as_one(criteria: Criteria) -> Criteria:
    """All criteria in one question, for a third of the calls."""
    return {"all of these": "\n" + "\n".join(f"- {name}: {text}" for name, text in criteria.items())}


def spread(steps: Sequence[int], most: int) -> list[int]:
    """At most `most` of `steps`, evenly spaced, the last among them."""
    count = min(most, len(steps))
    return [steps[len(steps) * (place + 1) // count - 1] for place in range(count)]


def _criterion(name: str, text: str) -> str:
    return as_data(text if name == text else f"{name}: {text}")


def _reason(reading: Reading) -> str:
    stated = tagged(reading.notes, "judge_reason")
    return " ".join((stated[-1] if stated else reading.notes[-REASON_CHARS:]).split())[:REASON_CHARS]


def _reply_kind(readings: Sequence[Reading]) -> ReplyKind:
    """A stop goes unjudged only if most answers say so, in the line just before their scores."""
    votes = Counter[ReplyKind](
        kind
        for reading in readings
        for kind in get_args(ReplyKind)[1:]
        if "".join(reading.notes.lower().split()).rstrip("*`").endswith(f"<reply_kind>{kind}</reply_kind>")
    )
    return votes.most_common(1)[0][0] if votes.total() > len(readings) / 2 else "done"


def _violations(reading: Reading, rules: Rules) -> list[Violation]:
    """Only rules that exist. Ids may hold colons, so the longest that fits is meant."""
    known = sorted((rule_id for rule_id, _ in rules), key=len, reverse=True)
    found = {}
    for line in tagged(reading.notes, "broken_rule"):
        line = line.lstrip("\"'`*")
        for rule_id in known:
            rest = line.removeprefix(rule_id).lstrip("\"'`*")
            if line.startswith(rule_id) and rest[:1] in ("", ":", " "):
                found[rule_id] = " ".join(rest.lstrip(":").split())[:REASON_CHARS]
                break
    return [Violation(*item) for item in found.items()]
