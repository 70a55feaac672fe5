"""`effortgate verify`: the verifier's tools, and the evaluation of a judge."""

import os
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from cyclopts import App, Parameter

from proxy.api import Stats
from proxy.cli.toolcall import HERE, Target, with_client
from proxy.errors import Refusal

verify = App(
    name="verify",
    help="Compare, select, track and check work with the judge.",
    default_parameter=Parameter(negative=()),
)
verify.command("proxy.cli.verify_eval:evaluate", name="eval", help="Measure the judge on runs whose outcome is known.")

Criteria = Annotated[
    list[str] | None, Parameter(name="--criterion", help="What to judge by, in place of the defaults. Repeatable.")
]
Images = Annotated[list[Path] | None, Parameter(name="--image", help="An image file for the judge. Repeatable.")]
Json = Annotated[bool, Parameter(help="Print JSON.")]
Problem = Annotated[str, Parameter(help="The task. Any text can be @FILE, or @- for stdin.")]
Repeats = Annotated[int, Parameter(help="How often the judge looks.")]
_JSON_OPENING = re.compile(r"[\s\[]*\{")


@verify.command
def compare(
    problem: Problem,
    candidate_a: str,
    candidate_b: str,
    *,
    criteria: Criteria = None,
    repeats: Repeats = 2,
    images: Images = None,
    json: Json = False,
    target: Target = HERE,
) -> None:
    """Score two solutions to one problem.

    Args:
        candidate_a: One solution, or @FILE.
        candidate_b: The other, or @FILE.
    """
    task, a, b = _texts([problem, candidate_a, candidate_b])
    result = with_client(
        target, lambda client: client.compare(task, a, b, criteria=criteria, repeats=repeats, images=images or ())
    )
    rows = [(name, f"{scores.score_a:.2f}", f"{scores.score_b:.2f}") for name, scores in result.criteria.items()]
    headline = f"Winner: {result.winner} (A {result.score_a:.2f}, B {result.score_b:.2f})"
    _show(result, json, headline, ("Criterion", "A", "B"), rows)


@verify.command
def select(
    problem: Problem,
    *candidates: str,
    criteria: Criteria = None,
    strategy: Literal["adaptive", "pivot"] = "adaptive",
    pivots: int = 2,
    repeats: Repeats = 2,
    seed: int = 0,
    images: Images = None,
    json: Json = False,
    target: Target = HERE,
) -> None:
    """Pick the best of several solutions.

    Args:
        candidates: The solutions, each as text or @FILE. They are numbered from 0.
        strategy: adaptive needs at most half the judge calls of pivot.
        pivots: Leaders that every candidate meets in the pivot tournament.
        seed: Fixes the order of the ring.
    """
    task, *texts = _texts([problem, *candidates])
    options: dict[str, Any] = {"strategy": strategy, "pivots": pivots, "repeats": repeats, "seed": seed}
    result = with_client(
        target, lambda client: client.select(task, texts, criteria=criteria, images=images or (), **options)
    )
    rows = [(str(index), f"{result.scores[index]:.3f}", candidates[index][:60]) for index in result.ranking]
    _show(result, json, f"Best: candidate {result.index}", ("Index", "Mean win", "Candidate"), rows)


@verify.command
def track(
    problem: Problem,
    *steps: str,
    checkpoints: Annotated[list[int] | None, Parameter(name="--checkpoint")] = None,
    repeats: Repeats = 1,
    images: Images = None,
    json: Json = False,
    target: Target = HERE,
) -> None:
    """Score a run's progress after chosen steps.

    Args:
        steps: Each action with what it printed, as text or @FILE.
        checkpoints: A step to score, counted from 1. Repeatable. Default: up to ten, evenly spaced.
    """
    task, *texts = _texts([problem, *steps])
    result = with_client(
        target, lambda client: client.track(task, texts, checkpoints, repeats=repeats, images=images or ())
    )
    points = zip(result.checkpoints, result.scores, strict=True)
    rows = [(str(step), f"{score:.2f}", "#" * round(score * 20)) for step, score in points]
    _show(result, json, f"Progress: {result.scores[-1]:.2f}. {result.reason}", ("Step", "Score", ""), rows)


