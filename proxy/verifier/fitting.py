"""Shares a budget of characters among pieces of text, and shortens each to its share."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

from msgspec import Struct

# last: the closing checks and the final reply.
Kind = Literal["command", "error", "output", "prose", "last"]
Claims = Iterable[Mapping[Kind, int]]
WHOLE = 10**12


class Piece(Struct, array_like=True, gc=False):
    label: str  # ours, and always kept
    text: str  # redacted already
    kind: Kind
    step: int = 0


def shares(pieces: Sequence[Piece], budget: int, claims: Claims) -> list[int]:
    """Meets the claims in order. A claim raises the pieces of some kinds to a length, evenly if it cannot in full."""
    given = [0] * len(pieces)
    for claim in claims:
        if budget <= 0:
            break
        wants = {
            index: want
            for index, piece in enumerate(pieces)
            if piece.kind in claim and (want := min(len(piece.text), claim[piece.kind]) - given[index]) > 0
        }
        for served, index in enumerate(sorted(wants, key=wants.__getitem__)):
            grant = min(wants[index], budget // (len(wants) - served))
            given[index] += grant
            budget -= grant
    return given


def shorten(text: str, length: int, head_share: float = 0.5) -> tuple[str, int]:
    """At most `length` characters, from both ends, and how many were left out."""
    if len(text) <= length:
        return text, 0
    kept = length - len(f"⟦{len(text)} chars cut⟧")
    if kept <= 0:
        return "⟦cut⟧" if length >= len("⟦cut⟧") else "", len(text)
    head = round(kept * head_share)
    return f"{text[:head]}⟦{len(text) - kept} chars cut⟧{text[len(text) - kept + head :]}", len(text) - kept
