"""Finds what a stop gives the other checks to do: rival candidates, and a plan that changed.

Only the results of `verifier.candidate_tools` are read. A file or a web page cannot put forward a candidate.
"""

import hashlib
import re
from collections.abc import Iterator, Sequence
from fnmatch import translate
from functools import lru_cache
from typing import Literal

import msgspec
from msgspec import Struct

from proxy.conversation.view import Call, Result, Work

MAX_CANDIDATES = 8
PROTOCOL = "dsh-verifier-candidates"
FINISHED = ("completed", "complete", "success", "succeeded", "ok", "done")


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
    changes: list[Call] = []
    for call in (call for message in work.steps for call in message.calls if is_one_of(call.name, tools)):
        if not changes or "".join(call.arguments.split()) != "".join(changes[-1].arguments.split()):
            changes.append(call)
    return changes


def fingerprint(*evidence: object) -> str:
    return hashlib.sha256(repr(evidence).encode()).hexdigest()[:32]


def is_one_of(name: str, tools: Sequence[str]) -> bool:
    return _matcher(tuple(tools)).match(name) is not None


@lru_cache(maxsize=16)
def _matcher(tools: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, tools)) or "(?!)", re.IGNORECASE)


def _group_in(text: str) -> Group | None:
    """Agents wrap a sub-agent's answer in a line or a fence of their own."""
    if PROTOCOL not in text:
        return None
    try:
        return msgspec.json.decode(text[text.find("{") : text.rfind("}") + 1], type=Group)
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        return None
