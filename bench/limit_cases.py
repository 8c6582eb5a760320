"""The documented limits, and for each a way to ask for a given amount."""

import json
import os
import select
import socket
import struct
import time
import zlib
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from bench.client import Client
from tools import pictures

CAP_SECONDS = 20
CHAT = "/v1/chat/completions"
MIB = 1 << 20
DROPPED = (0, "dropped")
Body = dict[str, Any]
Answer = tuple[int, str]  # the status, and the start of the text


def post(path: str, client: Client, content: bytes) -> Answer:
    response = client.http.post(path, content=content, timeout=CAP_SECONDS)
    return response.status_code, response.content[:400].decode(errors="replace")


ASK, COUNT = partial(post, CHAT), partial(post, f"{CHAT}/input_tokens")
COMPLETE, TOKENIZE = partial(post, "/completion"), partial(post, "/tokenize")


@dataclass(frozen=True)
class Limit:
    name: str
    usual: int
    most: int
    build: Callable[[int], Any]  # not timed; a dict is sent as JSON, under a salt of its own
    refusal: str  # part of the answer past the limit
    send: Callable[[Client, Any], Answer] = ASK
    past: int = 0  # if the amount only stands for what is limited; else one more than the most


def encoded(body: Body) -> bytes:
    return json.dumps(body | {"cache_salt": os.urandom(8).hex()}).encode()


def chat(**fields: Any) -> Body:
    return {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1} | fields


def parts(content: list[Any]) -> Body:
    return chat(messages=[{"role": "user", "content": content}])


def with_member(value: bytes) -> bytes:
    return json.dumps(chat()).encode()[:-1] + b', "unknown": ' + value + b"}"


