"""Tools, reasoning and stable prefixes on Chat Completions, Messages and Responses."""

import json
from contextlib import ExitStack
from itertools import islice

import pytest
from anthropic.types import ModelInfo
from harness import Server
from openai.types import Model
from wire import (
    APIS,
    CHAT,
    COUNTERS,
    HERMES,
    MESSAGES,
    MUST_CALL,
    RESPONSES,
    SCHEMA,
    TAGGED,
    TOOLS,
    asking,
    prompt_text,
    prompt_tokens,
    refusal,
    stream,
    streaming,
    usage_of,
    user,
    whole,
)

PARIS = {"city": "Paris"}
# Token 100 is "a", so the model reasons "aaa" and is then made to stop.
THINK = {"reasoning_budget_tokens": 3, "logit_bias": {"100": 100}, "max_tokens": 200}
IMAGES = {
    CHAT: {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}},
    MESSAGES: {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}},
    RESPONSES: {"type": "input_image", "image_url": "data:image/png;base64,AAAA"},
}


@pytest.fixture(scope="module")
def server():
    with Server("mamba2", "--chat-template-file", TAGGED, "-np", "1", "--sse-ping-interval", "1") as running:
        yield running


def text(words, **more):
    return {"type": "text", "text": words, **more}


def called(path, result, call_id="c1"):
    """A reply that reasons, speaks and calls, and the call's result."""
    if path == CHAT:
        call = {"id": call_id, "type": "function", "function": {"name": "weather", "arguments": '{"city":"Paris"}'}}
        return [
            {"role": "assistant", "reasoning_content": "Hm.", "content": "Looking.", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call_id, "content": result},
        ]
    if path == MESSAGES:
        thinking = {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}
        use = {"type": "tool_use", "id": call_id, "name": "weather", "input": PARIS}
        return [
            {"role": "assistant", "content": [thinking, text("Looking."), use]},
            user([{"type": "tool_result", "tool_use_id": call_id, "content": result}]),
        ]
    return [
        {"type": "reasoning", "id": "rs_1", "summary": [], "content": [{"type": "reasoning_text", "text": "Hm."}]},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Looking."}]},
        {"type": "function_call", "id": "fc_1", "call_id": call_id, "name": "weather", "arguments": json.dumps(PARIS)},
        {"type": "function_call_output", "call_id": call_id, "output": result},
    ]


def test_one_conversation_is_the_same_tokens_on_all_three_apis(server):
    bodies = {path: asking(path, "Weather?", *called(path, "Sunny", path), tools=TOOLS[path]) for path in APIS}
    bodies[CHAT]["messages"].insert(0, {"role": "system", "content": "Be brief."})
    bodies[MESSAGES]["system"] = [text("Be brief.", cache_control={"type": "ephemeral"})]
    bodies[RESPONSES] |= {"instructions": "Be brief.", "prompt_cache_key": "session"}
    first, second, third = (prompt_tokens(server, path, **bodies[path]) for path in APIS)
    assert first == second == third
    for part in ("Be brief.", "The weather in a city.", "Hm.", "Looking.", "<parameter=city>\nParis", "Sunny"):
        assert part in prompt_text(server, CHAT, **bodies[CHAT])
    usages = [usage_of(p, whole(server, p, **bodies[p], max_tokens=1, cache_salt="three")["usage"]) for p in APIS]
    assert usages == [(len(first), 0), (len(first), len(first)), (len(first), len(first))]


def test_spelling_hints_and_the_billing_block_do_not_change_the_prompt(server):
    plain = asking(MESSAGES, "Weather?", *called(MESSAGES, "Sunny"), system="Be brief.", tools=TOOLS[MESSAGES])
    hint = {"cache_control": {"type": "ephemeral"}}
    dressed = asking(
        MESSAGES,
        user([text("Weather?", **hint)]),
        *called(MESSAGES, [text("Sunny")], "another-id"),
        system=[text("x-anthropic-billing-header: cc_version=2.1.abc;"), text("Be brief.", **hint)],
        tools=[{"type": "web_search_20250305", "name": "web_search"}, TOOLS[MESSAGES][0] | hint | {"strict": True}],
        metadata={"user_id": "someone"},
        thinking={"type": "adaptive"},
    )
    assert prompt_tokens(server, MESSAGES, **dressed) == prompt_tokens(server, MESSAGES, **plain)


