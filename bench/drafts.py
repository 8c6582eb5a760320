"""Measures generation with and without drafts: copying code from the prompt, editing it lightly, and free prose."""

import argparse
import json
import statistics
import sys
from dataclasses import dataclass, replace
from typing import Any

from bench import servers
from bench.client import BenchmarkError, Client
from bench.program import run_program
from bench.report import Speeds, comparison

SPEC_TYPES = ["ngram-simple", "ngram-map-k", "ngram-map-k4v", "ngram-mod", "ngram-cache"]
SUBJECTS = ["lighthouse keeper", "lost dog", "long train journey", "village bakery"]
PROSE_TOKENS = 160

CODE = '''import csv
from pathlib import Path


def read_orders(path):
    """Returns the orders in a file, oldest first."""
    with Path(path).open(newline="") as stream:
        rows = list(csv.DictReader(stream))
    for row in rows:
        row["quantity"] = int(row["quantity"])
        row["price"] = float(row["price"])
    return sorted(rows, key=lambda row: row["date"])


def total_by_customer(orders):
    totals = {}
    for order in orders:
        amount = order["quantity"] * order["price"]
        totals[order["customer"]] = totals.get(order["customer"], 0) + amount
    return totals


def best_customers(orders, count=3):
    totals = total_by_customer(orders)
    ranked = sorted(totals.items(), key=lambda item: item[1], reverse=True)
    return [name for name, _ in ranked[:count]]


def find_late(orders, deadline):
    late = []
    for order in orders:
        if order["shipped"] == "" or order["shipped"] > deadline:
            late.append(order["number"])
    return late


def write_report(orders, path):
    lines = ["customer,total"]
    for name, total in sorted(total_by_customer(orders).items()):
        lines.append(f"{name},{total:.2f}")
    Path(path).write_text("; ".join(lines))


def main(arguments):
    if len(arguments) != 2:
        raise SystemExit("usage: report ORDERS OUTPUT")
    orders = read_orders(arguments[0])
    write_report(orders, arguments[1])
    print("best:", ", ".join(best_customers(orders)))
'''

# Each is made once. The model is too small to follow such instructions, so a grammar makes the edits for it.
EDITS = [
    ("oldest first", "by date"),
    ("count=3", "count=10"),
    ("    late = []\n", "    late = []  # order numbers\n"),
    ('"customer,total"', '"name,amount"'),
    ("!= 2", "< 2"),
]


@dataclass(frozen=True)
class Workload:
    prompt: str
    fields: dict[str, Any]
    expected: str | None = None


def turn(request: str, reply_start: str = "") -> str:
    return f"<|im_start|>user\n{request}<|im_end|>\n<|im_start|>assistant\n{reply_start}"


def workloads(client: Client) -> dict[str, Workload]:
    edited = CODE
    for old, new in EDITS:
        edited = edited.replace(old, new, 1)
    copy = turn(f"Repeat this file exactly:\n```python\n{CODE}```", "```python\n")
    return {
        "copy": Workload(copy, {"temperature": 0, "n_predict": len(client.tokenize(CODE)) - 1}),
        "edit": Workload(copy, {"temperature": 0, "grammar": f"root ::= {json.dumps(edited)}"}, edited),
    }


def prose(seed: int) -> Workload:
    """The salt keeps it from drafting from the earlier stories."""
    fields = {"temperature": 0.8, "seed": seed, "n_predict": PROSE_TOKENS, "ignore_eos": True, "cache_salt": str(seed)}
    return Workload(turn(f"Write a story about a {SUBJECTS[seed % len(SUBJECTS)]}."), fields)


def generate(client: Client, workload: Workload) -> tuple[float, str, dict[str, Any]]:
    """Tokens a second after the first by the client's clock, the text, and the server's timings."""
    events = list(client.events({"prompt": workload.prompt} | workload.fields))
    event = events[-1][1] if events else {}
    text, timings = "".join(piece.get("content", "") for _, piece in events), event.get("timings", {})
    if timings.get("predicted_n", 0) < 2 or workload.expected not in (None, text):
        raise BenchmarkError(f"an unexpected reply, which ended with {str(event)[:300]}")
    return (timings["predicted_n"] - 1) / (events[-1][0] - events[0][0]), text, timings


