"""All settings, with the sections that are too small for a file."""

from pathlib import Path
from typing import Literal, Self

from platformdirs import user_data_path
from pydantic import Field, SecretStr, field_validator, model_validator

from proxy.settings.effort import EffortSettings
from proxy.settings.metering import Price, RetentionSettings
from proxy.settings.section import BaseUrl, Names, Section
from proxy.settings.taste import TasteSettings
from proxy.settings.upstreams import UpstreamSettings
from proxy.settings.verifier import VerifierSettings


class BadgeSettings(Section):
    mode: Literal["auto", "always", "off"] = "auto"
    link: bool = False


class ConsoleSettings(Section):
    keep_text: bool = False
    public_url: BaseUrl | None = None  # where people reach this server, for badge links


class LimitsSettings(Section):
    max_body: int = Field(64 * 2**20, gt=0)  # bytes, after decompression
    max_items: int = Field(100_000, gt=0)  # history items in one request
    max_concurrent: int = Field(10_000, gt=0)
    connect_seconds: float = Field(10, gt=0)
    silence_seconds: float = Field(900, gt=0)  # a model may think for ten minutes before its first byte
    keepalive_seconds: float = Field(10, gt=0)
    drain_seconds: float = Field(600, ge=0)


class Settings(Section):
    host: str = "127.0.0.1"
    port: int = Field(8484, ge=0, le=65535)
    metrics_port: int | None = Field(None, gt=0, le=65535)
    workers: int = Field(1, ge=1)
    allowed_hosts: Names = ()  # further Host names to answer on loopback
    data_dir: Path = Field(default_factory=lambda: user_data_path("effortgate"))
    database_url: SecretStr | None = None
    admin_key: SecretStr | None = None  # an admin key supplied from outside, such as by a Kubernetes Secret
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    tracing: bool = False

    upstreams: dict[str, UpstreamSettings] = Field(default_factory=dict)
    effort: EffortSettings = EffortSettings()
    badge: BadgeSettings = BadgeSettings()
    verifier: VerifierSettings = VerifierSettings()
    taste: TasteSettings = TasteSettings()
    limits: LimitsSettings = LimitsSettings()
    prices: dict[str, Price] = Field(default_factory=dict)
    retention: RetentionSettings = RetentionSettings()
    console: ConsoleSettings = ConsoleSettings()

    @field_validator("data_dir")
    @classmethod
    def _expand_home(cls, path: Path) -> Path:
        return path.expanduser()

    @model_validator(mode="after")
    def _check_fallbacks(self) -> Self:
        for name, upstream in self.upstreams.items():
            for fallback in upstream.fallbacks:
                if fallback not in self.upstreams:
                    raise ValueError(f"upstreams.{name}.fallbacks names {fallback!r}, which is not an upstream")
        return self
