"""A run that is handed to us: the history of a request in any of the three protocols, or plain text."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from proxy.conversation.speech import Speech, listen
from proxy.conversation.task import work_in
from proxy.conversation.view import Message
from proxy.errors import Refusal
from proxy.protocols import WIRES
from proxy.verifier.evidence import Run, clean, read_run
from proxy.verifier.fitting import Piece

Items = Sequence[Mapping[str, Any]]
TASK_INSIDE = "The task is the one that the transcript in slot A states."


def read_transcript(transcript: Items | str, task: str | None, patterns: Sequence[str]) -> Run:
    if isinstance(transcript, str):
        if not transcript.strip():
            raise _invalid("is empty")
        return Run(clean(task or TASK_INSIDE, patterns), "", [Piece("transcript", clean(transcript, patterns), "last")])
    messages = _messages(transcript)
    work = work_in(messages)
    work.task = task or work.task
    if not _parts(messages):
        raise _invalid("holds no Chat Completions, Responses or Messages item")
    if not work.task and not work.images:
        raise _invalid("holds no request by a user. Pass it as `task`")
    if not work.steps:
        raise _invalid("holds no step by the agent after the user's last request")
    *steps, last = work.steps
    reply = last if last.role == "assistant" and not last.calls else None
    run = read_run(msgspec.structs.replace(work, steps=steps) if reply else work, reply, patterns)
    run.compacted = _is_compacted(messages)
    return run


def _messages(items: Items) -> list[Message]:
    """The protocol is the one that makes most of the items."""
    raw = [msgspec.Raw(msgspec.json.encode(item)) for item in items]
    messages = max(([wire.read(item) for item in raw] for wire in WIRES.values()), key=_parts)
    for place, (item, message) in enumerate(zip(items, messages, strict=True)):
        if message.role == "system" and item.get("role") not in ("system", "developer") and "type" not in item:
            role = f"the unknown role {str(item['role'])[:40]!r}" if "role" in item else "no role or type"
            raise _invalid(f"has an item ({place}) with {role}")
    return messages


def _parts(messages: Sequence[Message]) -> int:
    return sum(len(m.texts) + len(m.images) + 2 * (len(m.calls) + len(m.results)) for m in messages)


def _is_compacted(messages: Sequence[Message]) -> bool:
    latest_first = (listen(message)[0] for message in reversed(messages))
    return (
        next((speech for speech in latest_first if speech in (Speech.REQUEST, Speech.SUMMARY)), None) is Speech.SUMMARY
    )


def _invalid(fault: str) -> Refusal:
    return Refusal(400, "invalid_transcript", f"The transcript {fault}.")
