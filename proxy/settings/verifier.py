"""The `verifier` section."""

from typing import Literal

from pydantic import Field, SecretStr

from proxy.settings.section import BaseUrl, Names, ProtocolName, Section

GateMode = Literal["manual", "smart", "strict"]


class VerifierSettings(Section):
    enabled: bool = True
    mode: GateMode = "smart"
    model: str | None = None
    base_url: BaseUrl | None = None
    api_key: SecretStr | None = None
    protocol: ProtocolName | None = None
    effort: Literal["off", "low", "high", "max"] = "low"
    threshold: float = Field(0.65, ge=0, le=1)
    finish_tools: Names = ("attempt_completion", "finish", "submit", "task_complete", "final_answer")
    max_rounds: int = Field(2, ge=0)
    max_rounds_per_hour: int = Field(8, ge=0)
    max_cost_per_task: float = Field(1.0, ge=0)
    best_of: int = Field(1, ge=1, le=8)
    max_chars: int = Field(80_000, ge=1000)
    concurrency: int = Field(8, ge=1)
    cache: bool = True
