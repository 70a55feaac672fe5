"""Times the local and heuristic scorers, on ordinary prompts and on megabytes made to be slow."""

import argparse
import gzip
import json
import random
import statistics
import string
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

from proxy.effort.scorers import Score, score_locally
from proxy.effort.scorers.heuristic import score_by_keywords
from proxy.effort.scorers.local import shipped_model

MEGABYTE = 2**20


def prompts() -> dict[str, str]:
    rng = random.Random(0)
    page = "The committee met on 4 May and approved the budget, which rises by 3%. Nobody objected.\n" * 35
    return {
        "a short question": "What is the capital of Australia?",
        "one line to an agent": "Dates like 2027-02-30 crash the importer. Fix the bug in dates.py and run `pytest`.",
        "one line of Chinese": "帮我排查一下订单接口为什么偶尔超时，修好以后跑一下测试",
        "an instruction and a page": f"Translate this into French.\n\n{page}",
        "1 MB of prose": page * (MEGABYTE // len(page)),
        "1 MB of random Chinese": "".join(chr(rng.randrange(0x4E00, 0x9FA5)) for _ in range(MEGABYTE // 3)),
        "1 MB of random symbols": "".join(rng.choices(string.punctuation, k=MEGABYTE)),
        "1 MB of symbols in lines": "\n".join("".join(rng.choices("#$%&*+=<>a1", k=139)) for _ in range(7490)),
        "1 MB of lines without sentences": ".\n" * (MEGABYTE // 2),
        "1 MB of ligatures": "\ufdfa" * (MEGABYTE // 3),
        "1 MB of combining marks": "a" + "\u0315\u0300" * (MEGABYTE // 4),
    }


def microseconds(scorer: Callable[[str], Score], text: str, calls: int) -> float:
    """CPU time, as the median of five batches."""
    batches = timeit.repeat(lambda: scorer(text), timer=time.process_time, number=calls, repeat=5)
    return statistics.median(batches) / calls * 1e6


def time_file(path: Path) -> None:
    """At first sight, a prompt's words are not in the processor's cache."""
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        texts = [json.loads(line)["prompt"] for line in lines]
    one_line = [text for text in texts if len(text) <= 120 and "\n" not in text]
    for name, part in (("one-line prompts", one_line), ("prompts", texts)):
        runs = [timeit.repeat(partial(score_locally, text), timer=time.process_time, number=1) for text in part]
        for when, times in (("at first sight", [run[0] for run in runs]), ("best of five", list(map(min, runs)))):
            cuts = [cut * 1e6 for cut in statistics.quantiles(times, n=100)]
            spread = f"median {cuts[49]:.0f}, 99th percentile {cuts[98]:.0f}, most {max(times) * 1e6:.0f}"
            print(f"{len(part):,} {name}, {when}: {spread} µs")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prompts", type=Path, help="gzipped JSON Lines with `prompt`, to time as well")
    options = parser.parse_args()
    print(f"loading the weights: {timeit.timeit(shipped_model, timer=time.process_time, number=1) * 1000:.0f} ms")
    print(f"{'µs of CPU':34}{'local':>8}{'heuristic':>11}")
    for name, text in prompts().items():
        print(
            f"{name:34}{microseconds(score_locally, text, 200):8.0f}{microseconds(score_by_keywords, text, 200):11.0f}"
        )
    if options.prompts:
        time_file(options.prompts)


if __name__ == "__main__":
    main()
