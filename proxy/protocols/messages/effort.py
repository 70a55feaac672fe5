"""Effort on Messages: a level for adaptive thinking, or a budget of tokens."""

from proxy.protocols.rawjson import DELETE, Json, count, dig, edited_inside, word
from proxy.protocols.request import Request
from proxy.settings.families import Family

BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192, "high": 24576, "xhigh": 32768, "max": 49152}
SMALLEST_BUDGET = 1024
OFF = ("disabled", "between_tools")


def named(options: Json) -> str | None:
    if dig(options, "thinking", "type") in OFF:
        return "none"
    if level := word(options, "output_config", "effort"):
        return level
    if budget := count(options, "thinking", "budget_tokens"):
        return "low" if budget <= 4096 else "medium" if budget <= 12288 else "high"
    return None


def dial(request: Request, level: str, family: Family) -> Json:
    options, traits = request.options, request.traits
    mode = dig(options, "thinking", "type")
    by_budget = family.control == "budget" or (family.control == "either" and traits.budget)
    by_level = bool(level) and level != "none" and not by_budget and family.control != "switch"
    changes: Json = {}
    if by_level or dig(options, "output_config", "effort"):
        effort = {"effort": level if by_level else DELETE}
        changes["output_config"] = edited_inside(request.fields.get("output_config"), effort)
    if level == "none":
        if mode or family.default != "none":
            changes["thinking"] = {"type": "between_tools" if family.switch == "between_tools" else "disabled"}
    elif level and by_budget:
        room = (traits.output_limit or 0) - SMALLEST_BUDGET
        budget = {"type": "enabled", "budget_tokens": max(SMALLEST_BUDGET, min(BUDGETS[level], room))}
        changes["thinking"] = edited_inside(request.fields.get("thinking"), budget)
    elif level and not traits.thinks:
        if family.default == "none" and family.switch == "thinking":
            changes["thinking"] = {"type": "adaptive"}
        elif mode:
            changes["thinking"] = DELETE
    return changes
