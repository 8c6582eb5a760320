"""Tool calls in every format: written by the template, read back, and held to a grammar."""

import json

import jsonschema
import pytest
from chat_kit import (
    END_TOKEN,
    NONE,
    REASONING_OFF,
    REQUIRED,
    SEARCH,
    TOOLS,
    RefusedError,
    assistant,
    call,
    chat_fixture,  # noqa: F401
    result,
    shared,
    tool,
    user,
)

# A template, its format, and the text that its rendering of a call starts and ends with.
HERMES = ("<tool_call>", "</tool_call>")
LFM2 = ("<|tool_call_start|>", "<|tool_call_end|>")
DEEPSEEK = ("<｜tool▁calls▁begin｜>", "<｜tool▁calls▁end｜>")
KIMI = ("<|tool_calls_section_begin|>", "<|tool_calls_section_end|>")
TEMPLATES = [
    ("hermes", "hermes", HERMES),
    ("tagged", "qwen3-coder", HERMES),
    shared("Apertus-8B-Instruct.jinja", "apertus", ("<|tools_prefix|>", "<|tools_suffix|>")),
    shared("ByteDance-Seed-OSS.jinja", "seed", ("<seed:tool_call>", "</seed:tool_call>")),
    shared(
        "CohereForAI-c4ai-command-r7b-12-2024-tool_use.jinja", "command-r7b", ("<|START_ACTION|>", "<|END_ACTION|>")
    ),
    shared("GLM-4.6.jinja", "glm-4.6", HERMES),
    shared("GLM-4.7-Flash.jinja", "glm-4.7", HERMES),
    shared("Kimi-K2-Instruct.jinja", "kimi-k2", KIMI),
    shared("Kimi-K2-Thinking.jinja", "kimi-k2", KIMI),
    shared("LFM2-8B-A1B.jinja", "lfm2", LFM2),
    shared("LFM2.5-8B-A1B.jinja", "lfm2", LFM2),
    shared("LFM2.5-Instruct.jinja", "lfm2", LFM2),
    shared("MiniMax-M2.jinja", "minimax-m2", ("<minimax:tool_call>", "</minimax:tool_call>")),
    shared("Mistral-Small-3.2-24B-Instruct-2506.jinja", "mistral-small", ("[TOOL_CALLS]", "}")),
    shared("NVIDIA-Nemotron-3-Nano-30B-A3B-BF16.jinja", "qwen3-coder", HERMES),
    shared("NVIDIA-Nemotron-Nano-v2.jinja", "nemotron-v2", ("<TOOLCALL>", "</TOOLCALL>")),
    shared("NousResearch-Hermes-3-Llama-3.1-8B-tool_use.jinja", "hermes", HERMES),
    shared("Qwen-QwQ-32B.jinja", "hermes", HERMES),
    shared("Qwen-Qwen2.5-7B-Instruct.jinja", "hermes", HERMES),
    shared("Qwen-Qwen3-0.6B.jinja", "hermes", HERMES),
    shared("Qwen3-Coder.jinja", "qwen3-coder", HERMES),
    shared("Qwen3.5-4B.jinja", "qwen3-coder", HERMES),
    shared("StepFun3.5-Flash.jinja", "qwen3-coder", HERMES),
    shared("deepseek-ai-DeepSeek-R1-Distill-Qwen-32B.jinja", "deepseek-r1", DEEPSEEK),
    shared("deepseek-ai-DeepSeek-V3.1.jinja", "deepseek-v3.1", DEEPSEEK),
    shared("deepseek-ai-DeepSeek-V3.2.jinja", "deepseek-v3.2", ("\n\n<｜DSML｜function_calls>", "function_calls>")),
    shared("google-gemma-4-31B-it.jinja", "gemma4", ("<|tool_call>", "<tool_call|>")),
    shared("ibm-granite-granite-4.0.jinja", "hermes", HERMES),
    shared("meetkai-functionary-medium-v3.2.jinja", "functionary", ("search", "}")),
    shared("meta-llama-Llama-3.1-8B-Instruct.jinja", "llama3", ('{"name"', "}")),
    shared("meta-llama-Llama-3.2-3B-Instruct.jinja", "llama3", ('{"name"', "}")),
    shared("mistralai-Ministral-3-14B-Reasoning-2512.jinja", "ministral", ("[TOOL_CALLS]", "}")),
    shared("mistralai-Mistral-Nemo-Instruct-2407.jinja", "mistral-nemo", ("[TOOL_CALLS]", "}]")),
    shared("openai-gpt-oss-120b.jinja", "gpt-oss", (" to=", "}")),
]
FORMATS = [
    "seed",
    "qwen3-coder",
    "glm-4.6",
    "glm-4.7",
    "hermes",
    "lfm2",
    "gemma4",
    "gpt-oss",
    "mistral-small",
    "ministral",
    "mistral-nemo",
    "deepseek-v3.1",
    "deepseek-r1",
    "deepseek-v3.2",
    "deepseek-v4",
    "kimi-k2",
    "kimi-k3",
    "minimax-m2",
    "nemotron-v2",
    "apertus",
    "command-r7b",
    "functionary",
    "llama3",
]
ONE_CALL = {"gpt-oss", "llama3"}

