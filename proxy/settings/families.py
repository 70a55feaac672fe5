"""One row of the table of model families: how a model takes effort."""

import re
from typing import Literal, Self

from pydantic import Field, model_validator

from proxy.settings.section import Names, ProtocolName, Section

Level = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
LEVELS: tuple[Level, ...] = ("none", "minimal", "low", "medium", "high", "xhigh", "max")


class Family(Section):
    match: re.Pattern[str]  # searched in the model's name, lower-cased
    providers: Names = ()  # only on upstreams of these providers
    protocol: ProtocolName | None = None  # only on this protocol
    levels: tuple[Level, ...] = ()  # what it accepts; with "none", thinking can be turned off
    default: Level = "none"  # what applies when the request names nothing
    tiers: tuple[Level, Level, Level] | None = None  # the levels for low, high and max
    # switch: on or off only. budget: a number of tokens. either: a budget where the request has one.
    control: Literal["effort", "switch", "budget", "either"] = "effort"
    # What turns thinking off.
    switch: Literal["effort", "thinking", "between_tools", "enable_thinking", "template"] = "effort"
    chat_tools: Literal["any", "none", "omitted"] = "any"  # the effort that Chat accepts beside function tools
    markers: tuple[Literal["responses", "messages", "openrouter"], ...] = ()  # where it takes an in-history marker
    passback: bool = False  # refuses earlier turns that lack `reasoning_content`
    output_limit: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"  # Chat's field for it
    cache_seconds: int = Field(3600, ge=0)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if stray := set(self.tiers or ()) - set(self.levels or LEVELS):
            raise ValueError(f"tiers names {', '.join(sorted(stray))}, which levels lacks")
        return self
