"""The `upstreams` section."""

from typing import Annotated
from urllib.parse import urlsplit

from pydantic import BeforeValidator, SecretStr

from proxy.settings.section import BaseUrl, Names, Section

PRESETS = {
    "openai": "https://api.openai.com/v1",
    "anthropic": "https://api.anthropic.com/v1",
    "deepseek": "https://api.deepseek.com/v1",
    "zai": "https://api.z.ai/api/paas/v4",
    "minimax": "https://api.minimax.io/v1",
    "kimi": "https://api.moonshot.ai/v1",
    "gemini": "https://generativelanguage.googleapis.com/v1beta/openai",
    "openrouter": "https://openrouter.ai/api/v1",
    "ollama": "http://127.0.0.1:11434/v1",
}
PROVIDER_AT = {urlsplit(url).netloc: name for name, url in PRESETS.items()} | {
    "localhost:11434": "ollama",
    "api.minimaxi.com": "minimax",
    "api.x.ai": "xai",
}


def _expand_preset(value: object) -> object:
    if isinstance(value, str) and "://" not in value:
        if value.strip().lower() not in PRESETS:
            raise ValueError(f"must be a URL that starts with http:// or https://, or one of {', '.join(PRESETS)}")
        return PRESETS[value.strip().lower()]
    return value


class UpstreamSettings(Section):
    url: Annotated[BaseUrl, BeforeValidator(_expand_preset)]
    api_key: SecretStr | None = None  # unset: the caller's own key passes through
    provider: str | None = None  # whose rules and prices apply, where the address does not tell
    models: Names = ("*",)
    fallbacks: Names = ()
    key_routes: Names = ()  # further paths under /v1 that may use `api_key`, such as "files*"
