"""The text that effortgate adds to a reply. It is taken out of history by its form alone, which needs no state."""

import re

OPENING = "[effortgate"
FEEDBACK_OPENING = "[Automated check by effortgate"
_BODY = r"\[effortgate(?: notice)?: [^\]\n]{1,400}\](?:\([^\s()]{1,600}\))?"
# Clients trim the end of a reply, and some of them join a reply's text to what follows it.
_ADDED = re.compile(rf"\n\n{_BODY}")
_AT_END = re.compile(rf"(?:\n\n{_BODY}){{1,4}}\s*\Z")
_IMITATION = re.compile(rf"(?:\s{{0,8}}{_BODY}){{1,4}}\s{{0,8}}\Z")
LONGEST = 2200


def mark(text: str, *, label: str = "", link: str = "") -> str:
    plain = re.sub(r"[\[\]\s]+", " ", text)[:400]
    return f"\n\n{OPENING}{label}: {plain}]" + (f"({link})" if link else "")


def unmarked(text: str) -> str:
    """A reply as the model wrote it."""
    found = _AT_END.search(text, max(0, len(text) - LONGEST)) if OPENING in text else None
    return text[: found.start()] if found and found.start() else text


def unmarked_anywhere(text: str) -> str:
    """For a transcript that a client has flattened into one message."""
    return _ADDED.sub("", text)


def imitation_length(text: str) -> int:
    """How many characters at the end of a model's text pose as our badge."""
    found = _IMITATION.search(text, max(0, len(text) - LONGEST)) if OPENING in text else None
    return len(found[0]) if found and found.start() else 0


def may_become_imitation(text: str) -> bool:
    _, bracket, rest = text[-LONGEST:].rpartition("[")
    tail = bracket + rest
    if not bracket or not (OPENING.startswith(tail) or tail.startswith(OPENING)):
        return False
    return "\n" not in tail.rstrip()
