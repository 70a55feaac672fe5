"""The bounds on what callers, files and imports may say, and how a fault is worded."""

import hashlib
import re
import unicodedata
from typing import Annotated

import msgspec
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

MAX_RULES = 100  # a domain's rules all go into every one of its conversations
MAX_FAULTS = 10  # named in one message
# Controls, direction marks and invisible tags: a model would read what a reviewer cannot see.
_HIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2060-\u2069\ufeff\U000e0000-\U000e01ef]")


class Model(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True, defer_build=True)


def _visible(text: str) -> str:
    if found := _HIDDEN.search(text):
        raise ValueError(f"holds the control or invisible character U+{ord(found[0]):04X}")
    # Text that looks the same becomes the same, but never longer: a stored event must pass its limits again.
    return min(unicodedata.normalize("NFC", text), text, key=len)


def _one_line(text: str) -> str:
    return " ".join(_visible(text).split())


def _check_rule_id(given: str) -> str:
    text = _visible(given)
    if not re.fullmatch(r"\w[\w.:/-]*", text):
        raise ValueError("must be letters, digits or _.:/- and start with a letter or digit")
    return text


def _sorted_choices(candidates: tuple[str, ...]) -> tuple[str, ...]:
    if len(set(candidates)) < max(2, len(candidates)):
        raise ValueError("must be two or more, all different, so that a voter can dissent")
    return tuple(sorted(candidates))  # authors tend to put their own choice first


Line = Annotated[str, Field(min_length=1, max_length=200), AfterValidator(_one_line)]
OptionalLine = Annotated[str, Field(max_length=200), AfterValidator(_one_line)]
Clause = Annotated[str, Field(min_length=1, max_length=500), AfterValidator(_one_line)]
Prose = Annotated[str, Field(min_length=1, max_length=2000), AfterValidator(_visible)]
RuleId = Annotated[str, Field(max_length=64), AfterValidator(_check_rule_id)]
Candidates = Annotated[tuple[Line, ...], Field(max_length=10), AfterValidator(_sorted_choices)]
RevisionNumber = Annotated[int, Field(ge=1)]


def as_line(text: str) -> str:
    """Fits text that its sender cannot be asked to correct, such as a header."""
    return " ".join("".join(char if char.isprintable() else " " for char in _HIDDEN.sub("", text[:200])).split())


def fingerprint(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()


def explain(error: ValidationError) -> str:
    first = error.errors(include_url=False)[:MAX_FAULTS]
    faults = ((".".join(map(str, fault["loc"]))[:100], fault["msg"].removeprefix("Value error, ")) for fault in first)
    more = f"; and {error.error_count() - len(first)} more" if error.error_count() > len(first) else ""
    return "; ".join(f"{place}: {message}" if place else message for place, message in faults) + more
