import asyncio
import json

import pytest

from proxy.api import Refusal, connect
from proxy.conversation.view import Work
from proxy.simulator.script import Say, ToolCall
from tests.support.gateway import KEY, Gateway

pytestmark = pytest.mark.settings({"verifier.model": "deepseek-v4-flash"})
TOOL = "mcp__effortgate__verifier_current_session"


async def model_calls_the_tool(gateway, task, *commands, then=(), call=None):
    """Returns the session's id."""
    messages = [{"role": "user", "content": task}]
    for number, command in enumerate(commands):
        function = {"name": "bash", "arguments": json.dumps({"command": command})}
        calls = [{"id": f"c{number}", "type": "function", "function": function}]
        messages += [{"role": "assistant", "tool_calls": calls}]
        messages += [{"role": "tool", "tool_call_id": f"c{number}", "content": "ok ACME-42 password=hunter2"}]
    messages += [{"role": "user", "content": text} for text in then]
    gateway.sim.script(Say(calls=[call or ToolCall(TOOL)]))
    tools = [{"type": "function", "function": {"name": name, "parameters": {}}} for name in ("bash", "exec", TOOL)]
    response = await gateway.post("/v1/chat/completions", {"model": "local", "messages": messages, "tools": tools})
    return response.headers["x-effortgate-session"]


async def test_another_replica_checks_the_conversation_redacted(gateway):
    replica = Gateway(gateway.sim, gateway.upstream, gateway.flags)
    await replica.start()
    try:
        session = await model_calls_the_tool(gateway, "Please run `make`.", "make", "ls")
        async with connect(f"{replica.url}/v1", key=KEY) as client:
            whole = await client.check_session(redact_patterns=[r"ACME-\d+"])
            shown = gateway.sim.requests[-1].raw
            later_steps = await client.check_session(first=2)
    finally:
        await replica.stop()
    assert (whole.session, whole.verdict, later_steps.verdict) == (session, "accepted", "rejected")
    assert b"hunter2" not in shown
    assert b"ACME" not in shown


@pytest.mark.parametrize("key", ["sk-someone-else", None])
async def test_no_other_caller_reads_it_even_with_its_id(gateway, key):
    session = await model_calls_the_tool(gateway, "Please run `make`.", "make")
    async with connect(gateway.url, key=key) as client:
        for named in (None, session):
            with pytest.raises(Refusal) as refused:
                await client.check_session(session=named)
            assert (refused.value.status, refused.value.code) == (404, "no_saved_session")


async def test_work_whose_steps_were_lost_to_compaction_is_not_accepted(gateway):
    summary = "This session is being continued from a previous conversation that ran out of context. Summary: fine."
    await model_calls_the_tool(gateway, "Please run `make`.", "make", then=[summary])
    async with connect(gateway.url, key=KEY) as client:
        assert (await client.check_session()).verdict == "unverified"


async def test_a_call_from_inside_a_script_saves_the_conversation_too(gateway):
    script = ToolCall("exec", {"input": f"await tools.{TOOL}({{}})"})
    session = await model_calls_the_tool(gateway, "Please run `make`.", "make", call=script)
    async with connect(gateway.url, key=KEY) as client:
        assert (await client.check_session()).session == session


async def test_it_never_guesses_between_two_waiting_conversations(gateway):
    first = await model_calls_the_tool(gateway, "Please run `make`.", "make")
    second = await model_calls_the_tool(gateway, "Please run `lint`.", "ls")
    async with connect(gateway.url, key=KEY) as client:
        with pytest.raises(Refusal, match=f"{first}.*make.*{second}.*lint"):
            await client.check_session()
        assert (await client.check_session(session=second)).verdict == "rejected"
        assert (await client.check_session()).session == first


async def test_conversations_that_call_at_the_same_moment_are_all_listed(gateway):
    verifier, sessions = gateway.services.verifier, [f"session{number}" for number in range(6)]
    await asyncio.gather(*(verifier.save_evidence("ann", session, Work("Sort.")) for session in sessions))
    with pytest.raises(Refusal) as refused:
        await verifier.saved.claim("ann", None)
    assert all(session in refused.value.message for session in sessions)