def test_a_deferred_tool_appears_where_it_is_loaded(server):
    deferred = {"name": "forecast", "description": "Tomorrow.", "input_schema": SCHEMA, "defer_loading": True}
    tools = [deferred, *TOOLS[MESSAGES]]
    before = prompt_text(server, MESSAGES, **asking(MESSAGES, "Weather?", tools=TOOLS[MESSAGES]))
    assert prompt_text(server, MESSAGES, **asking(MESSAGES, "Weather?", tools=tools)) == before
    reference = [{"type": "tool_reference", "tool_name": "forecast"}]
    body = asking(MESSAGES, "Weather?", *called(MESSAGES, reference), tools=tools)
    after = prompt_text(server, MESSAGES, **body)
    assert after.startswith(before)
    assert after.index("Tomorrow.") > after.index("<tool_response>")


@pytest.mark.parametrize("path", APIS)
def test_only_an_image_in_the_newest_user_message_is_refused(server, path):
    seen = user([IMAGES[path]])
    assert "image" in refusal(server, path, **asking(path, seen))["message"]
    for history in ([seen, "Never mind."], ["Look.", *called(path, [IMAGES[path]])]):
        assert "[image omitted]" in prompt_text(server, path, **asking(path, *history))


def must_call(path):
    return asking(path, "Weather?", tools=TOOLS[path], **MUST_CALL[path], **THINK)


def test_a_call_on_chat(server):
    [choice] = whole(server, CHAT, **must_call(CHAT))["choices"]
    [call] = choice["message"]["tool_calls"]
    assert (choice["finish_reason"], choice["message"]["reasoning_content"]) == ("tool_calls", "aaa")
    assert (call["function"]["name"], json.loads(call["function"]["arguments"])) == ("weather", PARIS)
    deltas = [chunk["choices"][0]["delta"] for chunk in stream(server, CHAT, **must_call(CHAT))[:-1]]
    head, arguments = (delta["tool_calls"][0] for delta in deltas if "tool_calls" in delta)
    assert "".join(delta.get("reasoning_content", "") for delta in deltas) == "aaa"
    assert (head["index"], head["function"]["name"], arguments["index"]) == (0, "weather", 0)
    assert json.loads(arguments["function"]["arguments"]) == PARIS


def blocks_of(events):
    """The content that a Messages stream spells, whose blocks must open and close in turn."""
    assert [events[0]["type"], events[-2]["type"], events[-1]["type"]] == [
        "message_start",
        "message_delta",
        "message_stop",
    ]
    blocks, is_open = [], False
    for event in events[1:-2]:
        assert is_open == (event["type"] != "content_block_start")
        is_open = event["type"] != "content_block_stop"
        blocks += [event["content_block"]] if "content_block" in event else []
        assert event["index"] == len(blocks) - 1
        for name in event.get("delta", {}).keys() - {"type"}:
            blocks[-1][name] = blocks[-1].get(name, "") + event["delta"][name]
        if not is_open and "partial_json" in blocks[-1]:
            blocks[-1]["input"] = json.loads(blocks[-1].pop("partial_json"))
    assert not is_open
    return blocks


@pytest.mark.parametrize("display", ["summarized", "omitted"])
def test_a_call_on_messages_and_its_reasoning_come_back(server, display):
    body = must_call(MESSAGES) | {"thinking": {"type": "enabled", "budget_tokens": 2, "display": display}}
    answer, events = whole(server, MESSAGES, **body), stream(server, MESSAGES, **body)
    assert answer["stop_reason"] == events[-2]["delta"]["stop_reason"] == "tool_use"
    assert usage_of(MESSAGES, events[0]["message"]["usage"]) == usage_of(MESSAGES, events[-2]["usage"])
    for thinking, use in (answer["content"], blocks_of(events)):
        assert thinking["thinking"] == ("" if display == "omitted" else "aa")
        assert thinking["signature"]
        assert (use["name"], use["input"]) == ("weather", PARIS)
        result = user([{"type": "tool_result", "tool_use_id": use["id"], "content": "Sunny"}])
        again = asking(MESSAGES, "Weather?", {"role": "assistant", "content": [thinking, use]}, result)
        assert "<think>\naa\n</think>" in prompt_text(server, MESSAGES, **again)


