"""Clients that we did not write, unmodified, against a model that talks."""

import json
from typing import Literal

import anthropic
import openai
import pytest
from harness import Server
from pydantic import BaseModel
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from wire import CHAT, EVENT_TYPES, HERMES, MESSAGES, MUST_CALL, RESPONSES, TOOLS, usage_of, user

pytestmark = pytest.mark.talking

QUESTION = user("What is the weather in Paris?")
PARIS = {"city": "Paris"}
GREEDY = {"model": "local", "extra_body": {"temperature": 0}}


@pytest.fixture(scope="module")
def server():
    with Server("smollm2-hybrid", "-t", "1", "-c", "2048", "--chat-template-file", HERMES) as running:
        yield running


@pytest.fixture
def client(server):
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key="none", max_retries=0) as made:
        yield made


def validate(path, events):
    """The SDKs build events without checking them."""
    for event in events:
        EVENT_TYPES[path].validate_python(event.to_dict())


def test_the_capital_of_france(client):
    ask = {"messages": [user("What is the capital of France?")], "max_tokens": 10, **GREEDY}
    whole = client.chat.completions.create(**ask).choices[0].message.content
    chunks = client.chat.completions.create(**ask, stream=True)
    assert "Paris" in whole
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == whole


def test_a_tool_loop_on_chat_completions(client):
    def turn(messages, **fields):
        usage = {"include_usage": True}
        with client.chat.completions.stream(
            messages=messages, tools=TOOLS[CHAT], stream_options=usage, **GREEDY, **fields
        ) as events:
            validate(CHAT, (event.chunk for event in events if event.type == "chunk"))
            return events.current_completion_snapshot

    first = turn([QUESTION], **MUST_CALL[CHAT], max_tokens=100)
    [call] = first.choices[0].message.tool_calls
    assert (first.choices[0].finish_reason, json.loads(call.function.arguments)) == ("tool_calls", PARIS)
    result = {"role": "tool", "tool_call_id": call.id, "content": "Sunny"}
    second = turn([QUESTION, first.choices[0].message.to_dict(), result], tool_choice="none", max_tokens=4)
    assert second.choices[0].message.content
    assert second.usage.prompt_tokens_details.cached_tokens >= first.usage.prompt_tokens


def test_a_tool_loop_on_responses(client):
    def turn(items, **fields):
        ask = {"input": items, "tools": TOOLS[RESPONSES], "store": False, **GREEDY, **fields}
        events = list(client.responses.create(**ask, stream=True))
        validate(RESPONSES, events)
        return events[-1].response

    first = turn([QUESTION], **MUST_CALL[RESPONSES], max_output_tokens=100)
    [call] = first.output
    assert (first.status, call.name, json.loads(call.arguments)) == ("completed", "weather", PARIS)
    result = {"type": "function_call_output", "call_id": call.call_id, "output": "Sunny"}
    second = turn([QUESTION, call, result], tool_choice="none", max_output_tokens=4)
    assert second.output_text
    assert second.usage.input_tokens_details.cached_tokens >= first.usage.input_tokens


def test_a_tool_loop_on_messages(server):
    def turn(messages, **fields):
        with (
            anthropic.Anthropic(base_url=server.url, api_key="none", max_retries=0) as client,
            client.messages.stream(messages=messages, tools=TOOLS[MESSAGES], **GREEDY, **fields) as events,
        ):
            # The other events are the SDK's own.
            validate(MESSAGES, (event for event in events if event.type.startswith(("message_", "content_block_"))))
            return events.get_final_message()

    first = turn([QUESTION], **MUST_CALL[MESSAGES], max_tokens=100)
    [use] = first.content
    assert (first.stop_reason, use.name, use.input) == ("tool_use", "weather", PARIS)
    result = user([{"type": "tool_result", "tool_use_id": use.id, "content": "Sunny"}])
    history = [QUESTION, {"role": "assistant", "content": first.content}, result]
    second = turn(history, tool_choice={"type": "none"}, max_tokens=4)
    assert second.content[0].text
    assert second.usage.cache_read_input_tokens >= usage_of(MESSAGES, first.usage.to_dict())[0]


def test_a_tool_loop_in_pydantic_ai(server):
    class Report(BaseModel):
        sky: Literal["sunny"]

    asked, events = [], []

    def settings(_):
        """So small a model has to be told which tool comes next."""
        choice = {"type": "function", "function": {"name": "final_result" if asked else "weather"}}
        return {"temperature": 0, "parallel_tool_calls": False, "extra_body": {"tool_choice": choice}}

    async def watch(_, stream):
        events.extend([event async for event in stream])

    model = OpenAIChatModel("local", provider=OpenAIProvider(base_url=f"{server.url}/v1", api_key="none"))
    agent = Agent(model, output_type=Report, model_settings=settings)
    agent.instrument = False

    @agent.tool_plain
    def weather(city: Literal["Paris"]) -> str:
        asked.append(city)
        return "sunny"

    result = agent.run_sync(QUESTION["content"], event_stream_handler=watch)
    assert (asked, result.output) == (["Paris"], Report(sky="sunny"))
    assert "function_tool_result" in [event.event_kind for event in events]
