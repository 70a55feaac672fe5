"""The `prices` and `retention` sections."""

from pydantic import Field

from proxy.settings.section import Section


class Price(Section):
    """USD per million tokens. The cache prices default to the input price."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cached: float | None = Field(None, ge=0)
    cache_write: float | None = Field(None, ge=0)


class RetentionSettings(Section):
    ledger_days: int = Field(400, ge=1)
    splice_days: int = Field(30, ge=1)
    text_days: int = Field(7, ge=1)  # judges' reasons, and conversation text where it is kept
    cache_days: int = Field(7, ge=1)
