"""Measures what a server itself spends on a short turn of a long, cached conversation, on each of the three APIs."""

import argparse
import json
import random
import statistics
import time
from typing import Any

from bench import servers
from bench.client import BenchmarkError, Client
from bench.depth import PAUSE_SECONDS
from bench.program import run_program
from bench.report import summary, table
from bench.text import sentence

# For each API, its fields for the conversation and for the length of the reply.
APIS = {
    "/v1/chat/completions": ("messages", "max_tokens"),
    "/v1/messages": ("messages", "max_tokens"),
    "/v1/responses": ("input", "max_output_tokens"),
}
SENTENCES = 40  # in a message of the history: about 500 tokens
CONTEXT_MARGIN = 8192  # tokens: the template's, and the turns
READ_MAX = 100  # tokens: a server that reads more of a turn did not have the conversation cached

Messages = list[dict[str, Any]]


def message(index: int, text: str) -> dict[str, Any]:
    return {"role": "assistant" if index % 2 else "user", "content": text}


def history(client: Client, tokens: int) -> Messages:
    """It ends with a user's message."""
    rng = random.Random(0)
    messages: Messages = []
    while tokens > 0 or len(messages) % 2 == 0:
        text = "".join(sentence(rng) for _ in range(SENTENCES)).strip()
        tokens -= len(client.tokenize(text))
        messages.append(message(len(messages), text))
    return messages


def tokens_read(usage: dict[str, Any]) -> int:
    """The Messages API leaves cached tokens out of its count, and the other two list them as a detail of it."""
    name = "prompt_tokens" if "prompt_tokens" in usage else "input_tokens"
    return int(usage[name] - usage.get(f"{name}_details", {}).get("cached_tokens", 0))


def request(client: Client, path: str, messages: Messages) -> tuple[float, int]:
    """The milliseconds until a reply of one token has arrived, and the tokens read for it."""
    conversation, limit = APIS[path]
    items = [item | {"type": "message"} for item in messages] if conversation == "input" else messages
    body = json.dumps({"model": "thin", conversation: items, limit: 1, "temperature": 0}).encode()
    time.sleep(PAUSE_SECONDS)
    sent = time.perf_counter()
    response = client.http.post(path, content=body, headers={"Content-Type": "application/json"})
    milliseconds = 1000 * (time.perf_counter() - sent)
    if response.status_code != 200:
        raise BenchmarkError(f"{path} gave {response.status_code}: {response.text}")
    return milliseconds, tokens_read(response.json()["usage"])


def measure(client: Client, depth: int, turns: int) -> dict[str, list[float]]:
    rng = random.Random(1)
    messages = history(client, depth)
    samples: dict[str, list[float]] = {path: [] for path in APIS}
    for path in APIS:
        request(client, path, messages)
        for _ in range(turns):
            messages += [message(1, "yes"), message(0, sentence(rng).strip())]
            milliseconds, read = request(client, path, messages)
            if read > READ_MAX:
                raise BenchmarkError(f"it read {read} tokens of a short turn on {path}")
            samples[path].append(milliseconds)
    return samples


def main() -> None:
    parser = argparse.ArgumentParser("bench/run overhead", description=__doc__)
    parser.add_argument("--model", type=servers.model, default="smollm2-thin", help="(%(default)s)")
    parser.add_argument("--depth", type=int, default=100_000, help="tokens in the conversation (%(default)s)")
    parser.add_argument("--turns", type=int, default=9, help="on each API (%(default)s)")
    options = parser.parse_args()
    if options.turns < 1:
        parser.error("--turns must be at least 1")
    flags = ["-m", str(options.model), "-c", str(options.depth + CONTEXT_MARGIN), "-np", "1", "-t", "1"]
    results = []
    for contender in (servers.reprise([]), servers.llama_server([])):
        with servers.serving(contender, flags) as client:
            results.append(measure(client, options.depth, options.turns))
    ours, theirs = results
    rows = [["ms; median (range)", "reprise", "llama-server", "llama-server / reprise"]]
    for path in APIS:
        ratio = statistics.median(theirs[path]) / statistics.median(ours[path])
        rows.append([path, summary(ours[path]), summary(theirs[path]), f"{ratio:.1f}x"])
    print(f"{options.model.name} on {servers.engine()['description']}: depth {options.depth}\n\n{table(rows)}")


if __name__ == "__main__":
    run_program(main)
