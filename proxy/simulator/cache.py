"""The prompt cache, and the two ways to waste it: a change of effort, and a change to the history."""

from collections.abc import Sequence

from cachetools import LRUCache

from proxy.simulator.history import History, chained, digest, item_digest
from proxy.simulator.prompt import Item


class PromptCache:
    """One set of hashes, each mixed with the hash of a scope that says what is known about it."""

    def __init__(self, size: float) -> None:
        self._known: LRUCache[int, bool] = LRUCache(size)

    def read(self, history: History, key: str, model: str, effort: str) -> tuple[int, bool]:
        """Caches the prompt. Returns the tokens that were cached already, and whether another effort had more."""
        hit = self._extend(digest(f"cached {key} {model} {effort}"), history.wholes)
        asked = digest(f"asked {key} {model}")
        missed = any(asked ^ whole in self._known for whole in history.wholes[hit + 1 : -1])
        self._known[asked ^ history.wholes[-1]] = True
        return history.tokens[hit], missed

    def is_broken(self, history: History, key: str) -> bool:
        """Whether the history differs from what was seen and said before. An edit counts once, when it is new."""
        same_words = self._extend(digest(f"line {key}"), history.lines)
        same_thoughts = self._extend(digest(f"whole {key}"), history.wholes)
        if any(item.kind != "thinking" for item in history.items[same_thoughts:same_words]):
            return True
        said, answered = digest(f"said {key}"), digest(f"answered {key}")
        return any(
            said ^ history.lines[index + 1] not in self._known
            and (answered ^ history.lines[index] in self._known or said ^ item_digest(item) in self._known)
            for index, item in enumerate(history.items[same_words:], same_words)
            if item.kind in ("assistant", "call")
        )

    def remember_reply(self, history: History, key: str, items: Sequence[Item]) -> None:
        said, line = digest(f"said {key}"), history.lines[-1]
        self._known[digest(f"answered {key}") ^ line] = True
        for own in map(item_digest, items):
            line = chained(line, own)
            self._known[said ^ own] = self._known[said ^ line] = True

    def _extend(self, scope: int, prefixes: Sequence[int]) -> int:
        """Stores every prefix, and returns the length of the longest that was there."""
        length = next((n for n in range(len(prefixes) - 1, 0, -1) if scope ^ prefixes[n] in self._known), 0)
        for prefix in prefixes[length + 1 :]:
            self._known[scope ^ prefix] = True
        return length
