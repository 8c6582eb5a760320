"""Tries each limit on a request just below and just above, and at a usual size and ten times that.

The server runs under a cap on its memory, and each request under one on its time. The model costs next to nothing, so
the figures are the server's own. A tenfold request should cost at most about ten times as much.
"""

import argparse
import json
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import httpx

from bench import servers
from bench.client import BenchmarkError
from bench.report import table

CAP_SECONDS = 20
CAP_MIB = 3072
CHAT = "/v1/chat/completions"
TEMPLATE = Path(__file__).parent.parent / "tests/templates/hermes.jinja"
Body = dict[str, Any]


@dataclass(frozen=True)
class Limit:
    name: str
    usual: int
    most: int
    build: Callable[[int], Body | bytes]
    refusal: str  # part of the answer past the limit
    path: str = CHAT


def chat(**fields: Any) -> Body:
    return {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1} | fields


def padded(size: int) -> bytes:
    return json.dumps(chat()).encode().ljust(size)


def with_member(value: bytes) -> bytes:
    return json.dumps(chat()).encode()[:-1] + b', "unknown": ' + value + b"}"


def messages(count: int) -> Body:
    return chat(messages=[{"role": ("user", "assistant")[i % 2], "content": "a"} for i in range(count)])


def tools(count: int) -> Body:
    schema = {"type": "object", "properties": {"path": {"type": "string"}}}
    return chat(tools=[{"function": {"name": f"tool{i}", "parameters": schema}} for i in range(count)])


def nested_schema(depth: int) -> Body:
    schema: Body = {"type": "integer"}
    for _ in range(depth - 1):
        schema = {"type": "array", "items": schema}
    return chat(json_schema=schema)


def long_grammar(size: int) -> Body:
    rules = "".join(f'r{i:07} ::= "abcdefgh"\n'.rjust(64) for i in range(size // 64 - 1))
    return chat(grammar=f'root ::= "a"\n{rules}'.ljust(size))


LIMITS = [
    Limit("bytes in a body", 1 << 20, 64 << 20, padded, "Too Large"),
    Limit("nesting of a body", 12, 256, lambda n: with_member(b"[" * (n - 1) + b"]" * (n - 1)), "256 deep"),
    Limit(
        "values in a body",
        20_000,
        2_000_000,
        lambda n: with_member(b"[" + b"{}," * (n // 2 - 4) + b"0" + b",0" * (n % 2) + b",0]"),
        "2000000 values",
    ),
    Limit("messages", 500, 100_000, messages, "100000"),
    Limit(
        "parts in a message",
        10,
        10_000,
        lambda n: chat(messages=[{"role": "user", "content": [{"text": "a"}] * n}]),
        "10000",
    ),
    Limit("tools", 100, 4096, tools, "4096"),
    Limit("stop strings", 4, 256, lambda n: chat(stop=[f"{i:x>1024}" for i in range(n)]), "256"),
    Limit("bytes in a stop string", 16, 1024, lambda n: chat(stop="x" * n), "1024"),
    Limit("prompts times n", 4, 256, lambda n: {"prompt": ["a"] * n, "n_predict": 1}, "256", "/completion"),
    Limit("logprobs", 20, 1024, lambda n: chat(logprobs=True, top_logprobs=n), "1024"),
    Limit("logit biases", 300, 1 << 18, lambda n: chat(logit_bias=[[i % 40_000, 0.5] for i in range(n)]), "262144"),
    Limit("nesting of a schema", 5, 64, nested_schema, "64"),
    Limit("bytes in a grammar", 10_000, 16 << 20, long_grammar, "16"),
    Limit("nesting of a grammar", 5, 256, lambda n: chat(grammar=f'root ::= {"(" * n}"a"{")" * n}'), "256"),
    Limit("bytes to tokenize", 400_000, 8 << 20, lambda n: {"content": ("word " * n)[:n]}, "8", "/tokenize"),
    Limit(
        "tokens in a prompt",
        20_000,
        1_048_575,
        lambda n: {"prompt": [100] * n, "n_predict": 0},
        "exceeds",
        "/completion",
    ),
]


@dataclass(frozen=True)
class Cost:
    status: int
    text: str
    seconds: float
    mib: float  # the rise of the server's peak resident memory


def memory_mib(pid: int, name: str) -> float:
    fields = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(fields[name].split()[0]) / 1024


def attempt(http: httpx.Client, pid: int, limit: Limit, size: int) -> Cost:
    body = limit.build(size)
    content = body if isinstance(body, bytes) else json.dumps(body | {"cache_salt": os.urandom(8).hex()}).encode()
    Path(f"/proc/{pid}/clear_refs").write_text("5")  # resets the peak
    before, start = memory_mib(pid, "VmRSS"), time.perf_counter()
    response = http.post(limit.path, content=content, timeout=CAP_SECONDS)
    seconds = time.perf_counter() - start
    return Cost(response.status_code, response.text[:300], seconds, memory_mib(pid, "VmHWM") - before)


def try_limit(http: httpx.Client, pid: int, limit: Limit) -> list[Cost]:
    costs = [attempt(http, pid, limit, size) for size in (limit.usual, 10 * limit.usual, limit.most, limit.most + 1)]
    *within, past = costs
    for cost in within:
        if cost.status != 200:
            raise BenchmarkError(f"{limit.name}: a request within the limit gave {cost.status}: {cost.text}")
    if past.status not in (400, 413) or limit.refusal not in past.text:
        raise BenchmarkError(f"{limit.name}: a request past the limit gave {past.status}: {past.text}")
    return costs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="smollm2-thin", type=servers.model, help="a file, or a test model's name")
    parser.add_argument("--only", default="", help="part of a limit's name")
    arguments = parser.parse_args()
    server = servers.reprise([])
    server = replace(server, program=["prlimit", f"--data={CAP_MIB << 20}", *server.program])
    flags = ["-m", str(arguments.model), "--chat-template-file", str(TEMPLATE), "-t", "1", "-c", str(1 << 20)]
    flags += ["--rope-scale", "4", "--cache-ram", "64", "--cache-disk-size", "0", "--no-warming"]
    rows = [["limit on", "is", "usual", "at the usual size", "at ten times that", "at the limit", "past it"]]
    try:
        with servers.serving(server, flags) as client:
            for limit in (limit for limit in LIMITS if arguments.only in limit.name):
                costs = [
                    f"{c.seconds * 1e3:,.0f} ms, {max(c.mib, 0):.0f} MiB"
                    for c in try_limit(client.http, client.pid, limit)
                ]
                rows.append([limit.name, f"{limit.most:,}", f"{limit.usual:,}", *costs])
    except (BenchmarkError, OSError) as error:
        raise SystemExit(f"{table(rows)}\n{error}") from error
    print(table(rows))


if __name__ == "__main__":
    main()
