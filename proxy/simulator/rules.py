"""The rules on effort and logprobs that hold on more than one protocol, in each vendor's own words."""

from collections.abc import Sequence

from proxy.simulator.models import ALL, Model
from proxy.simulator.prompt import Invalid, Item, Json

SAMPLING = ("temperature", "top_p", "presence_penalty", "frequency_penalty", "logit_bias")


def effort_of(model: Model, named: str | None, param: str, *, off: bool = False) -> str:
    """The level that a request's own fields give. `off`: a separate switch turns thinking off."""
    if named is not None and not model.levels:
        raise unsupported(param)
    level = model.default if named is None else model.aliases.get(named, named)
    if model.ignores_effort and level in ALL:
        level = model.default
    if model.routed and level in ALL and level not in (*model.levels, "none"):
        level = min(model.levels, key=lambda known: abs(ALL.index(known) - ALL.index(level)))
    for asked in (level, "none") if off else (level,):
        if model.levels and asked not in model.levels:
            raise _bad_level(model, asked, param)
    return "none" if off else level


def _bad_level(model: Model, level: str, param: str) -> Invalid:
    if model.vendor == "zai" and "none" not in model.levels:
        message = "This model always engages in thinking and cannot be disabled; please use low, high, or max"
        return Invalid(message, code="1210")
    if model.vendor == "minimax" and level == "none":
        return Invalid(
            'invalid params, model requires adaptive thinking; thinking.type="disabled" '
            "(including reasoning.effort=none) is not allowed (2013)"
        )
    if model.vendor == "anthropic":
        levels = ", ".join(sorted(model.levels))
        return Invalid(f"This model does not support effort level '{level}'. Supported levels: {levels}.")
    return unsupported_level(param, level, model.levels)


def unsupported_level(param: str, level: str, levels: Sequence[str]) -> Invalid:
    *most, last = (f"'{known}'" for known in levels)
    return Invalid(
        f"Unsupported value: '{param}' does not support '{level}' with this model. "
        f"Supported values are: {', '.join(most)}, and {last}.",
        param,
        "unsupported_value",
    )


def unsupported(param: str, advice: str = "") -> Invalid:
    message = f"Unsupported parameter: '{param}' is not supported with this model.{advice}"
    return Invalid(message, param, "unsupported_parameter")


def check_sampling(model: Model, body: Json, effort: str) -> None:
    if model.vendor == "openai" and effort != "none" and not model.routed:
        for param in SAMPLING:
            if body.get(param) is not None and (param, body[param]) != ("temperature", 1):
                raise unsupported(param)
    if model.vendor == "kimi" and body.get("temperature") not in (None, 1):
        raise Invalid("invalid temperature: only 1 is allowed for this model")


def logprobs_given(model: Model, wanted: int | None, effort: str) -> int | None:
    """How many alternatives come with each token; None where logprobs are not asked for, or silently left out."""
    if wanted is None:
        return None
    if model.vendor == "openai" and effort != "none":
        raise Invalid("logprobs are not supported with reasoning models.", "logprobs", "unsupported_parameter")
    if model.vendor == "google":
        raise Invalid("Logprobs is not supported for this model")
    if not model.logprobs:
        return None
    if wanted > model.logprobs and model.vendor == "qwen":
        raise Invalid("Range of top_logprobs should be [0, 5]", code="invalid_parameter_error")
    if wanted > model.logprobs:
        message = f"Invalid value for 'top_logprobs': must be less than or equal to {model.logprobs}."
        raise Invalid(message, "top_logprobs")
    return wanted


def applied_effort(model: Model, items: Sequence[Item], effort: str) -> str:
    """The last marker wins, but Claude reads one only at a turn with new input, never inside a tool loop."""
    waiting, new_input = effort, False
    for item in items:
        if item.kind == "marker":
            waiting = item.text
        elif item.kind in ("user", "assistant", "call"):
            new_input = item.kind == "user"
        if new_input or model.vendor != "anthropic":
            effort = waiting
    return effort
