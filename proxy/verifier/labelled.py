"""Reads runs whose outcome is known: JSON Lines, plain or gzipped, one run at a time."""

import codecs
import gzip
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from proxy.conversation.view import Call, Message, Result, Work
from proxy.errors import Refusal
from proxy.verifier.evidence import Run, read_run
from proxy.verifier.transcript import read_transcript

MAX_LINE = 256 * 2**20


class _ToolCall(Struct):
    function_name: str = ""
    tool_name: str = ""
    arguments: Any = None


class _Output(Struct):
    content: str | None = None


class _Observation(Struct):
    results: list[_Output] = []


class _Step(Struct):
    source: str
    message: str | None = None
    tool_calls: list[_ToolCall] | None = None
    observation: _Observation | None = None


class _Trajectory(Struct):
    """Terminal-Bench's format."""

    steps: list[_Step]


class Labelled(Struct):
    task_name: str | int
    reward: float | bool
    trajectory: _Trajectory | None = None
    transcript: list[dict[str, Any]] | str | None = None
    task: str | None = None

    def __post_init__(self) -> None:
        if self.reward not in (0, 1):
            raise ValueError("`reward` must be 1 for a pass or 0 for a failure")
        if (self.trajectory is None) == (self.transcript is None):
            raise ValueError("a run needs either `trajectory` or `transcript`")

    def run(self, patterns: Sequence[str]) -> Run:
        if self.trajectory:
            return read_run(_work(self.trajectory, self.task), None, patterns)
        return read_transcript(self.transcript or "", self.task, patterns)


def read_labelled(path: Path) -> Iterator[Labelled]:
    decoder, number = msgspec.json.Decoder(Labelled), 0
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as lines:
            while line := lines.readline(MAX_LINE + 1):
                number += 1
                if len(line) > MAX_LINE:
                    raise ValueError(f"it is longer than {MAX_LINE // 2**20} MiB")
                if line := line.removeprefix(codecs.BOM_UTF8).strip():
                    yield decoder.decode(line)
    except (OSError, EOFError, zlib.error) as error:
        raise Refusal(400, "invalid_runs", f"Cannot read {path}: {error}") from None
    except (ValueError, RecursionError) as error:
        expected = "Expected UTF-8 JSON Lines, one run a line."
        raise Refusal(400, "invalid_runs", f"{path}, line {number}: {error}. {expected}") from None


def _work(trajectory: _Trajectory, task: str | None) -> Work:
    asked = "\n\n".join(step.message or "" for step in trajectory.steps if step.source == "user")
    steps = [message for step in trajectory.steps if step.source == "agent" for message in _messages(step)]
    return Work(task or asked, steps=steps)


def _messages(step: _Step) -> tuple[Message, Message]:
    calls = [
        Call(str(place), call.function_name or call.tool_name, msgspec.json.encode(call.arguments).decode())
        for place, call in enumerate(step.tool_calls or ())
    ]
    outputs = step.observation.results if step.observation else ()
    results = [Result(str(place), output.content or "") for place, output in enumerate(outputs)]
    return Message("assistant", [step.message or ""], calls), Message("tool", results=results)
