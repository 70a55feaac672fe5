"""The `effort` section."""

from typing import Literal, Self

from pydantic import Field, SecretStr, model_validator

from proxy.settings.families import Family
from proxy.settings.section import BaseUrl, ProtocolName, Section

Tier = Literal["low", "high", "max"]
TIERS: tuple[Tier, ...] = ("low", "high", "max")


class EffortSettings(Section):
    enabled: bool = True
    level: Literal["auto", "off", "low", "high", "max"] = "auto"
    floor: Tier = "low"
    ceiling: Tier = "max"
    shadow: bool = False
    control_share: float = Field(0, ge=0, le=1)
    clamp_forced_thinking: bool = True
    tool_upgrade_chars: int = Field(3200, ge=0)
    models: tuple[Family, ...] = ()

    scorer: Literal["local", "heuristic", "llm", "hybrid"] = "local"
    scorer_preset: Literal["minimax", "minimax-cn"] | None = None
    scorer_model: str | None = None
    scorer_base_url: BaseUrl | None = None
    scorer_api_key: SecretStr | None = None
    scorer_protocol: ProtocolName | None = None
    score_timeout_ms: int = Field(4000, gt=0)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if TIERS.index(self.floor) > TIERS.index(self.ceiling):
            raise ValueError(f"floor ({self.floor}) is above ceiling ({self.ceiling})")
        if self.scorer in ("llm", "hybrid") and not (self.scorer_model or self.scorer_preset):
            raise ValueError(f'scorer = "{self.scorer}" needs scorer_model or scorer_preset')
        return self
