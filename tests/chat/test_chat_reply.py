"""Text, stop strings, reasoning and structured output, as a reply is generated."""

import json
import random

import jsonschema
import pytest
from chat_kit import (
    BOTH,
    END_STOP,
    END_TOKEN,
    INLINE,
    REASONING_OFF,
    REQUIRED,
    TOOLS,
    RefusedError,
    assistant,
    call,
    chat_fixture,  # noqa: F401
    driver,
    result,
    shared,
    source,
    user,
)
from harness import model_path

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer", "minimum": 0, "maximum": 9}}, "required": ["n"]}
GRAMMAR = '# "root" is [odd\nroot ::= word ("," word){1,2}\nword ::= "root" | [y#"]'
CALL = "<tool_call>\n<function=search_all>\n</function>\n</tool_call>"
MODEL_OPENS = source("tagged").replace("assistant\\n<think>\\n' }}", "assistant\\n' }}")


def test_a_character_is_held_until_it_is_whole(chat):
    chat.open("hermes")
    reply = chat.generate("a🙂b")
    assert ([step["text"] for step in reply["steps"]], reply["text"]) == ([1, 1, 1, 1, 5, 6, 6], "a🙂b")
    assert set(chat.generate("🙂", limit=2)["text"]) == {"\ufffd"}


def test_plain_text_keeps_its_white_space(chat):
    chat.open("hermes")
    assert chat.generate(" \n a \n", tools=TOOLS)["text"] == " \n a \n"


def test_stop_strings_agree_with_a_plain_search(chat):
    chat.open("hermes")
    rng = random.Random(1)
    for _ in range(150):
        script = "".join(rng.choices("abü", k=14))
        stops = ["".join(rng.choices("abü", k=rng.randint(2, 5))) for _ in range(3)] + [""]
        found = [
            (script.find(stop) + len(stop), script.find(stop), i) for i, stop in enumerate(stops[:3]) if stop in script
        ]
        reply = chat.generate(script, stops=stops, raw=rng.random() < 0.5)
        expected = (script[: min(found)[1]], END_STOP, min(found)[2]) if found else (script, END_TOKEN, 0)
        assert (reply["text"], reply["end"], reply["stop_index"]) == expected


def test_stop_strings_leave_reasoning_and_calls_alone(chat):
    chat.open("tagged")
    reply = chat.generate("a\nb\n</think>\n\nc\nd", stops=["\n"])
    assert (reply["reasoning"], reply["text"], reply["end"]) == ("a\nb", "c", END_STOP)
    reply = chat.generate("a\n</think>\n\nfun\n\n" + CALL, stops=["function"], tools=TOOLS)
    assert (reply["text"], len(reply["calls"])) == ("fun", 1)


def test_control_tokens_are_left_out_unless_asked_for(chat):
    chat.open("hermes")
    assert chat.generate("a[INST]b")["text"] == "ab"
    assert chat.generate("a[INST]b", show_control=True)["text"] == "a[INST]b"
    assert chat.generate("a[INST]b", stops=["[INST]"])["text"] == "a"