ARGUMENTS = {
    "query": 'a "b" <c> é🙂 {d}',
    "limit": 20,
    "exact": True,
    "label": "123",
    "tags": ["x", "y z"],
    "where": {"depth": 1.5, "kind": "file"},
}
TAGGED_CALL = "<tool_call>\n<function=search>\n{}</function>\n</tool_call>"
HERMES_CALL = '<tool_call>\n{"name": "search", "arguments": {"query": "cats", "limit": 3}}\n</tool_call>'


def parameters(**values):
    return "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in values.items())


def read_calls(reply):
    return [(name, json.loads(arguments)) for name, arguments in reply["calls"]]


def sample_calls(tool_format):
    calls = [("search", ARGUMENTS), ("search_all", {}), ("search", {"query": "", "limit": 1})]
    return calls[:1] if tool_format in ONE_CALL else calls


def rendered_turn(chat, calls):
    """The rendering from the user's text to the first result."""
    made = [call(name, arguments, f"id{i}") for i, (name, arguments) in enumerate(calls)]
    results = [result("RESULT", one["id"]) for one in made]
    text = chat.text(user("QUESTION"), assistant(calls=made), *results, tools=TOOLS)
    return text[text.index("QUESTION") + len("QUESTION") : text.index("RESULT", text.index("QUESTION"))]


def check_round_trip(chat, tool_format, output, calls):
    # A prompt that opens the reasoning whatever we ask needs it closed first.
    prompt = chat.text(user("Hi"), tools=TOOLS, reasoning=REASONING_OFF)
    lead = "</think>" if prompt.endswith("<think>\n") else ""
    parsed = chat.parse(lead + output, tools=TOOLS, reasoning=REASONING_OFF)
    assert (read_calls(parsed), parsed["text"], parsed["reasoning"]) == (calls, "", "")
    if tool_format != "gemma4":  # its template sorts the keys
        assert list(read_calls(parsed)[0][1]) == list(ARGUMENTS)
    for choice in (0, REQUIRED):
        reply = chat.generate(output, tools=TOOLS, reasoning=REASONING_OFF, tool_choice=choice, limit=2000)
        assert reply["output"].endswith(output.strip())
        assert (read_calls(reply), reply["text"], reply["end"]) == (calls, "", END_TOKEN)
        assert len(set(reply["ids"])) == len(calls)


@pytest.mark.parametrize(("template", "tool_format", "ends"), TEMPLATES)
def test_a_call_rendered_by_its_template_is_read_back_and_fits_the_grammar(chat, template, tool_format, ends):
    assert chat.open(template)["format"] == tool_format
    calls = sample_calls(tool_format)
    turn = rendered_turn(chat, calls).split("</s>")[0].split("<|START_TOOL_")[0]
    check_round_trip(chat, tool_format, turn[turn.index(ends[0]) : turn.rindex(ends[1]) + len(ends[1])], calls)


