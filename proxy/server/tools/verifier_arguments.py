"""What the verifier's tools take. The descriptions are what a model reads."""

import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from proxy.settings.verifier import Criteria, Patterns, Strategy
from proxy.verifier.evidence import MAX_IMAGES
from proxy.verifier.saved import SAVED_CHARS

MAX_CANDIDATES = 64
MAX_CHECKPOINTS = 64
MAX_STEPS = 20_000
MAX_BOUTS = 1000  # a slip in `pivots` or `repeats` should not cost thousands of judge calls


def _not_blank(text: str) -> str:
    if not text or text.isspace():
        raise ValueError("must not be blank")
    return text


def _check_image(image: str) -> str:
    if not re.match(r"data:image/[\w.+-]+;base64,.|https://\S", image):
        raise ValueError("must be a data:image/...;base64, URL or an https:// URL; the server opens no files")
    return image


def _by_name(criteria: object) -> object:
    """A list's sentences name themselves. Its objects have a name or id, and a description."""
    criteria = [criteria] if isinstance(criteria, str) else criteria
    if not isinstance(criteria, list):
        return criteria
    named: dict[str, object] = {}
    for item in criteria:
        fields = item if isinstance(item, dict) else {"description": item}
        name = fields.get("id") or fields.get("name") or fields.get("description")
        if not isinstance(name, str) or name in named:
            raise ValueError("each must be a sentence, or an object with a name and a description, and none repeated")
        named[name] = fields.get("description", name)
    return named


Problem = Annotated[str, AfterValidator(_not_blank), Field(description="The task, in full.")]
Images = Annotated[
    list[Annotated[str, AfterValidator(_check_image)]],
    Field(max_length=MAX_IMAGES, description="Images for the judge, as data: or https: URLs."),
]
OwnCriteria = Annotated[
    Criteria | None,
    BeforeValidator(_by_name, json_schema_input_type=list[str] | dict[str, str] | None),
    Field(description="What to judge by: up to 8 sentences, or names with descriptions."),
]
Repeats = Annotated[int, Field(ge=1, le=16, description="Looks at each pair. Every second one swaps the slots.")]


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid")


class CompareArguments(Arguments):
    problem: Problem
    candidate_a: str
    candidate_b: str
    criteria: OwnCriteria = None
    repeats: Repeats = 2
    images: Images = []


class SelectArguments(Arguments):
    problem: Problem
    candidates: list[str] = Field(min_length=1, max_length=MAX_CANDIDATES)
    criteria: OwnCriteria = None
    strategy: Strategy = Field("adaptive", description="adaptive needs at most half the judge calls of pivot.")
    pivots: int = Field(2, ge=1, description="Leaders that every candidate meets in the pivot tournament.")
    repeats: Repeats = 2
    seed: int = 0
    images: Images = []

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        count = len(self.candidates)
        if (bouts := count * (min(self.pivots, count) + 1) * self.repeats) > MAX_BOUTS:
            raise ValueError(f"candidates x (pivots + 1) x repeats is {bouts}, and the limit is {MAX_BOUTS}")
        return self


class TrackArguments(Arguments):
    problem: Problem
    steps: list[str] = Field(min_length=1, max_length=MAX_STEPS, description="Each action, with what it printed.")
    checkpoints: list[int] | None = Field(
        None,
        min_length=1,
        max_length=MAX_CHECKPOINTS,
        description="The steps to score, counted from 1. Default: up to ten, evenly spaced.",
    )
    repeats: int = Field(1, ge=1, le=16)
    images: Images = []

    @model_validator(mode="after")
    def _check_checkpoints(self) -> Self:
        for step in self.checkpoints or ():
            if not 1 <= step <= len(self.steps):
                raise ValueError(f"checkpoint {step} is not a step: they run from 1 to {len(self.steps)}")
        return self


class SessionArguments(Arguments):
    session: str | None = Field(None, max_length=500, description="Default: the conversation that calls this tool.")
    first: int = Field(1, ge=1, alias="from", description="The first step to show the judge, counted from 1.")
    last: int | None = Field(None, ge=1, alias="to", description="The last step to show the judge.")
    max_chars: int | None = Field(None, ge=1000, le=SAVED_CHARS, description="The size of the evidence.")
    redact_patterns: Patterns = Field((), description="RE2 patterns to mask, beyond the usual secrets.")
    criteria: OwnCriteria = None
    transcript: list[dict[str, Any]] | str | None = Field(
        None, description="Another run to check: a request's messages or input items, or plain text."
    )
    task: str | None = Field(None, description="What the transcript's agent was asked, if the transcript lacks it.")

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if self.transcript is not None and self.session:
            raise ValueError("pass session or transcript, not both")
        if self.transcript is None and self.task:
            raise ValueError("task goes with transcript: a saved session is checked against what the person asked")
        if self.last is not None and self.last < self.first:
            raise ValueError("from is after to")
        return self
