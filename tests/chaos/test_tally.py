"""The campaign's checks can fail."""

from types import SimpleNamespace

import pytest

from tests.chaos.hearing import Heard, hear
from tests.chaos.provider import answer_text
from tests.chaos.tally import Tally

STEP = SimpleNamespace(caller=3, number=7, words=1, wants_call=False)
TEXT = answer_text(3, 7, 1)
SUMMARY = {"total": {"calls": 1}, "verdict": "skipped"}
ROW = ("request", "caller", "answer", "ok")
IDLE = {"tasks": 9, "request_objects": 0, "descriptors": 18, "allocations": 1000, "memory_mb": 100}


@pytest.mark.parametrize(
    ("rows", "violation"),
    [([], "missing from the ledger"), ([ROW, ROW], "in the ledger twice"), ([ROW], None)],
)
def test_a_whole_reply_must_be_in_the_ledger_once(rows, violation):
    tally = Tally()
    assert tally.check_complete(STEP, Heard(TEXT, summary=SUMMARY), "request")
    tally.check_ledger(rows, len(rows))
    assert violation in tally.violations if violation else not tally.violations


def test_a_cut_stream_that_closes_in_good_order_is_a_violation():
    tally, heard = Tally(), hear("chat", b'data: {"choices": [{"delta": {"content": "owner-3-7"}}]}\n\n', True)
    assert (heard.looks_complete(True), heard.looks_complete(False)) == (True, False)
    tally.check_complete(STEP, heard, "request")
    assert list(tally.violations) == ["a wrong or truncated reply looks complete"]


def test_another_callers_text_is_a_violation():
    tally = Tally()
    tally.check_owner(STEP, answer_text(4, 7, 1).encode())
    assert list(tally.violations) == ["crossed callers"]


@pytest.mark.parametrize("held", IDLE)
def test_whatever_a_server_keeps_is_a_violation(held):
    tally = Tally()
    tally.check_rest(IDLE, IDLE, IDLE | {held: IDLE[held] + 20})
    assert list(tally.violations) == ["not back to baseline"]
