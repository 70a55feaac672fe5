"""Replays recorded agent runs step by step, through real proxy processes, against the simulator.

    python benchmarks/replay.py chat RUNS.jsonl.gz
    python benchmarks/replay.py markers RUNS.jsonl.gz
    python benchmarks/replay.py replicas RUNS.jsonl.gz --postgres postgresql://postgres@127.0.0.1/postgres

The model says what the recording says. The judge rejects a run's first submit if the run failed its benchmark; the
model then runs one more command and submits again. Exits with 1 if a check fails.
"""

import argparse
import asyncio
import gzip
import json
import sys
import tempfile
import uuid
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from itertools import cycle, islice
from pathlib import Path

import aiohttp
from proxies import conclude, ledger_totals, proxy_process
from sqlalchemy import create_engine, make_url

from proxy.simulator import Bill, Say, Simulator, ToolCall
from proxy.simulator.client import Client, RequestFailed
from proxy.simulator.reply import REASONING_TOKENS

SUBMIT = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
LARGE_CALL_CHARS = 3200
MAX_ROUNDS = 2
MARKER_MODELS = (("responses", "gpt-6.2-sol", "medium"), ("messages", "claude-opus-5-6", "high"))


@dataclass
class Step:
    say: Say
    outputs: Sequence[str]

    @property
    def submits(self) -> bool:
        return [call.arguments for call in self.say.calls] == [{"command": SUBMIT}]


@dataclass
class Run:
    task: str
    steps: list[Step]
    passed: bool


@dataclass
class Outcome:
    bill: Bill
    counts: Counter[str] = field(default_factory=Counter)
    levels: list[str] = field(default_factory=list)  # of each run's first step
    most_misses: int = 0  # in one run
    most_rounds: int = 0
    ledger: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Arm:
    protocol: str
    model: str
    effort: Callable[[int, Step | None], str | None] = lambda run, previous: None
    verdicts: Callable[[Run], str] = lambda run: "A" if run.passed else "TA"


def read_runs(path: Path, every: int) -> Iterator[Run]:
    with gzip.open(path, "rt") as lines:
        for row in map(json.loads, islice(lines, 0, None, every)):
            first, *rest = row["trajectory"]["steps"]
            # At high effort the simulated model reasons as much as the recorded one did.
            reasoning = row["trajectory"]["final_metrics"]["extra"]["total_reasoning_tokens"]
            difficulty = reasoning / len(rest) / REASONING_TOKENS["high"]
            yield Run(first["message"], [_step(step, difficulty) for step in rest], bool(row["reward"]))


def _step(step: dict, difficulty: float) -> Step:
    calls = [ToolCall("bash", {"command": call["arguments"]["keystrokes"]}) for call in step["tool_calls"]]
    outputs = [result["content"] for result in step["observation"]["results"]]
    return Step(Say(step["message"].strip(), calls, difficulty=difficulty), outputs)


async def replay(runs: Sequence[Run], arm: Arm, sim: Simulator, urls: Sequence[str]) -> Outcome:
    outcome, turns = Outcome(sim.bill), cycle(urls)
    async with aiohttp.ClientSession() as http:
        for number, run in enumerate(runs):
            misses = sim.bill.effort_misses
            client = Client(http, arm.protocol, arm.model, {"authorization": "Bearer replay"})
            try:
                await _replay_run(number, run, arm, client, sim, turns, outcome)
            except RequestFailed as failure:
                outcome.counts["failed requests"] += 1
                print(f"run {number}: {failure}", file=sys.stderr)
            outcome.most_misses = max(outcome.most_misses, sim.bill.effort_misses - misses)
    return outcome


async def _replay_run(
    number: int, run: Run, arm: Arm, client: Client, sim: Simulator, urls: Iterator[str], outcome: Outcome
) -> None:
    recheck = Step(Say("Checking once more.", [ToolCall("bash", {"command": "ls"})]), ['{"returncode": 0}'])
    steps, verdicts, previous, rounds = list(reversed(run.steps)), iter(arm.verdicts(run)), None, 0
    client.tell(run.task)
    while steps:
        step = steps.pop()
        says = iter([step.say, recheck.say])
        sim.agent = lambda seen, says=says: next(says)
        sim.judge_script(*(next(verdicts) if step.submits else ""))
        sim.requests.clear()
        heard = await client.ask(next(urls), arm.effort(number, previous))
        if previous is None:
            outcome.levels.append(sim.requests[0].effort)
        judged, sent_back = any(seen.is_judge for seen in sim.requests), next(says, None) is None
        outcome.counts.update(f"steps at {seen.effort}" for seen in sim.requests if not seen.is_judge)
        outcome.counts["refused steps"] += sum(seen.status != 200 for seen in sim.requests if not seen.is_judge)
        outcome.counts["judge's cost"] += sum(seen.cost for seen in sim.requests if seen.is_judge)
        if not rounds:
            outcome.counts["steps"] += 1
            outcome.counts["submits"] += step.submits
            outcome.counts["gated submits" if step.submits else "other gated steps"] += judged
        if sent_back:
            rounds += 1
            outcome.counts["rejections"] += 1
            steps.append(step)
        previous = recheck if sent_back else step
        client.report(dict(zip(heard.commands, previous.outputs, strict=False)))
    outcome.most_rounds = max(outcome.most_rounds, rounds)


async def direct(runs: Sequence[Run], arm: Arm) -> Outcome:
    sim = Simulator()
    async with sim.serve() as url:
        return await replay(runs, arm, sim, [url])


