"""The `verifier` section."""

from typing import Annotated, Literal

import re2
from pydantic import AfterValidator, BeforeValidator, Field, SecretStr

from proxy.settings.section import BaseUrl, Names, ProtocolName, Section

GateMode = Literal["manual", "smart", "strict"]
Strategy = Literal["adaptive", "pivot"]

SESSION_CRITERIA = {
    "specification": "Everything that the task asks for was done, with the names, paths, formats and limits it states.",
    "output": "What the tools printed after the last change shows the required result, and bears out the final reply.",
    "errors": "No error, failed command or failing test that matters to the task is left unresolved or hidden.",
}
# A candidate may be an answer or a design, with no run to show.
CANDIDATE_CRITERIA = {
    "specification": "It does everything that the task asks for, within the limits that the task states.",
    "correctness": "Its reasoning, code and results are right, and any output that it shows bears that out.",
    "errors": "It leaves no error, unhandled case or unsupported claim that matters to the task.",
}


def _check_pattern(pattern: str) -> str:
    options = re2.Options()
    options.log_errors = False
    try:
        re2.compile(pattern.encode(errors="replace"), options)
    except re2.error:
        raise ValueError("is not a valid RE2 pattern (RE2 has no lookarounds or backreferences)") from None
    return pattern


Text = Annotated[str, Field(min_length=1, max_length=4000)]
Criteria = Annotated[dict[Text, Text], Field(min_length=1, max_length=8)]
Patterns = Annotated[
    tuple[Annotated[str, Field(min_length=1, max_length=1000), AfterValidator(_check_pattern)], ...],
    Field(max_length=50),
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),  # a pattern may hold commas
]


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
    criteria: Criteria = Field(default_factory=SESSION_CRITERIA.copy)
    candidate_criteria: Criteria = Field(default_factory=CANDIDATE_CRITERIA.copy)
    candidate_tools: Names = ("agent", "task", "subagent", "subagent_fork", "spawn_agent", "wait_agent", "workflow")
    classify_candidates: bool = False
    plan_tools: Names = ("todowrite", "todo_write", "write_todos", "update_todo_list", "update_plan")
    progress_threshold: float = Field(0.8, ge=0, le=1)
    max_calls_per_task: int = Field(48, ge=0)
    max_calls_per_hour: int = Field(160, ge=0)  # of one session
    redact_patterns: Patterns = ()
    max_tokens: int = Field(4096, ge=16)  # of one answer, reasoning included
    top_logprobs: int = Field(20, ge=0, le=20)  # the most to ask for
    timeout_seconds: float = Field(120, gt=0)  # of one call
    review_seconds: float = Field(600, gt=0)  # of everything at one stop, waiting included
    retries: int = Field(2, ge=0, le=10)
    backoff_seconds: float = Field(0.5, gt=0)
