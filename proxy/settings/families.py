"""One row of the table of model families: how a model takes effort."""

import re
from typing import Literal, Self

from pydantic import Field, model_validator

from proxy.settings.section import ProtocolName, Section

Level = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
LEVELS: tuple[Level, ...] = ("none", "minimal", "low", "medium", "high", "xhigh", "max")


class Family(Section):
    match: re.Pattern[str]  # searched in the model's name, lower-cased
    provider: str | None = None  # only on upstreams of this provider
    protocol: ProtocolName | None = None  # only on this protocol
    levels: tuple[Level, ...] = ()  # what it accepts; with "none", thinking can be turned off
    default: Level = "none"  # what applies when the request names nothing
    tiers: tuple[Level, Level, Level] | None = None  # the levels for low, high and max
    control: Literal["effort", "switch", "budget"] = "effort"
    switch: Literal["effort", "thinking", "enable_thinking", "between_tools"] = "effort"  # what turns thinking off
    chat_tools: bool = True  # False: Chat Completions refuses an effort beside function tools
    marker: bool = False  # takes an in-history marker
    passback: bool = False  # refuses earlier turns that lack `reasoning_content`
    output_limit: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"  # Chat's field for it
    cache_seconds: int = Field(3600, ge=0)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if stray := set(self.tiers or ()) - set(self.levels or LEVELS):
            raise ValueError(f"tiers names {', '.join(sorted(stray))}, which levels lacks")
        return self
