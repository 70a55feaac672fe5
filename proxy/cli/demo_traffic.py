"""A simulated team for `effortgate demo --serve`: keys, taste rules, a week of sessions, and more as time passes."""

import asyncio
import random
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import count, cycle
from typing import NamedTuple

import aiohttp
import msgspec

from proxy.access import KeySpec
from proxy.conversation.caller import Caller
from proxy.metering import reports
from proxy.metering.row import Row, new_id
from proxy.server.services import Services
from proxy.simulator import Fault, Simulator
from proxy.simulator.client import Client, RequestFailed
from proxy.simulator.stories import QUESTIONS, TASKS, Story, act
from proxy.store.records import DAY
from proxy.taste import Judgment, Proposal, Ruling, Vote, case_id

DOMAIN = "backend"
# User agent, protocol and model.
CLIENTS = (
    ("deepseek-harness", "chat", "deepseek-v4-pro"),
    ("opencode", "chat", "glm-5.3"),
    ("codex", "responses", "gpt-6.2-sol"),
    ("pi/1", "messages", "claude-sonnet-5-6"),
    ("claude-cli", "messages", "claude-opus-5-6"),
)
STORIES = (*QUESTIONS, *TASKS)
AGENT_KEYS = (
    KeySpec(name="api-team", domain=DOMAIN, budget=200),
    KeySpec(name="data-team", domain=DOMAIN, budget=25, period="day"),
    KeySpec(name="nightly-ci", domain=DOMAIN, rate=6000),
)
# Rule, clause, candidates (the author's first), and the candidate that each other agent votes for.
RULES = (
    ("commit-hooks", "Committing while hooks are slow", ("Never use `--no-verify`", "Skip the hooks"), (0, 0)),
    ("error-wording", "What an error message starts with", ("The cause", "The remedy", "An error code"), (0, 0)),
    ("test-names", "How a test is named", ("For the behaviour", "For the function"), (1, 1)),
    ("log-format", "The form of a log line", ("JSON", "key=value"), (0,)),
)
# Rule, place, and each agent's verdict there.
JUDGMENTS = (
    ("error-wording", "src/client.py", ("The cause", "The remedy")),
    ("error-wording", "src/api/orders.py", ("The cause", "The cause", "The cause")),
    ("log-format", "src/pool.py", ("JSON",)),
)
PAST_DAYS = 7
JUDGE_FAILS_EVERY = 20  # tasks
PAUSE_SECONDS = 4


class Stage(NamedTuple):
    services: Services
    sim: Simulator
    http: aiohttp.ClientSession
    origin: str  # the proxy's


class Team:
    def __init__(self, stage: Stage) -> None:
        self._services, self._sim, self._http, self._origin = stage
        self._random = random.Random(1)
        self._secrets: list[str] = []
        self._tasks_played = count()
        self._clients = cycle(CLIENTS)

    async def make_history(self, sessions: int) -> None:
        keys = [await self._services.access.create_key(spec) for spec in AGENT_KEYS]
        arbiter, _ = await self._services.access.create_key(KeySpec(name="reviewer", role="arbiter"))
        self._secrets = [secret for _, secret in keys]
        await self._make_rules([key.caller for key, _ in keys], arbiter.caller)
        await self._record_judgments([key.caller for key, _ in keys])
        for number in range(sessions):
            await self._play_session(TASKS[number : number + 1])  # so that the rare ones are there to look at
        await self._spread_over_past_days()

    async def keep_working(self) -> None:
        while True:
            await asyncio.sleep(self._random.uniform(0, 2 * PAUSE_SECONDS))
            with suppress(RequestFailed):  # the visitor may revoke a key, or make the gate strict
                await self._play_session()

    async def _make_rules(self, agents: Sequence[Caller], arbiter: Caller) -> None:
        taste, (author, *voters), ids = self._services.taste, agents, []
        for rule_id, clause, candidates, votes in RULES:
            wording = {"domain": DOMAIN, "rule_id": rule_id, "clause": clause, "candidates": candidates}
            proposal = Proposal.model_validate(wording | {"selected": candidates[0]} | _grounds(rule_id, author))
            ids.append((await taste.propose(author, proposal)).proposal_id)
            for voter, choice in zip(voters, votes, strict=False):
                await taste.blind(voter, ids[-1])
                vote = {"proposal_id": ids[-1], "revision": 1, "verdict": candidates[choice]}
                await taste.endorse(voter, Vote.model_validate(vote | _grounds(rule_id, voter)))
        reason = "The hooks are the only check before a push."
        await taste.resolve(arbiter, Ruling(proposal_id=ids[0], revision=1, disposition="accept", reason=reason))

    async def _record_judgments(self, agents: Sequence[Caller]) -> None:
        for rule, place, verdicts in JUDGMENTS:
            for agent, verdict in zip(agents, verdicts, strict=False):
                said = {"domain": DOMAIN, "rule": rule, "verdict": verdict, "case": case_id(place, rule)}
                judgment = Judgment.model_validate({**_grounds(rule, agent), **said, "anchor": place})
                await self._services.taste.record(agent, judgment)

    async def _play_session(self, opening: Sequence[Story] = ()) -> None:
        pick = self._random
        agent, protocol, model = next(self._clients)
        headers = {"authorization": f"Bearer {pick.choice(self._secrets)}", "user-agent": agent}
        client = Client(self._http, protocol, model, headers)
        drawn = pick.choices(STORIES, [story.weight for story in STORIES], k=pick.randint(1, 4))
        for story in {story.prompt: story for story in (*opening, *drawn)}.values():
            if story.steps and story not in opening and next(self._tasks_played) % JUDGE_FAILS_EVERY == 0:
                self._sim.judge_script(Fault(status=403, message="The simulated judge is out of service."))
            async for _ in act(story, client, f"{self._origin}/v1"):
                pass

    async def _spread_over_past_days(self) -> None:
        """The sessions took seconds. Their rows are entered again at earlier times, at a working pace."""
        ledger, database = self._services.ledger, self._services.database
        await ledger.flush()
        sessions: dict[str, list[Row]] = {}
        for call in await database.read(lambda connection: list(reports.all_calls(connection, reports.Scope()))):
            sessions.setdefault(call.session, []).append(msgspec.convert(msgspec.structs.asdict(call), Row))
        for session, rows in sessions.items():
            await ledger.forget(session)
            start = time.time() - 3600 - PAST_DAYS * DAY * self._random.random() ** 1.5
            for step, row in enumerate(rows):
                ledger.append(msgspec.structs.replace(row, id=new_id(), at=start + 12 * step))
        await ledger.flush()


def _grounds(rule_id: str, caller: Caller) -> dict[str, str]:
    place = f"{caller.name}/CONTRIBUTING.md"
    reason = "Most of this repository does so already."
    return {"case": case_id(place, rule_id), "anchor": place, "reason": reason, "model": "simulated"}
