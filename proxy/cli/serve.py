"""`effortgate serve`."""

from pathlib import Path

from proxy.errors import SettingsError
from proxy.settings import Sources
from proxy.settings.upstreams import PRESETS


def serve(
    *,
    upstream: str | None = None,
    provider: str | None = None,
    config: Path | None = None,
    host: str | None = None,
    port: int | None = None,
    metrics_port: int | None = None,
    workers: int | None = None,
) -> None:
    """Start the proxy.

    Parameters
    ----------
    upstream
        The provider's base URL (…/v1), or a preset: openai, anthropic, deepseek, zai, minimax, kimi, gemini,
        openrouter, ollama.
    provider
        Whose rules and prices apply, where the URL does not tell: a preset's name, vllm, sglang or llamacpp.
    config
        A TOML file of settings.
    host
        The address to bind; 127.0.0.1 by default. Any but loopback needs effortgate keys.
    port
        8484 by default.
    metrics_port
        A port of its own for /metrics, which needs no key.
    workers
        Processes to serve with; 1 by default.
    """
    flags = {"host": host, "port": port, "metrics_port": metrics_port, "workers": workers}
    sources = Sources.read(config, {"upstreams.default.url": upstream, "upstreams.default.provider": provider, **flags})
    if not sources.settings().upstreams:
        raise SettingsError(f"Name an upstream: --upstream URL, or one of the presets {', '.join(PRESETS)}.")
    from proxy.cli.serving import run_server

    run_server(sources)