def written_calls(chat, tool_format, calls):
    chat.ask("open", source="chatml", tool_format=tool_format)
    return rendered_turn(chat, calls).split("<|im_start|>assistant\n")[1].split("<|im_end|>")[0]


@pytest.mark.parametrize("tool_format", FORMATS)
def test_any_format_can_be_named_for_a_template_without_tools(chat, tool_format):
    calls = sample_calls(tool_format)
    if tool_format == "gemma4":
        calls = [(name, dict(sorted(arguments.items()))) for name, arguments in calls]
    check_round_trip(chat, tool_format, written_calls(chat, tool_format, calls), calls)
    assert json.dumps(TOOLS[0]) in chat.text(user("Hi"), tools=TOOLS)


@pytest.mark.parametrize("tool_format", FORMATS)
def test_a_call_that_is_cut_off_comes_back_as_text(chat, tool_format):
    calls = [("search", {"limit": 12, "query": "cats"})]
    output = written_calls(chat, tool_format, calls)
    whole = 0
    for size in range(1, len(output) + 1):
        parsed = chat.parse(output[:size], tools=TOOLS, bytewise_only=True)
        whole += bool(parsed["calls"])
        assert (read_calls(parsed), parsed["text"]) in ((calls, ""), ([], output[:size]))
    assert 1 <= whole < 50


WIDE = {
    "type": "object",
    "$defs": {"mode": {"type": "string", "enum": ["fast", "slow"]}},
    "properties": {
        "mode": {"$ref": "#/$defs/mode"},
        "code": {"type": "string", "pattern": "^[A-C]{2}[0-9]$"},
        "short": {"type": "string", "minLength": 1, "maxLength": 4},
        "maybe": {"type": ["integer", "null"], "minimum": 0, "maximum": 9},
        "either": {"anyOf": [{"type": "boolean"}, {"type": "string", "enum": ["auto"]}]},
        "one": {"const": 1},
        "flag": {"type": "boolean"},
    },
    "required": ["short", "mode"],
    "additionalProperties": False,
}


@pytest.mark.parametrize("tool_format", FORMATS)
def test_random_logits_give_only_valid_calls(chat, tool_format):
    chat.ask("open", source="chatml", tool_format=tool_format)
    schemas = {"search": SEARCH, "wide": WIDE, "bare": {"type": "object", "additionalProperties": False}}
    tools = [tool(name, schema) for name, schema in schemas.items()]
    for seed in range(1, 9):
        reply = chat.generate(tools=tools, tool_choice=REQUIRED, parallel_tool_calls=seed % 2, seed=seed, limit=20000)
        assert (reply["end"], reply["text"]) == (END_TOKEN, ""), reply["output"]
        assert len(reply["calls"]) >= 1 if seed % 2 else len(reply["calls"]) == 1
        for name, arguments in read_calls(reply):
            jsonschema.validate(arguments, schemas[name])


def test_the_grammar_takes_over_when_the_model_starts_a_call(chat):
    chat.open("hermes")
    for seed in range(1, 6):
        reply = chat.generate("Let me look.\n<tool_call>", tools=TOOLS[:1], seed=seed, limit=20000)
        assert (reply["text"], reply["end"]) == ("Let me look.", END_TOKEN)
        assert reply["calls"]
        for _, arguments in read_calls(reply):
            jsonschema.validate(arguments, SEARCH)


def test_a_token_that_runs_past_the_marker_cannot_escape_the_grammar(chat):
    chat.ask("open", source="chatml", tool_format="nemotron-v2")
    reply = chat.generate("<TOOLCALL>!", tools=TOOLS[1:], seed=1, parallel_tool_calls=False)
    assert (read_calls(reply), reply["text"]) == ([("search_all", {})], "")