@verify.command
def session(
    transcript: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    *,
    task: str | None = None,
    session: str | None = None,
    first: Annotated[int | None, Parameter(name="--from")] = None,
    last: Annotated[int | None, Parameter(name="--to")] = None,
    max_chars: int | None = None,
    redact: list[str] | None = None,
    criteria: Criteria = None,
    json: Json = False,
    target: Target = HERE,
) -> None:
    """Check a run against its task. Exits with 0 if it is accepted, 3 if not, and 1 if it could not be checked.

    Args:
        transcript: A file with a request body, its messages (JSON or JSON Lines) or plain text; - for stdin.
        task: What the agent was asked, or @FILE, if the transcript lacks it.
        session: A saved conversation, in place of a transcript.
        first: The first step to show the judge, counted from 1.
        last: The last step to show the judge.
        max_chars: The size of the evidence.
        redact: An RE2 pattern to mask. Repeatable.
    """
    run = _transcript(_path(transcript.removeprefix("@"))) if transcript else None
    options: dict[str, Any] = {"session": session, "first": first, "last": last, "max_chars": max_chars}
    options |= {"task": task and _texts([task])[0], "redact_patterns": redact or (), "criteria": criteria}
    result = with_client(target, lambda client: client.check_session(run, **options))
    rows = [(name, f"{check.score:.2f}", check.reason) for name, check in result.criteria.items()]
    headline = f"{result.verdict.capitalize()}: {result.score:.2f} (threshold {result.threshold:.2f})"
    _show(result, json, headline, ("Criterion", "Score", "Reason"), rows)
    if result.verdict != "accepted":
        sys.exit(3)


def print_json(value: object) -> None:
    print(msgspec.json.format(msgspec.json.encode(value)).decode())


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    from rich.console import Console
    from rich.table import Table

    table = Table(*header, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(printable, row))
    Console(markup=False, emoji=False, highlight=False).print(table)


def printable(text: str) -> str:
    """A judge's words cannot move the cursor or set the terminal's title."""
    return "".join(character if character.isprintable() else " " for character in text)


def spending(stats: Stats) -> str:
    cost = "price unknown" if stats.cost is None else f"${stats.cost:.4f}"
    tokens = f"{stats.tokens.input:,} tokens in ({stats.tokens.cached:,} cached), {stats.tokens.output:,} out"
    scores = f"{stats.scores_from_logprobs} scores from logprobs, {stats.scores_from_letters} from letters"
    cut = f"; {stats.omitted_chars:,} characters cut to fit" if stats.omitted_chars else ""
    return f"Judge calls: {stats.calls}, cache hits: {stats.cache_hits}, {cost}\n{tokens}; {scores}{cut}"


def _show(result: Any, json: bool, headline: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    if json:
        print_json(result)
        return
    print(printable(headline), end="\n\n")
    print_table(header, rows)
    print(f"\n{spending(result.stats)}")


def _texts(given: Sequence[str]) -> list[str]:
    if given.count("@-") > 1:
        raise Refusal(400, "invalid_arguments", "Only one text can come from stdin.")
    return [_text(argument) for argument in given]


def _text(argument: str) -> str:
    """@@ stands for a text that really starts with @."""
    if argument.startswith("@") and not argument.startswith("@@"):
        return _read(_path(argument[1:]))
    if len(argument) < 256 and "." in argument and os.path.isfile(argument):
        # The judge would score the file's name, and nothing would look wrong.
        raise Refusal(400, "invalid_arguments", f"{argument} is a file. To judge what it holds, write @{argument}")
    return argument.removeprefix("@")


def _path(name: str) -> Path | None:
    """None is stdin."""
    return None if name == "-" else Path(os.path.expanduser(name))


def _read(path: Path | None) -> str:
    try:
        return (path.read_bytes() if path else sys.stdin.buffer.read()).decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError:
        raise Refusal(400, "invalid_file", f"{path or 'stdin'} is not UTF-8. Save it as UTF-8.") from None
    except OSError as error:
        raise Refusal(400, "invalid_file", f"Cannot read {str(path)[:200]}: {error.strerror}") from None


def _transcript(path: Path | None) -> list[dict[str, Any]] | str:
    """What looks like JSON must be JSON: as plain text, its system prompt and reasoning would reach the judge."""
    text = _read(path)
    if not (path and path.suffix.lower() in (".json", ".jsonl")) and not _JSON_OPENING.match(text):
        return text
    try:
        values = msgspec.json.Decoder().decode_lines(text)
        found = values[0] if len(values) == 1 else values
        found = found.get("messages", found.get("input")) if isinstance(found, dict) else found
        return msgspec.convert(found, list[dict[str, Any]])
    except (msgspec.DecodeError, RecursionError) as error:
        message = f"{path or 'stdin'} is neither a request body nor a list of messages: {error}"
        raise Refusal(400, "invalid_file", message) from None
