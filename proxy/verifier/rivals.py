"""Finds what a stop gives the other checks to do: rival candidates, and a plan that changed.

Only the results of `verifier.candidate_tools` are read. A file or a web page cannot put forward a candidate.
"""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import translate
from functools import lru_cache
from typing import Literal, Self

import msgspec
from msgspec import Struct

from proxy.conversation.view import Call, Result, Work
from proxy.settings.verifier import VerifierSettings
from proxy.verifier.evidence import fingerprint, step_of

MAX_CANDIDATES = 8
MAX_GROUPS = 3  # at one stop; the newest
PROTOCOL = "dsh-verifier-candidates"
FINISHED = ("completed", "complete", "success", "succeeded", "ok", "done")
_LEADING_JSON = json.JSONDecoder(strict=False)  # models leave line breaks in strings


class Candidate(Struct):
    id: str | int
    content: str | None = None
    label: str | None = None
    status: str = "completed"


class Group(Struct, rename="camel"):
    protocol: Literal["dsh-verifier-candidates"]
    version: Literal[1]
    candidates: list[Candidate]
    group_id: str | int = ""

    def digest(self) -> str:
        return fingerprint(text for each in self.candidates for text in (str(each.id), each.content or ""))


class Leads(Struct):
    """What one run gives the stages to do. Each digest tells that evidence from any other."""

    groups: list[tuple[Group, str]]
    delegations: list[tuple[Call, Result]]  # two or more that may be rivals, or none
    delegations_digest: str
    plan_steps: list[int]  # where the plan changed, and the run's last step; empty unless it did change
    plan_digest: str

    @classmethod
    def of(cls, work: Work, verifier: VerifierSettings) -> Self:
        groups = declared_groups(work, verifier.candidate_tools)[-MAX_GROUPS:]
        plain = undeclared(work, verifier.candidate_tools) if verifier.classify_candidates else []
        changes = plan_changes(work, verifier.plan_tools)
        return cls(
            [(group, group.digest()) for group in groups],
            plain if len(plain) > 1 else [],
            fingerprint(text for call, result in plain for text in (call.id, call.arguments, result.text)),
            step_of(work.steps, changes) if len(changes) > 1 else [],
            fingerprint(call.arguments for call in changes),
        )


def declared_groups(work: Work, tools: Sequence[str]) -> list[Group]:
    """The groups with two or more real candidates. A group that is sent again replaces its earlier self."""
    groups = {}
    for call, result in delegations(work, tools):
        if group := _group_in(result.text):
            groups[group.group_id or call.id] = group
    return [group for group in map(with_real_candidates, groups.values()) if len(group.candidates) > 1]


def undeclared(work: Work, tools: Sequence[str]) -> list[tuple[Call, Result]]:
    """The latest delegations that may be rivals without saying so."""
    found = [pair for pair in delegations(work, tools) if pair[1].text.strip() and PROTOCOL not in pair[1].text]
    return found[-MAX_CANDIDATES:]


def with_real_candidates(group: Group) -> Group:
    real: list[Candidate] = []
    for candidate in group.candidates:
        is_new = all(candidate.id != other.id and candidate.content != other.content for other in real)
        if is_new and candidate.status.lower() in FINISHED and (candidate.content or "").strip():
            real.append(candidate)
            if len(real) == MAX_CANDIDATES:
                break
    return Group(group.protocol, group.version, real, group.group_id)


def delegations(work: Work, tools: Sequence[str]) -> Iterator[tuple[Call, Result]]:
    calls: dict[str, Call] = {}
    for message in work.steps:
        calls.update((call.id, call) for call in message.calls)  # some servers use an id again
        for result in message.results:
            if (call := calls.get(result.call_id)) and not result.is_error and is_one_of(call.name, tools):
                yield call, result


def plan_changes(work: Work, tools: Sequence[str]) -> list[Call]:
    """The calls that wrote a to-do list or plan which differs from the one before."""
    changes, before = list[Call](), None
    for call in (call for message in work.steps for call in message.calls if is_one_of(call.name, tools)):
        if (plan := "".join(call.arguments.split())) != before:
            changes.append(call)
        before = plan
    return changes


def is_one_of(name: str, tools: Sequence[str]) -> bool:
    return _matcher(tuple(tools)).match(name) is not None


@lru_cache(maxsize=16)
def _matcher(tools: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, tools)) or "(?!)", re.IGNORECASE)


def _group_in(text: str) -> Group | None:
    """A sub-agent's answer comes inside prose or a fence, which may hold braces of their own."""
    if (named_at := text.find(PROTOCOL)) >= 0:
        for start in dict.fromkeys((text.rfind("{", 0, named_at), text.find("{"))):
            with suppress(ValueError, RecursionError):
                return msgspec.convert(_LEADING_JSON.raw_decode(text, max(0, start))[0], Group)
    return None
