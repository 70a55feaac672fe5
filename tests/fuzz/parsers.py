"""Targets without I/O. Those for a wire take its name and a NUL before their input."""

import json
import math
import re
from contextlib import suppress

from proxy import badge
from proxy.conversation import marks
from proxy.conversation.asking import Token
from proxy.conversation.history import History
from proxy.conversation.outline import Outlines, outline
from proxy.conversation.task import Task, work_in
from proxy.effort.ladder import ladder_for
from proxy.errors import Refusal
from proxy.protocols import WIRES, sse
from proxy.protocols.rawjson import ODD_SHAPE
from proxy.protocols.reply import Ending, Ornament
from proxy.protocols.stream import Kind
from proxy.verifier.scale import Unreadable, read_marks

TAGS = ("score_A", "score_B")
WHOLE = (Ending.NORMAL, Ending.CUT)
ORNAMENT = Ornament({"verdict": "skipped"}, marks.mark("a badge"))


def fields(data, count):
    """The input's parts, which NULs divide."""
    return (data.split(b"\0", count - 1) + [b""] * count)[:count]


def wire_named(name):
    return WIRES.get(name.decode("latin-1"), WIRES["chat"])


def framer(data):
    """Wherever reads end, the events are those that the standard's line-by-line reading gives."""
    size, body = 1 + (data[0] if data else 0), data[1:]
    cutter = sse.Framer()
    frames = [frame for start in range(0, len(body), size) for frame in cutter.feed(body[start : start + size])]
    expected, lines = [], []
    for line in re.split(rb"\r\n|\r|\n", body)[:-1]:
        if line.startswith(b"data:"):
            lines.append(line[5:])
        elif not line:
            expected, lines = [*expected, b"\n".join(lines)], []
    if b"\xef\xbb\xbf" not in body:
        assert list(filter(None, map(sse.data_of, frames))) == list(filter(None, expected))
    for frame in frames:
        assert sse.data_of(sse.with_data(frame, b"{}")).endswith(b" {}")
    sse.is_whole(cutter.rest())


def request(data):
    """A request is refused or read, and setting its effort leaves its history as it was."""
    name, body = fields(data, 2)
    wire = wire_named(name)
    with suppress(Refusal):
        parsed = wire.parse(body)
        assert parsed.encode(parsed.items, {}) == body
        history = History(parsed.items, wire, "caller", Outlines())
        history.anchor(len(history.spine))
        history.last_request()
        Task().after(history.since(0))
        work_in(history.messages())
        wire.instructions(parsed)
        for provider in (None, "openrouter", "vllm"):
            ladder = ladder_for(parsed.traits.model, wire.name, provider, ())
            for level in ("", *ladder.levels):
                changes = wire.usage_changes(parsed) | wire.dial(parsed, level, ladder.family, provider)
                again = wire.parse(parsed.encode(parsed.items, changes))
                assert list(map(bytes, again.items)) == list(map(bytes, parsed.items))


def reply(data):
    """A reply that was read can also be badged, withheld and sent back as history."""
    name, body = fields(data, 2)
    wire = wire_named(name)
    try:
        read = wire.read_reply(body)
    except (*ODD_SHAPE, UnicodeDecodeError, RecursionError):
        return
    assert not read.usage or math.isfinite(read.usage.cost or 0)
    if read.ending in WHOLE:
        _as_history(wire, read)
        assert wire.read_reply(wire.saying(body, "Withheld.")).text == "Withheld."
        if badge.suits(read.text):
            assert wire.read_reply(wire.ornamented(body, ORNAMENT)).text == read.text + ORNAMENT.suffix


def stream(data):
    """The same stream as a rejected draft, of which only the reasoning is sent, and then as the answer."""
    name, body = fields(data, 2)
    wire, frames = wire_named(name), sse.Framer().feed(body)
    writer = wire.writer(wire.parse(b'{"stream": true}'))
    for is_draft in (True, False):
        reader, held = wire.reader(keep=True), []
        for event in map(reader.read, frames):
            if event.kind is Kind.PING or (event.kind is Kind.LIVE and not held):
                writer.write(event)
            else:
                held.append(event)
        reader.end_of_input()
        writer.noop()
        if reader.reply.ending not in WHOLE:
            writer.error(Refusal(502, "broke_off", "It broke off."))
            return
        _as_history(wire, reader.reply)
        if is_draft:
            writer.next_attempt()
    writer.canned(reader, held, "Withheld.")
    writer.close(reader, held, ORNAMENT)


def _as_history(wire, read):
    for message in read.messages:
        outline(message)
    for item in (*read.items(), *wire.feedback(read, "Again.")):
        wire.read(item)


def badges(data):
    """What is added to a reply comes off again exactly, whatever the reply and the model are called."""
    text, model, why = (part.decode(errors="replace") for part in fields(data, 3))
    marks.may_become_imitation(text)
    marks.unmarked_anywhere(text)
    if badge.suits(text):
        kept = text[: len(text) - marks.imitation_length(text)]
        added = badge.notice("rejected", why) + badge.badge(model, "high", 1204, 7, "rejected", 0.2, "http://h/s#r")
        assert marks.unmarked(kept + added) == marks.unmarked(kept + added + "\n")
        assert marks.unmarked(kept + added) in (kept, marks.unmarked(kept))


def verdict(data):
    """A score lies between 0 and 1, and nothing that the judge quoted earlier changes it. `|` divides tokens."""
    spelled, alternatives = fields(data, 2)
    pieces = spelled.decode(errors="replace").split("|")
    text, tokens = "".join(pieces), [Token(piece, _alternatives(alternatives)) for piece in pieces]
    try:
        scores, _ = read_marks(text, tokens, TAGS)
    except Unreadable:
        return
    assert all(math.isfinite(mark.score) and -1e-9 <= mark.score <= 1 + 1e-9 for mark in scores)
    quoted = "<score_A> A </score_A><score_B> T </score_B>"
    assert read_marks(quoted + text, [Token(quoted, ()), *tokens], TAGS)[0] == scores


def _alternatives(data):
    with suppress(ValueError, AttributeError, TypeError, OverflowError, RecursionError):
        return [(token, float(logprob)) for token, logprob in json.loads(data).items()]
    return []