def test_text_streams_at_once_and_each_call_when_it_is_whole(chat):
    chat.open("hermes")
    steps = chat.generate(f"Hello\n{HERMES_CALL}\n{HERMES_CALL}", tools=TOOLS)["steps"]
    assert [step["text"] for step in steps[:7]] == [1, 2, 3, 4, 5, 5, 5]
    first, second = (i for i, step in enumerate(steps) if step["boundary"])
    assert (first, steps[second - 3]["calls"], steps[second - 2]["calls"]) == (6, 0, 1)


def test_a_named_tool_is_called_straight_after_the_reasoning(chat):
    chat.open("tagged")
    script = "Hm.\n</think>\n\nI would rather talk."
    reply = chat.generate(
        script, tools=TOOLS, tool_choice=REQUIRED, required_tool="search_all", parallel_tool_calls=False
    )
    assert (reply["reasoning"], reply["text"], read_calls(reply)) == ("Hm.", "", [("search_all", {})])
    assert reply["output"].startswith("Hm.\n</think>\n\n<tool_call>")


def test_a_model_cannot_avoid_a_required_call_by_ending_in_its_reasoning(chat):
    chat.open("tagged")
    assert read_calls(chat.generate("Hm.", tools=TOOLS[1:], tool_choice=REQUIRED)) == [("search_all", {})]


def test_with_no_tool_choice_the_tools_stay_in_the_prompt_and_calls_stay_text(chat):
    chat.open("hermes")
    assert chat.text(user("Hi"), tools=TOOLS, tool_choice=NONE) == chat.text(user("Hi"), tools=TOOLS)
    reply = chat.generate(HERMES_CALL, tools=TOOLS, tool_choice=NONE)
    assert (reply["text"], reply["calls"]) == (HERMES_CALL, [])


@pytest.mark.parametrize("wrong", [("search", "unknown"), ('"cats"', "cats"), ("}}", "}"), ("3", "03")])
def test_a_malformed_call_comes_back_as_text(chat, wrong):
    chat.open("hermes")
    output = "Well.\n" + HERMES_CALL.replace(*wrong)
    assert chat.parse(output, tools=TOOLS) == {"text": output, "reasoning": "", "calls": []}


def test_tagged_values_take_their_types_from_the_schema_and_keep_their_order(chat):
    chat.open("tagged")
    code = "\n  if (a < b) {\n</parameter is not the end\n"
    script = TAGGED_CALL.format(parameters(label="true", limit=7, exact="False", query=code, tags='["1"]'))
    reply = chat.generate(script, tools=TOOLS, reasoning=REASONING_OFF)
    expected = {"label": "true", "limit": 7, "exact": False, "query": code, "tags": ["1"]}
    assert reply["calls"] == [["search", json.dumps(expected)]]


def test_closing_tags_inside_a_json_value_do_not_end_the_call(chat):
    chat.ask("open", source="chatml", tool_format="glm-4.7")
    calls = [("search", {"tags": ["</arg_value></tool_call>"], "query": "a", "limit": 1})]
    assert read_calls(chat.parse(written_calls(chat, "glm-4.7", calls), tools=TOOLS)) == calls


def test_a_tool_with_free_form_or_contradictory_parameters_can_still_be_called(chat):
    chat.open("tagged")
    impossible = {"properties": {"a": {"type": "integer", "minimum": 2, "maximum": 1}}, "required": ["a"]}
    script = TAGGED_CALL.format(parameters(a=1, b="two"))
    for schema in ({"type": "object", "additionalProperties": True}, impossible):
        reply = chat.generate(script, tools=[tool("search", schema)], reasoning=REASONING_OFF)
        assert read_calls(reply) == [("search", {"a": 1, "b": "two"})]
    with pytest.raises(RefusedError, match="tool 'search'"):
        chat.generate(tools=[tool("search", impossible)], tool_choice=REQUIRED)


def test_numbers_keep_their_digits_and_escapes_become_valid_text(chat):
    chat.open("hermes")
    arguments = r'{"a": 123456789012345678901234567890, "b": 20.0, "c": "\ud83d\ude42\ud83d\u0000"}'
    parsed = chat.parse(f'<tool_call>{{"name":"search", "arguments":{arguments}}}</tool_call>', tools=TOOLS)
    assert parsed["calls"] == [["search", arguments.replace(r"\ud83d\ude42\ud83d", "🙂\ufffd")]]


