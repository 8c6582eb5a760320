"""Talks to tests/tools/chat/chat_driver.c, on a small vocabulary in which most families' markers are control tokens."""

import json
import subprocess
from contextlib import contextmanager

import gguf
import pytest
from harness import BUILD, ROOT, SHARED

AUTO, NONE, REQUIRED = range(3)
REASONING_OFF = 2
INLINE, BOTH = 1, 2
END_TOKEN, END_STOP = 1, 2
MESSAGE, PREAMBLE, TURN, STABLE = range(4)

CONTROL = [
    "<s>",
    "</s>",
    "<|im_start|>",
    "<|im_end|>",
    "<|tool_call_start|>",
    "<|tool_call_end|>",
    "[TOOL_CALLS]",
    "[ARGS]",
    "[CALL_ID]",
    "[THINK]",
    "[/THINK]",
    "[INST]",
    "[/INST]",
    "<|tool_call>",
    "<tool_call|>",
    '<|"|>',
    "<|channel>",
    "<channel|>",
    "<|python_tag|>",
    "<｜tool▁sep｜>",
    "<｜tool▁calls▁begin｜>",
    "<|tool_calls_section_begin|>",
    "<|open|>",
    "<|sep|>",
    "<|close|>",
]
USER_DEFINED = ["<think>", "</think>", "<tool_call>", "</tool_call>", "<|start|>", "<|channel|>", "<|message|>"]
# These let random text end its strings, and run past markers as the tokens of real vocabularies do.
ORDINARY = ["\n</parameter>", "</parameter>", "</arg_value>", "</｜DSML｜parameter>", "<|close|>argument<|sep|>"]
ORDINARY += [">\n", ">!", '",', '"}', '")', "')", "]}", "}}", "\n\n", '"]', "é"]

SEARCH = {
    "type": "object",
    "properties": {
        "query": {"type": "string", "description": "What to find"},
        "limit": {"type": "integer", "description": "How many", "minimum": 1, "maximum": 50},
        "exact": {"type": "boolean", "description": "Whole words"},
        "label": {"type": "string", "description": "A name"},
        "tags": {"type": "array", "description": "Filters", "items": {"type": "string"}, "maxItems": 2},
        "where": {
            "type": "object",
            "description": "A place",
            "properties": {"depth": {"type": "number"}, "kind": {"type": "string", "enum": ["file", "folder"]}},
            "required": ["kind"],
        },
    },
    "required": ["query", "limit"],
}


def tool(name, parameters):
    return {"type": "function", "function": {"name": name, "description": f"Runs {name}", "parameters": parameters}}


TOOLS = [tool("search", SEARCH), tool("search_all", {"type": "object", "properties": {}})]


def system(text):
    return {"role": "system", "content": text}


def user(text):
    return {"role": "user", "content": text}


def call(name="search", arguments=None, call_id="a"):
    arguments = {"query": "cats", "limit": 3} if arguments is None else arguments
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def assistant(text="", reasoning=None, calls=None):
    extra = {"reasoning_content": reasoning, "tool_calls": calls}
    return {"role": "assistant", "content": text} | {key: value for key, value in extra.items() if value}


def result(text, call_id="a"):
    return {"role": "tool", "content": text, "tool_call_id": call_id}


def source(name):
    """A template of ours by its short name, or a shared one by its file name."""
    path = SHARED / "templates" / name if name.endswith(".jinja") else ROOT / "tests" / "templates" / f"{name}.jinja"
    return path.read_text()


def shared(*values):
    return pytest.param(*values, marks=pytest.mark.shared)


SHARED_TEMPLATES = [shared(path.name) for path in sorted((SHARED / "templates").glob("*.jinja"))]

# Byte-level BPE spells each byte as a printable character.
PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
SPELLING = {byte: chr(byte) for byte in PRINTABLE}
SPELLING |= {byte: chr(256 + i) for i, byte in enumerate(byte for byte in range(256) if byte not in PRINTABLE)}
PLAIN_PIECES = [bytes([byte]) for byte in range(256)] + [piece.encode() for piece in ORDINARY]
PIECES = [piece.encode() for piece in CONTROL + USER_DEFINED] + PLAIN_PIECES


def write_vocabulary(path):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(CONTROL + USER_DEFINED + ["".join(SPELLING[byte] for byte in p) for p in PLAIN_PIECES])
    writer.add_token_types([3] * len(CONTROL) + [4] * len(USER_DEFINED) + [1] * len(PLAIN_PIECES))
    writer.add_token_merges(["Ċ Ċ"])
    writer.add_bos_token_id(0)
    writer.add_eos_token_id(1)
    writer.add_add_bos_token(True)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()


def token(piece):
    return PIECES.index(piece.encode())


def spell(tokens):
    return b"".join(PIECES[token] for token in tokens).decode(errors="replace")


class RefusedError(Exception):
    pass


class Driver:
    def __init__(self, process):
        self.process = process

    def ask(self, op, **request):
        self.process.stdin.write(json.dumps({"op": op, **request}) + "\n")
        self.process.stdin.flush()
        answer = json.loads(self.process.stdout.readline())
        if "error" in answer:
            raise RefusedError(answer["error"])
        return answer

    def open(self, name, **options):
        return self.ask("open", source=source(name), **options)

    def render(self, *messages, **options):
        return self.ask("render", messages=messages, **options)

    def text(self, *messages, **options):
        return self.render(*messages, **options)["text"]

    def parse(self, output, **options):
        """What the parser makes of `output`, which must not depend on where it is cut."""
        results = self.ask("parse", **{"messages": [user("Hi")], "output": output, **options})["results"]
        assert results[1:] == []
        return results[0]

    def generate(self, script="", **options):
        reply = self.ask("generate", **{"messages": [user("Hi")], "script": script, **options})
        tokens = [step["id"] for step in reply["steps"]]
        return reply | {"output": spell(tokens[:-1] if reply["end"] == END_TOKEN else tokens)}


@contextmanager
def driver(model, log):
    with log.open("w") as errors:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": errors, "text": True}
        with subprocess.Popen([BUILD / "chat_driver", model], **pipes) as process:
            yield Driver(process)
    assert process.returncode == 0, log.read_text()[-4000:]


@pytest.fixture(scope="module", name="chat")
def chat_fixture(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chat")
    write_vocabulary(folder / "vocabulary.gguf")
    with driver(folder / "vocabulary.gguf", folder / "log") as running:
        yield running