def values(count: int) -> bytes:
    return with_member(b"[" + b"{}," * (count // 2 - 4) + b"0" + b",0" * (count % 2) + b",0]")


def messages(count: int) -> Body:
    return chat(messages=[{"role": ("user", "assistant")[i % 2], "content": "a"} for i in range(count)])


def tools(count: int) -> Body:
    schema = {"type": "object", "properties": {"path": {"type": "string"}}}
    return chat(tools=[{"function": {"name": f"tool{i}", "parameters": schema}} for i in range(count)])


def logprobs(count: int) -> Body:
    return {"prompt": "a", "n_probs": 249, "n_predict": count // 250, "ignore_eos": True}


REQUESTS = [
    Limit("bytes in a body", MIB, 64 * MIB, json.dumps(chat()).encode().ljust, "64 MiB"),
    Limit("nesting of a body", 12, 256, lambda n: with_member(b"[" * (n - 1) + b"]" * (n - 1)), "256 deep"),
    Limit("values in a body", 20_000, 2_000_000, values, "2000000 values"),
    Limit("messages", 500, 100_000, messages, "100000"),
    Limit("parts in a message", 10, 10_000, lambda n: parts([{"text": "a"}] * n), "10000"),
    Limit("tools", 100, 4096, tools, "4096"),
    Limit("stop strings", 4, 256, lambda n: chat(stop=[f"{i:x>1024}" for i in range(n)]), "256"),
    Limit("bytes in a stop string", 16, 1024, lambda n: chat(stop="x" * n), "1024"),
    Limit("prompts times n", 4, 256, lambda n: {"prompt": ["a"] * n, "n_predict": 1}, "256", COMPLETE),
    Limit("logprobs", 20, 1024, lambda n: chat(logprobs=True, top_logprobs=n), "1024"),
    Limit("logit biases", 300, 1 << 18, lambda n: chat(logit_bias=[[i % 40_000, 0.5] for i in range(n)]), "262144"),
    Limit("bytes to tokenize", 400_000, 8 * MIB, lambda n: {"content": ("word " * n)[:n]}, "8 MiB", TOKENIZE),
    Limit("tokens in a prompt", 20_000, MIB - 1, lambda n: {"prompt": [100] * n, "n_predict": 0}, "exceeds", COMPLETE),
]
LOGPROBS = Limit("logprobs waiting to be sent", 20_000, 2_000_000, logprobs, "2000000", COMPLETE, 2_000_250)


def nested_schema(depth: int) -> Body:
    schema: Body = {"type": "integer"}
    for _ in range(depth - 1):
        schema = {"type": "array", "items": schema}
    return chat(json_schema=schema)


def linked_schema(depth: int) -> Body:
    links = {str(i): {"type": "array", "items": {"$ref": f"#/$defs/{i + 1}"}} for i in range(1, depth)}
    return chat(json_schema={"$ref": "#/$defs/1", "$defs": links | {str(depth): {"type": "integer"}}})


def all_of(schemas: list[Body]) -> Body:
    return chat(json_schema={"allOf": schemas})


def unions(count: int) -> Body:
    return all_of([{"anyOf": [{"type": "integer"}, {"type": "null"}]}] * count)


def string(**keywords: Any) -> Body:
    return chat(json_schema={"type": "string"} | keywords)


def wide_schema(count: int) -> Body:
    return chat(json_schema={"anyOf": [{"type": "string", "pattern": f"^.*{i:04}.{{9}}$"} for i in range(count)]})


def long_grammar(size: int) -> Body:
    rules = "".join(f'r{i:07} ::= "abcdefgh"\n'.rjust(64) for i in range(size // 64 - 1))
    return chat(grammar=f'root ::= "a"\n{rules}'.ljust(size))


def alternatives(count: int) -> Body:
    return chat(grammar="root ::= " + " | ".join(f'"a{i}"' for i in range(count)))


GRAMMARS = [
    Limit("nesting of a schema", 5, 64, nested_schema, "deeper than 64"),
    Limit("nesting through `$ref`", 5, 200, linked_schema, "deeper than 200"),
    Limit("nesting of a pattern", 2, 64, lambda n: string(pattern=f"^{'(' * n}a{')' * n}$"), "64"),
    Limit("bytes in a pattern", 50, 65_536, lambda n: string(pattern=f"^[{'a' * (n - 4)}]$"), "65536 bytes"),
    Limit("schemas for one value", 2, 32, lambda n: all_of([{"minimum": i} for i in range(n)]), "32 schemas"),
    Limit("unions for one value", 1, 8, unions, "8 unions"),
    Limit("states for one string", 100, 16_384, lambda n: string(pattern=f"^a{{{n - 1}}}$"), "too complex"),
    Limit("costly patterns, as work", 10, 480, wide_schema, "too complex", past=540),
    Limit("bytes in a grammar", 10_000, 16 * MIB, long_grammar, "16 MiB"),
    Limit("nesting of a grammar", 5, 256, lambda n: chat(grammar=f'root ::= {"(" * n}"a"{")" * n}'), "256"),
    Limit(
        "characters in a grammar",
        5000,
        4_190_000,
        lambda n: chat(grammar=f'root ::= "{"a" * n}"'),
        "large",
        past=4_200_000,
    ),
    Limit("alternatives, as ways to continue", 100, 32_000, alternatives, "too many ways", past=33_000),
]


def connect(client: Client, held: ExitStack, data: bytes = b"") -> socket.socket:
    connection = held.enter_context(socket.create_connection(("127.0.0.1", client.http.base_url.port), CAP_SECONDS))
    connection.sendall(data)
    return connection


def posting(path: str, content: bytes, missing: int = 0) -> bytes:
    head = f"POST {path} HTTP/1.1\r\nConnection: close\r\nContent-Length: {len(content) + missing}\r\n\r\n"
    return head.encode() + content


def read_answer(connection: socket.socket) -> Answer:
    head, _, text = connection.recv(4096).decode().partition("\r\n\r\n")
    return (int(head.split()[1]), text) if head else DROPPED


def read_rest(connection: socket.socket) -> bytes:
    return b"".join(iter(lambda: connection.recv(MIB), b""))


def send_raw(client: Client, data: bytes) -> Answer:
    with ExitStack() as held:
        return read_answer(connect(client, held, data))


def headers(size: int) -> bytes:
    return b"GET /health HTTP/1.1\r\nCookie: ".ljust(size - 4, b"a") + b"\r\n\r\n"


def size_line(size: int) -> bytes:
    head = b"POST /tokenize HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
    return head + b"2\r\n".rjust(size, b"0") + b"{}\r\n0\r\n\r\n"


def hold_connections(client: Client, count: int) -> Answer:
    with ExitStack() as held:
        for _ in range(count - 1):
            connect(client, held)
        return send_raw(client, headers(64))


def queue_requests(client: Client, count: int, prompts: int = 1) -> Answer:
    """The first keeps the only slot until all have been accepted. Then every other must be answered.

    There are `count` prompts in all, and up to `prompts` in a request.
    """
    with ExitStack() as held:
        waiting = []
        for i, size in enumerate([1, *(min(prompts, count - done) for done in range(1, count, prompts))]):
            body = {"prompt": ["a"] * size, "n_predict": 1 if i else -1, "ignore_eos": True, "stream": True}
            waiting.append(connect(client, held, posting("/completion", json.dumps(body).encode())))
            if i == 0:
                waiting[0].recv(1, socket.MSG_PEEK)
        for connection in reversed(waiting):
            if (answer := read_answer(connection))[0] != 200:
                return answer
        waiting.pop(0).close()
        return (200, "") if all(b'"stop":true' in read_rest(connection) for connection in waiting) else DROPPED


def echoing(size: int) -> bytes:
    """The first two events each repeat the metadata."""
    body = {"input": "a", "max_output_tokens": 1, "stream": True, "metadata": {"echo": "a" * (size // 2)}}
    return posting("/v1/responses", encoded(body))


def read_late(client: Client, request: bytes) -> Answer:
    with ExitStack() as held:
        connection = connect(client, held, request)
        connection.recv(1)
        post(CHAT, client, encoded(chat()))  # it has the slot after the other
        with suppress(ConnectionResetError):
            return (200, "") if read_rest(connection).endswith(b"\r\n0\r\n\r\n") else DROPPED
        return DROPPED


def hold_uploads(client: Client, mib: int) -> Answer:
    piece = posting("/tokenize", bytes(8 * MIB), missing=1)
    with ExitStack() as held:
        uploads = [connect(client, held, piece) for _ in range(mib // 8)]
        answer = send_raw(client, headers(64))
        refused, _, _ = select.select(uploads, [], [], 0.1)
        return read_answer(refused[0]) if refused else answer


def stay_idle(client: Client, milliseconds: int) -> Answer:
    with ExitStack() as held:
        connection = connect(client, held)
        time.sleep(milliseconds / 1000)
        connection.sendall(headers(64))
        with suppress(ConnectionResetError):
            return read_answer(connection)
        return DROPPED


CONNECTIONS = [
    Limit("bytes in the headers", 1000, 65_536, headers, "64 KiB", send_raw),
    Limit("bytes in a chunk's size line", 8, 1024, size_line, "1024 bytes", send_raw),
    Limit("connections", 32, 4096, int, "Too many connections", hold_connections),
    Limit("requests in the queue", 32, 4096, int, "Too many connections", queue_requests),
    Limit("choices in the queue", 32, 8192, int, "Too many choices", partial(queue_requests, prompts=256)),
    Limit("bytes that a reader is behind", 100_000, 32 * MIB - 10_000, echoing, "dropped", read_late, 40 * MIB),
    Limit("MiB of all uploads", 8, 1016, int, "Too many bytes", hold_uploads, 1040),
]
IDLING = Limit("idle milliseconds, with `--timeout 1`", 10, 500, int, "dropped", stay_idle, 1500)

# Each request names one job of this template, and its size.
WORKING_TEMPLATE = """
{%- macro descend(k) %}{{ descend(k - 1) if k }}{% endmacro %}
{%- if loops %}{% for a in range(loops // 1000) %}{% for b in range(1000) %}{% endfor %}{% endfor %}{% endif %}
{%- if calls %}{{ descend(calls) }}{% endif %}
{%- if items %}{{ range(items) | length }}{% endif %}
{%- if string %}{% set whole = 'a' * 1024 * (string // 1024) ~ 'a' * (string % 1024) %}{% endif %}
{%- if output %}{% set all %}{% for i in range(output) %}{{ 'a' * 1024 * 1024 }}{% endfor %}{% endset %}{% endif %}
{%- if kept %}{% set list = [0] * 1000 * (kept // 1000) %}{% endif %}
{{- allowance and '' or '' }}
{%- for message in messages %}{{ message.content }}{% endfor %}
"""


def job(name: str, width: int = 0) -> Callable[[int], Body]:
    """A list of `width` items earns steps, so that the job meets another limit first."""
    return lambda size: chat(chat_template_kwargs={name: size, "allowance": [0] * width})


RENDERS = [
    Limit("turns of a template's loops, as steps", 100_000, 7_000_000, job("loops"), "steps", past=8_000_000),
    Limit("nested macro calls, as stack", 10, 300, job("calls"), "nested too deeply", past=3000),
    Limit("items in a `range`", 100, 100_000, job("items"), "100000 items"),
    Limit("bytes in a template's string", MIB, 256 * MIB, job("string", 2000), "256 MiB of text"),
    Limit("MiB of a template's output", 1, 256, job("output", 2000), "256 MiB of text"),
    Limit("items in a list, as memory", 100_000, 44_000_000, job("kept", 2000), "1024 MiB", past=45_000_000),
]

# What these build is a template with which a server must start.
ECHO = "{{ messages[-1].content }}"
SOURCES = [
    Limit("bytes in a template", 20_000, MIB, lambda n: f"{ECHO}{{#".ljust(n - 2) + "#}", "1 MiB"),
    Limit(
        "variables in a template", 50, 4000, lambda n: "".join(f"{{%set v{i}=1%}}" for i in range(n - 2)) + ECHO, "4000"
    ),
    Limit("nesting of a template", 5, 100, lambda n: ECHO + "{% if 1 %}" * n + "{% endif %}" * n, "100 deep"),
]


def blank_png(width: int, height: int) -> bytes:
    """One bit for each pixel, so that a huge one is quick to make."""
    header = pictures.png_chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 1, 0, 0, 0, 0))
    rows = pictures.png_chunk(b"IDAT", zlib.compress(bytes((1 + (width + 7) // 8) * height), 1))
    return b"\x89PNG\r\n\x1a\n" + header + rows + pictures.png_chunk(b"IEND", b"")


def image(width: int, height: int, size: int = 0) -> Body:
    return parts([pictures.chat_part(blank_png(width, height).ljust(size, b"\0"))])


def images(count: int, width: int, height: int) -> Body:
    file = blank_png(width, height)
    return parts([pictures.chat_part(file + b"%d" % i) for i in range(count)])


IMAGES = [
    Limit("bytes in an image", 200_000, 24 * MIB, lambda n: image(64, 64, n), "24 MiB"),
    Limit("pixels along a side", 1000, 16_384, lambda n: image(n, 100), "16384 a side"),
    Limit("megapixels in an image", 1, 52, lambda n: image(4000, 250 * n), "52 megapixels"),
    Limit("ratio of the sides", 2, 200, lambda n: image(10 * n, 10), "200 to 1"),
    Limit("images, counted", 5, 1000, lambda n: images(n, 64, 64), "1000 images", COUNT),
    Limit("megapixels in all, counted", 8, 2000, lambda n: images(n // 4, 2000, 2000), "2000 megapixels", COUNT, 2004),
]