@pytest.mark.parametrize(
    ("template", "output"),
    [
        ("tagged", "Think.\n</think>\n\nSay."),
        shared("Qwen3.5-4B.jinja", "Think.\n</think>\n\nSay."),
        shared("Qwen-Qwen3-0.6B.jinja", "<think>\nThink.\n</think>\n\nSay."),
        shared("GLM-4.6.jinja", "\n<think>Think.</think>\nSay."),
        shared("LFM2.5-8B-A1B.jinja", "<think>Think.</think>Say."),
        shared("deepseek-ai-DeepSeek-R1-Distill-Qwen-32B.jinja", "Think.\n</think>\n\nSay."),
        shared("deepseek-ai-DeepSeek-V3.2.jinja", "Think.</think>Say."),
        shared("google-gemma-4-31B-it.jinja", "<|channel>thought\nThink.\n<channel|>Say."),
        shared("mistralai-Ministral-3-14B-Reasoning-2512.jinja", "[THINK]Think.[/THINK]Say."),
        shared("ByteDance-Seed-OSS.jinja", "<seed:think>Think.</seed:think>Say."),
        shared(
            "CohereForAI-c4ai-command-r7b-12-2024-tool_use.jinja",
            "<|START_THINKING|>Think.<|END_THINKING|><|START_RESPONSE|>Say.<|END_RESPONSE|>",
        ),
        shared(
            "openai-gpt-oss-120b.jinja",
            "<|channel|>analysis<|message|>Think.<|end|><|start|>assistant<|channel|>final<|message|>Say.",
        ),
    ],
)
def test_reasoning_is_split_off_and_a_schema_holds_what_follows(chat, template, output):
    chat.open(template)
    assert chat.parse(output, tools=TOOLS) == {"reasoning": "Think.", "text": "Say.", "calls": []}
    reply = chat.generate(output[: output.index("Say.")] + '{"n": 4}', schema=SCHEMA, limit=300)
    assert (reply["reasoning"], reply["text"], reply["end"]) == ("Think.", '{"n": 4}', END_TOKEN)


@pytest.mark.parametrize(
    "template",
    [
        "tagged",
        *map(shared, ["Qwen3.5-4B.jinja", "Qwen-Qwen3-0.6B.jinja", "GLM-4.7-Flash.jinja", "LFM2.5-8B-A1B.jinja"]),
        *map(shared, ["Kimi-K2-Thinking.jinja", "MiniMax-M2.jinja", "NVIDIA-Nemotron-3-Nano-30B-A3B-BF16.jinja"]),
        *map(shared, ["mistralai-Ministral-3-14B-Reasoning-2512.jinja", "deepseek-ai-DeepSeek-V3.2.jinja"]),
    ],
)
@pytest.mark.parametrize("padding", ["", " ", "\n"])
def test_a_reply_sent_back_renders_as_it_was_generated(chat, template, padding):
    chat.open(template)
    prompt = chat.text(user("Hi"), tools=TOOLS)

    def history(reasoning, text):
        return chat.text(user("Hi"), assistant(text, reasoning, [call()]), result("RESULT"), tools=TOOLS)

    expected = history(f"{padding}Think.{padding}", f"{padding}Say.{padding}")
    assert expected.startswith(prompt)
    # The model stops by itself after the call, where the grammar allows nothing else.
    reply = chat.generate(expected[len(prompt) :], tools=TOOLS, parallel_tool_calls=False)
    assert len(reply["calls"]) == 1
    assert history(reply["reasoning"], reply["text"]) == expected


@pytest.mark.parametrize("opened_by_model", [False, True])
def test_the_reasoning_formats(chat, opened_by_model):
    chat.ask("open", source=MODEL_OPENS if opened_by_model else source("tagged"))
    whole = "<think>\nThink é.\n</think>\n\nSay."
    output = whole if opened_by_model else whole.removeprefix("<think>\n")
    assert chat.parse(output) == {"reasoning": "Think é.", "text": "Say.", "calls": []}
    assert chat.parse(output, reasoning_format=INLINE) == {"reasoning": "", "text": whole, "calls": []}
    assert chat.parse(output, reasoning_format=BOTH) == {"reasoning": "Think é.", "text": whole, "calls": []}


def test_a_tag_in_the_middle_of_the_text_is_text(chat):
    chat.ask("open", source=MODEL_OPENS)
    assert chat.parse("Use <think> and </think>.")["text"] == "Use <think> and </think>."


def test_a_call_in_the_reasoning_is_reasoning(chat):
    chat.open("tagged")
    assert chat.parse(f"{CALL}\n</think>\n\nNo.", tools=TOOLS) == {"reasoning": CALL, "text": "No.", "calls": []}


