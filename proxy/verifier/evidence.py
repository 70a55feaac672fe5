"""What the judge sees of a run: the whole task and every step, redacted first and then fitted to a budget.

Bulky output gives way first. Only when not even a line for each step fits are the oldest steps summed up in one.
"""

import asyncio
import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, chain
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from proxy.conversation.agents import exit_code, failed
from proxy.conversation.redact import redact
from proxy.conversation.view import Call, Message, Result, Work
from proxy.verifier.fitting import WHOLE, Claims, Kind, Piece, shares, shorten
from proxy.verifier.prompts import as_data

MAX_IMAGES = 8
LAST_CHECKS = 3  # results at the end of a run that are kept in full
LEAST_COMMAND = 60  # characters; with fewer, a step says nothing
LEAST_STEPS = 700  # characters for the notes, the last step and the final reply
SHORT_VALUE = 200
LONGEST_UNESCAPED = 2**22  # decoding more would hold up every thread, for text that is nearly all cut
NOTE_ROOM = 120  # for the lines that say what was left out
ON_LOOP_CHARS = 20_000  # less than this is packed sooner than a thread would start
TEXT_OVERHEAD = 200  # a text costs about as much as this many more characters
EXIT_FIELDS = ("returncode", "exit_code")  # the label says it already
_OBJECT = msgspec.json.Decoder(dict[str, Any])
T = TypeVar("T")


class Run(Struct):
    """A task and its steps, redacted but not yet cut."""

    task: str
    earlier: str
    pieces: list[Piece]
    images: Sequence[str] = ()
    images_left_out: int = 0
    compacted: bool = False  # the agent's own compaction removed some steps

    @property
    def steps(self) -> int:
        return max((piece.step for piece in self.pieces), default=0)

    @property
    def texts(self) -> Iterator[str]:
        return chain((self.task, self.earlier), (piece.text for piece in self.pieces))


class Evidence(Struct):
    """Ready to stand in a prompt. The three texts together are within the budget."""

    task: str
    earlier: str
    steps: str
    images: Sequence[str]
    omitted_chars: int
    compacted: bool


def clean(text: str, patterns: Sequence[str]) -> str:
    return as_data(redact(text, patterns))


def fingerprint(texts: Iterable[str]) -> str:
    whole = hashlib.sha256()
    for text in texts:
        whole.update(b"%d:" % len(text))
        whole.update(text.encode(errors="replace"))
    return whole.hexdigest()[:32]


async def off_loop(texts: Iterable[str | bytes], function: Callable[..., T], *arguments: Any) -> T:
    """In a thread, unless the `texts` that it works on are few and short. They are counted only that far."""
    if any(size >= ON_LOOP_CHARS for size in accumulate(len(text) + TEXT_OVERHEAD for text in texts)):
        return await asyncio.to_thread(function, *arguments)
    return function(*arguments)


def texts_of(work: Work, *replies: Message) -> Iterator[str]:
    yield from (work.task, *work.earlier)
    for message in chain(work.steps, replies):
        yield from message.texts
        yield from (call.arguments for call in message.calls)
        yield from (result.text for result in message.results)


def read_run(work: Work, reply: Message | None = None, patterns: Sequence[str] = ()) -> Run:
    pieces = [*_step_pieces(work.steps), *(reply_pieces(reply) if reply else ())]
    for piece in pieces:
        piece.text = clean(piece.text, patterns)
    attached = list(dict.fromkeys(work.images))
    seen = [image for image in dict.fromkeys(i for step in work.steps for i in step.images) if image not in attached]
    images = attached[:MAX_IMAGES] + seen[max(0, len(seen) + len(attached) - MAX_IMAGES) :]
    earlier = clean("\n\n".join(work.earlier), patterns)
    return Run(clean(work.task, patterns), earlier, pieces, images, len(attached) + len(seen) - len(images))


def reply_pieces(reply: Message) -> Iterator[Piece]:
    if reply.text or not reply.calls:
        yield Piece("final reply", reply.text, "last")
    for call in reply.calls:
        yield Piece(f"final call {_name(call)}", _unescaped(call.arguments), "last")


