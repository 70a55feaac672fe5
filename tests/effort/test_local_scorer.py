"""The shipped weights and the keyword rule. `python -m training` measures quality; these hold the plain cases."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from proxy.effort.scorers import score_locally
from proxy.effort.scorers.heuristic import score_by_keywords
from proxy.effort.scorers.local import WEIGHTS
from proxy.effort.scorers.reading import HEAD, TAIL, read
from proxy.effort.scorers.score import tier_of

PAPER = (
    "We analyse the convergence of an interior point method for semidefinite programs with $n$ variables. The "
    "iteration count is bounded by a polynomial in the condition number, and the bound is tight up to logarithmic "
    "factors. Numerical experiments on graph partitioning problems agree with the theory. "
) * 30
NEWS = "昨天下午，市图书馆新馆正式开放，馆内藏书一百二十万册，设有儿童阅览区和自习室，首日接待读者近万人。" * 40


@pytest.mark.parametrize(
    ("prompt", "tier"),
    [
        ("good evening!", "low"),
        ("commit these changes and push them", "low"),
        ("法国的首都是哪里？", "low"),
        ("把刚才的改动提交一下", "low"),
        ("find out why the worker leaks memory", "high"),
        ("Checkout fails for some users since the upgrade. Debug it and fix it. Then write a commit message.", "high"),
        ("排查一下订单接口为什么偶尔超时，然后修复", "high"),
        ("Find all positive integers n such that 2^n + 12^n + 2011^n is a perfect square.", "max"),
        ("求所有正整数 n，使得 n^2 整除 2^n + 1，并证明你的结论。", "max"),
    ],
)
def test_plain_cases_get_their_tier(prompt, tier):
    assert score_locally(prompt).tier == tier


@pytest.mark.parametrize("layout", ["{ask}\n\n{text}", "{text}\n\n{ask}"])
@pytest.mark.parametrize(
    ("text", "routine", "demanding"),
    [
        (PAPER, "Translate this into Greek.", "Check this proof for gaps and derive a better bound."),
        (NEWS, "帮我总结一下这段话", "深入分析其中的风险，并设计详细的改进方案"),
    ],
    ids=["english", "chinese"],
)
def test_the_instruction_decides_and_not_the_pasted_material(layout, text, routine, demanding):
    easy = score_locally(layout.format(ask=routine, text=text))
    assert (easy.tier, easy.reasons) == ("low", ["a routine instruction about pasted material"])
    assert score_locally(layout.format(ask=demanding, text=text)).tier != "low"


def test_a_routine_instruction_does_not_hide_a_demanding_one():
    assert score_locally(f"Summarize this.\n\n{PAPER}\n\nThen prove the main claim rigorously.").tier != "low"


@pytest.mark.parametrize(
    "retyped",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: f"\ufeff  {text}\n\n",
        str.upper,
    ],
)
def test_the_way_a_prompt_was_saved_changes_nothing(retyped):
    prompt = "The import drops rows.\nIt's only on Windows, with 2 files.\nWhy?"
    assert score_locally(retyped(prompt)) == score_locally(prompt)


def test_full_width_and_curly_forms_are_the_same_terms():
    assert read("it’s “ＡＢ”\u00a0１２？").terms == read('it\'s "AB" 12?').terms


@pytest.mark.parametrize("unit", ["a+", "字。", "\ufdfa", "x\n", " "])
def test_no_more_is_read_of_a_megabyte_than_of_a_page(unit):
    reading = read(unit * 1_000_000)
    assert reading == read(unit * 10_000)
    assert len(reading.terms) <= 2 * (HEAD + TAIL)


@pytest.mark.parametrize("scorer", [score_locally, score_by_keywords])
@given(st.text(st.characters(exclude_categories=()) | st.sampled_from("\n.。:?$ a1")), st.sampled_from([1, 40]))
def test_any_text_gets_a_score_on_the_scale_and_a_reason(scorer, text, times):
    score = scorer(text * times)
    assert 0 <= score.value <= 100
    assert score.tier == tier_of(score.value)
    assert score.reasons


def test_the_weights_are_small_enough_to_ship():
    assert len(WEIGHTS.read_bytes()) < 3_000_000


@pytest.mark.parametrize(
    ("prompt", "tier"),
    [
        ("thanks!", "low"),
        ("翻译这句话", "low"),
        ("The approved history of this province is written in a rather dry and unhurried style.", "high"),
        ("Prove the theorem about the sum of two squares that we looked at in the previous lecture.", "max"),
    ],
)
def test_the_keyword_rule_matches_whole_words_and_gives_high_in_doubt(prompt, tier):
    assert score_by_keywords(prompt).tier == tier
