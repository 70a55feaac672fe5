"""Who speaks in a user message: a person with a request, a person who only approves, or the agent itself."""

import re
from enum import Enum, auto
from itertools import chain

from proxy.conversation.agents import AGENTS
from proxy.conversation.marks import FEEDBACK_OPENING
from proxy.conversation.view import Message


class Speech(Enum):
    NONE = auto()
    REQUEST = auto()
    APPROVAL = auto()
    SUMMARY = auto()
    SIDE_CALL = auto()


def _any_of(field: str, *more: str) -> str:
    return "|".join(chain(more, *(getattr(agent, field) for agent in AGENTS)))


_TAG = re.compile(rf"<({_any_of('wrapper_tags')})>")
_WRAPPER = re.compile(_any_of("wrapper_openings", re.escape(FEEDBACK_OPENING)))
_SIDE_CALL = re.compile(_any_of("side_call_openings"))
_SUMMARY = re.compile(_any_of("summary_openings"))
_APPROVING = (
    "y|yes|yep|yeah|yup|ok|okay|k|sure|fine|good|great|right|alright|please|pls|go|go on|go ahead|go for it|do it|do so"
    "|do that|proceed|continue|carry on|keep going|resume|next|approved?|confirm(?:ed)?|agreed?|lgtm|sounds good"
    "|looks good|let'?s do it|let'?s go|try again|retry|and|then|(?:from )?where you left off"
    "|是|是的|对|对的|好|好的|行|可以|嗯|请|吧|继续|接着做|同意|确认|没问题|开始|执行|就这样|就这么办|重试"
)
_APPROVAL = re.compile(rf"(?:(?:{_APPROVING})(?![a-z])\W*+){{1,5}}|[👍✅]+", re.IGNORECASE)
_LONGEST_APPROVAL = 60


def listen(message: Message) -> tuple[Speech, str]:
    """What kind of message this is, and the person's own words in it."""
    if message.is_summary:
        return Speech.SUMMARY, ""
    if message.role != "user":
        return Speech.NONE, ""
    parts = [part for text in message.texts if (part := unwrapped(text)) and not _WRAPPER.match(part)]
    if any(map(_SIDE_CALL.match, (*parts[-1:], *message.texts))):
        return Speech.SIDE_CALL, ""
    own = [part for part in parts if not _SUMMARY.match(part)]
    if not own:
        only_images = message.images and not message.texts and not message.results
        return Speech.SUMMARY if parts else Speech.REQUEST if only_images else Speech.NONE, ""
    words = _unquoted("\n".join(own))
    if len(words) <= _LONGEST_APPROVAL and _APPROVAL.fullmatch(words) and not message.images:
        return Speech.SUMMARY if len(own) < len(parts) else Speech.APPROVAL, words
    return Speech.REQUEST, words


def unwrapped(text: str) -> str:
    if "<" not in text:
        return text.strip()
    kept, position = [], 0
    while opening := _TAG.search(text, position):
        closing = f"</{opening[1]}>"
        end = text.find(closing, opening.end())
        if end < 0:
            break
        kept.append(text[position : opening.start()])
        position = end + len(closing)
    return "".join((*kept, text[position:])).strip()


def _unquoted(text: str) -> str:
    """`opencode run` puts the prompt in double quotes."""
    return text[1:-1] if len(text) > 2 and text[0] == text[-1] == '"' else text