def pack(run: Run, max_chars: int) -> Evidence:
    spare = max_chars - 2 * NOTE_ROOM - sum(_overhead(piece) + len(piece.text) for piece in run.pieces)
    # The task yields only where it would leave the steps almost nothing.
    task, task_cut = shorten(run.task, max(max_chars - max(LEAST_STEPS, max_chars // 8), spare))
    # After compaction, the summary among the earlier requests is all that is left of the first steps.
    share = (max_chars - len(task)) // (3 if run.compacted else 10)
    earlier, earlier_cut = shorten(run.earlier, max(share, spare - len(task)), 0.3)
    notes = ["⟦earlier steps were lost when the agent compacted its history⟧\n"] if run.compacted else []
    notes += [f"⟦{run.images_left_out} images were left out⟧\n"] if run.images_left_out else []
    steps, steps_cut = pack_steps(run.pieces, max_chars - sum(map(len, (task, earlier, *notes))))
    omitted = task_cut + earlier_cut + steps_cut
    return Evidence(task, earlier, "".join((*notes, steps)), run.images, omitted, run.compacted)


def pack_steps(all_pieces: Sequence[Piece], budget: int) -> tuple[str, int]:
    budget -= NOTE_ROOM
    first = _first_that_fits(all_pieces, budget)
    dropped, pieces = all_pieces[:first], _with_last_checks(all_pieces[first:])
    lines = [_summary(dropped)] if dropped else []
    omitted = sum(len(piece.text) for piece in dropped)
    room = budget - sum(map(_overhead, pieces))
    for piece, share in zip(pieces, shares(pieces, room, _claims(budget)), strict=True):
        text, cut = shorten(piece.text, share, 0.75 if piece.kind in ("command", "prose") else 0.35)
        lines.append(f"⟦{piece.label}⟧ {text}")
        omitted += cut
    if omitted:
        lines.append(f"⟦{omitted} characters were cut for length⟧")
    return "\n".join(lines), omitted


def _claims(budget: int) -> Claims:
    return (
        {"command": LEAST_COMMAND, "last": LEAST_COMMAND},
        {"command": 160, "error": 160, "last": budget // 40},
        {"last": budget // 6},
        {"error": 500, "output": 120, "prose": 80},
        {"command": 1500, "error": 1500},
        {"output": 400, "prose": 200},
        {"last": budget // 3},
        {"command": WHOLE, "error": WHOLE, "last": WHOLE},
        {"output": WHOLE, "prose": WHOLE},
    )


def _overhead(piece: Piece) -> int:
    return len(piece.label) + len("⟦⟧ \n")


def _first_that_fits(pieces: Sequence[Piece], budget: int) -> int:
    """Where the steps must begin for each to have a line. If some must go, the rest get room to say more."""
    needs = [_overhead(p) + (min(len(p.text), LEAST_COMMAND) if p.kind in ("command", "last") else 0) for p in pieces]
    needed, first = sum(needs), 0
    if needed > budget:
        while needed > budget * 0.6 and first < len(pieces):
            needed -= needs[first]
            first += 1
    return first


def _with_last_checks(pieces: Sequence[Piece]) -> list[Piece]:
    results = [piece.step for piece in pieces if piece.kind in ("output", "error")]
    closing = set(results[-LAST_CHECKS:])
    return [Piece(p.label, p.text, "last", p.step) if p.step in closing and p.kind != "prose" else p for p in pieces]


def _summary(dropped: Sequence[Piece]) -> str:
    calls, failures = (sum(piece.kind == kind for piece in dropped) for kind in ("command", "error"))
    return f"⟦steps up to {max(piece.step for piece in dropped)} were left out: {calls} calls, {failures} failed⟧"


def step_of(messages: Sequence[Message], calls: Sequence[Call]) -> list[int]:
    """The step in which each of `calls` was made, and then the last step."""
    steps, step = dict[int, int](), 0
    for step, message in _numbered(messages):
        steps.update((id(call), step) for call in message.calls)
    return [*(steps[id(call)] for call in calls), step]


def _numbered(messages: Sequence[Message]) -> Iterator[tuple[int, Message]]:
    """A step is one reply of the agent, which Responses splits into several items, with its results."""
    step, before = 0, ""
    for message in messages:
        if message.role != "system":
            step += message.role == "assistant" and before != "assistant"
            before = message.role
            yield step, message


def _step_pieces(messages: Sequence[Message]) -> Iterator[Piece]:
    """Calls made together are told apart as 3, 3.2, 3.3."""
    numbers, calls = dict[str, str](), Counter[int]()
    for step, message in _numbered(messages):
        for result in message.results:
            yield _result_piece(result, numbers.get(result.call_id, str(step)), step)
        if message.text.strip():
            yield Piece(f"{step} {'says' if message.role == 'assistant' else 'is told'}", message.text, "prose", step)
        for call in message.calls:
            calls[step] += 1
            numbers[call.id] = f"{step}.{calls[step]}" if calls[step] > 1 else str(step)
            yield Piece(f"{numbers[call.id]} calls {_name(call)}", _unescaped(call.arguments), "command", step)


def _result_piece(result: Result, number: str, step: int) -> Piece:
    code = exit_code(result)
    kind: Kind = "error" if failed(result) else "output"
    label = f"{number} result{', FAILED' if kind == 'error' else ''}{'' if code is None else f', exit {code}'}"
    # Some agents wrap a command's output in JSON.
    return Piece(label, result.text if code is None else _unescaped(result.text, EXIT_FIELDS), kind, step)


def _name(call: Call) -> str:
    return re.sub(r"[^\w.-]", "_", call.name[:64])


def _unescaped(text: str, without: Sequence[str] = ()) -> str:
    """A JSON object without JSON's escapes, and short values first, so that a path outlasts the file's content."""
    if len(text) > LONGEST_UNESCAPED:
        return text
    try:
        fields = _OBJECT.decode(text)
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        return text
    values = [(key, v if isinstance(v, str) else msgspec.json.encode(v).decode()) for key, v in fields.items()]
    values.sort(key=lambda field: len(field[1]) > SHORT_VALUE)
    return " ".join(f'{key}="{value}"' for key, value in values if key not in without)