def test_a_call_on_responses_and_its_sealed_reasoning_come_back(server):
    events = stream(server, RESPONSES, **must_call(RESPONSES))
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    streamed = [event["item"] for event in events if event["type"] == "response.output_item.done"]
    assert (events[-1]["type"], events[-1]["response"]["output"]) == ("response.completed", streamed)
    for reasoning, call in (whole(server, RESPONSES, **must_call(RESPONSES))["output"], streamed):
        assert (reasoning["content"][0]["text"], json.loads(call["arguments"])) == ("aaa", PARIS)
        sealed = {"type": "reasoning", "summary": [], "encrypted_content": reasoning["encrypted_content"]}
        result = {"type": "function_call_output", "call_id": call["call_id"], "output": "Sunny"}
        again = asking(RESPONSES, "Weather?", sealed, call, result)
        assert "<think>\naaa\n</think>" in prompt_text(server, RESPONSES, **again)


def test_namespaces_and_hosted_tools(server):
    tools = [
        {"type": "web_search"},
        {"type": "namespace", "name": "sky", "description": "Up.", "tools": TOOLS[RESPONSES]},
    ]
    body = must_call(RESPONSES) | {"tools": tools, "tool_choice": "required"}
    call = whole(server, RESPONSES, **body)["output"][-1]
    assert (call["namespace"], call["name"]) == ("sky", "weather")
    result = {"type": "function_call_output", "call_id": call["call_id"], "output": "Sunny"}
    prompt = prompt_text(server, RESPONSES, **asking(RESPONSES, "Weather?", call, result, tools=tools))
    assert "<function=sky__weather>" in prompt
    assert "web_search" not in prompt


def test_a_custom_tool_takes_free_text():
    tools = [{"type": "custom", "name": "patch", "description": "Edits files."}]
    # Token 37 is the quote, so the model ends the text as soon as it may.
    fields = {"tools": tools, "tool_choice": tools[0], "parallel_tool_calls": False, "logit_bias": {"37": 100}}
    with Server("mamba2", "--chat-template-file", HERMES) as server:
        events = stream(server, RESPONSES, input="Edit.", **fields, max_output_tokens=200)
        [call] = events[-1]["response"]["output"]
        assert (call["type"], call["name"], call["input"]) == ("custom_tool_call", "patch", "")
        result = {"type": "custom_tool_call_output", "call_id": call["call_id"], "output": "Done"}
        again = asking(RESPONSES, "Edit.", call | {"input": "*** Begin"}, result, tools=tools)
        assert '{"name": "patch", "arguments": {"input": "*** Begin"}}' in prompt_text(server, RESPONSES, **again)


def test_broken_arguments_in_the_history_are_accepted(server):
    history = called(RESPONSES, "Bad call")
    history[2]["arguments"] = '{"city": "Par'
    assert "Par" in prompt_text(server, RESPONSES, **asking(RESPONSES, "Weather?", *history))


def test_structured_output_without_reasoning(server):
    form = {"type": "json_schema", "name": "place", "schema": SCHEMA}
    chat = {"reasoning_effort": "none", "response_format": {"type": "json_schema", "json_schema": form}}
    messages = {"thinking": {"type": "disabled"}, "output_config": {"format": form}}
    responses = {"reasoning": {"effort": "none"}, "text": {"format": form}}
    [choice] = whole(server, CHAT, **asking(CHAT, "Where?"), **chat)["choices"]
    [block] = blocks_of(stream(server, MESSAGES, **asking(MESSAGES, "Where?"), **messages))
    [item] = stream(server, RESPONSES, input="Where?", **responses)[-1]["response"]["output"]
    for reply in (choice["message"]["content"], block["text"], item["content"][0]["text"]):
        assert json.loads(reply) == PARIS


def test_each_api_says_why_it_stopped(server):
    stopped = whole(server, MESSAGES, **asking(MESSAGES, "hi"), **THINK, stop_sequences=["aa"])
    assert (stopped["stop_reason"], stopped["stop_sequence"]) == ("stop_sequence", "aa")
    assert whole(server, MESSAGES, **asking(MESSAGES, "hi"), **THINK)["stop_reason"] == "max_tokens"
    last = stream(server, RESPONSES, input="hi", **THINK, max_output_tokens=2)[-1]
    assert (last["type"], last["response"]["incomplete_details"]["reason"]) == (
        "response.incomplete",
        "max_output_tokens",
    )
    assert last["response"]["usage"]["output_tokens_details"]["reasoning_tokens"] == 2


