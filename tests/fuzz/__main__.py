"""Fuzzes each target in turn, keeps the shortest input for each distinct fault, and exits with 1 if there is any."""

import argparse
import multiprocessing
import re
import sys
import traceback
from pathlib import Path

import atheris

TARGETS = ("framer", "request", "reply", "stream", "badges", "verdict", "whole")
SOURCE = Path(__file__).parents[2] / "proxy"


def fuzz(name, seconds, seed, folder):
    """In a process of its own, which libFuzzer ends."""
    with atheris.instrument_imports(include=["proxy"], exclude=["proxy.simulator"]):
        from tests.fuzz.seeds import reshaped, seeds
        from tests.fuzz.targets import open_target
    corpus = folder / "corpus" / name
    corpus.mkdir(parents=True, exist_ok=True)
    for number, data in enumerate(seeds()[name]):
        (corpus / f"seed-{number}").write_bytes(data)
    words = _words()

    def mutate(data, size, seed):
        changed = data
        for step in range(seed % 5):
            changed = reshaped(changed, words, seed + step)
        return atheris.Mutate(data, size) if changed == data else changed[:size]

    with open_target(name, folder / "data") as target:
        limit = 3000 if name in ("framer", "badges", "verdict") else 40_000
        flags = [f"-max_total_time={seconds}", f"-seed={seed}", f"-max_len={limit}", "-len_control=0", "-timeout=60"]
        flags += [f"-artifact_prefix={folder}/faults/{name}-", "-verbosity=0", "-print_final_stats=1"]
        atheris.Setup([name, *flags, str(corpus)], _keeping_faults(target, name, folder), custom_mutator=mutate)
        atheris.Fuzz()


def _words():
    """The names and values that the wires look for."""
    sources = (
        path.read_text() for package in ("protocols", "conversation") for path in (SOURCE / package).rglob("*.py")
    )
    return sorted({word for source in sources for word in re.findall(r'"([a-z_.]{1,40})"', source)})


def _keeping_faults(target, name, folder):
    def run(data):
        try:
            target(data)
        except Exception as error:  # libFuzzer would stop at the first
            frames = traceback.extract_tb(error.__traceback__)
            place = next((frame for frame in reversed(frames) if frame.filename.startswith(str(SOURCE))), frames[-1])
            where = "-".join(Path(place.filename).with_suffix("").parts[-2:])
            path = folder / "faults" / f"{name}-{where}-{place.lineno}-{type(error).__name__}"
            if not path.exists() or len(data) < path.stat().st_size:
                path.write_bytes(data)
                path.with_suffix(".txt").write_text(traceback.format_exc(), errors="replace")

    return run


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("--target", action="append", choices=TARGETS, help="all by default")
    parser.add_argument("--seconds", type=int, default=60, help="for each target")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--folder", type=Path, default=Path(".cache/fuzz"), help="for the corpus and the faults")
    options = parser.parse_args()
    faults, crashed = options.folder / "faults", False
    faults.mkdir(parents=True, exist_ok=True)
    for name in options.target or TARGETS:
        print(f"Fuzzing {name}", file=sys.stderr)
        for stale in faults.glob(f"{name}-*"):
            stale.unlink()
        process = multiprocessing.Process(target=fuzz, args=(name, options.seconds, options.seed, options.folder))
        process.start()
        process.join()
        crashed |= process.exitcode != 0
    if (found := sorted(faults.iterdir())) or crashed:
        sys.exit("\n".join(["Faults:", *map(str, found)]))


if __name__ == "__main__":
    main()
