"""Trains the local scorer, and measures it."""

import argparse
import sys
from pathlib import Path

from msgspec import msgpack
from threadpoolctl import threadpool_limits

from proxy.effort.scorers.local import WEIGHTS
from training import outcomes, validation
from training.corpus import public, written
from training.fit import Trainer
from training.vectors import word_vectors

COMMANDS = {
    "train": "write the weights that the package ships",
    "check": "train, and fail unless the result is the shipped weights",
    "validate": "leave sources out, and compare with other scorers and model families",
    "test": "score the held-out prompts with the shipped weights",
    "outcomes": "plot accuracy kept against tokens saved",
}


def trainer(data: Path) -> Trainer:
    rows = public(data) + written("train/*")
    return Trainer(rows, word_vectors([row.prompt for row in rows]))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m training", description=__doc__)
    parser.add_argument("command", choices=COMMANDS, help="; ".join(map(": ".join, COMMANDS.items())))
    parser.add_argument("data", type=Path, help="the folder with tiers.jsonl.gz and outcomes.jsonl.gz")
    parser.add_argument("--agent-runs", type=Path, help="for test: recorded runs, whose tasks should not be low")
    parser.add_argument("--plot", type=Path, default=Path("docs/images/scorer-outcomes.svg"), help="for outcomes")
    options = parser.parse_args()
    if options.command == "validate":
        validation.leave_sources_out(trainer(options.data))
    elif options.command == "test":
        validation.held_out(options.agent_runs)
    elif options.command == "outcomes":
        outcomes.plot(options.data, options.plot)
    else:
        weights = msgpack.encode(trainer(options.data).calibrated())
        if options.command == "train":
            Path(str(WEIGHTS)).write_bytes(weights)
        elif weights != WEIGHTS.read_bytes():
            sys.exit("The shipped weights are not what training gives on this machine.")
        print(f"{WEIGHTS}: {len(weights):,} bytes")


with threadpool_limits(1):  # sums then add up in one order, so a run repeats exactly
    main()
