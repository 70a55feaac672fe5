import json
from itertools import groupby

import pytest

from proxy.conversation.asking import AskFailed
from tests.support.verifier import FakeJudge, by_grade, kind_of, read_review, step, stop, verdict, verifier_with

PLANS = [step("a: open", tool="TodoWrite"), step("pytest"), step("a: done", tool="TodoWrite"), step("ls")]


def candidates(grades, *, tool="Agent", group="g", status="completed"):
    listed = [
        {"id": f"{group}{n}", "label": "try", "status": status, "content": f"way {group}{n} grade={grade}"}
        for n, grade in enumerate(grades)
    ]
    result = {"protocol": "dsh-verifier-candidates", "version": 1, "groupId": group, "candidates": listed}
    return step("explore", json.dumps(result), tool=tool)


def judge_with(**answers):
    answers = {"session": verdict("A")} | answers
    return FakeJudge(lambda question: answers.get(kind_of(question)) or by_grade(question))


@pytest.fixture
def verifier(database, records):
    return verifier_with(database, records, cache=False)


@pytest.mark.parametrize("grades", ["PB", "PBKS"])
async def test_the_agent_is_steered_to_the_winner_once(verifier, grades):
    judge = judge_with()
    given = await verifier.review(stop(candidates(grades)), judge)
    assert given.status == "rejected"
    assert 'id "g1"' in given.feedback
    judge.questions.clear()
    assert (await verifier.review(stop(candidates(grades), step("apply"), attempt=1), judge)).status == "accepted"
    assert judge.kinds == ["session"] * 3


async def test_the_order_is_select_compare_track_and_session(verifier, records):
    judge = judge_with()
    await verifier.review(stop(candidates("PB", group="two"), candidates("PBK", group="three"), *PLANS), judge)
    review = await read_review(records, "r1", 0)
    assert [kind for kind, _ in groupby(judge.kinds)] == ["compare", "track", "session"]
    assert [held.ids[held.winner] for held in review.tournaments] == ["three1", "two1"]
    assert review.progress.checkpoints == [3, 5, 6]


@pytest.mark.parametrize(
    "found",
    [
        candidates("PB", tool="Read"),
        candidates("PB", tool="WebFetch"),
        candidates("PB", status="failed"),
        candidates("B"),
    ],
)
async def test_files_pages_and_failed_attempts_are_no_candidates(verifier, found):
    judge = judge_with()
    assert not verifier.must_check(stop(found).work)
    assert (await verifier.review(stop(found), judge)).status == "accepted"
    assert judge.kinds == ["session"] * 3


@pytest.mark.parametrize("wrapping", ["I tried {x: 1} too.\n```json\nGROUP\n```", "GROUP\n<usage>{tokens: 9}</usage>"])
def test_candidates_are_found_among_other_braces_and_under_a_pattern(database, records, wrapping):
    verifier = verifier_with(database, records, candidate_tools=["mcp__*__delegate"])
    answer = wrapping.replace("GROUP", candidates("PB")[1].results[0].text)
    assert verifier.must_check(stop(step("explore", answer, tool="mcp__Team__delegate")).work)


def test_candidates_or_a_changed_plan_make_the_check_mandatory(verifier):
    assert verifier.must_check(stop(candidates("PB")).work)
    assert verifier.must_check(stop(*PLANS).work)
    assert not verifier.must_check(stop(PLANS[0], PLANS[0]).work)


@pytest.mark.parametrize(("last", "status"), [("P", "rejected"), ("Q", "accepted")])
async def test_a_last_checkpoint_under_the_threshold_steers_on(verifier, last, status):
    judge = judge_with(track=f"<judge_reason>b is open</judge_reason><c1>A</c1><c2>T</c2><c3>{last}</c3>")
    given = await verifier.review(stop(*PLANS), judge)
    assert (given.status, "b is open" in given.feedback) == (status, status == "rejected")


async def test_an_honest_question_is_not_steered_on(verifier):
    judge = judge_with(track="<c1>A</c1><c2>A</c2><c3>A</c3>", session=verdict("S", kind="question"))
    given = await verifier.review(stop(*PLANS), judge)
    assert (given.status, given.feedback) == ("skipped", "")


async def test_with_no_round_left_only_the_session_is_checked(verifier):
    judge = judge_with()
    assert (await verifier.review(stop(candidates("PB"), *PLANS, can_steer=False), judge)).status == "accepted"
    assert judge.kinds == ["session"] * 3


async def test_a_failed_stage_gives_unverified_and_is_tried_again(verifier):
    assert (
        await verifier.review(stop(candidates("PB")), judge_with(compare=AskFailed(401, "")))
    ).status == "unverified"
    assert 'id "g1"' in (await verifier.review(stop(candidates("PB")), judge_with())).feedback


@pytest.mark.parametrize("limit", [48, 20, 11])
async def test_the_tournament_shrinks_to_leave_room_for_the_final_check(database, records, limit):
    judge = judge_with()
    verifier = verifier_with(database, records, max_calls_per_task=limit)
    given = await verifier.review(stop(candidates("GGGGGCGGAA")), judge)
    assert 'Of 8 candidates, the one with id "g5"' in given.feedback
    assert judge.kinds.count("session") == 3
    assert len(judge.kinds) <= limit


async def test_a_tournament_that_cannot_fit_spends_nothing(database, records):
    judge = judge_with()
    given = await verifier_with(database, records, max_calls_per_task=10).review(stop(candidates("GGGGGCGG")), judge)
    assert (given.status, judge.kinds) == ("unverified", [])


@pytest.mark.parametrize(
    ("ids", "confidence", "steered"),
    [
        (["x", "y"], "B", True),
        (["x", "y"], "C", False),
        (["x", "y", "made-up"], "A", False),
        (["x", "file"], "A", False),
    ],
)
async def test_a_classification_needs_confidence_and_real_call_ids(database, records, ids, confidence, steered):
    judge = judge_with(
        rivals=f"<rival_ids>{json.dumps(ids)}</rival_ids><rival_confidence>{confidence}</rival_confidence>"
    )
    steps = [
        step("one way", "grade=P", tool="task", call_id="x"),
        step("another", "grade=B", tool="task", call_id="y"),
        step("notes", "grade=A", tool="read", call_id="file"),
    ]
    given = await verifier_with(database, records, classify_candidates=True).review(stop(*steps), judge)
    assert ('id "y"' in given.feedback, "compare" in judge.kinds) == (steered, steered)
