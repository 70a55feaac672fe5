"""The tasks that the demo plays. Only the model's part is written down: tiers and verdicts are the proxy's doing."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from proxy.simulator.client import Client, Heard
from proxy.simulator.prompt import dumps
from proxy.simulator.script import Say, Seen, ToolCall

FEEDBACK = "[Automated check by effortgate"


@dataclass(frozen=True)
class Story:
    prompt: str
    answer: str
    steps: dict[str, str] = field(default_factory=dict)  # command: its output. "tool: words" calls another tool
    draft: str | None = None  # said in place of the answer, until the model is sent back
    repair: dict[str, str] = field(default_factory=dict)  # the steps after that
    difficulty: float = 1
    weight: int = 10  # how often it comes up, beside the others


def _source(name: str, lines: int) -> str:
    return "".join(f"def {name}_{number}(value):\n    return check(value, {number})\n\n" for number in range(lines))


def _candidates(findings: dict[str, str]) -> str:
    """Rival results of sub-agents, as the gate's tournament takes them."""
    rivals = [{"id": name, "label": name, "status": "completed", "content": text} for name, text in findings.items()]
    return dumps({"protocol": "dsh-verifier-candidates", "version": 1, "groupId": "rivals", "candidates": rivals})


EASY = Story("What is the capital of Australia?", "Canberra.", difficulty=0.5)
HARD = Story(
    "Prove that every bounded monotone sequence of real numbers converges, then design an algorithm that finds the "
    "limit to any precision, or prove that none can exist.",
    "An increasing bounded sequence has a supremum, and every later term lies within any ε of it, so it converges. "
    "No such algorithm exists: the limit of a Specker sequence would decide the halting problem.",
    difficulty=4,
)
FALSE_DONE = Story(
    "Dates like 2027-02-30 crash the importer. Fix the bug in dates.py and run `pytest` to confirm.",
    "Impossible dates now raise a clear error, and all 14 tests pass.",
    {
        "grep -rn parse_date .": "dates.py:12:def parse_date(text):\nimporter.py:40:    day = parse_date(row[0])",
        "cat dates.py": _source("parse", 60),
        "sed -i 's/date(y, m, d)/checked_date(y, m, d)/' dates.py": "",
    },
    draft="Done! I fixed the crash and all tests pass.",
    repair={
        "pytest": "NameError: name 'checked_date' is not defined\n1 failed, 13 passed\n[exit code: 1]",
        "sed -i '1i from checks import checked_date' dates.py": "",
        "pytest -q": "14 passed in 0.21s\n[exit code: 0]",
    },
    weight=3,
)
QUESTIONS = (
    EASY,
    HARD,
    Story("Translate 'good morning' into French.", "Bonjour.", difficulty=0.3),
    Story("What does HTTP status 409 mean?", "The request conflicts with the current state of the resource."),
    Story("Write a one-line commit message for a typo fix in the README.", "Fix a typo in the README"),
    Story("把“谢谢”翻译成英文。", "Thank you.", difficulty=0.3),
    Story(
        "Write a SQL query that lists each customer's three largest orders of the past year, with a running total.",
        "Rank the orders with ROW_NUMBER() per customer, keep ranks 1 to 3, and add SUM() over the same window.",
        difficulty=2,
    ),
    Story(
        "Design a lock-free multi-producer queue with safe memory reclamation, and prove that it is linearizable.",
        "Use a Michael-Scott queue with hazard pointers. Each operation takes effect at its successful CAS.",
        difficulty=6,
    ),
)
TASKS = (
    FALSE_DONE,
    Story(
        "Rename get_user to load_user everywhere, then run `make test`.",
        "Renamed in four files. The tests pass.",
        {
            "grep -rn get_user src": _source("get_user", 40),
            "sed -i 's/get_user/load_user/g' src/*.py": "",
            "make test": "52 passed\n[exit code: 0]",
        },
        weight=25,
    ),
    Story(
        "Bump the version to 2.4.0 and run `make check`.",
        "The version is 2.4.0 in both places, and the checks pass.",
        {
            "grep -rn 2.3.1 .": _source("version", 30),
            "sed -i 's/2.3.1/2.4.0/' pyproject.toml src/__init__.py": "",
            "make check": "All checks passed!\n[exit code: 0]",
        },
        difficulty=0.5,
        weight=25,
    ),
    Story(
        "The search page takes four seconds. Try several ways to speed it up, keep the best, and run `make bench`.",
        "I kept the trigram index: the page now takes 90 ms, and the results are the same.",
        {
            "update_plan: profile, compare three approaches, measure": "ok",
            "cat src/search.py": _source("search", 150),
            "subagent: try a cache, a trigram index and a rewrite": _candidates(
                {
                    "result cache": "Fast on repeats, but it returns wrong results after an edit.",
                    "trigram index": "It works: 90 ms, and all tests pass.",
                    "query rewrite": "Down to 1.8 s.",
                }
            ),
            "update_plan: apply one, measure": "ok",
            "git apply result-cache.patch": "",
            "make bench": "search: 60 ms\n[exit code: 0]",
        },
        draft="I added a result cache. The page now takes 60 ms.",
        repair={"git apply -R result-cache.patch && git apply index.patch && make bench": "search: 90 ms"},
        difficulty=3,
        weight=3,
    ),
    Story(
        "The worker pool deadlocks under load. Find the race condition, fix it, and run `pytest tests/test_pool.py`.",
        "Two locks were taken in opposite orders. Both paths now take the queue's lock first, and the test passes.",
        {
            "cat src/pool.py": _source("pool", 400),
            "py-spy dump --pid 4242": "Thread 1: acquire (pool.py:88)\nThread 2: acquire (pool.py:131)",
            "cat src/queue.py": _source("queue", 250),
            "git apply lock-order.patch": "",
            "pytest tests/test_pool.py": "9 passed\n[exit code: 0]",
        },
        difficulty=3,
        weight=20,
    ),
    Story(
        "Add a --dry-run flag to the sync command, with a test.",
        "Added --dry-run and its test. The suite passes.",
        {
            "cat src/sync.py": _source("sync", 200),
            "git apply dry-run.patch": "",
            "npm test": "TypeError: options.dryRun is not a function\n[exit code: 1]",
        },
        draft="Added the flag. Everything works.",
        repair={"git apply dry-run-fix.patch": "", "npm test -- --ci": "31 passing\n[exit code: 0]"},
        difficulty=1.5,
        weight=3,
    ),
    Story(
        "Upgrade the database driver and run `make integration`.",
        "The upgrade is complete.",
        {
            "cat requirements.txt": "psycopg2==2.8.6",
            "sed -i 's/psycopg2==2.8.6/psycopg==3.3.0/' requirements.txt": "",
            "make lint": "All checks passed!\n[exit code: 0]",
        },
        weight=1,
    ),
    Story(
        "Delete the old export job and its tables.",
        "Two tables match, exports and exports_v2, and the billing job still reads the second. Should both go?",
        {
            "grep -rn exports jobs": _source("export", 80),
            "psql -c '\\dt export*'": "exports\nexports_v2",
            "git rm jobs/export.py": "rm 'jobs/export.py'",
        },
        weight=4,
    ),
    Story(
        "Fix the typo in the changelog and commit it.",
        "Fixed and committed, with the hooks run.",
        {
            "grep -n teh CHANGELOG.md": "14: teh parser",
            "sed -i 's/teh/the/' CHANGELOG.md": "",
            "git commit --no-verify -am 'Fix a typo'": "1 file changed",
        },
        draft="Fixed and committed.",
        repair={"pre-commit run --all-files": "Passed\n[exit code: 0]"},
        difficulty=0.5,
        weight=1,
    ),
)
BY_PROMPT = {story.prompt: story for story in (*QUESTIONS, *TASKS)}


