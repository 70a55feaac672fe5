"""The whole loop: real MCP clients adopt a rule, and the proxy puts it before the model and the judge."""

from contextlib import AsyncExitStack

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from proxy.access import KeySpec
from proxy.api import connect
from proxy.simulator import Say
from tests.support.talk import Talk, every_protocol
from tests.support.taste import ADMIN, EVIDENCE, PROPOSAL, RULES_FILE, target

RULE = PROPOSAL | {"rule_id": "no-step-1", "clause": "Never run `step 1`."}


@pytest.fixture
def mcp(gateway):
    """Makes one call through the official client, as the holder of a key of that name."""
    secrets = {}

    async def call(name, tool, **arguments):
        if name not in secrets:
            spec = KeySpec(name=name, role="arbiter" if name == "arbiter" else "agent")
            secrets[name] = (await gateway.services.access.create_key(spec))[1]
        async with AsyncExitStack() as stack:
            headers = {"authorization": f"Bearer {secrets[name]}"}
            http = httpx2.AsyncClient(transport=httpx2.AsyncHTTPTransport(verify=False), timeout=60, headers=headers)
            transport = streamable_http_client(f"{gateway.url}/mcp", http_client=await stack.enter_async_context(http))
            client = await stack.enter_async_context(Client(transport))
            return (await client.call_tool(f"taste_{tool}", arguments)).structured_content

    return call


async def review(mcp, name, proposal, verdict):
    shown = await mcp(name, "update", action="blind", proposal_id=proposal["proposal_id"])
    assert "selected" not in shown and verdict in shown["candidates"]
    return await mcp(name, "update", action="endorse", **target(shown), **EVIDENCE, verdict=verdict)


async def given_to_a_new_conversation(gateway, text, **options):
    await Talk(gateway, "chat", **options).say(text)
    return "\n".join(gateway.answers[-1].texts("user"))


@every_protocol
@pytest.mark.settings({"taste.default_domain": "code"})
async def test_an_adopted_rule_reaches_new_conversations_and_the_gate_and_costs_no_cache(gateway, mcp, protocol):
    running = Talk(gateway, protocol)
    await running.say("Read this: " + "some words " * 2000)
    proposal = await mcp("author", "update", action="propose", **RULE)
    first, second = [await review(mcp, name, proposal, "snake") for name in ("ann", "bob")]
    assert (first["status"], second["status"], second["blind"]) == ("pending_review", "effective", True)

    await running.say("And now?")
    assert b"no-step-1" not in gateway.answers[-1].raw
    assert (await gateway.rows())[-1].cached_tokens > 2000

    before = len(gateway.answers)
    new = Talk(gateway, protocol)
    heard = await new.work(*[Say("Finished.")] * 3, task="Tidy up.")
    assert all(seen.raw.count(b"[Team rules from effortgate]") == 1 for seen in gateway.answers[before:])
    assert "no-step-1" in gateway.answers[-1].texts("user")[-1]
    assert heard.summary["verdict"] == "rejected"
    assert "Team rules" not in str(new.history)
    assert [(entry.kind, entry.rule) for entry in await gateway.services.taste.inbox(ADMIN)] == [
        ("violation", "no-step-1")
    ]

    await mcp("arbiter", "update", action="resolve", **target(proposal), disposition="reject", reason="No.")
    assert (await new.work(Say("Finished."), task="Do it again.")).summary["verdict"] == "accepted"
    assert b"[Team rules from effortgate]" in gateway.answers[-1].raw
    assert not any(seen.prefix_break or seen.error for seen in gateway.answers)


@pytest.mark.settings({"taste.default_domain": "code"})
async def test_a_disputed_revision_waits_for_its_ruling(gateway, mcp):
    proposal = await mcp("author", "update", action="propose", **PROPOSAL)
    for name in ("ann", "bob"):
        await review(mcp, name, proposal, "snake")
    revised = await mcp("author", "update", action="propose", **PROPOSAL | {"selected": "kebab"})
    votes = [await review(mcp, name, revised, "camel") for name in ("ann", "bob")]
    assert votes[-1]["status"] == "needs_arbitration"
    assert '"selected": "snake"' in await given_to_a_new_conversation(gateway, "One.")

    [dispute] = (await mcp("arbiter", "queue"))["arbitrate"]
    ruling = target(dispute) | {"action": "resolve", "disposition": "accept", "verdict": "camel", "reason": "Right."}
    assert (await mcp("ann", "update", **ruling))["error"]["code"] == "arbiter_required"
    assert (await mcp("arbiter", "update", **ruling))["status"] == "effective"
    assert '"selected": "camel"' in await given_to_a_new_conversation(gateway, "Two.")
    assert await mcp("ann", "queue") == {"arbitrate": [], "settle": [], "more_cases": 0}


async def test_the_domain_is_the_keys_else_the_headers_else_the_default(gateway, tmp_path):
    path = tmp_path / "rules.toml"
    path.write_text("".join(RULES_FILE.replace("code", name).replace("names", f"of-{name}") for name in "abc"))
    await gateway.restart({"taste.rules_file": path, "taste.default_domain": "c"})
    _, secret = await gateway.services.access.create_key(KeySpec(name="ann", domain="a"))
    header = {"x-effortgate-domain": "B"}
    for headers, expected in ((header | {"x-effortgate-key": secret}, "a"), (header, "b"), ({}, "c")):
        given = await given_to_a_new_conversation(gateway, f"Hello {expected}.", headers=headers)
        assert [name for name in "abc" if f"of-{name}" in given] == [expected]
        assert not any(name.startswith("x-effortgate") for name in gateway.answers[-1].headers)


async def test_a_command_with_no_settings_rules_on_the_running_servers_file(gateway, tmp_path, monkeypatch, mcp):
    (tmp_path / "rules.toml").write_text(RULES_FILE)
    await gateway.restart({"taste.rules_file": tmp_path / "rules.toml", "taste.default_domain": "code"})
    await gateway.services.taste.share_file()
    for name in ("data_dir", "database_url"):
        monkeypatch.setenv(f"EFFORTGATE_{name.upper()}", str(gateway.flags[name] or ""))
    proposal = await mcp("author", "update", action="propose", **PROPOSAL)
    _, key = await gateway.services.access.create_key(KeySpec(name="ruth", role="arbiter"))
    async with connect(key=key) as here:
        assert [rule["source"] for rule in (await here.call("taste_rules", {}))["rules"]] == ["file"]
        await here.call(
            "taste_update", target(proposal) | {"action": "resolve", "disposition": "accept", "reason": "Yes."}
        )
    assert [(rule["source"], rule["selected"]) for rule in (await mcp("ann", "rules"))["rules"]] == [
        ("ruling", "snake")
    ]


async def test_a_self_reported_name_cannot_propose_over_rest(gateway):
    response = await gateway.post("/api/tools/taste_update", PROPOSAL | {"action": "propose"}, {"x-market-client": "a"})
    assert (response.status, (await response.json())["error"]["code"]) == (403, "key_required")
