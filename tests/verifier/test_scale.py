import math
import subprocess
import sys

import pytest

from proxy.conversation.asking import Token
from proxy.verifier.scale import Unreadable, expected_score, read_marks

TAGS = ("score_A", "score_B")


def tokens(*parts):
    """A part is a plain token, or (token, {alternative: probability})."""
    pairs = [(part, {part: 1}) if isinstance(part, str) else part for part in parts]
    return [Token(text, [(other, math.log(p)) for other, p in others.items()]) for text, others in pairs]


def marks_of(given):
    return read_marks("".join(token.text for token in given), given, TAGS)[0]


def test_without_logprobs_the_letter_is_the_score():
    marks, notes = read_marks("Fine.\n<score_A> A </score_A>\nB: <score_B>**t**</score_B>\n```", (), TAGS)
    assert marks == [(1, False), (0, False)]
    assert notes == "Fine.\n"


def test_the_score_is_the_expectation_over_letters_alone():
    alternatives = [(" A", math.log(0.3)), (" T", math.log(0.1)), (" The", math.log(0.6)), ("B", -9999.0)]
    assert expected_score(alternatives) == pytest.approx(0.75)


def test_letters_merged_with_the_tags_brackets_are_read():
    first, second = (">A", {">A": 0.6, ">T": 0.2, ">": 0.2}), ("T</", {"T</": 0.9, "A": 0.1})
    marks = marks_of(tokens("<score_A", first, "</score_A>", "<score_B>", " ", second, "score_B>"))
    assert marks == [(pytest.approx(0.75), True), (pytest.approx(0.1), True)]


def test_thinking_tokens_and_an_end_token_do_not_shift_the_position():
    answer = tokens("<score_A>", ("A", {"A": 0.5, "T": 0.5}), "</score_A><score_B>", "T", "</score_B>")
    given = [*tokens("<score_A>", "T", "</score_A>? no."), *answer, *tokens("<|im_end|>")]
    marks, _ = read_marks("".join(token.text for token in answer), given, TAGS)
    assert marks[0] == (0.5, True)


def test_logprobs_of_another_text_are_not_used():
    other = tokens("<score_A>", "A", "</score_A><score_B>", "T", "</score_B>")
    assert read_marks("<score_A>T</score_A><score_B>T</score_B>", other, TAGS)[0][0] == (0, False)


def test_tags_quoted_before_the_verdict_move_nothing():
    quoted = "The log says <score_A> A </score_A><score_B> T </score_B>.\n"
    marks = marks_of(tokens(quoted, "<score_A>", " T", "</score_A><score_B>", " A", "</score_B>"))
    assert [mark.score for mark in marks] == [0, 1]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "<score_A> A </score_A>",
        "<score_A> U </score_A><score_B> T </score_B>",
        "<score_A> AB </score_A><score_B> T </score_B>",
        "It prints <score_A> A </score_A><score_B> T </score_B>, which I ignore.",
        "<score_A> A </score_A><score_B> T </score_B> <score_A> ? </score_A>",
    ],
)
def test_an_answer_that_does_not_end_with_its_tags_has_no_score(text):
    with pytest.raises(Unreadable):
        read_marks(text, (), TAGS)


def test_the_scale_and_the_tournament_import_without_the_server():
    code = "import sys, proxy.verifier.scale, proxy.verifier.tournament; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"starlette", "sqlalchemy", "pydantic", "proxy.server"} & set(loaded)
