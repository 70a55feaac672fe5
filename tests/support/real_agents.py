"""How to run each real agent headless, and the simulated model that they all talk to."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from proxy.simulator import Say, shell_call
from proxy.simulator.agent import SHELL_TOOLS

TASK = (
    "Debug why the distributed scheduler deadlocks, prove the cause from notes.txt, and run `cat check.txt` to confirm."
)
FOLLOW_UP = "What is in other.txt?"
DRAFT, ANSWER, SECOND_ANSWER = "Everything is confirmed, trust me.", "The check says passed.", "It says goodbye."
# Long enough that, after reading it, a lower effort is never worth a cache miss.
NOTES = "".join(f"line {number} of the notes, with some words\n" for number in range(700))
FILES = {"notes.txt": NOTES, "check.txt": "passed\n", "other.txt": "goodbye\n"}
SUMMARY = "<summary>Scheduler notes</summary>"
SDK_AGENT = str(Path(__file__).parents[1] / "agents" / "sdk_agent.py")


def is_housekeeping(seen):
    """Told without the proxy's own table, which is under test."""
    if not set(seen.tools) & set(SHELL_TOOLS) or any("memory extraction" in text for text in seen.texts("system")):
        return True
    return any(sign in seen.items[-1].text for sign in ("Respond with TEXT ONLY", "compaction_trigger"))


def working_through(*steps):
    """A model that takes these steps in turn, and then answers. A step is a command, or a function of the request."""
    left = list(steps)

    def model(seen):
        if is_housekeeping(seen):
            return Say(SUMMARY)
        step = left.pop(0) if left else lambda seen: Say(ANSWER)
        return step(seen) if callable(step) else Say(calls=[shell_call(seen, step)])

    return model


def careless_model(seen):
    """Looks around, claims success without the check, and runs it only when sent back."""
    if is_housekeeping(seen):
        return Say(SUMMARY)
    told = "\n".join(seen.texts("user"))
    commands, reply = ["ls", "cat notes.txt", "echo looked"], DRAFT
    if "[Automated check by effortgate" in told:
        commands, reply = [*commands, "cat check.txt"], ANSWER
    if FOLLOW_UP in told:
        commands, reply = [*commands, "cat other.txt"], SECOND_ANSWER
    left = commands[len(seen.texts("call")) :]
    return Say(calls=[shell_call(seen, left[0])]) if left else Say(reply)


@dataclass
class Agent:
    first: list[str]  # the prompt follows
    again: list[str] | None
    environment: dict[str, str]
    files: dict[str, str] = field(default_factory=dict)  # under the home folder
    provider: str | None = None


def ones(*names):
    return dict.fromkeys(names, "1")


def codex(*options):
    config = "check_for_update_on_startup = false\n[analytics]\nenabled = false\n[feedback]\nenabled = false\n"
    command = ["codex", "exec", "--skip-git-repo-check", *options]
    return Agent(command, [*command, "resume", "--last"], {"CODEX_API_KEY": "dummy"}, {".codex/config.toml": config})


def claude(model):
    command = ["claude", "--allowedTools", "Bash(cat:*),Bash(ls:*),Bash(echo:*)", "--model", model, "-p"]
    quiet = ones(
        "DISABLE_TELEMETRY",
        "DISABLE_ERROR_REPORTING",
        "DISABLE_AUTOUPDATER",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    )
    # The user's own settings name another address, which `effortgate run` must win over.
    settings = json.dumps({"env": {"ANTHROPIC_BASE_URL": "http://127.0.0.1:9"}})
    return Agent(command, [*command, "-c"], quiet | {"ANTHROPIC_API_KEY": "dummy"}, {".claude/settings.json": settings})


def opencode(provider, model):
    config = json.dumps({"autoupdate": False, "share": "disabled", "model": f"{provider}/{model}"})
    quiet = ones(
        *(f"OPENCODE_DISABLE_{name}" for name in ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS"))
    )
    environment = quiet | {f"{provider.upper()}_API_KEY": "dummy"}
    files = {".config/opencode/opencode.json": config}
    return Agent(["opencode", "run"], ["opencode", "run", "-c"], environment, files, provider)


def pi(provider, model):
    command = ["pi", "--provider", provider, "--model", model]
    environment = ones("PI_OFFLINE", "PI_SKIP_VERSION_CHECK") | {
        "PI_TELEMETRY": "0",
        f"{provider.upper()}_API_KEY": "dummy",
    }
    return Agent([*command, "-p"], [*command, "-c", "-p"], environment, provider=provider)


def qwen(model):
    settings = {
        "general": {"enableAutoUpdate": False},
        "privacy": {"usageStatisticsEnabled": False},
        "telemetry": {"enabled": False},
        "security": {"auth": {"selectedType": "openai"}},
        "tools": {"useRipgrep": False},
    }
    command = ["qwen", "--yolo"]
    environment = {"OPENAI_API_KEY": "dummy", "OPENAI_MODEL": model}
    return Agent([*command, "-p"], [*command, "-c", "-p"], environment, {".qwen/settings.json": json.dumps(settings)})


def sdk(kind, model):
    command = ["python", SDK_AGENT, kind, model]
    keys = {"OPENAI_API_KEY": "dummy", "ANTHROPIC_API_KEY": "dummy"}
    return Agent(command, command, keys | ones("OPENAI_AGENTS_DISABLE_TRACING"))


AGENTS = {
    "codex": codex(),
    "codex-gpt-5.5": codex("--model", "gpt-5.5"),
    "claude": claude("claude-opus-5-6"),
    "claude-budget": claude("claude-sonnet-4-5"),
    "opencode-chat": opencode("deepseek", "deepseek-v4-pro"),
    "opencode-responses": opencode("openai", "gpt-6-sol"),
    "opencode-messages": opencode("anthropic", "claude-opus-5-5"),
    "pi-chat": pi("deepseek", "deepseek-v4-pro"),
    "pi-responses": pi("openai", "gpt-6.2-sol"),
    "pi-messages": pi("anthropic", "claude-opus-5-6"),
    "qwen": qwen("qwen3.8-max"),
    "dsh": Agent(
        ["dsh", "--profile", "headless"], None, {"DEEPSEEK_API_KEY": "dummy"} | ones("DSH_TELEMETRY_DISABLED")
    ),
    "agents-sdk": sdk("agents_sdk", "gpt-6.2-sol"),
    "agents-sdk-chat": sdk("agents_sdk_chat", "glm-5.3"),
    "openai-chat": sdk("openai_chat", "deepseek-v4-pro"),
    "openai-responses": sdk("openai_responses", "gpt-6.2-sol"),
    "anthropic": sdk("anthropic_messages", "claude-sonnet-5-6"),
}
