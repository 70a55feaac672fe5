"""The recipes in docs/agents.md, as they are written there, against `effortgate serve`."""

import json
import re
from pathlib import Path

import pytest

from tests.support.real_agents import ANSWER, TASK, careless_model

pytestmark = pytest.mark.external
PAGE = Path(__file__).parents[2] / "docs" / "agents.md"
HEADINGS = {
    "claude": "Claude Code",
    "codex": "Codex",
    "opencode-messages": "OpenCode",
    "pi-messages": "pi",
    "qwen": "Qwen Code",
    "dsh": "DeepSeek Harness",
    "agents-sdk": "SDKs",
    "anthropic": "SDKs",
}


@pytest.mark.parametrize("name", HEADINGS)
async def test_a_recipe_sends_the_agent_through_the_proxy(name, desk):
    section = PAGE.read_text().partition(f"### {HEADINGS[name]}\n")[2]
    language, recipe = re.search(r"```(\w+)\n(.*?)```", section, re.DOTALL).groups()
    desk.write(".claude/settings.json", "{}")
    if language != "sh":
        file = re.search(r"`~/(\S+)`", section)[1]
        old = desk.agent.files.get(file, "{}")
        desk.write(file, json.dumps(json.loads(old) | json.loads(recipe)) if language == "json" else recipe + old)
    desk.sim.agent = careless_model
    await desk.serve()
    exports = recipe if language == "sh" else ""
    shown = await desk.shown_by("/bin/sh", "-c", f'{exports}exec "$@"', "sh", *desk.agent.first, TASK)
    assert f"{ANSWER}\n\n[effortgate: " in shown
    assert desk.refusals == []