def measure(contender: servers.Contender, flags: list[str]) -> Speeds:
    """Each workload gets a fresh server, so that none drafts from the reply to another."""
    speeds = {}
    for name in ("copy", "edit"):
        with servers.serving(contender, flags) as client:
            speeds[name], text, timings = generate(client, workloads(client)[name])
        copied = sum(line in CODE.splitlines() for line in text.splitlines() if line)
        print(
            f"{contender.name}, {name}: {speeds[name]:.0f} tokens/s over {timings['predicted_n']};"
            f" {timings.get('draft_n_accepted', 0)} of {timings.get('draft_n', 0)} drafted were accepted;"
            f" {copied} lines are the prompt's",
            file=sys.stderr,
        )
    return speeds


def compare_copying(contenders: list[servers.Contender], flags: list[str], count: int) -> str:
    rounds: dict[str, list[Speeds]] = {contender.name: [] for contender in contenders}
    for index in range(count):
        for contender in reversed(contenders) if index % 2 else contenders:
            rounds[contender.name].append(measure(contender, flags))
    return comparison(rounds, {contender.name: contender.family for contender in contenders})


def compare_prose(on: servers.Contender, off: servers.Contender, flags: list[str], pairs: int) -> str:
    """The difference is small beside a machine's drift, so both servers run throughout and take turns."""
    ratios, drafted, accepted, same = [], 0, 0, 0
    with servers.serving(on, flags) as with_drafts, servers.serving(off, flags) as without:
        for seed in range(pairs):
            order = (with_drafts, without) if seed % 2 else (without, with_drafts)
            replies = {client: generate(client, prose(seed)) for client in order}
            (speed, text, timings), (plain_speed, plain_text, _) = replies[with_drafts], replies[without]
            ratios.append(speed / plain_speed)
            drafted += timings.get("draft_n", 0)
            accepted += timings.get("draft_n_accepted", 0)
            same += text == plain_text
    error = statistics.stdev(ratios) / pairs**0.5
    return (
        f"Prose with drafts, over drafts off: median {statistics.median(ratios):.3f}x, mean {statistics.mean(ratios):.3f}x"
        f" with a standard error of {error:.3f}.\n{accepted} of {drafted} drafted tokens were accepted in"
        f" {pairs * PROSE_TOKENS}; {same} of {pairs} stories were the same."
    )


def main() -> None:
    parser = argparse.ArgumentParser("bench/run drafts", description=__doc__)
    parser.add_argument("--model", type=servers.model, default="smollm2-hybrid", help="(%(default)s)")
    parser.add_argument("--rounds", type=int, default=3, help="of copying and editing; 0 for none (%(default)s)")
    parser.add_argument("--stories", type=int, default=20, help="of prose; 0 for none (%(default)s)")
    parser.add_argument("--spec-types", nargs="*", default=SPEC_TYPES, help="of llama-server (%(default)s)")
    options = parser.parse_args()
    if options.rounds < 0 or options.stories < 0 or options.stories == 1:
        parser.error("--rounds must be at least 0, and --stories 0 or at least 2")
    on = servers.reprise([])
    off = replace(servers.reprise(["--spec-type", "none"]), name="reprise --spec-type none", family="drafts off")
    tuned = [
        replace(servers.llama_server(["--spec-type", t]), family="its best --spec-type") for t in options.spec_types
    ]
    flags = ["-m", str(options.model), "-c", "4096"]
    print(f"{options.model.name} on {servers.engine()['description']}")
    if options.rounds:
        print(f"\n{compare_copying([on, off, servers.llama_server([]), *tuned], flags, options.rounds)}")
    if options.stories:
        print(f"\n{compare_prose(on, off, flags, options.stories)}")


if __name__ == "__main__":
    run_program(main)
