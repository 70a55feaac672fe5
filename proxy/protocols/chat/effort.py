"""Chat's many ways to name an effort."""

from proxy.protocols.rawjson import DELETE, Json, dig, edited_inside, word
from proxy.protocols.request import Request
from proxy.settings.families import Family


def named(options: Json) -> str | None:
    if _switched_off(options):
        return "none"
    return word(options, "reasoning", "effort") or word(options, "reasoning_effort") or None


def thinks(options: Json) -> bool:
    switches = (options.get("enable_thinking"), dig(options, "reasoning", "enabled"), _template_switch(options))
    return True in switches or dig(options, "thinking", "type") in ("enabled", "adaptive")


def has_budget(options: Json) -> bool:
    budgets = ("thinking_budget", "thinking_token_budget", "reasoning_budget_tokens")
    return any(map(options.get, budgets)) or bool(dig(options, "reasoning", "max_tokens"))


def dial(request: Request, level: str, family: Family, provider: str | None) -> Json:
    options = request.options
    changes: Json = {"reasoning_effort": DELETE} if "reasoning_effort" in options else {}
    nested: Json = {"effort": DELETE} if dig(options, "reasoning", "effort") else {}
    if level and provider == "openrouter":
        nested = {"effort": DELETE, "enabled": False} if level == "none" else {"effort": level, "enabled": DELETE}
        nested["max_tokens"] = DELETE
    elif level == "none" and family.switch != "effort":
        changes |= _switch(request, family, on=False)
    elif level:
        if family.control == "switch" or _switched_off(options):
            changes |= _switch(request, family, on=True)
        if family.control != "switch":
            changes["reasoning_effort"] = level
            if nested and options["reasoning"]["effort"] != "auto":
                nested["effort"] = level
        if dig(options, "reasoning", "enabled") is False and level != "none":
            nested["enabled"] = DELETE
    if nested:
        changes["reasoning"] = edited_inside(request.fields.get("reasoning"), nested)
    return changes


def _switch(request: Request, family: Family, *, on: bool) -> Json:
    options = request.options
    changes: Json = {}
    if not on and family.switch == "thinking":
        changes["thinking"] = {"type": "disabled"}
    elif on and dig(options, "thinking", "type") == "disabled":
        changes["thinking"] = DELETE  # these models think unless told not to
    if family.switch == "enable_thinking" or "enable_thinking" in options:
        changes["enable_thinking"] = on
    if family.switch == "template" or _template_switch(options) is not None:
        template = request.fields.get("chat_template_kwargs")
        changes["chat_template_kwargs"] = edited_inside(template, {"enable_thinking": on})
    return changes


def _template_switch(options: Json) -> object:
    return dig(options, "chat_template_kwargs", "enable_thinking")


def _switched_off(options: Json) -> bool:
    return (
        dig(options, "thinking", "type") == "disabled"
        or options.get("enable_thinking") is False
        or dig(options, "reasoning", "enabled") is False
        or _template_switch(options) is False
    )
