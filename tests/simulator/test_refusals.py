import pytest

USER = {"role": "user", "content": "Hi"}
TOOLS = [{"type": "function", "function": {"name": "bash"}}]
CHAT_CALL = {"id": "c1", "type": "function", "function": {"name": "bash", "arguments": "{}"}}
UPDATE = {"type": "configuration_update", "reasoning": {"effort": "low"}}
MARKER = {"role": "system", "content": [], "output_config": {"effort": "low"}}
BETA = {"anthropic-beta": "mid-conversation-output-config-2026-07-01"}
USE = {"role": "assistant", "content": [{"type": "tool_use", "id": "t1", "name": "bash", "input": {}}]}
SAID = {"role": "assistant", "content": "Hello"}


@pytest.mark.parametrize(
    ("model", "body", "error"),
    [
        ("anything", {"reasoning_effort": "auto"}, "does not support 'auto'"),
        ("glm-5.3", {"reasoning_effort": "medium"}, "always engages in thinking"),
        ("glm-5.3", {"thinking": {"type": "disabled"}}, "always engages in thinking"),
        ("MiniMax-M4", {"reasoning_effort": "none"}, "requires adaptive thinking"),
        ("gpt-4.1", {"reasoning_effort": "low"}, "Unsupported parameter"),
        ("gpt-6-sol", {"reasoning_effort": "max"}, "does not support 'max'"),
        ("gpt-6-sol", {"tools": TOOLS}, "Function tools with reasoning_effort"),
        ("gpt-5.5", {"tools": TOOLS, "reasoning_effort": "low"}, "Function tools with reasoning_effort"),
        ("gpt-5.4", {"temperature": 0, "reasoning_effort": "low"}, "'temperature' is not supported"),
        ("gpt-5.5", {"max_tokens": 9}, "Use 'max_completion_tokens'"),
        ("gpt-5.5", {"logprobs": True}, "logprobs are not supported"),
        ("gpt-5.4", {"logprobs": True, "top_logprobs": 20}, "less than or equal to 5"),
        ("deepseek-flash", {"tools": TOOLS, "messages": [USER, SAID, USER]}, "must be passed back"),
        ("glm-5.3", {"messages": [USER, SAID | {"tool_calls": [CHAT_CALL]}, USER]}, "must be followed by tool"),
        ("glm-5.3", {"messages": [USER, {"role": "tool", "tool_call_id": "c1"}]}, "must be a response"),
        ("gpt-6-sol", {"messages": [{"role": "system", "configuration_update": UPDATE}, USER]}, "Unknown parameter"),
        ("glm-5.3", {"messages": None}, "malformed"),
    ],
)
async def test_chat_refuses(sim, post, model, body, error):
    reply = await post("chat/completions", **{"model": model, "messages": [USER]} | body)
    assert error in reply["error"]["message"]
    assert (sim.requests[0].status, sim.bill.refused, sim.bill.cost) == (400, 1, 0)


@pytest.mark.parametrize(
    ("model", "body", "effort"),
    [
        ("gpt-5.5", {"tools": TOOLS}, "medium"),
        ("gpt-6-sol", {"tools": TOOLS, "reasoning_effort": "none", "temperature": 0}, "none"),
        ("deepseek-flash", {"reasoning_effort": "xhigh"}, "high"),
        ("deepseek-flash", {"thinking": {"type": "disabled"}, "tools": TOOLS, "messages": [USER, SAID, USER]}, "none"),
        ("MiniMax-M3", {"reasoning_effort": "low"}, "high"),
        ("glm-5.3", {}, "max"),
        ("openai/gpt-6-sol", {"messages": [{"role": "system", "configuration_update": UPDATE}, USER]}, "low"),
    ],
)
async def test_chat_accepts(sim, post, model, body, effort):
    await post("chat/completions", **{"model": model, "messages": [USER]} | body)
    assert (sim.requests[0].status, sim.requests[0].effort) == (200, effort)


@pytest.mark.parametrize(
    ("model", "body", "error"),
    [
        ("gpt-6.3-astra", {"reasoning": {"effort": "none"}}, "does not support 'none'"),
        ("gpt-6-sol", {"input": [UPDATE, UPDATE, USER]}, "Consecutive 'configuration_update'"),
        ("gpt-6-sol", {"input": [UPDATE, USER], "truncation": "auto"}, "automatic compaction"),
        ("gpt-6-sol", {"input": [UPDATE, USER], "reasoning": {"mode": "pro"}}, "pro or tournament"),
        ("gpt-5.5", {"input": [UPDATE, USER]}, "not supported with this model"),
        (
            "gpt-5.5",
            {"input": [{"type": "function_call", "call_id": "c", "name": "f", "arguments": ""}]},
            "No tool out",
        ),
        ("gpt-5.5", {"input": [{"type": "reasoning", "id": "rs_1", "summary": []}, USER]}, "required following item"),
        ("gpt-5.5", {"input": [USER | {"id": "m"}, USER | {"id": "m"}]}, "Duplicate item"),
        ("gpt-5.5", {"previous_response_id": "resp_gone"}, "not found"),
        ("gpt-5.5", {"previous_response_id": "a", "conversation": "b"}, "Mutually exclusive"),
    ],
)
async def test_responses_refuses(post, model, body, error):
    assert error in (await post("responses", **{"model": model, "input": "Hi"} | body))["error"]["message"]


@pytest.mark.parametrize(
    ("model", "body", "error"),
    [
        ("opus-4-6", {"output_config": {"effort": "xhigh"}}, "Supported levels: high, low, max, medium."),
        ("sonnet-4-5", {"output_config": {"effort": "low"}}, "does not support the effort parameter"),
        ("sonnet-4-5", {"thinking": {"type": "adaptive"}}, "adaptive thinking is not supported"),
        ("sonnet-4-5", {"thinking": {"type": "enabled", "budget_tokens": 512}}, "1024"),
        ("sonnet-4-5", {"thinking": {"type": "enabled", "budget_tokens": 4000}}, "must be greater than"),
        ("sonnet-4-5", {"thinking": {"type": "enabled", "budget_tokens": 1024}, "temperature": 0}, "temperature"),
        ("opus-5-6", {"thinking": {"type": "enabled", "budget_tokens": 1024}}, '"thinking.type.enabled" is not'),
        ("opus-5-6", {"thinking": {"type": "disabled"}}, '"thinking.type.disabled" is not'),
        ("opus-5", {"thinking": {"type": "disabled"}, "output_config": {"effort": "max"}}, "thinking is disabled"),
        ("opus-5-6", {"messages": [USER, SAID]}, "prefill"),
        ("opus-5-6", {"messages": [USER, USE, USER]}, "without `tool_result`"),
        ("opus-5-6", {"messages": [USER, MARKER]}, "messages.1.output_config: Extra inputs"),
        ("opus-4-8", {"messages": [USER, MARKER], "headers": BETA}, "supports per-turn effort"),
    ],
)
async def test_messages_refuses(post, model, body, error):
    reply = await post("messages", **{"model": f"claude-{model}", "max_tokens": 4000, "messages": [USER]} | body)
    assert error in reply["error"]["message"]
