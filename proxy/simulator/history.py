"""A history as running hashes: what thinking signatures, the prompt cache and the check for edits all compare."""

from collections.abc import Iterable

from xxhash import xxh3_64_intdigest

from proxy.simulator.prompt import Invalid, Item, count_tokens

SIGNED = "sim."


def digest(text: str, seed: int = 0) -> int:
    return xxh3_64_intdigest(text.encode(), seed)


def item_digest(item: Item) -> int:
    name = "" if item.kind == "thinking" else item.name
    return digest(item.text, digest(f"{item.kind} {item.ref} {name}"))


def chained(before: int, item: int) -> int:
    return xxh3_64_intdigest(item.to_bytes(8), before)


class History:
    """Entry n of each list describes the first n items. `lines` leaves thinking out, since clients may drop it."""

    def __init__(self, items: Iterable[Item], *, bound: bool = False, drop_blocks: bool = False) -> None:
        self.items: list[Item] = []
        self.lines, self.wholes, self.tokens = [0], [0], [0]
        self.dropped: list[str] = []
        self._last_thought = 0
        for item in items:
            if item.kind != "thinking" or self._holds(item, bound):
                self._add(item)
            elif drop_blocks:
                self.dropped.append(item.name)
            else:
                raise Invalid(
                    f"{item.name}: Invalid `signature` in `thinking` block. The block is bound to a different "
                    'conversation. Remove the block, or set `prefix_mismatch_behavior` to "drop_block".'
                )

    def sign(self, thinking: str) -> str:
        return f"{SIGNED}{digest(thinking):x}.{self.lines[-1]:x}.{self._last_thought:x}"

    def _add(self, item: Item) -> None:
        own = item_digest(item)
        if item.kind == "thinking":
            self._last_thought = own
        self.items.append(item)
        self.lines.append(self.lines[-1] if item.kind == "thinking" else chained(self.lines[-1], own))
        self.wholes.append(chained(self.wholes[-1], own))
        self.tokens.append(self.tokens[-1] + count_tokens(item.text))

    def _holds(self, block: Item, bound: bool) -> bool:
        """Signatures made elsewhere, as in recorded traffic, cannot be checked and pass."""
        if not block.ref.startswith(SIGNED):
            return True
        if not block.ref.startswith(f"{SIGNED}{digest(block.text):x}."):
            raise Invalid(f"{block.name}: `thinking` blocks cannot be modified. They must remain as they were.")
        expected = self.sign(block.text)
        # Blocks may be dropped from the start of a history, so the first one that is left may have followed any.
        return not bound or block.ref == expected or (not self._last_thought and block.ref.startswith(expected[:-1]))