async def proxied(runs: Sequence[Run], arm: Arm, replicas: int = 1, **settings: str) -> Outcome:
    sim = Simulator()
    with tempfile.TemporaryDirectory() as folder:
        async with sim.serve() as upstream, _replicas(upstream, Path(folder), replicas, settings) as origins:
            outcome = await replay(runs, arm, sim, [f"{origin}/auto/v1" for origin in origins])
        outcome.ledger = await ledger_totals(Path(folder) / "0", settings)
    return outcome


@asynccontextmanager
async def _replicas(upstream: str, folder: Path, count: int, settings: dict[str, str]) -> AsyncIterator[list[str]]:
    async with AsyncExitStack() as stack:
        yield [
            await stack.enter_async_context(proxy_process(upstream, folder / str(n), settings)) for n in range(count)
        ]


@contextmanager
def new_database(server: str) -> Iterator[str]:
    url, name = make_url(server).set(drivername="postgresql+psycopg"), f"replay_{uuid.uuid4().hex}"
    with create_engine(url, isolation_level="AUTOCOMMIT").connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
        try:
            yield url.set(database=name).render_as_string(hide_password=False)
        finally:
            connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")


def show(title: str, outcome: Outcome) -> None:
    bill = outcome.bill
    print(f"\n{title}\n  simulated cost ${bill.cost:,.2f}; {bill.calls:,} calls, {bill.refused} refused")
    print(f"  {bill.input_tokens:,} input tokens, {bill.cached_tokens:,} cached; {bill.output_tokens:,} output tokens")
    print(
        f"  {bill.effort_misses} effort misses (up to {outcome.most_misses} a run); {bill.prefix_breaks} prefix breaks"
    )
    print("  " + "; ".join(f"{name}: {round(count, 2):,}" for name, count in sorted(outcome.counts.items())))
    if outcome.ledger:
        print(f"  the ledger's cost: {outcome.ledger['cost']}")
    sys.stdout.flush()


def proxy_checks(outcome: Outcome, misses_a_run: int) -> dict[str, bool]:
    counts, bill = outcome.counts, outcome.bill
    totals = ("calls", "input_tokens", "cached_tokens", "output_tokens")
    return {
        "no request failed or was refused upstream": not counts["failed requests"] and not counts["refused steps"],
        "the ledger's totals equal the bill": all(outcome.ledger[name] == getattr(bill, name) for name in totals),
        "the gate fired on every submit": counts["gated submits"] == counts["submits"],
        "the gate fired on no other step": not counts["other gated steps"],
        "the history only grew": not bill.prefix_breaks,
        f"at most {misses_a_run} effort misses a run": outcome.most_misses <= misses_a_run,
        f"at most {MAX_ROUNDS} rounds a run": outcome.most_rounds <= MAX_ROUNDS,
    }


async def chat(runs: Sequence[Run], _: argparse.Namespace) -> dict[str, bool]:
    arm = Arm("chat", "deepseek-v4-flash")
    show("deepseek-v4-flash on Chat, at its default", await direct(runs, arm))
    show("deepseek-v4-flash on Chat, through the proxy", outcome := await proxied(runs, arm))
    return proxy_checks(outcome, misses_a_run=2)


async def markers(runs: Sequence[Run], _: argparse.Namespace) -> dict[str, bool]:
    checks = {}
    for protocol, model, default in MARKER_MODELS:
        fixed = Arm(protocol, model, lambda run, previous, default=default: default)
        show(f"{model}, fixed at {default}", await direct(runs, fixed))
        show(f"{model}, through the proxy", outcome := await proxied(runs, fixed))
        show(f"{model}, through the proxy with no gate", await proxied(runs, fixed, VERIFIER__MODE="manual"))
        per_request = Arm(protocol, model, _raised_after_large_calls(outcome.levels))
        show(f"{model}, top-level field changed per request", await direct(runs, per_request))
        checks |= {f"{model}: {name}": held for name, held in proxy_checks(outcome, misses_a_run=0).items()}
    return checks


def _raised_after_large_calls(levels: Sequence[str]) -> Callable[[int, Step | None], str]:
    """Each run at the level that the proxy began it with, and one level higher for the request after a large call."""

    def effort(run: int, previous: Step | None) -> str:
        calls = previous.say.calls if previous else ()
        large = any(len(json.dumps(call.arguments)) > LARGE_CALL_CHARS for call in calls)
        return "high" if large else levels[run]

    return effort


async def replicas(runs: Sequence[Run], options: argparse.Namespace) -> dict[str, bool]:
    # Every run is sent back once, and a failed run for as long as the proxy allows.
    arm, outcomes = Arm("messages", "claude-opus-5-6", verdicts=lambda run: "TA" if run.passed else "T" * 9), []
    for count in (1, 2):
        with new_database(options.postgres) as url:
            outcomes.append(await proxied(runs, arm, count, DATABASE_URL=url))
        show(f"claude-opus-5-6 on Messages, replicas: {count}", outcomes[-1])
    one, two = ((each.bill.calls, each.bill.output_tokens, each.counts["rejections"]) for each in outcomes)
    return proxy_checks(outcomes[1], misses_a_run=0) | {"two replicas make the same calls as one": one == two}


def main() -> None:
    scenarios = {"chat": chat, "markers": markers, "replicas": replicas}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scenario", choices=scenarios)
    parser.add_argument("runs", type=Path)
    parser.add_argument("--every", type=int, default=1, metavar="N", help="replay only every Nth run")
    parser.add_argument("--postgres", help="a server on which to create a database, for `replicas`")
    options = parser.parse_args()
    if options.scenario == "replicas" and not options.postgres:
        parser.error("replicas needs --postgres")
    conclude(asyncio.run(scenarios[options.scenario](list(read_runs(options.runs, options.every)), options)))


if __name__ == "__main__":
    main()
