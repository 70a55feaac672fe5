"""`effortgate demo`: the real proxy in front of the simulator, with its data in a temporary folder."""

import asyncio
import signal
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Annotated

import aiohttp
import msgspec
import uvloop
from cyclopts import Parameter
from rich.console import Console
from rich.table import Table
from rich.text import Text

from proxy.cli.demo_traffic import Stage, Team
from proxy.cli.report_text import show_report
from proxy.console import console_routes, sign_in_link
from proxy.errors import Refusal
from proxy.metering import reports
from proxy.server.app import create_app
from proxy.server.embedded import serving
from proxy.server.logs import configure_logs
from proxy.server.services import Services
from proxy.settings import Sources
from proxy.simulator import Seen, Simulator
from proxy.simulator.client import Client
from proxy.simulator.stories import EASY, FALSE_DONE, FEEDBACK, HARD, Story, act, storyteller

Flag = Annotated[bool, Parameter(negative=())]
MODEL = "deepseek-v4-pro"  # its levels have the names of our tiers
SCENES = {"An easy question": EASY, "A hard question": HARD, 'An agent says "done" too early': FALSE_DONE}
SIMULATED = "The model, the judge and the costs are simulated. The proxy is the real one."
NEXT_STEPS = """
Next, a week of traffic:  effortgate demo --serve
Or your own agent:        effortgate run --upstream anthropic -- claude"""
REASONS = {"score": "chosen from the prompt", "rejected": "raised after the rejection"}
STYLES = {"held back": "red", "judge": "yellow", "answer": "green", "effort": "cyan"}


class Scene(msgspec.Struct):
    title: str
    tier: str
    effort: str
    verdict: str
    lines: list[tuple[str, str]]  # (who or what, text)


def demo(*, serve: Flag = False, port: int = 8484, sessions: int = 80, json: Flag = False) -> None:
    """Watch the proxy work on a simulated model. Needs no key, and leaves nothing behind.

    Args:
        serve: Leave the proxy and its console up, with a week of simulated traffic and more arriving.
        port: The port for --serve. 0 takes any free one.
        sessions: How many sessions the week holds, for --serve.
        json: Print the scenes and the report as JSON.
    """
    if serve and json:
        raise Refusal(400, "invalid_option", "--serve and --json cannot be used together.")
    if not 0 <= port <= 65535:
        raise Refusal(400, "invalid_option", "--port must be from 0 to 65535.")
    configure_logs("error")
    with tempfile.TemporaryDirectory(prefix="effortgate-demo-") as folder, suppress(asyncio.CancelledError):
        uvloop.run(_serve(Path(folder), port, sessions) if serve else _tour(Path(folder), json))


@asynccontextmanager
async def _stage(folder: Path, port: int = 0, *, links: bool = False) -> AsyncIterator[Stage]:
    if task := asyncio.current_task():
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    sim = Simulator(keep=100)
    sim.agent = storyteller
    async with (
        sim.serve() as upstream,
        Services.open(_sources(folder, upstream, links)) as services,
        serving(create_app(services, console_routes(services)), port) as origin,
        aiohttp.ClientSession() as http,
    ):
        yield Stage(services, sim, http, origin)


async def _tour(folder: Path, as_json: bool) -> None:
    async with _stage(folder) as stage:
        scenes = [await _play(title, story, stage) for title, story in SCENES.items()]
        await stage.services.ledger.flush()
        report = await stage.services.database.read(lambda db: reports.build_report(db, reports.Scope()))
    if as_json:
        whole = {"simulated": True, "scenes": scenes, "report": report}
        print(msgspec.json.format(msgspec.json.encode(whole)).decode())
    else:
        _show(scenes, report)


def _sources(folder: Path, upstream: str, links: bool) -> Sources:
    """Not the user's own settings, which may name a real database, judge or scorer."""
    fixed = {"data_dir": folder, "upstreams": {"default": {"url": upstream, "api_key": "simulated"}}}
    return Sources(fixed, file={"console": {"keep_text": True}, "badge": {"mode": "always", "link": links}})


async def _play(title: str, story: Story, stage: Stage) -> Scene:
    lines, effort, sim = [("user", story.prompt)], "", stage.sim
    sim.requests.clear()
    async for heard in act(story, Client(stage.http, "chat", MODEL), f"{stage.origin}/v1"):
        calls = [seen for seen in sim.requests if not seen.is_judge]
        for seen in calls:
            lines += _sent_back(seen) if seen is not calls[0] else []
            if seen.effort != effort:
                effort = seen.effort
                lines.append(("effort", f"{effort}, {REASONS[heard.note['reason']]}"))
        lines += [("runs", command) for command in heard.commands.values()] or [("answer", heard.text)]
        sim.requests.clear()
    return Scene(title, heard.note["tier"], effort, heard.note["verdict"], lines)


def _sent_back(seen: Seen) -> list[tuple[str, str]]:
    """What the client never saw, read from the request that reached the model."""
    feedback = next(item.text for item in reversed(seen.items) if FEEDBACK in item.text)
    first_reason = next(line for line in feedback.splitlines() if line.startswith("- "))
    reason = first_reason.removeprefix("- ")
    return [("held back", seen.texts("assistant")[-1]), ("judge", f"Rejected, and sent back to the model. {reason}")]


def _show(scenes: Sequence[Scene], report: reports.Report) -> None:
    console = Console(markup=False, highlight=False)
    console.print(SIMULATED, style="dim")
    for number, scene in enumerate(scenes, 1):
        table = Table.grid(padding=(0, 2))
        table.add_column(min_width=11, justify="right", style="dim")
        for who, text in scene.lines:
            table.add_row(who, Text(text.replace("\n\n", "\n"), STYLES.get(who, "")))
        console.print(f"\n{number}. {scene.title}", style="bold")
        console.print(table)
    console.print("\nThe report, as `effortgate report --all` prints it\n", style="bold")
    show_report(report)
    console.print(NEXT_STEPS)


async def _serve(folder: Path, port: int, sessions: int) -> None:
    async with _stage(folder, port, links=True) as stage:
        print(f"{SIMULATED}\nPlaying a week of traffic…", flush=True)
        team, origin = Team(stage), stage.origin
        await team.make_history(sessions)
        print(f"Console: {origin}/console\nSign in as admin, once: {await sign_in_link(stage.services, origin)}")
        print(f"Model API: {origin}/v1\nPress Ctrl-C to stop.", flush=True)
        await team.keep_working()