def test_queued_streams_get_their_own_heartbeats(server):
    with ExitStack() as held:
        with streaming(server, "/completion", prompt="a", ignore_eos=True) as blocker:
            next(blocker)
            streams = {path: held.enter_context(streaming(server, path, **must_call(path))) for path in APIS}
            raw = held.enter_context(streaming(server, "/completion", prompt="a", n_predict=1))
            early = {path: list(islice(events, 3)) for path, events in streams.items()}
            assert next(raw) == ":"
        assert early[CHAT][2]["choices"][0]["delta"] == {}
        assert early[MESSAGES][2]["delta"] == {"type": "thinking_delta", "thinking": ""}
        assert early[RESPONSES][2]["type"] == "response.in_progress"
        thinking, use = blocks_of(early[MESSAGES] + list(streams[MESSAGES]))
        assert (thinking["thinking"], use["input"]) == ("aaa", PARIS)


def test_a_heartbeat_opens_no_thinking_block_where_the_model_cannot_reason():
    with (
        Server("mamba2", "--chat-template", "chatml", "-np", "1", "--sse-ping-interval", "1") as server,
        streaming(server, "/completion", prompt="a", ignore_eos=True) as blocker,
    ):
        next(blocker)
        with streaming(server, MESSAGES, **asking(MESSAGES, "Hi", max_tokens=1)) as events:
            assert list(islice(events, 2))[1]["content_block"]["type"] == "text"


def test_all_that_messages_means_for_the_model_reaches_it_and_what_has_expired_does_not(server):
    found = {"type": "search_result", "title": "TITLE", "source": "SOURCE", "content": [text("BODY")]}
    document = {"type": "document", "title": "NAME", "context": "CONTEXT", "source": {"type": "text", "data": "DATA"}}
    history = [
        user([found, document]),
        {"role": "system", "content": "EXPIRED", "clear_at": "next_user_message"},
        {"role": "system", "output_config": {"effort": "low"}},
        user("Go on."),
        {"role": "system", "content": "CURRENT", "clear_at": "next_user_message"},
    ]
    tools = [TOOLS[MESSAGES][0] | {"input_examples": [{"city": "EXAMPLE"}]}]
    prompt = prompt_text(server, MESSAGES, messages=history, tools=tools, thinking={"type": "between_tools"})
    assert "TITLE\nSOURCE\nBODY\nNAME\nCONTEXT\nDATA" in prompt
    assert "EXAMPLE" in prompt and "CURRENT" in prompt and "EXPIRED" not in prompt


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        (MESSAGES, {"thread": {"type": "continue", "previous_message_id": "msg_1"}}),
        (MESSAGES, {"compaction": {"type": "summarize"}}),
        (RESPONSES, {"include": ["message.output_text.logprobs"]}),
    ],
)
def test_a_field_that_would_replace_the_answer_is_refused_by_name(server, path, fields):
    assert next(iter(fields)) in refusal(server, path, **asking(path, "Hi", **fields))["message"]


def test_prewarming_reads_without_answering_and_hosted_history_is_left_out(server):
    plain = asking(RESPONSES, "Hi")
    hosted = asking(RESPONSES, {"type": "mcp_list_tools", "id": "1", "server_label": "x", "tools": []}, "Hi")
    assert prompt_tokens(server, RESPONSES, **hosted) == prompt_tokens(server, RESPONSES, **plain)
    answer = whole(server, RESPONSES, **plain, prompt_cache_options={"prewarm": True}, temperature=0.5)
    assert (answer["usage"]["output_tokens"], answer["temperature"]) == (0, 0.5)


def test_a_model_has_the_members_of_both_sdks(server):
    entry = server.http.get("/v1/models/any").json()
    assert entry == server.http.get("/v1/models").json()["data"][0]
    assert Model.model_validate(entry).id == ModelInfo.model_validate(entry).id == "mamba2.gguf"


@pytest.mark.parametrize("path", [CHAT, RESPONSES])
def test_tokens_are_counted_under_both_of_llama_servers_paths(server, path):
    body = asking(path, "Hello", tools=TOOLS[path], max_tokens=1)
    count, _ = usage_of(path, whole(server, path, **body)["usage"])
    for counter in (COUNTERS[path], COUNTERS[path].removeprefix("/v1")):
        assert server.post(counter, **body) == {"object": "response.input_tokens", "input_tokens": count}


def test_a_speakers_name_reaches_the_template(tmp_path):
    template = tmp_path / "names.jinja"
    template.write_text("{% for m in messages %}[{{ m.name or m.role }}]{{ m.content }}{% endfor %}")
    speakers = [("system", "rules"), ("user", "Ann"), ("assistant", "Bot"), ("user", "")]
    messages = [{"role": role, "name": name, "content": "."} for role, name in speakers]
    with Server("mamba2", "--chat-template-file", template) as server:
        assert server.post("/apply-template", messages=messages)["prompt"] == "[rules].[Ann].[Bot].[user]."
