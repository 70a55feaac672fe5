"""How to point each agent at a proxy for one run, by flags and environment alone.

Only the provider that the proxy stands in front of is redirected. Redirecting the agent's others would send their
keys to that upstream.
"""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from proxy.errors import Refusal

# What OpenCode and pi call the provider behind each preset. They reach Gemini and MiniMax by other APIs.
PROVIDER_IDS = {name: name for name in ("openai", "anthropic", "deepseek", "zai", "openrouter", "ollama")} | {
    "kimi": "moonshotai"
}


@dataclass(frozen=True)
class Target:
    root: str  # the base URL as an Anthropic client takes it, without /v1
    scratch: Path  # for files that last one run
    preset: str | None = None  # the upstream's, if it is a known provider
    redirect: str | None = None  # the agent's own name for the provider to redirect

    @property
    def base(self) -> str:
        return f"{self.root}/v1"

    def provider_in(self, agent: str) -> str:
        if name := self.redirect or PROVIDER_IDS.get(self.preset or ""):
            return name
        message = f"Name the provider in {agent}'s configuration that this upstream stands for: --redirect NAME"
        raise Refusal(400, "provider_needed", message)


@dataclass(frozen=True)
class Launch:
    arguments: Sequence[str] = ()  # go before the user's own
    environment: Mapping[str, str] = field(default_factory=dict)


def launch_for(program: str, target: Target) -> Launch:
    return RECIPES.get(Path(program).stem, _any_program)(target)


def _claude(target: Target) -> Launch:
    environment = {"ANTHROPIC_BASE_URL": target.root}
    # An `env` entry in the user's settings would beat the environment.
    return Launch(["--settings", json.dumps({"env": environment})], environment)


def _codex(target: Target) -> Launch:
    built_in = target.redirect in (None, "openai")
    key = "openai_base_url" if built_in else f"model_providers.{target.redirect}.base_url"
    return Launch(["-c", f"{key}={json.dumps(target.base)}"])


def _opencode(target: Target) -> Launch:
    try:
        config = json.loads(os.environ.get("OPENCODE_CONFIG_CONTENT") or "{}")
    except ValueError as error:
        raise Refusal(400, "invalid_settings", f"OPENCODE_CONFIG_CONTENT is not JSON: {error}") from None
    provider = config.setdefault("provider", {}).setdefault(target.provider_in("OpenCode"), {})
    provider.setdefault("options", {})["baseURL"] = target.base
    return Launch(environment={"OPENCODE_CONFIG_CONTENT": json.dumps(config)})


def _pi(target: Target) -> Launch:
    provider = target.provider_in("pi")
    change = {"baseUrl": target.root if provider == "anthropic" else target.base}
    extension = target.scratch / "effortgate.js"
    extension.write_text(f"export default (pi) => pi.registerProvider({json.dumps(provider)}, {json.dumps(change)});\n")
    return Launch(["--extension", str(extension)])


def _qwen(target: Target) -> Launch:
    return Launch(["--openai-base-url", target.base])


def _dsh(target: Target) -> Launch:
    return Launch(environment={"DEEPSEEK_BASE_URL": target.base})


def _any_program(target: Target) -> Launch:
    sdk = target.redirect or target.preset
    openai = {} if sdk == "anthropic" else {"OPENAI_BASE_URL": target.base}
    anthropic = {"ANTHROPIC_BASE_URL": target.root} if sdk in (None, "anthropic") else {}
    return Launch(environment=openai | anthropic)


RECIPES: dict[str, Callable[[Target], Launch]] = {
    "claude": _claude,
    "codex": _codex,
    "dsh": _dsh,
    "opencode": _opencode,
    "pi": _pi,
    "qwen": _qwen,
}
