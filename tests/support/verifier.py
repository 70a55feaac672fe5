"""A judge that a test scripts, and short ways to write a run."""

import asyncio
import inspect
import json
import re

from proxy.conversation.asking import Answer
from proxy.conversation.view import Call, Message, Result, Usage, Work
from proxy.settings import Settings
from proxy.store.quotas import Quotas
from proxy.verifier.gate import Stop, Verifier
from proxy.verifier.reviews import read_reviews


def verdict(a="B", b="T", kind="done", reason="It looks so.", before=""):
    closing = f"<reply_kind>{kind}</reply_kind>\n<score_A> {a} </score_A>\n<score_B> {b} </score_B>"
    return f"{before}<judge_reason>{reason}</judge_reason>\n{closing}"


def slot(question, name):
    return question.prompt.partition(f"<slot_{name}>\n")[2].partition(f"\n</slot_{name}>")[0]


def kind_of(question):
    signs = {"<reply_kind>": "session", "<c1>": "track", "<rival_ids>": "rivals"}
    return next((kind for sign, kind in signs.items() if sign in question.ending), "compare")


def by_grade(question):
    """Gives each slot the letter that it names as `grade=X`, else B, and T to the baseline."""
    if kind_of(question) == "track":
        return "".join(f"<{tag}> T </{tag}>" for tag in re.findall(r"<(c\d+)>", question.ending))
    a, b = (re.findall(r"grade=(\w)", slot(question, name)) for name in "AB")
    return verdict(a[-1] if a else "B", b[-1] if b else "T")


class FakeJudge:
    """`answer` is a text, an Answer or an exception, or a function of the question that gives one."""

    model = "fake-judge"

    def __init__(self, answer=by_grade, *, cost=None, identity="fake"):
        self.answer, self.cost, self.identity = answer, cost, identity
        self.questions, self.running, self.running_at_start, self.cancelled = [], 0, [], 0

    async def ask(self, question):
        self.questions.append(question)
        self.running_at_start.append(self.running)
        self.running += 1
        try:
            await asyncio.sleep(0.002)
            given = self.answer(question) if callable(self.answer) else self.answer
            given = await given if inspect.isawaitable(given) else given
        except asyncio.CancelledError:
            self.cancelled += 1
            raise
        finally:
            self.running -= 1
        if isinstance(given, Exception):
            raise given
        return Answer(given, Usage(input=100, output=10), self.cost) if isinstance(given, str) else given

    def price(self, usage):
        return self.cost

    @property
    def kinds(self):
        return [kind_of(question) for question in self.questions]


def in_turn(*answers):
    """The answers in order, and the last one from then on."""
    left = list(answers)
    return lambda _question: left.pop(0) if len(left) > 1 else left[0]


async def never(_question):
    await asyncio.Event().wait()


def verifier_with(database, records, console=None, **options):
    settings = Settings(verifier={"backoff_seconds": 0.001} | options, console=console or {})
    return Verifier(records, Quotas(database), lambda: settings)


async def read_review(records, *stop):
    return (await read_reviews(records, [stop])).get(stop)


def step(command, output="ok", *, tool="bash", call_id="call", says=(), is_error=False):
    arguments = json.dumps({"command": command})
    return [
        Message("assistant", says, [Call(call_id, tool, arguments)]),
        Message("tool", results=[Result(call_id, output, is_error)]),
    ]


def stop(*steps, task="Make the tests pass.", reply="Done.", images=(), **fields):
    work = Work(task, steps=[message for pair in steps or [step("pytest")] for message in pair], images=images)
    ids = {"caller_id": "ann", "session": "s1", "task_id": "t1", "request_id": "r1", "attempt": 0}
    return Stop(work=work, reply=Message("assistant", [reply]), **ids | fields)
