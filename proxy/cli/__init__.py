"""The `effortgate` command. Each subcommand is imported only when it runs, which keeps `--help` quick."""

import sys

from cyclopts import App

from proxy.errors import Refusal

COMMANDS = {
    "serve": "Start the proxy.",
    "demo": "Watch the proxy work on a simulated model. Needs no key.",
    "run": "Run one agent through a proxy of its own, then print the report.",
    "score": "Score how hard a prompt is.",
    "report": "Show tokens, cost, savings and verdicts.",
    "verify": "Compare, select, track and check work with the judge.",
    "taste": "Read, propose and vote on shared rules.",
    "keys": "Create, list and revoke effortgate keys.",
    "doctor": "Check the settings, database, upstreams and judge.",
}


def main() -> None:
    app = App(name="effortgate", help="Sets reasoning effort, meters cost and verifies agents' work.")
    for name, summary in COMMANDS.items():
        app.command(f"proxy.cli.{name}:{name}", name=name, help=summary)
    try:
        app()
    except Refusal as refusal:
        sys.exit(f"effortgate: {refusal.message}")
