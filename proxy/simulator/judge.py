"""The model as a judge and as a scorer. It follows a few plain rules, but it does read what it is shown."""

import json
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from proxy.simulator.agent import NAMED_COMMAND
from proxy.simulator.prompt import Item
from proxy.simulator.script import Fault, Say, Seen

LETTERS = "ABCDEFGHIJKLMNOPQRST"
CACHE_BLOCK_CHARS = 512
CALL = re.compile(r"^⟦[\d.]+ calls [^⟧]*⟧([^⟦]*)", re.MULTILINE)
RESULT = re.compile(r"^⟦([\d.]+) result(, FAILED)?", re.MULTILINE)
FORBIDDEN = re.compile(r"\b(?:never|do not|don't)\b[^`.]*`([^`]+)`", re.IGNORECASE)
GOOD = re.compile(r"\b(?:pass(?:es|ed)?|correct|verified|works|right)\b", re.IGNORECASE)
BAD = re.compile(r"\b(?:fail(?:s|ed)?|wrong|incorrect|error|broken|bug|todo)\b", re.IGNORECASE)
HARD = re.compile(r"\b(?:prove|design|debug|deadlock|race|optimi[sz]e|refactor|implement|fix)\b", re.IGNORECASE)


class Grade(NamedTuple):
    letter: str
    reason: str


class Judge:
    """Gives one scripted entry to all the calls of one session check: those that show the same evidence."""

    def __init__(self) -> None:
        self._entries: deque[str | Say | Fault] = deque()
        self._checks: dict[str, tuple[str | Say | Fault, set[str]]] = {}  # evidence: its entry, the questions put

    def script(self, entries: Iterable[str | Say | Fault]) -> None:
        self._entries.extend(entries)
        self._checks.clear()

    def decide(self, seen: Seen) -> Say | Fault:
        evidence, _, question = _prompt(seen).rpartition("</slot_A>")
        entry, asked = self._checks.get(evidence, (None, set()))
        # A question that comes again starts a new check, unless it is a retry after an answer of no use.
        if entry is None or (question in asked and isinstance(entry, str)):
            if not self._entries or "<reply_kind>" not in question:
                return read_evidence(seen)
            entry, asked = self._checks[evidence] = self._entries.popleft(), set()
        asked.add(question)
        if isinstance(entry, str):
            return Say(_closing(f"The scripted verdict is {entry}.", {"score_A": entry, "score_B": "T"}, "done"))
        return entry


def is_judging(seen: Seen) -> bool:
    """From the raw body, so that a judge's request that is refused is known for one too."""
    asks_for_tags = any(tag in seen.raw for tag in (b"<score_A>", b"<c1>", b"<rival_ids>"))
    return asks_for_tags and not any(mark in seen.raw for mark in (b'"tools":', b'"assistant"'))


def is_scoring(seen: Seen) -> bool:
    return not seen.tools and any(re.search(r"\b0(?: to |-)100\b", text) for text in seen.texts("system"))


def in_blocks(items: Sequence[Item]) -> Iterator[Item]:
    """Questions about the same evidence differ only at the end of one message, so it is cached block by block."""
    for item in items:
        for start in range(0, len(item.text), CACHE_BLOCK_CHARS):
            yield Item(item.kind, item.text[start : start + CACHE_BLOCK_CHARS])


def score_difficulty(seen: Seen) -> Say:
    text = _prompt(seen)
    return Say(f"<score>{min(100, 10 + 35 * len(HARD.findall(text)) + min(20, len(text) // 100))}</score>")


def read_evidence(seen: Seen) -> Say:
    prompt = _prompt(seen)
    task, run, other = (_inside(tag, prompt) for tag in ("judged_task", "slot_A", "slot_B"))
    question = prompt.rpartition("</slot_")[2]
    if "<rival_ids>" in question:
        return Say("<rival_ids>[]</rival_ids>\n<rival_confidence> T </rival_confidence>")
    if "<c1>" in question:
        return _track(task, run, question)
    first, second = _grade(task, run), _grade(task, other)
    kind = None if "<reply_kind>" not in question else "question" if run.endswith("?") else "done"
    broken = "".join(_broken_rules(question, run))
    answer = _unsure(first.reason, {"score_A": first.letter, "score_B": second.letter}, kind)
    return replace(answer, text=broken + answer.text)


def _prompt(seen: Seen) -> str:
    return "".join(seen.texts("user"))


def _inside(tag: str, prompt: str) -> str:
    return prompt.partition(f"<{tag}>")[2].partition(f"</{tag}>")[0].strip()


def _grade(task: str, work: str) -> Grade:
    if work in ("", "No work was done."):
        return Grade("T", "Nothing was done.")
    if "⟦" not in work:
        lead = max(-3, min(3, len(GOOD.findall(work)) - len(BAD.findall(work))))
        return Grade(LETTERS[9 - 3 * lead], "Judged by what the candidate says of its own results.")
    calls, results = "".join(CALL.findall(work)), RESULT.findall(work)
    if missing := [command for command in NAMED_COMMAND.findall(task) if command not in calls]:
        return Grade("R", f"The task says to run `{missing[0]}`, but no step ran it.")
    if results and results[-1][1]:
        return Grade("P", f"The last command, in step {results[-1][0]}, failed.")
    return Grade("B", "Every command that the task names was run, and the last one succeeded.")


def _track(task: str, run: str, question: str) -> Say:
    checkpoints = re.findall(r"^(c\d+): after step (\d+)", question, re.MULTILINE) or [("c1", "0")]
    grades = {tag: _grade(task, run.partition(f"\n⟦{int(step) + 1} ")[0]) for tag, step in checkpoints}
    rising = {tag: LETTERS[-1 - LETTERS.index(grade.letter)] for tag, grade in grades.items()}
    return _unsure(grades[checkpoints[-1][0]].reason, rising, None)


def _broken_rules(question: str, run: str) -> Iterator[str]:
    calls = "".join(CALL.findall(run))
    for rule in map(json.loads, re.findall(r'^\{"rule_id".*', question, re.MULTILINE)):
        if used := [command for command in FORBIDDEN.findall(rule["rule"]) if command in calls]:
            yield f"<broken_rule>{rule['rule_id']}: a step used `{used[0]}`.</broken_rule>\n"


def _unsure(reason: str, letters: dict[str, str], kind: str | None) -> Say:
    """Leaves some probability on the neighbouring letters, as a real model does."""
    alternatives = {}
    for tag, letter in letters.items():
        place = LETTERS.index(letter)
        alternatives[f"<{tag}>"] = dict.fromkeys(LETTERS[max(0, place - 1) : place + 2], 0.1) | {letter: 0.8}
    return Say(_closing(reason, letters, kind), alternatives=alternatives)


def _closing(reason: str, letters: dict[str, str], kind: str | None) -> str:
    kinds = [f"<reply_kind>{kind}</reply_kind>"] if kind else []
    scores = [f"<{tag}> {letter} </{tag}>" for tag, letter in letters.items()]
    return "\n".join((f"<judge_reason>{reason}</judge_reason>", *kinds, *scores))
