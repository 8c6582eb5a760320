"""The templates of public models render as in Jinja2, for conversations of every shape."""

import itertools

import pytest
from harness import SHARED
from renderers import differences, reference, render

TEXT = " Grüße, 世界 🙂 \"q\" 'a' <b> & \\ \t\x00\u2003\n"
PROPERTIES = {
    "city": {"type": "string", "description": TEXT, "enum": ["Oslo", "Köln"], "default": "Oslo"},
    "days": {"type": "array", "description": "Days", "items": {"type": "integer", "minimum": 1e-7}},
    "where": {"type": "object", "description": "Spot", "properties": {"x": {"type": "number"}}, "required": ["x"]},
    "exact": {"type": "boolean", "description": "Exact", "nullable": True},
}
UNIONS = {"a": {"type": ["string", "null"]}, "b": {"oneOf": [{"type": "string"}, {"type": "array"}]}, "items": {}}
ARGUMENTS = {"city": TEXT, "days": [1, 2.0, None], "where": {"x": -1.5e20}, "exact": True}


def tool(name, properties):
    parameters = {"type": "object", "properties": properties, "required": list(properties)[:1]}
    return {"type": "function", "function": {"name": name, "description": "Looks up", "parameters": parameters}}


def say(role, content, **fields):
    return {"role": role, "content": content, **fields}


def calls(count, arguments=ARGUMENTS, content="", **fields):
    function = {"name": "weather", "arguments": arguments}
    made = [{"id": f"call0000{i}", "type": "function", "function": function} for i in range(count)]
    results = [say("tool", TEXT, tool_call_id=call["id"], name="weather") for call in made]
    return [say("assistant", content, tool_calls=made, **fields), *results]


USER = say("user", TEXT)
PARTS = [{"type": "text", "text": TEXT}, {"type": "text", "text": "more"}]
THOUGHT = {"reasoning_content": "\nHmm é\n", "thinking": "Hmm"}
CONVERSATIONS = [
    [],
    [USER],
    [USER, say("assistant", TEXT), USER],
    [USER, say("assistant", "Yes", **THOUGHT), USER, say("assistant", "<think>\nwhy\n</think>\n\nNo")],
    [USER, *calls(1)],
    [USER, *calls(2, **THOUGHT), say("assistant", "Done"), USER],
    [USER, *calls(1, '{"city": "Oslo"}', "Wait"), *calls(1, {}, None)],
    [say("user", PARTS), say("assistant", PARTS), say("user", [*PARTS, {"type": "image"}])],
    [say("developer", "Be brief"), USER, USER],
]
OPTIONS = [
    {"add_generation_prompt": True},
    {"add_generation_prompt": False, "enable_thinking": True, "thinking": True, "preserve_thinking": True},
    {"add_generation_prompt": True, "enable_thinking": False, "reasoning_effort": "high", "clear_thinking": False},
]
TOOLS = [{}, {"tools": [tool("weather", PROPERTIES), tool("noop", {})]}, {"tools": [tool("odd", UNIONS)]}]
SYSTEMS = [[], [say("system", TEXT)]]
VARIABLES = [
    {"messages": system + messages, "bos_token": "<s>", "eos_token": "</s>", **tools, **options}
    for system, messages, tools, options in itertools.product(SYSTEMS, CONVERSATIONS, TOOLS, OPTIONS)
]


@pytest.mark.shared
@pytest.mark.parametrize("path", sorted(SHARED.glob("templates/*.jinja")), ids=lambda path: path.stem)
def test_renders_as_jinja2(path):
    source = path.read_text()
    assert any("text" in reference(source, variables) for variables in VARIABLES)
    assert [result[1:] for result in differences([(source, variables) for variables in VARIABLES])] == []


@pytest.mark.shared
def test_a_large_conversation_is_within_the_limits():
    source = (SHARED / "templates/Qwen3.5-4B.jinja").read_text()
    variables = {"messages": [say("user", "word " * 2400), *calls(1)] * 1700, **TOOLS[1]}
    same = render(source, **variables)["text"] == reference(source, variables)["text"]
    assert same
