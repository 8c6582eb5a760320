"""What the tests of the APIs share: paths, a tool, and streams checked against the official SDKs' types."""

import json
from contextlib import contextmanager

from anthropic.types import Message, RawMessageStreamEvent
from harness import ROOT
from openai.types import Completion
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter

CHAT, MESSAGES, RESPONSES = "/v1/chat/completions", "/v1/messages", "/v1/responses"
APIS = [CHAT, MESSAGES, RESPONSES]
COUNTERS = {
    CHAT: f"{CHAT}/input_tokens",
    MESSAGES: "/v1/messages/count_tokens",
    RESPONSES: "/v1/responses/input_tokens",
}
WHOLE_TYPES = {CHAT: ChatCompletion, MESSAGES: Message, RESPONSES: Response, "/v1/completions": Completion}
EVENT_TYPES = {
    CHAT: TypeAdapter(ChatCompletionChunk),
    MESSAGES: TypeAdapter(RawMessageStreamEvent),
    RESPONSES: TypeAdapter(ResponseStreamEvent),
}
TAGGED = ROOT / "tests" / "templates" / "tagged.jinja"
HERMES = ROOT / "tests" / "templates" / "hermes.jinja"

# It allows one value, so that even a model with random weights makes a known call.
SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string", "enum": ["Paris"]}},
    "required": ["city"],
    "additionalProperties": False,
}
WEATHER = {"name": "weather", "description": "The weather in a city."}
TOOLS = {
    CHAT: [{"type": "function", "function": WEATHER | {"parameters": SCHEMA}}],
    MESSAGES: [WEATHER | {"input_schema": SCHEMA}],
    RESPONSES: [WEATHER | {"type": "function", "parameters": SCHEMA}],
}
MUST_CALL = {
    CHAT: {"tool_choice": {"type": "function", "function": {"name": "weather"}}, "parallel_tool_calls": False},
    MESSAGES: {"tool_choice": {"type": "tool", "name": "weather", "disable_parallel_tool_use": True}},
    RESPONSES: {"tool_choice": {"type": "function", "name": "weather"}, "parallel_tool_calls": False},
}


def user(content):
    return {"role": "user", "content": content}


def asking(path, *messages, **fields):
    """A request's body. A string stands for a user message."""
    history = [user(message) if isinstance(message, str) else message for message in messages]
    return {"input" if path == RESPONSES else "messages": history, **fields}


def read_events(path, lines):
    """Each event's JSON, and "[DONE]" or ":" for those lines."""
    name = None
    for line in lines:
        if line.startswith("event: "):
            name = line.removeprefix("event: ")
        elif line in (":", "data: [DONE]"):
            yield line.removeprefix("data: ")
        elif line:
            event = json.loads(line.removeprefix("data: "))
            assert name == event.get("type")
            if path in EVENT_TYPES and "error" not in event:
                EVENT_TYPES[path].validate_python(event)
            yield event


def split_lines(response):
    """httpx's iter_lines also splits at characters such as U+2028, which events may hold."""
    rest = b""
    for data in response.iter_bytes():
        *lines, rest = (rest + data).split(b"\n")
        yield from map(bytes.decode, lines)


@contextmanager
def streaming(server, path, **body):
    with server.http.stream("POST", path, json=body | {"stream": True}) as response:
        assert response.status_code == 200, response.read()
        assert response.headers["content-type"] == "text/event-stream"
        yield read_events(path, split_lines(response))


def stream(server, path, **body):
    with streaming(server, path, **body) as events:
        return list(events)


def whole(server, path, **body):
    answer = server.post(path, **body)
    WHOLE_TYPES[path].model_validate(answer)
    return answer


def prompt_tokens(server, path, **body):
    return server.post(COUNTERS[path], **body, return_tokens=True)["tokens"]


def prompt_text(server, path, **body):
    return server.post("/detokenize", tokens=prompt_tokens(server, path, **body))["content"]


def usage_of(path, usage):
    """The tokens in the prompt, and how many of them were cached."""
    if path == MESSAGES:
        return usage["input_tokens"] + usage["cache_read_input_tokens"], usage["cache_read_input_tokens"]
    if path == RESPONSES:
        return usage["input_tokens"], usage["input_tokens_details"]["cached_tokens"]
    return usage["prompt_tokens"], usage["prompt_tokens_details"]["cached_tokens"]


def refusal(server, path, **body):
    response = server.http.post(path, json=body)
    assert response.status_code == 400, response.text
    return response.json()["error"]