@pytest.mark.parametrize(
    ("tool_format", "output"),
    [
        ("llama3", '<|python_tag|>search.call(query="cats", limit=3)'),
        ("llama3", '{"type": "function", "name": "search", "parameters": {"query": "cats", "limit": 3}}'),
        ("gpt-oss", '<|channel|>commentary to=functions.search <|constrain|>json<|message|>{"query":"cats","limit":3}'),
        ("qwen3-coder", TAGGED_CALL.format(parameters(query="cats", limit=3)).removeprefix("<tool_call>\n")),
        ("lfm2", "<|tool_call_start|>[search(query='cats', limit=3)]<|tool_call_end|>"),
    ],
)
def test_other_spellings_that_models_use(chat, tool_format, output):
    chat.ask("open", source="chatml", tool_format=tool_format)
    for reply in (chat.parse(output, tools=TOOLS), chat.generate(output, tools=TOOLS)):
        assert (read_calls(reply), reply["text"]) == ([("search", {"query": "cats", "limit": 3})], "")


def test_json_that_names_no_tool_is_text_in_a_format_without_markers(chat):
    chat.ask("open", source="chatml", tool_format="llama3")
    assert chat.generate('{"name": "Ada"}', tools=TOOLS)["text"] == '{"name": "Ada"}'


def test_a_loaded_tool_is_rendered_in_its_message_and_can_be_called(chat):
    chat.open("hermes")
    messages = [user("Hi"), assistant(calls=[call("search_all", {})]), result("Found") | {"loaded_tools": TOOLS[:1]}]
    text = chat.text(*messages, tools=TOOLS[1:])
    assert text.index("Found") < text.index(json.dumps(TOOLS[0])) < text.rindex("</tool_response>")
    assert chat.generate(HERMES_CALL, messages=messages, tools=TOOLS[1:])["calls"][0][0] == "search"


def test_an_unknown_template_serves_chat_and_refuses_tools(chat):
    assert chat.ask("open")["caps"]["supports_tools"] is False
    assert chat.text(user("Hi")) == "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"
    with pytest.raises(RefusedError, match="--tool-format takes one of: " + ", ".join(FORMATS) + "$"):
        chat.text(user("Hi"), tools=TOOLS)
    with pytest.raises(RefusedError, match="no such tool format"):
        chat.ask("open", tool_format="nonsense")


def test_a_template_with_a_known_marker_and_another_syntax_is_unknown(chat):
    calls = "{% for c in m.tool_calls %}<tool_call>{{ c.function.arguments | tojson }}</tool_call>{% endfor %}"
    template = "{{ tools | tojson if tools }}{% for m in messages %}{{ m.content }}" + calls + "{% endfor %}"
    assert chat.ask("open", source=template)["format"] is None


def test_a_required_tool_has_to_exist(chat):
    chat.open("hermes")
    with pytest.raises(RefusedError, match="'other'"):
        chat.text(user("Hi"), tools=TOOLS, tool_choice=REQUIRED, required_tool="other")
    with pytest.raises(RefusedError, match="no tools"):
        chat.text(user("Hi"), tool_choice=REQUIRED)


@pytest.mark.parametrize("filler", ["</tool_call>", " ", "<tool_cal"])
@pytest.mark.parametrize("start", ["", "a", '<tool_call>\n{"name": "search", "arguments": {"query": "'])
def test_parsing_takes_time_in_step_with_the_length(chat, start, filler):
    chat.open("hermes")
    output = start + filler * (300_000 // len(filler))
    answer = chat.ask("parse", messages=[user("Hi")], tools=TOOLS, output=output, bytewise_only=True)
    assert answer["results"][0]["text"] == output
    assert answer["seconds"] < 5  # a quadratic parser needs minutes
