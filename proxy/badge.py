"""The line at the end of a turn's last reply. It goes only where a person reads the text, never a program."""

import re

from msgspec import DecodeError, Raw, json

from proxy.conversation.marks import OPENING, mark
from proxy.protocols.request import Traits

TINY_LIMIT = 128  # a caller that allows fewer tokens wants a label or a word
_ONE_CODE_BLOCK = re.compile(r"(```+|~~~+)[^\n]*\n(?:(?!\n\1).)*+\n?\1", re.DOTALL)
_is_json = json.Decoder(Raw).decode


def is_wanted(mode: str, traits: Traits, *, known_agent: bool, for_a_program: bool) -> bool:
    """Decided before the reply. `for_a_program`: a side call or a sub-agent."""
    tiny = traits.output_limit is not None and traits.output_limit < TINY_LIMIT
    if mode == "off" or for_a_program or traits.structured or traits.prefill or tiny:
        return False
    return mode == "always" or traits.stream or known_agent


def suits(text: str) -> bool:
    """Not after nothing, JSON, a lone code block or a lone imitation of a badge."""
    text = text.strip()
    if text.startswith(OPENING):
        return False
    if text.startswith(("{", "[")):
        try:
            _is_json(text)
        except (DecodeError, RecursionError):
            return True
        return False
    return bool(text) and not _ONE_CODE_BLOCK.fullmatch(text)


def badge(model: str, effort: str, tokens: int, steps: int, verdict: str, score: float | None, link: str = "") -> str:
    parts = [model[:100], "off" if effort == "none" else effort or "default", _counted(tokens, "token")]
    parts.append(_counted(steps, "step"))
    if verdict != "skipped":
        word = "verified" if verdict == "accepted" else verdict
        parts.append(word if score is None or verdict == "unverified" else f"{word} {score:.2f}")
    return mark(" · ".join(parts), link=link)


def notice(verdict: str, why: str) -> str:
    said = "did not pass verification" if verdict == "rejected" else "could not be verified"
    return mark(f"this answer {said} ({why})", label=" notice")


def withheld(verdict: str, why: str) -> str:
    said = "it did not pass verification" if verdict == "rejected" else "it could not be verified"
    return f"effortgate withheld this answer because {said} ({why}). The work so far is left as it is."


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
