import asyncio

import pytest

from proxy.conversation.asking import Answer, AskFailed
from proxy.conversation.view import Usage
from proxy.errors import Refusal
from proxy.store.records import Records
from proxy.verifier import judge as judge_module
from proxy.verifier.judge import Query
from proxy.verifier.slots import Slots
from tests.support.verifier import FakeJudge, in_turn, never, verdict, verifier_with


def query(text="material", **fields):
    return Query(text, "ending", ("score_A", "score_B"), **fields)


@pytest.fixture
def verifier(database, records):
    return verifier_with(database, records)


async def test_passing_failures_are_retried_and_counted(verifier):
    judge = verifier.judge(
        FakeJudge(in_turn(AskFailed(429, "slow"), AskFailed(0, "reset"), verdict("A")), cost=0.5), "a"
    )
    assert (await judge.ask(query())).scores == [1, 0]
    stats = judge.stats
    assert (stats.calls, stats.retries, stats.cost, stats.tokens.input, stats.scores_from_letters) == (
        3,
        2,
        0.5,
        100,
        2,
    )


@pytest.mark.parametrize(
    ("failure", "calls"),
    [(AskFailed(503, "down"), 3), (AskFailed(401, "bad key"), 1), (AskFailed(429, "later", retry_after=3600), 1)],
)
async def test_a_lasting_failure_is_an_error_and_is_not_cached(verifier, failure, calls):
    client = FakeJudge(failure)
    with pytest.raises(Refusal, match=f"answered {failure.status}: {failure.message}"):
        await verifier.judge(client, "ann").ask(query())
    assert len(client.questions) == calls
    client.answer = verdict("A")
    assert (await verifier.judge(client, "ann").ask(query())).scores[0] == 1


@pytest.mark.parametrize(
    ("most", "message", "asked"),
    [
        (5, "Invalid value for 'top_logprobs': must be less than or equal to 5.", [20, 5, 5]),
        (5, "Range of top_logprobs should be [0, 5]", [20, 5, 5]),
        (0, "logprobs are not supported with reasoning models.", [20, 0, 0]),
        (0, "Logprobs is not enabled for models/gemini-2.5-flash", [20, 0, 0]),
        (0, "Invalid parameter", [20, 0, 0]),
    ],
)
async def test_a_models_logprob_limit_is_learned_once(verifier, most, message, asked):
    client = FakeJudge(lambda question: AskFailed(400, message) if question.top_logprobs > most else verdict())
    for text in ("one", "two"):
        await verifier.judge(client, "ann").ask(query(text))
    assert [question.top_logprobs for question in client.questions] == asked


async def test_a_refusal_for_another_cause_teaches_nothing(verifier):
    client = FakeJudge(AskFailed(400, "too long"))
    with pytest.raises(Refusal, match="too long"):
        await verifier.judge(client, "ann").ask(query())
    client.answer = verdict()
    await verifier.judge(client, "ann").ask(query())
    assert client.questions[-1].top_logprobs == 20


async def test_a_truncated_answer_is_never_read_and_gets_more_room_once(verifier):
    client = FakeJudge(Answer(verdict("A"), Usage(), truncated=True))
    with pytest.raises(Refusal, match="cut off"):
        await verifier.judge(client, "ann").ask(query())
    assert [question.max_tokens for question in client.questions] == [4096, 8192]


async def test_a_judge_that_takes_no_images_is_an_error_not_a_silent_drop(verifier):
    client = FakeJudge(AskFailed(400, "unknown variant `image_url`"))
    with pytest.raises(Refusal, match="cannot take the images"):
        await verifier.judge(client, "ann").ask(query(images=["data:image/png;base64,AA"]))
    assert [len(question.images) for question in client.questions] == [1]


async def test_the_cache_outlives_the_process_and_is_per_caller_judge_and_sample(database, records, verifier):
    client = FakeJudge()
    await verifier.judge(client, "ann").ask(query())
    await records.flush()
    restarted = verifier_with(database, Records(database))
    again = restarted.judge(client, "ann")
    await again.ask(query())
    assert (again.stats.calls, again.stats.cache_hits) == (0, 1)
    await restarted.judge(client, "bob").ask(query())
    await restarted.judge(client, "ann").ask(query(sample=1))
    client.identity = "another model"
    await restarted.judge(client, "ann").ask(query())
    assert len(client.questions) == 4


async def test_a_full_cache_forgets_and_never_answers_for_another_question(verifier, monkeypatch):
    monkeypatch.setattr(judge_module, "CACHE_PLACES", 1)
    judge = verifier.judge(FakeJudge(in_turn(verdict("A"), verdict("T"), verdict("A"))), "ann")
    assert [(await judge.ask(query(text))).scores[0] for text in ("one", "two", "two", "one")] == [1, 0, 0, 1]
    assert judge.stats.calls == 3


async def test_equal_calls_in_flight_are_one_call_that_outlives_the_first_to_ask(database, records):
    verifier, asked, answered = verifier_with(database, records, cache=False), asyncio.Event(), asyncio.Event()

    async def slowly(_question):
        asked.set()
        await answered.wait()
        return verdict("A")

    client = FakeJudge(slowly)
    first, second = (asyncio.create_task(verifier.judge(client, "ann").ask(query())) for _ in range(2))
    await asked.wait()
    first.cancel()
    await asyncio.wait([first])
    answered.set()
    assert (await second).scores[0] == 1
    assert (len(client.questions), client.cancelled) == (1, 0)


async def test_the_call_ends_when_its_last_asker_leaves(verifier):
    client = FakeJudge(never)
    asking = asyncio.create_task(verifier.judge(client, "ann").ask(query()))
    while not client.running:
        await asyncio.sleep(0.001)
    asking.cancel()
    await asyncio.wait([asking])
    assert client.cancelled == 1


async def test_a_slow_session_leaves_room_for_others(database, records):
    verifier, slow = verifier_with(database, records, concurrency=4, cache=False), FakeJudge(never)
    stuck = asyncio.gather(*(verifier.judge(slow, "ann", "slow").ask(query(str(n))) for n in range(20)))
    while slow.running < 3:
        await asyncio.sleep(0.001)
    assert (await verifier.judge(FakeJudge(verdict("A")), "ann", "other").ask(query())).scores[0] == 1
    assert slow.running == 3
    stuck.cancel()
    await asyncio.gather(stuck, return_exceptions=True)


async def test_sessions_take_turns_and_a_cancelled_waiter_costs_no_slot():
    slots, order = Slots(lambda: 1), []

    async def work(session):
        async with slots.hold(("ann", session)):
            order.append(session)
            await asyncio.sleep(0)

    tasks = [asyncio.create_task(work(session)) for session in "aaaacbb"]
    await asyncio.sleep(0)
    tasks[4].cancel()
    await asyncio.wait(tasks)
    assert "".join(order) == "aababa"
