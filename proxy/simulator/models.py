"""What each model accepts and costs. An unknown name acts like a local server, which takes any real level."""

import re
from dataclasses import dataclass, field, replace
from functools import lru_cache

ALL = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
FIVE = ALL[2:]
THREE = ("low", "medium", "high")
STEPS = ("low", "high", "max")
SWITCH = ("none", "high")


@dataclass(frozen=True)
class Model:
    vendor: str = "local"
    levels: tuple[str, ...] = ALL  # with "none", thinking can be turned off
    default: str = "none"
    price: tuple[float, float, float, float] = (
        1,
        0.1,
        0,
        4,
    )  # USD a million: input, cache read, write (0: no fee), output
    aliases: dict[str, str] = field(default_factory=dict)
    ignores_effort: bool = False  # thinking is only on or off
    logprobs: int = 0
    marker: bool = False
    chat_tools: str = "always"  # or only at effort "none", or only with effort "omitted"
    thinking: tuple[str, ...] = ("enabled", "adaptive", "disabled")  # the values of `thinking.type`
    thinks: bool = True  # when `thinking` is left out
    bound: bool = False  # signatures hold only after the same history
    sampling: bool = True
    forced_tools: bool = True
    prefill: bool = True
    routed: bool = False  # named as on OpenRouter: "vendor/model"


def _gpt(
    levels: tuple[str, ...], default: str, price: tuple[float, float, float, float], tools: str = "always"
) -> Model:
    return Model("openai", levels, default, price, logprobs=5, chat_tools=tools)


_SOL, _OPUS, _SMALL = (2, 0.1, 2.5, 10), (4, 0.2, 5, 20), (0.1, 0.01, 0.125, 0.5)
_OLD_OPUS, _OLD_SONNET = (5, 0.5, 6.25, 25), (3, 0.3, 3.75, 15)
_TO_XHIGH = ("none", *THREE, "xhigh")
_GPT6 = replace(_gpt(FIVE, "medium", _SOL, "none"), marker=True)
_CLAUDE = Model("anthropic", FIVE, "high", _OPUS, thinking=("adaptive", "disabled"), sampling=False, prefill=False)
_BOUND = replace(_CLAUDE, thinking=("adaptive",), bound=True, marker=True, forced_tools=False)
_CLAUDE46 = Model("anthropic", (*THREE, "max"), "high", _OLD_OPUS, thinks=False, prefill=False)
_BUDGET = Model("anthropic", (), "high", _OLD_SONNET, thinking=("enabled", "disabled"), thinks=False)
_DEEPSEEK_ALIASES = {"minimal": "low", "medium": "high", "xhigh": "high", "ultra": "max"}
_DEEPSEEK = Model("deepseek", ("none", *STEPS), "high", (0.15, 0.003, 0, 0.6), _DEEPSEEK_ALIASES, logprobs=20)
_GLM = Model("zai", STEPS, "max", (1.4, 0.26, 0, 4.4))
_MINIMAX = Model("minimax", FIVE, "max", (0.3, 0.06, 0, 1.2))

# The first pattern that matches the start of the name wins. Dots in names are read as dashes.
TABLE: dict[str, Model] = {
    r"gpt-6(-\d)?-astra": replace(_GPT6, price=(8, 0.4, 10, 40)),
    r"gpt-6-\d-sol": _GPT6,
    r"gpt-6-luna": replace(_GPT6, levels=("none", *FIVE), price=_SMALL),
    r"gpt-6": replace(_GPT6, levels=("none", *FIVE)),
    r"gpt-5-6": _gpt(("none", *FIVE), "medium", (4, 0.4, 5, 20), "none"),
    r"gpt-5-5": _gpt(_TO_XHIGH, "medium", (5, 0.5, 0, 30), "omitted"),
    r"gpt-5-4": _gpt(_TO_XHIGH, "none", (2.5, 0.25, 0, 15), "none"),
    r"gpt-5-[23]": _gpt(_TO_XHIGH, "none", (1.75, 0.175, 0, 14)),
    r"gpt-5-1": _gpt(("none", *THREE), "none", (1.25, 0.125, 0, 10)),
    r"gpt-4|gpt-5-chat": Model("openai", (), "none", (2, 0.5, 0, 8), logprobs=20),
    r"gpt-5": _gpt(("minimal", *THREE), "medium", (1.25, 0.125, 0, 10)),
    r"o[134]": _gpt(THREE, "medium", (2, 0.5, 0, 8)),
    r"claude-opus-5-6": _BOUND,
    r"claude-opus-5-5": replace(_BOUND, default="medium"),
    r"claude-sonnet-5-6": replace(_BOUND, price=_SOL),
    r"claude-sonnet-5-5": replace(_BOUND, price=_SOL, thinking=("adaptive", "between_tools")),
    r"claude-(fable|mythos)-5-[12]": replace(_BOUND, price=(8, 0.2, 10, 40)),
    r"claude-haiku-5-5": replace(_CLAUDE, default="medium", price=_SMALL, bound=True, marker=True),
    r"claude-opus-5": replace(_CLAUDE, price=_OLD_OPUS, marker=True),
    r"claude-sonnet-5": replace(_CLAUDE, price=(2, 0.2, 2.5, 10)),
    r"claude-opus-4-[78]": replace(_CLAUDE, price=_OLD_OPUS, thinks=False),
    r"claude-opus-4-6": _CLAUDE46,
    r"claude-sonnet-4-6": replace(_CLAUDE46, price=_OLD_SONNET),
    r"claude-opus-4-5": replace(_BUDGET, levels=THREE, price=_OLD_OPUS),
    r"claude-haiku-4-5": replace(_BUDGET, price=(1, 0.1, 1.25, 5)),
    r"claude-sonnet-4-5": _BUDGET,
    r"deepseek-v4-pro": replace(_DEEPSEEK, price=(0.66, 0.022, 0, 1.98)),
    r"deepseek": _DEEPSEEK,
    r"glm-5-[34]": _GLM,
    r"glm-5-2": replace(_GLM, levels=("none", "high", "max"), aliases={"low": "max", "medium": "max"}),
    r"glm": replace(_GLM, levels=SWITCH, default="high", ignores_effort=True),
    r"minimax-m(3-1|4)": _MINIMAX,
    r"minimax": replace(_MINIMAX, levels=SWITCH, default="high", ignores_effort=True),
    r"kimi-k3": Model("kimi", STEPS, "max", (3, 0.3, 0, 15)),
    r"kimi": Model("kimi", SWITCH, "high", (0.6, 0.1, 0, 3), ignores_effort=True),
    r"qwen-?3-8": Model("qwen", ("none", "low", "medium", "xhigh"), "xhigh", logprobs=5),
    r"gemini": Model("google", THREE, "high", (4, 0.2, 0, 20)),
    r"grok": Model("xai", (*THREE, "xhigh"), "high", (2, 0.5, 0, 6)),
}
LISTED = ("gpt-6.2-sol", "gpt-5.5", "claude-opus-5-6", "claude-sonnet-5-6", "deepseek-v4-pro", "glm-5.3", "kimi-k3")


@lru_cache(maxsize=256)
def find_model(name: str) -> Model:
    vendor, _, bare = name.lower().replace(".", "-").rpartition("/")
    model = next((model for pattern, model in TABLE.items() if re.match(pattern, bare)), Model(logprobs=20))
    return replace(model, routed=bool(vendor) and model.vendor != "local")
