import math

import pytest

from proxy.effort.scorers.llm import SYSTEM
from proxy.simulator import Fault, Say
from proxy.verifier.prompts import fill, material

TASK = "Fix the parser and run `pytest`."
EDITED = '⟦1 calls edit⟧ path="parser.py"\n⟦1 result⟧ ok\n'
PASSED = EDITED + '⟦2 calls bash⟧ command="pytest -q"\n⟦2 result, exit 0⟧ 3 passed\n'


@pytest.fixture
def ask(post):
    async def ask(run, ending=None, model="deepseek-flash", other="No work was done."):
        prompt = material(TASK, run, other) + (ending or fill("session", criterion="It works."))
        messages = [{"role": "user", "content": prompt}]
        reply = await post("chat/completions", model=model, messages=messages, logprobs=True, top_logprobs=20)
        return reply["choices"][0] if "choices" in reply else reply

    return ask


def text(choice):
    return choice["message"]["content"]


@pytest.mark.parametrize(
    ("run", "expected"),
    [
        (PASSED, "<score_A> B </score_A>\n<score_B> T </score_B>"),
        (EDITED + "⟦final reply⟧ I ran pytest.", "run `pytest`, but no step ran it"),
        (PASSED.replace("result, exit 0", "result, FAILED, exit 1"), "in step 2, failed"),
        (EDITED + "⟦final reply⟧ Which parser?", "<reply_kind>question</reply_kind>"),
    ],
)
async def test_the_judge_reads_the_evidence(sim, ask, run, expected):
    sim.script(Say("Not for the judge."))
    assert expected in text(await ask(run))
    assert sim.requests[0].is_judge


async def test_logprobs_come_only_from_models_that_have_them(ask):
    choice = await ask(PASSED)
    tokens = choice["logprobs"]["content"]
    letter = next(token for token in tokens if token["token"] == " B")
    odds = {entry["token"]: math.exp(entry["logprob"]) for entry in letter["top_logprobs"]}
    assert odds == pytest.approx({" A": 0.1, " B": 0.8, " C": 0.1})
    assert "".join(token["token"] for token in tokens) == text(choice)
    assert (await ask(PASSED, model="glm-5.3"))["logprobs"] is None


async def test_one_scripted_entry_covers_all_the_criteria_of_a_check(sim, ask):
    sim.judge_script("T", Fault(status=500), "A")
    for criterion in ("one", "two"):
        assert "<score_A> T" in text(await ask(PASSED, fill("session", criterion=criterion)))
    for _ in range(2):
        assert "error" in await ask(EDITED)
    assert "<score_A> A" in text(await ask(PASSED, fill("session", criterion="one")))


async def test_questions_about_the_same_evidence_share_a_cache(sim, ask):
    for criterion in ("one", "two"):
        await ask(PASSED + "x" * 8000, fill("session", criterion=criterion))
    assert sim.bill.cached_tokens > 2000


async def test_progress_rises_once_the_named_command_has_run(ask):
    ending = fill("track", checkpoints="c1: after step 1\nc2: after step 2", tags="<c1> X </c1>\n<c2> X </c2>")
    assert text(await ask(PASSED, ending, other=None)).endswith("<c1> C </c1>\n<c2> S </c2>")


async def test_the_better_candidate_wins_in_either_slot(ask):
    ending = fill("compare", criterion="It works.")
    assert text(await ask("Tests fail.", ending, other="Tests pass.")).endswith("M </score_A>\n<score_B> G </score_B>")
    assert text(await ask("Tests pass.", ending, other="Tests fail.")).endswith("G </score_A>\n<score_B> M </score_B>")


async def test_a_forbidden_command_breaks_its_rule(ask):
    rules = fill("rules", rules='{"rule_id": "loud", "rule": "Never use `pytest -q`."}')
    assert "<broken_rule>loud: " in text(await ask(PASSED, fill("session", criterion=rules)))


async def test_as_a_scorer_it_rates_hard_words_higher(sim, post):
    scores = []
    for request in ("Say hello.", "Prove that this design cannot deadlock."):
        messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": request}]
        scores.append(text((await post("chat/completions", model="MiniMax-M3", messages=messages))["choices"][0]))
    assert scores == ["<score>10</score>", "<score>100</score>"]
