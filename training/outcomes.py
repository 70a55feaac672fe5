"""Accuracy kept against tokens saved, on prompts that were answered at both a low and a high effort."""

from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from proxy.effort.scorers import score_locally
from proxy.effort.scorers.heuristic import score_by_keywords
from proxy.effort.scorers.score import HIGH_FROM
from training.corpus import read_lines
from training.fit import Vector

SCORERS = {"local": score_locally, "heuristic": score_by_keywords}
RESAMPLES = 2000


def plot(data: Path, target: Path) -> None:
    rows = read_lines(data / "outcomes.jsonl.gz")
    sources = sorted({row["source"] for row in rows})
    figure = Figure(figsize=(4 * len(sources), 3.8), layout="constrained")
    print("| Source | Scorer | Sent to low | Tokens saved | Accuracy kept | Random routing | Difference, 95% |")
    print("|---|---|---|---|---|---|---|")
    for axes, source in zip(figure.subplots(1, len(sources)), sources, strict=True):
        _panel(axes, source, [row for row in rows if row["source"] == source])
    figure.axes[0].set_ylabel("Accuracy kept (% of all at high)")
    figure.axes[0].legend(frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "effortgate"}):
        figure.savefig(target, metadata={"Date": None})


def _panel(axes: Axes, source: str, rows: list[Any]) -> None:
    outcomes = np.array(
        [
            [[row["efforts"][at][what] for at in ("low", "high")] for what in ("output_tokens", "correct")]
            for row in rows
        ]
    )
    all_saved, all_kept, _ = _route(outcomes, np.ones(len(rows), bool))
    axes.plot([0, all_saved], [100, all_kept], "--", color="grey", label="random")
    for name, scorer in SCORERS.items():
        scores = np.array([scorer(row["prompt"]).value for row in rows])
        curve = np.array([_route(outcomes, scores < threshold) for threshold in range(102)])
        [line] = axes.plot(curve[:, 0], curve[:, 1], label=name)
        saved, kept, by_chance = curve[HIGH_FROM]
        axes.plot(saved, kept, "o", color=line.get_color())
        low, high = _interval(outcomes, scores < HIGH_FROM, [row["prompt"] for row in rows])
        figures = f"{(scores < HIGH_FROM).mean():.0%} | {saved:.1f}% | {kept:.1f}% | {by_chance:.1f}%"
        print(f"| {source} | {name} | {figures} | {low:+.1f} to {high:+.1f} |")
    axes.set(title=f"{source} ({len(rows):,} rows)", xlabel="Output tokens saved (%)")


def _route(outcomes: Vector, to_low: Vector) -> tuple[float, float, float]:
    """Percentages: tokens saved, accuracy kept, and what random routing keeps on average for the same saving."""
    tokens, correct = np.where(to_low[:, None], outcomes[..., 0], outcomes[..., 1]).sum(0) / outcomes[..., 1].sum(0)
    least_tokens, least_correct = outcomes[..., 0].sum(0) / outcomes[..., 1].sum(0)
    by_chance = 1 - (1 - least_correct) * (1 - tokens) / (1 - least_tokens)
    return 100 * (1 - tokens), 100 * correct, 100 * by_chance


def _interval(outcomes: Vector, to_low: Vector, prompts: list[str]) -> Vector:
    """Of the lead over random routing. Prompts are resampled, since one may have a row for each of two models."""
    _, first, prompt_of = np.unique(np.array(prompts, object), return_index=True, return_inverse=True)
    summed = np.zeros((len(first), 2, 2))
    np.add.at(summed, prompt_of, outcomes)
    samples = np.random.default_rng(0).integers(len(first), size=(RESAMPLES, len(first)))
    _, kept, by_chance = np.array([_route(summed[sample], to_low[first][sample]) for sample in samples]).T
    return np.quantile(kept - by_chance, [0.025, 0.975])
