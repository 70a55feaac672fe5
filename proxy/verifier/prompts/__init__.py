"""The judge's prompts, and the one place where outside text is made safe to stand in them.

A prompt is the material first and the question last, so that the questions about one piece of material share a cache.
"""

import re
from functools import cache
from importlib.resources import files
from string import Template

from proxy.conversation.redact import BLOCK

_LONGEST_TAG = 40
_OUR_TAGS = re.compile(
    r"<(?=[\s/]{0,8}(?:judged_task|earlier_requests|slot_[ab]|criterion\s{0,8}>|judge_reason|reply_kind|broken_rule"
    r"|rival_(?:ids|confidence)|score_[ab]|c\d{1,3}\s{0,8}>))",
    re.IGNORECASE,
)


def as_data(text: str) -> str:
    """The same length and sense, but unable to close a slot, label a step or state a score."""
    blocks = (text[start : start + BLOCK + _LONGEST_TAG] for start in range(0, len(text), BLOCK))
    return "".join([_OUR_TAGS.sub("‹", block)[:BLOCK].replace("⟦", "[").replace("⟧", "]") for block in blocks])


def fill(name: str, **values: str) -> str:
    return _template(name).substitute(values, scale=_template("scale").template)


def material(task: str, slot_a: str, slot_b: str | None = None, *, earlier: str = "") -> str:
    """Each part has been through `as_data`."""
    parts = {"earlier_requests": earlier or None, "judged_task": task, "slot_A": slot_a, "slot_B": slot_b}
    return "".join(f"<{tag}>\n{text}\n</{tag}>\n\n" for tag, text in parts.items() if text is not None)


def tagged(text: str, tag: str) -> list[str]:
    """What the judge wrote in each `tag`."""
    return [part.rpartition(f"<{tag}>")[2].strip() for part in text.split(f"</{tag}>")[:-1] if f"<{tag}>" in part]


@cache
def _template(name: str) -> Template:
    return Template((files(__name__) / f"{name}.md").read_text(encoding="utf-8").strip())
