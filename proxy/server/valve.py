"""Decides which of a stream's events go to the client now, and which wait."""

from collections.abc import Collection

from proxy.conversation import marks
from proxy.conversation.calls import is_finish, may_become_finish
from proxy.protocols.stream import Event, Kind
from proxy.server.attempt import Attempt


class Valve:
    """Closing events always wait, for the badge and the ledger row. While a gate may run, so does the answer: the
    first ordinary tool call releases it. Whatever follows a held event waits too, so the order never changes."""

    def __init__(self, attempt: Attempt, finish_tools: Collection[str] | None, badged: bool) -> None:
        self._attempt = attempt
        self._held = attempt.held
        self._finish_tools = finish_tools  # None: no gate may run
        self._badged = badged
        self._held_text = ""

    def passes(self, event: Event) -> bool:
        """True for the common event that goes straight through. Otherwise call `push`."""
        kind = event.kind
        if self._held:
            return kind is Kind.PING
        if kind is Kind.TEXT:
            return self._finish_tools is None and "[" not in event.text
        return kind is Kind.LIVE or kind is Kind.PING

    def push(self, event: Event) -> list[Event]:
        """The events to send now."""
        self._held.append(event)
        if self._finish_tools is not None:
            if event.kind is not Kind.CALL or not self._has_ordinary_call(self._finish_tools):
                return []
            self._finish_tools = None
        self._held_text += event.text
        if event.kind in (Kind.CLOSE, Kind.END):
            return []
        if self._badged and event.kind is Kind.TEXT and marks.may_become_imitation(self._held_text):
            return []
        released, self._held[:], self._held_text = self._held.copy(), [], ""
        self._attempt.released = True
        if event.kind is not Kind.TEXT and any(each.kind is Kind.CLOSE and not each.text for each in released):
            self._attempt.reader.last_text = None  # that text is closed, so no badge can join it
        return released

    def _has_ordinary_call(self, finish_tools: Collection[str]) -> bool:
        calls = self._attempt.reply.calls
        return any(not (is_finish(call, finish_tools) or may_become_finish(call, finish_tools)) for call in calls)
