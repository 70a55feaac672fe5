"""Packs labelled runs as the gate would: is every step there, and how long does it take?"""

import argparse
import re
import time
from pathlib import Path
from statistics import median

from proxy.verifier.evidence import pack
from proxy.verifier.labelled import read_labelled

REPEATS = 5


def main(path: Path, max_chars: int) -> None:
    timings, sizes = [], []
    runs = steps = shown = commands = whole_commands = whole_tasks = whole_endings = 0
    for labelled in read_labelled(path):
        seconds = []
        for _ in range(REPEATS):
            start = time.process_time()
            run = labelled.run(())
            evidence = pack(run, max_chars)
            seconds.append(time.process_time() - start)
        timings.append((sum(map(len, run.texts)), 1000 * median(seconds)))
        sizes.append(len(evidence.task) + len(evidence.earlier) + len(evidence.steps))
        labels = set(re.findall(r"^⟦([^⟧]*)⟧", evidence.steps, re.MULTILINE))
        numbers = {piece.step for piece in run.pieces}
        missing = {piece.step for piece in run.pieces if piece.label not in labels}
        calls = [piece.text for piece in run.pieces if piece.kind == "command"]
        results = [piece.text for piece in run.pieces if piece.kind in ("output", "error")]
        runs, steps, shown = runs + 1, steps + len(numbers), shown + len(numbers - missing)
        commands += len(calls)
        whole_commands += sum(call in evidence.steps for call in calls)
        whole_tasks += evidence.task == run.task
        whole_endings += all(result in evidence.steps for result in results[-3:])
    print(f"{runs} runs; the longest evidence has {max(sizes):,} of {max_chars:,} characters")
    print(f"steps with every call and exit status shown: {shown:,} of {steps:,}")
    print(f"in full: {whole_tasks} tasks, and the last three results of {whole_endings} runs")
    print(f"in full: {whole_commands:,} of {commands:,} commands")
    size, ms = max(timings)
    times = [time_ms for _, time_ms in timings]
    print(f"CPU to redact and pack: median {median(times):.1f} ms, most {max(times):.1f} ms")
    print(f"the largest run ({size:,} characters): {ms:.1f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, help="in the format of `effortgate verify eval`")
    parser.add_argument("--max-chars", type=int, default=80_000)
    given = parser.parse_args()
    main(given.runs, given.max_chars)
