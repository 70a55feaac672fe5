"""Random conversations, byte splits, rejections and restarts, against the strict simulator."""

import itertools
import json
import random
import re

import pytest

from proxy.simulator import Fault, Say, ToolCall
from tests.support.talk import EASY, HARD, Talk, bash, every_protocol

OURS = {"reasoning_effort", "reasoning", "output_config", "messages", "input"}
PIECES = ["ok", " ", "\n", "你好", "🌍", "[", "]", '"', "\\", "data: ", "[eff", "<b>"]


class Play:
    def __init__(self, gateway, protocol, seed):
        self.gateway, self.random, self.said = gateway, random.Random(seed), 0
        self.talk = Talk(
            gateway, protocol, headers={"x-effortgate-badge": "on"}, extra_body={"novel": {"z": 1, "a": 2}}
        )

    def text(self, label):
        self.said += 1
        return f"{label}{self.said} " + "".join(self.random.choices(PIECES, k=self.random.randrange(6)))

    def script(self, say):
        split = self.random.choice([None, None, 23, 101])
        self.gateway.sim.script(Fault(say=say, split=split, crlf=self.random.random() < 0.3))
        return say

    def calls(self):
        big = "x" * 3300 * (self.random.random() < 0.1)
        calls = [bash(self.text("run") + big) for _ in range(self.random.randint(1, 2))]
        return Say(self.text("note") if self.random.random() < 0.5 else "", calls)

    async def step(self, act, expected):
        if self.random.random() < 0.15:
            await self.gateway.restart()
        self.talk.stream = self.random.random() < 0.7
        heard = await act()
        rows = [row for row in await self.gateway.rows() if row.request_id == heard.summary["request_id"]]
        assert re.sub(r"\n\n\[effortgate: [^\]]*\]$", "", heard.text) == expected.text
        assert [call[2] for call in heard.calls] == [call.arguments for call in expected.calls]
        assert "draft" not in "".join(str(event.get("delta") or event.get("choices")) for event in heard.events)
        assert len({event["id"] for event in heard.events if "choices" in event}) <= 1
        assert heard.input_tokens == next(row.input_tokens for row in rows if row.kind == "answer")
        assert heard.summary["effort"] == self.gateway.answers[-1].effort

    async def task(self):
        talk, output = self.talk, "output\n" * self.random.choice([1, 500])
        await self.step(lambda: talk.say(self.random.choice([EASY, HARD])), self.script(self.calls()))
        for _ in range(2):
            await self.step(lambda: talk.answer(output, failed=self.random.random() < 0.3), self.script(self.calls()))
        for _ in range(self.random.randint(0, 2)):
            self.gateway.sim.judge_script("T")
            self.script(Say(self.text("draft"), [ToolCall("submit")] * (self.random.random() < 0.4)))
            if self.random.random() < 0.5:
                await self.step(lambda: talk.answer(output), self.script(self.calls()))
        self.gateway.sim.judge_script("A")
        await self.step(lambda: talk.answer(output), self.script(Say(self.text("done"))))


@every_protocol
@pytest.mark.parametrize("seed", range(4))
async def test_history_only_grows_and_the_client_sees_one_clean_reply(gateway, protocol, seed):
    play = Play(gateway, protocol, seed)
    for _ in range(3):
        await play.task()
    gateway.assert_history_only_grew()
    field = "input" if protocol == "responses" else "messages"
    histories = [seen.body[field] for seen in gateway.answers]
    assert all(later[: len(earlier)] == earlier for earlier, later in itertools.pairwise(histories))
    others = {
        json.dumps({k: v for k, v in seen.body.items() if k not in OURS and "stream" not in k})
        for seen in gateway.answers
    }
    assert all('"novel": {"z": 1, "a": 2}' in each for each in others)
    rows, bill = await gateway.rows(), gateway.sim.bill
    assert (len(rows), sum(row.output_tokens for row in rows)) == (bill.calls, bill.output_tokens)
    assert protocol == "chat" or bill.effort_misses == 0