@pytest.mark.parametrize("budget", [0, 1, 5])
def test_the_budget_forces_the_closing_tag(chat, budget):
    chat.open("tagged")
    reply = chat.generate("abcdefgh", reasoning_budget=budget)
    assert reply["output"] == "abcdefgh"[:budget] + "\n</think>" + "abcdefgh"[budget:]
    assert (reply["reasoning"], reply["text"]) == ("abcdefgh"[:budget], "abcdefgh"[budget:])
    assert [i for i, step in enumerate(reply["steps"]) if step["boundary"]] == [budget + 1]
    assert sum(step["reasoning"] for step in reply["steps"]) == budget + 2


def test_reasoning_is_off_even_if_the_template_cannot_turn_it_off(chat):
    chat.ask("open", source=source("tagged").replace("enable_thinking is false", "false"))
    for off in ({"reasoning": REASONING_OFF}, {"reasoning_effort": "none"}):
        reply = chat.generate("Say.", **off)
        assert (reply["reasoning"], reply["text"]) == ("", "Say.")


@pytest.mark.parametrize("template", [source("hermes"), source("tagged"), MODEL_OPENS], ids=["none", "prompt", "model"])
def test_random_text_fits_the_schema_or_the_grammar(chat, template):
    chat.ask("open", source=template)
    for seed in range(1, 15):
        jsonschema.validate(json.loads(chat.generate(schema=SCHEMA, seed=seed, reasoning_budget=4)["text"]), SCHEMA)
        words = chat.generate(grammar=GRAMMAR, seed=seed, reasoning_budget=4)["text"].split(",")
        assert 2 <= len(words) <= 3
        assert set(words) <= {"root", "y", "#", '"'}


def test_a_schema_or_a_grammar_can_stand_beside_tools(chat):
    chat.open("tagged")
    for text, constraint in (('{"n": 1}', {"schema": SCHEMA}), ("root,y", {"grammar": GRAMMAR})):
        reply = chat.generate("Hm.\n</think>\n\n" + text, tools=TOOLS, **constraint)
        assert (reply["text"], reply["calls"]) == (text, [])
        reply = chat.generate("Hm.\n</think>\n\n" + CALL, tools=TOOLS, **constraint)
        assert (reply["text"], reply["calls"]) == ("", [["search_all", "{}"]])


def test_a_bad_grammar_is_refused_before_the_reasoning_starts(chat):
    chat.open("tagged")
    with pytest.raises(RefusedError, match="missing"):
        chat.generate(grammar="root ::= missing")
    with pytest.raises(RefusedError):
        chat.generate(schema={"type": "integer", "minimum": 2, "maximum": 1})


def test_a_continued_message_goes_on_where_it_stopped(chat):
    chat.open("tagged")
    going_on = {"continue_final_message": True, "add_generation_prompt": False}
    reply = chat.generate(" there", messages=[user("Hi"), assistant("Hello")], **going_on)
    assert (reply["reasoning"], reply["text"]) == ("", " there")
    reply = chat.generate("so.\n</think>\n\nYes", messages=[user("Hi"), assistant("", "I think ")], **going_on)
    assert (reply["reasoning"], reply["text"]) == ("so.", "Yes")
    assert chat.generate(" 2}", messages=[user("Hi"), assistant('{"n":')], schema=SCHEMA, **going_on)["text"] == " 2}"


def test_a_vocabulary_that_spells_every_marker_in_pieces(tmp_path):
    with driver(model_path("llama"), tmp_path / "log") as pieces:
        pieces.open("tagged")
        options = {"tools": TOOLS[1:], "tool_choice": REQUIRED, "parallel_tool_calls": False}
        reply = pieces.ask("generate", messages=[user("Hi")], script="abcdef", reasoning_budget=3, **options)
    assert (reply["reasoning"], reply["text"], reply["calls"]) == ("abc", "", [["search_all", "{}"]])
