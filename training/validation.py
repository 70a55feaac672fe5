"""How well scorers tell easy from hard on prompts that they were not trained on. Prints Markdown tables."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

from proxy.effort.scorers import score_locally
from proxy.effort.scorers.heuristic import score_by_keywords
from proxy.effort.scorers.local import LocalModel
from proxy.effort.scorers.score import HIGH_FROM, MAX_FROM
from training.corpus import FOLDS, HIGH, LOW, MAX, Row, read_lines, written
from training.families import rivals
from training.fit import Trainer, Vector

KEPT_LOW = 0.6  # a scorer with no threshold of its own gets the one that keeps this share of low
LONG = 800  # characters
# mini-swe-agent's template around a task, which would make any task look hard
TASK_OPENING, TASK_CLOSING = "Please solve this issue: ", "You can execute bash commands"
HEADER = "\n| | Rows | AUROC | Low kept low | High sent to low | Max sent to low |\n|---|---|---|---|---|---|"

Mask = NDArray[np.bool_]


def leave_sources_out(trainer: Trainer) -> None:
    rows, tiers = trainer.rows, trainer.tiers
    local, hard, sure = _unseen_estimates(trainer)
    public = np.array([not row.made and not row.own for row in rows])
    lengths = np.array([len(row.prompt) for row in rows], float)
    print(HEADER)
    _print_line("local", tiers[public], local[public])
    _print_line("heuristic", tiers[public], np.array([score_by_keywords(row.prompt).value for row in rows])[public])
    for name, scores in (("length", lengths), *rivals(trainer)):
        _print_line(name, tiers[public], scores[public], np.quantile(scores[public & (tiers == LOW)], KEPT_LOW))

    sources = np.array(["" if row.made else row.source for row in rows])
    chinese = np.array([any("\u4e00" <= character <= "\u9fff" for character in row.prompt) for row in rows])
    parts: dict[str, Mask] = {
        "Chinese": public & chinese,
        "other languages": public & ~chinese,
        f"over {LONG} characters": public & (lengths > LONG),
        "without leetcode, math and swe-bench-verified": public
        & ~np.isin(sources, ["leetcode", "math", "swe-bench-verified"]),
        "without arena-hard": public & (sources != "arena-hard"),
        "sure": public & sure,
        "our own prompts": np.char.startswith(sources, "own/"),
        "our own prompts to agents": np.char.startswith(sources, "own/agent"),
        "instructions around material": np.array([row.source == "own/instructions" for row in rows]),
        **{source: sources == source for source in sorted(set(sources[public]))},
    }
    print(HEADER)
    for name, part in parts.items():
        _print_line(name, tiers[part], local[part])
    print("\nSent to max, of low, high and max:", *_shares(tiers[public], local[public] >= MAX_FROM))
    _print_calibration(hard[public], tiers[public] > LOW)


def held_out(agent_runs: Path | None) -> None:
    rows = written("test/*")
    print(HEADER)
    for source in sorted({row.source for row in rows}):
        _print_shipped(source, [row for row in rows if row.source == source])
    _print_shipped("all", rows)
    if agent_runs:
        tasks = {run["task_name"]: run["trajectory"]["steps"][0]["message"] for run in read_lines(agent_runs)}
        bare = (task.removeprefix(TASK_OPENING).partition(TASK_CLOSING)[0] for task in tasks.values())
        _print_shipped("agents' tasks", [Row(task, HIGH, "agent-runs", 0) for task in bare])


def _unseen_estimates(trainer: Trainer) -> tuple[Vector, Vector, Mask]:
    values, hard, sure = np.zeros((3, len(trainer.rows)))
    for fold in range(len(FOLDS)):
        model = LocalModel(trainer.calibrated(without=frozenset({fold})))
        for row in np.flatnonzero(trainer.folds == fold):
            estimate = model.judge(trainer.readings[row])
            values[row], hard[row], sure[row] = estimate.score.value, estimate.hard, estimate.sure
    return values, hard, sure > 0


def _print_shipped(name: str, rows: Sequence[Row]) -> None:
    _print_line(name, np.array([row.tier for row in rows]), np.array([score_locally(row.prompt).value for row in rows]))


def _print_line(name: str, tiers: NDArray[np.int_], scores: Vector, high_from: float = HIGH_FROM) -> None:
    auroc = f"{roc_auc_score(tiers > LOW, scores):.3f}" if len(set(tiers > LOW)) == 2 else ""
    print("|", " | ".join([name, f"{len(tiers):,}", auroc, *_shares(tiers, scores < high_from)]), "|", flush=True)


def _shares(tiers: NDArray[np.int_], chosen: Mask) -> list[str]:
    return [f"{chosen[tiers == tier].mean():.1%}" if tier in tiers else "" for tier in (LOW, HIGH, MAX)]


def _print_calibration(chances: Vector, truth: Mask) -> None:
    print("\n| Chance of high or max | Rows | Mean chance | Share that are |\n|---|---|---|---|")
    for low, high in pairwise(np.linspace(0, 1, 6)):
        part = (low <= chances) & (chances <= high)
        print(f"| {low:.1f} to {high:.1f} | {part.sum():,} | {chances[part].mean():.2f} | {truth[part].mean():.2f} |")
