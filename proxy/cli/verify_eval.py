"""`effortgate verify eval`. It always runs in this process, where the judge's prices are known."""

import asyncio
import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from proxy.api import key_headers, open_services
from proxy.cli.verify import print_json, print_table, printable, spending
from proxy.server.services import Services
from proxy.server.tools.verifier import judge_of
from proxy.verifier.evaluation import Estimate, Evaluation, Report


def evaluate(
    runs: Path,
    *,
    limit: Annotated[int | None, Parameter(validator=validators.Number(gte=1))] = None,
    estimate: bool = False,
    yes: bool = False,
    json: bool = False,
    config: Path | None = None,
) -> None:
    """Measure the judge on runs whose outcome is known. If it is interrupted, the same command resumes.

    Args:
        runs: JSON Lines, plain or .gz, each with task_name, reward (1 or 0), and transcript or trajectory.
        limit: Score only the first runs.
        estimate: Print the cost estimate and stop.
        yes: Do not ask before spending.
        json: Print JSON.
        config: The settings file.
    """
    expected = asyncio.run(_estimate(config, runs, limit))
    if estimate and json:
        print_json(expected)
        return
    print(_estimate_line(expected), file=sys.stdout if estimate else sys.stderr)
    if estimate:
        return
    if expected.calls and not yes and sys.stdin.isatty() and not _agreed():
        sys.exit("Nothing was spent.")
    report = asyncio.run(_run(config, runs, limit, expected.runs))
    if json:
        print_json(report)
    else:
        _print_report(report)


async def _evaluation(services: Services, runs: Path, limit: int | None) -> Evaluation:
    await services.prices_loaded()
    return Evaluation(judge_of(services, await services.identify(key_headers())), runs, limit)


async def _estimate(config: Path | None, runs: Path, limit: int | None) -> Estimate:
    async with open_services(config) as services:
        return await (await _evaluation(services, runs, limit)).estimate()


async def _run(config: Path | None, runs: Path, limit: int | None, total: int) -> Report:
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    async with open_services(config) as services:
        evaluation = await _evaluation(services, runs, limit)
        with Progress(*columns, console=console, disable=not console.is_terminal) as progress:
            bar = progress.add_task("Scoring", total=total)
            return await evaluation.run(lambda: progress.advance(bar))


def _agreed() -> bool:
    print("Go on? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _estimate_line(estimate: Estimate) -> str:
    cost = "an unknown price (add the model to the setting prices)"
    if estimate.cost is not None and estimate.most_cost is not None:
        cost = f"about ${estimate.cost:.2f} (${estimate.most_cost:.2f} with no prompt cache and the longest answers)"
    return f"{estimate.runs} runs, {estimate.resumed} already scored: {estimate.calls} judge calls, at {cost}."


def _print_report(report: Report) -> None:
    accuracy = report.accuracy
    print(f"{printable(report.judge)} on {accuracy.passed} runs that passed and {accuracy.failed} that failed")
    if report.unscored:
        print(f"{report.unscored} more could not be scored. The last error: {printable(report.last_error)}")
    print("AUROC: needs runs of both kinds" if accuracy.auroc is None else f"AUROC: {accuracy.auroc:.3f}", end="\n\n")
    rows = [
        (
            f"{errors.threshold:.2f}{' (yours)' if errors.threshold == report.threshold else ''}",
            _counted(errors.false_accepts, errors.false_accept_rate),
            _counted(errors.false_rejects, errors.false_reject_rate),
        )
        for errors in accuracy.thresholds
    ]
    print_table(("Threshold", "False accepts", "False rejects"), rows)
    if best := accuracy.best_of:
        rates = f"pass@1 {best.pass_at_1:.1%}, best-of-N {best.best_of_n:.1%}, oracle {best.oracle:.1%}"
        print(f"\n{best.tasks} tasks with N = {best.runs_per_task:.3g}: {rates}")
    print(f"\n{spending(report.stats)}")


def _counted(count: int, rate: float | None) -> str:
    return "-" if rate is None else f"{count} ({rate:.1%})"
