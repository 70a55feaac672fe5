import pytest

from proxy.simulator import Say, ToolCall

ASK = [{"role": "user", "content": "List the files."}]
SAY = Say("Looking at 你好 now.", [ToolCall("bash", {"command": "ls -la /tmp"})], "I should list them.")


@pytest.mark.parametrize("model", ["deepseek-v4-pro", "glm-5.3"])
async def test_the_chat_stream_helper_rebuilds_the_reply(sim, gpt, model):
    sim.script(SAY)
    async with gpt.chat.completions.stream(model=model, messages=ASK, stream_options={"include_usage": True}) as stream:
        completion = await stream.get_final_completion()
    message = completion.choices[0].message
    assert (message.content, message.reasoning_content) == (SAY.text, SAY.reasoning)
    assert message.tool_calls[0].function.arguments == '{"command":"ls -la /tmp"}'
    assert completion.usage.completion_tokens == sim.bill.output_tokens > 0


async def test_openai_streams_usage_only_when_asked(gpt):
    chunks = [chunk async for chunk in await gpt.chat.completions.create(model="gpt-5.5", messages=ASK, stream=True)]
    assert {chunk.usage for chunk in chunks} == {None}


async def test_gemini_ends_tool_calls_with_stop_and_counts_thinking_apart(sim, gpt):
    sim.script(SAY)
    *_, last = [chunk async for chunk in await gpt.chat.completions.create(model="gemini-4", messages=ASK, stream=True)]
    assert last.choices[0].finish_reason == "stop"
    assert last.usage.completion_tokens == sim.bill.output_tokens - sim.bill.reasoning_tokens


async def test_the_responses_stream_helper_rebuilds_the_reply(sim, gpt):
    sim.script(Say(SAY.text, [*SAY.calls, ToolCall("exec", "text(1)", "functions")]))
    async with gpt.responses.stream(model="gpt-6.2-sol", input=ASK) as stream:
        events = [event async for event in stream]
        response = await stream.get_final_response()
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert [item.type for item in response.output] == ["reasoning", "message", "function_call", "custom_tool_call"]
    assert "".join(event.delta for event in events if event.type == "response.output_text.delta") == SAY.text


async def test_the_messages_stream_helper_rebuilds_the_reply(sim, claude):
    sim.script(SAY)
    async with claude.messages.stream(model="claude-opus-5-6", max_tokens=2000, messages=ASK) as stream:
        message = await stream.get_final_message()
    thinking, text, call = message.content
    assert (thinking.thinking, text.text, call.input) == (SAY.reasoning, SAY.text, {"command": "ls -la /tmp"})
    assert (message.stop_reason, message.usage.output_tokens) == ("tool_use", sim.bill.output_tokens)


async def test_counting_tokens_is_free_and_agrees_with_the_bill(sim, claude):
    counted = await claude.messages.count_tokens(model="claude-opus-5-6", messages=ASK)
    await claude.messages.create(model="claude-opus-5-6", max_tokens=2000, messages=ASK)
    assert (sim.bill.calls, sim.bill.input_tokens) == (1, counted.input_tokens)


async def test_models_are_listed(gpt):
    assert "glm-5.3" in [model.id async for model in gpt.models.list()]


async def test_more_effort_means_more_reasoning(gpt):
    replies = [
        await gpt.responses.create(model="gpt-6-sol", input="Hi", reasoning={"effort": effort})
        for effort in ("none", "low", "high", "max")
    ]
    none, low, high, most = (reply.usage.output_tokens_details.reasoning_tokens for reply in replies)
    assert 0 == none < low < high < most
    assert len({reply.id for reply in replies}) == 4


async def test_an_answer_over_the_output_limit_is_cut(gpt):
    reply = await gpt.chat.completions.create(model="glm-5.3", messages=ASK, max_tokens=2)
    assert (reply.choices[0].finish_reason, reply.usage.completion_tokens) == ("length", 2)


@pytest.mark.parametrize("by_conversation", [False, True])
async def test_history_can_stay_on_the_server(sim, gpt, by_conversation):
    link = {"conversation": "conv_1"} if by_conversation else {}
    first = await gpt.responses.create(model="gpt-6-sol", input="One", **link)
    await gpt.responses.create(model="gpt-6-sol", input="Two", **link or {"previous_response_id": first.id})
    assert sim.requests[-1].texts("user") == ["One", "Two"]
    assert sim.requests[-1].texts("assistant") == [first.output_text]


async def test_the_default_agent_runs_a_named_command_and_then_answers(gpt):
    tools = [{"type": "function", "function": {"name": "bash"}}]
    messages = [{"role": "user", "content": "Please run `make test`."}]
    first = (await gpt.chat.completions.create(model="glm-5.3", messages=messages, tools=tools)).choices[0].message
    messages += [first, {"role": "tool", "tool_call_id": first.tool_calls[0].id, "content": "ok"}]
    second = await gpt.chat.completions.create(model="glm-5.3", messages=messages, tools=tools)
    assert "make test" in first.tool_calls[0].function.arguments
    assert second.choices[0].finish_reason == "stop"
