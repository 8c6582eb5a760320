"""Measures the time to first token over ten workloads, for Reprise beside llama-server and its best settings."""

import argparse
import json
import math
import random
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

from bench import servers
from bench.client import BenchmarkError
from bench.depth import usable_cpus
from bench.program import run_program
from bench.workload_report import DEFAULTS, OURS, PLAIN, best_peer, chart, comparison
from bench.workload_scripts import WORKLOADS, Script
from bench.workload_session import BeatenError, Session, Totals

GRAFTS = ["smollm2-hybrid", "smollm2-window"]
SLOTS = 4  # `-np 4 -no-kvu` gives each a quarter of the context
GROWTH = 1048  # tokens: more than any workload adds to its prefix

MANY_CHECKPOINTS = ["-cms", "0", "-ctxcp", "256"]
ONE_SLOT = [*MANY_CHECKPOINTS, "-np", "1", "-sps", "0"]
REPRISE_FLAGS = {OURS: [], PLAIN: ["--no-kernels"]}
# The likeliest to be best come first, so that the others can be stopped soonest.
PEER_FLAGS = {
    "swa-full": [*MANY_CHECKPOINTS, "--swa-full"],
    "np1-ub128": [*ONE_SLOT, "-ub", "128"],
    "np1": ONE_SLOT,
    "np4": [*MANY_CHECKPOINTS, "-np", str(SLOTS), "-no-kvu"],
    DEFAULTS: [],
}
SERVERS = [*REPRISE_FLAGS, *PEER_FLAGS]


def contender(server: str) -> servers.Contender:
    if server in REPRISE_FLAGS:
        return servers.reprise(REPRISE_FLAGS[server])
    return servers.llama_server(PEER_FLAGS[server])


def measure(options: argparse.Namespace, model: Path, key: str, server: str, seconds_to_beat: float) -> Totals:
    workload = WORKLOADS[key]
    context = SLOTS * (options.size + GROWTH)
    flags = [str(word) for word in ("-m", model, "-c", context, "-t", options.threads, "--metrics", *workload.flags)]
    with Session(contender(server), flags, seconds_to_beat) as session:
        try:
            workload.play(Script(session, random.Random(f"{options.seed} {key}"), options.size))
        except BeatenError:
            session.totals.beaten = True
    return session.totals


def seconds_to_beat(server: str, done: dict[str, Any]) -> float:
    """Of llama-server's other settings only the best is reported, so one that has fallen behind need not finish."""
    runs = {name: Totals(**totals) for name, totals in done.items()}
    best = best_peer(runs)
    return sum(runs[best].seconds) if best and server not in (*REPRISE_FLAGS, DEFAULTS) else math.inf


def load(options: argparse.Namespace) -> dict[str, Any]:
    conditions = {name: getattr(options, name) for name in ("size", "seed", "threads")}
    conditions["engine"] = servers.engine()["description"]
    if not options.results.exists():
        return {"conditions": conditions, "models": {}}
    saved: dict[str, Any] = json.loads(options.results.read_text())
    if saved["conditions"] != conditions:
        raise BenchmarkError(f"{options.results} was measured with {saved['conditions']}; name another --results")
    return saved


def save(saved: dict[str, Any], path: Path) -> None:
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps(saved, indent=1) + "\n")
    partial.replace(path)


def run(options: argparse.Namespace, saved: dict[str, Any], model: Path) -> None:
    # Without a window, llama-server turns --swa-full off.
    chosen = [name for name in SERVERS if name in options.servers and (name, model.stem) != ("swa-full", GRAFTS[0])]
    for key in options.only:
        done = saved["models"].setdefault(model.stem, {}).setdefault(key, {})
        if options.again:
            # A setting that was stopped was beaten by a result that may now go.
            peers = bool(PEER_FLAGS.keys() & chosen)
            for server in [name for name in done if name in chosen or (peers and done[name]["beaten"])]:
                del done[server]
        for server in (name for name in chosen if name not in done):
            totals = measure(options, model, key, server, seconds_to_beat(server, done))
            done[server] = asdict(totals)
            save(saved, options.results)
            outcome = f"{'over ' if totals.beaten else ''}{sum(totals.seconds):.3f} s, read {totals.read}"
            print(f"{model.stem}, {key}, {server}: {outcome}, warmed {totals.warmed}", file=sys.stderr)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("bench/run workloads", description=__doc__)
    add = parser.add_argument
    add("--model", type=servers.model, nargs="+", help="GGUF files or test models (both grafts)")
    add("--only", nargs="+", choices=WORKLOADS, default=list(WORKLOADS), help="workloads (all)")
    add("--servers", nargs="*", choices=SERVERS, default=SERVERS, help="what to run (all); none only reports")
    add("--size", type=int, default=1000, help="tokens in each workload's prefix (%(default)s)")
    add("--seed", type=int, default=1, help="of the text (%(default)s)")
    add("--threads", type=int, default=usable_cpus(), help="compute threads of every server (%(default)s)")
    add("--results", type=Path, default=servers.BUILD / "workloads.json", help="a run goes on from it (%(default)s)")
    add("--again", action="store_true", help="measure again what the results already have")
    add("--chart", type=Path, help="an SVG file to draw (beside the results)")
    options = parser.parse_args()
    if min(options.size, options.threads) < 1:
        parser.error("--size and --threads must be at least 1")
    return options


def main() -> None:
    options = parse_options()
    saved = load(options)
    for model in options.model or map(servers.model, GRAFTS):
        run(options, saved, model)
    conditions = ", ".join(f"{name} {value}" for name, value in saved["conditions"].items())
    for name, results in saved["models"].items():
        print(f"{name}: {conditions}\n\n{comparison(results)}\n")
    (options.chart or options.results.with_suffix(".svg")).write_text(chart(saved["models"]))


if __name__ == "__main__":
    run_program(main)
