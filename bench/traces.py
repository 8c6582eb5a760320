"""Replays the requests that coding agents sent, and prints the tokens read beside the fewest that any cache could.

A trace is gzipped JSON lines, each with a request's `path` and `body`. Each trace starts with an empty cache. Requests
ask for no tokens, because the replies in their histories are not this model's. The minimum for a request is then its
length less the longest prefix that it shares with an earlier request of its trace.
"""

import argparse
import gzip
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import httpx

from bench import servers
from bench.client import BenchmarkError
from bench.report import table

Body = dict[str, Any]

# For each endpoint that generates, the one that gives its prompt's tokens.
COUNTERS = {
    "/v1/chat/completions": "/apply-template",
    "/v1/messages": "/v1/messages/count_tokens",
    "/v1/responses": "/v1/responses/input_tokens",
}
# Of the limits that a request may hold, n_predict wins.
READ_ONLY = {"stream": False, "n_predict": 0}


@dataclass
class Totals:
    requests: int = 0
    sent: int = 0
    read: int = 0
    minimum: int = 0
    verdicts: list[Body] = field(default_factory=list)  # the `cache` of each answer


def load(trace: Path) -> list[tuple[str, Body]]:
    with gzip.open(trace, "rt") as lines:
        return [(record["path"], record["body"]) for record in map(json.loads, lines)]


def post(http: httpx.Client, path: str, body: Body) -> Body:
    response = http.post(path, json=body)
    if response.status_code != 200:
        raise BenchmarkError(f"{path} gave {response.status_code}: {response.text}")
    return dict(response.json())


def tokens_of(http: httpx.Client, path: str, body: Body) -> list[int]:
    return list(post(http, COUNTERS.get(path.partition("?")[0], path), body | {"return_tokens": True})["tokens"])


def shared_length(a: list[int], b: list[int]) -> int:
    return next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))


def replay(http: httpx.Client, trace: Path) -> Totals:
    totals = Totals()
    earlier: list[list[int]] = []
    for path, body in load(trace):
        answer = post(http, path, body | READ_ONLY | {"cache_salt": str(trace)})
        totals.requests += 1
        if "timings" in answer:  # a request that only counts tokens has none
            tokens = tokens_of(http, path, body)
            totals.sent += len(tokens)
            totals.read += answer["timings"]["prompt_n"]
            totals.minimum += len(tokens) - max((shared_length(tokens, other) for other in earlier), default=0)
            totals.verdicts.append(answer["cache"])
            earlier.append(tokens)
    return totals


def row(name: str, totals: Totals) -> list[str]:
    counts = (totals.requests, totals.sent, totals.read, totals.minimum)
    return [name, *(f"{count:,}" for count in counts), f"{totals.read / max(totals.minimum, 1):.3f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("traces", nargs="+", type=Path)
    parser.add_argument("--template", required=True, type=Path, help="a Jinja chat template")
    parser.add_argument("--model", default="mamba2", type=servers.model, help="a file, or a test model's name")
    parser.add_argument("--threads", default="1")
    arguments = parser.parse_args()
    flags = ["-m", str(arguments.model), "--chat-template-file", str(arguments.template), "-t", arguments.threads]
    rows = [["trace", "requests", "tokens sent", "read", "minimum", "read / minimum"]]
    try:
        with servers.serving(servers.reprise([]), flags) as client:
            rows += [row(trace.name.partition(".")[0], replay(client.http, trace)) for trace in arguments.traces]
    except (BenchmarkError, OSError) as error:
        raise SystemExit(str(error)) from error
    print(table(rows))


if __name__ == "__main__":
    main()