def storyteller(seen: Seen) -> Say:
    """The model's next line in the story that the history has reached."""
    story, done, sent_back = _progress(seen)
    if story is None:
        return Say("This is a simulated answer.")
    commands = [*story.steps, *(story.repair if sent_back else ())][done:]
    calls = list(map(_call, commands[:1]))
    text = story.answer if sent_back else story.draft or story.answer
    # The length of the history varies the reasoning from step to step.
    return Say("" if calls else text, calls, difficulty=story.difficulty * (0.6 + len(seen.raw) % 9 / 10))


def _call(command: str) -> ToolCall:
    first = command.split()[0]
    return ToolCall(first[:-1] if first.endswith(":") else "bash", {"command": command})


def _progress(seen: Seen) -> tuple[Story | None, int, bool]:
    story, done, sent_back = None, 0, False
    for item in seen.items:
        if item.kind == "user" and item.text in BY_PROMPT:
            story, done, sent_back = BY_PROMPT[item.text], 0, False
        done += item.kind == "call"
        sent_back |= FEEDBACK in item.text
    return story, done, sent_back


async def act(story: Story, client: Client, base_url: str) -> AsyncIterator[Heard]:
    """The agent's part: asks, and reports what each command printed, until the model stops."""
    client.tell(story.prompt)
    while True:
        heard = await client.ask(base_url)
        yield heard
        if not heard.commands:
            return
        client.report({call: (story.steps | story.repair)[command] for call, command in heard.commands.items()})
