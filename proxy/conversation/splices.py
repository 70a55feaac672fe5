"""Rebuilds the history that the upstream saw from the one that the client holds."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec import Raw

from proxy.conversation import marks
from proxy.conversation.history import History
from proxy.conversation.line import Splice


def restore(
    history: History, splices: Iterable[Splice], stored: Mapping[str, Sequence[Raw]], *, side_call: bool = False
) -> Sequence[Raw]:
    """Returns `history.items` itself where nothing differs."""
    swapped = _without_badges(history, side_call)
    inserted: dict[int, list[Raw]] = {}
    for splice in splices:
        gap = history.gap(splice.position)
        if splice.kind == "marker":
            theirs = [index for index in gap if history.outlines[index].marker]
            swapped |= {index: [history.codec.with_marker(history.items[index], splice.value)] for index in theirs}
            if not theirs:
                inserted.setdefault(gap.start, []).append(history.codec.marker(splice.value))
        elif splice.value not in stored:
            continue
        elif splice.kind == "insert":
            inserted.setdefault(gap.stop, []).extend(stored[splice.value])
        else:
            reply = _reply_at(history, splice)
            swapped |= dict.fromkeys(reply, ())
            held = history.items[reply.start : reply.stop]
            swapped[reply.start] = history.codec.in_place_of(held, stored[splice.value])
    if not swapped and not inserted:
        return history.items
    items = list(history.items)
    for index in sorted(swapped.keys() | inserted.keys(), reverse=True):
        items[index : index + 1] = [*inserted.get(index, ()), *swapped.get(index, items[index : index + 1])]
    return items


def _without_badges(history: History, side_call: bool) -> dict[int, Sequence[Raw]]:
    swapped: dict[int, Sequence[Raw]] = {}
    for index, outline in enumerate(history.outlines):
        if outline.marked and (outline.role == "assistant" or side_call):
            change = marks.unmarked if outline.role == "assistant" else marks.unmarked_anywhere
            swapped[index] = [history.codec.with_text(history.items[index], change)]
    return swapped


def _reply_at(history: History, splice: Splice) -> range:
    """A reply's items, with the reasoning around them that is no part of the spine."""
    before, after = history.gap(splice.position), history.gap(splice.position + splice.span)
    start, stop = before.stop, after.start
    while start > before.start and history.outlines[start - 1].role == "assistant":
        start -= 1
    while stop < after.stop and history.outlines[stop].role == "assistant":
        stop += 1
    return range(start, stop)
