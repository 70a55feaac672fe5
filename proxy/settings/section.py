"""What the sections of the settings have in common."""

from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict

ProtocolName = Literal["chat", "responses", "messages"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True, allow_inf_nan=False)


def _check_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("must be a URL that starts with http:// or https://")
    if parts.username or parts.fragment:
        raise ValueError("must hold no user name, password or #fragment; a key belongs in api_key")
    return url.rstrip("/")


def _split_commas(value: object) -> object:
    return [part for part in value.split(",") if part.strip()] if isinstance(value, str) else value


BaseUrl = Annotated[str, AfterValidator(_check_url)]
Names = Annotated[tuple[str, ...], BeforeValidator(_split_commas)]
