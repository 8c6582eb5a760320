"""Measures the shared cache: the first token of a conversation that moves to another server, beside llama-server's."""

import argparse
import os
import statistics
import subprocess
import sys
import time
from collections import defaultdict

from bench import depth, report, servers
from bench.client import BenchmarkError, Client
from bench.fleet import SECRET, Store
from bench.program import run_program
from bench.text import prompt_tokens

PUBLISHING_SECONDS = 1  # the time that Reprise may take
FIRST_TOKEN = "first token on the second server, ms"


def warm_up(client: Client) -> None:
    client.complete(prompt_tokens(client, depth.WARM_UP, seed=0), 2)


def timed_hand_over(client: Client, prompt: list[int]) -> float:
    """The seconds that a request for zero tokens takes beyond its reading."""
    started = time.perf_counter()
    reply = client.http.post("/completion", json={"prompt": prompt, "n_predict": 0}).raise_for_status().json()
    return time.perf_counter() - started - float(reply["timings"]["prompt_ms"]) / 1e3


def first_token(client: Client, prompt: list[int], unread: int) -> float:
    reply = client.complete(prompt, 2)
    if reply.tokens_read not in (unread, unread - 1):  # the last reply may have begun with the same token
        raise BenchmarkError(f"it read {reply.tokens_read} tokens, not {unread}")
    return reply.first_token - reply.sent


def traffic(store: Store) -> tuple[int, int]:
    return store.statistic("total_net_output_bytes"), store.statistic("total_net_input_bytes")


def measure(flags: list[str], length: int, turn: int, rounds: int) -> dict[str, list[float]]:
    """The first server reads the conversation once. In each round a fresh one goes on with it, and hands it back."""
    figures: dict[str, list[float]] = defaultdict(list)
    with Store() as store:
        contender = servers.reprise(["--cache-url", store.url, "--cache-disk-size", "0"])
        with servers.serving(contender, flags) as first:
            warm_up(first)
            prompt = prompt_tokens(first, length, seed=1)
            figures["publishing the conversation, ms"].append(timed_hand_over(first, prompt) * 1e3)
            for number in range(rounds):
                # Each branch starts with a token of its own, so that none finds another's rows.
                added = [1000 + number, *prompt_tokens(first, 2 * turn, seed=2)[1:]]
                with servers.serving(contender, flags) as second:
                    warm_up(second)
                    time.sleep(PUBLISHING_SECONDS / 4)
                    before = traffic(store)
                    figures[FIRST_TOKEN].append(first_token(second, prompt + added[:turn], turn) * 1e3)
                    time.sleep(PUBLISHING_SECONDS)
                moved = traffic(store)
                figures["fetched by it, MB"].append((moved[0] - before[0]) / 1e6)
                figures["published by it, MB"].append((moved[1] - before[1]) / 1e6)
                figures["first token of the next turn, on the first, ms"].append(
                    first_token(first, prompt + added, turn) * 1e3
                )
                figures["fetched for that turn, MB"].append((traffic(store)[0] - moved[0]) / 1e6)
    return figures


def cold_peer(flags: list[str], length: int) -> float:
    with servers.serving(servers.llama_server([]), flags) as client:
        warm_up(client)
        reply = client.complete(prompt_tokens(client, length, seed=1), 2)
    return (reply.first_token - reply.sent) * 1e3


def shaped(rate: str) -> int:
    """Runs the benchmark again in a network namespace of its own, where both directions of loopback share `rate`."""
    shape = 'ip link set lo up && tc qdisc add dev lo root tbf rate "$0" burst 256kb latency 20ms && exec "$@"'
    command = ["unshare", "--map-root-user", "--net", "sh", "-c", shape, rate, sys.executable, "-m", "bench.handover"]
    environment = os.environ | {"PATH": os.environ["PATH"] + ":/usr/sbin"}
    return subprocess.run([*command, *sys.argv[1:], "--link", ""], env=environment, check=False).returncode


def main() -> None:
    parser = argparse.ArgumentParser("bench/run handover", description=__doc__)
    add = parser.add_argument
    add("--model", type=servers.model, default="smollm2-hybrid", help="a GGUF file or a test model (%(default)s)")
    add("--depth", type=int, default=2964, help="tokens in the conversation (%(default)s)")
    add("--turn", type=int, default=16, help="new tokens in each turn (%(default)s)")
    add("--rounds", type=int, default=3, help="times that a second server is started and measured (%(default)s)")
    add("--threads", type=int, default=depth.usable_cpus(), help="compute threads of every server (%(default)s)")
    add("--link", metavar="RATE", help="shape the link with tc, as in 1gbit; needs Linux and iproute2")
    add("--alone", action="store_true", help="leave llama-server out")
    options = parser.parse_args()
    if min(options.depth, options.rounds, options.turn - 1, options.threads) < 1:
        parser.error("--turn must be at least 2, and the other numbers at least 1")
    if options.link:
        sys.exit(shaped(options.link))
    os.environ.update(SECRET)
    context = options.depth + 2 * options.turn + depth.CONTEXT_MARGIN
    flags = [str(word) for word in ("-m", options.model, "-c", context, "-np", 1, "-t", options.threads)]
    print(f"{options.model.name}: depth {options.depth}, turn {options.turn}, threads {options.threads}")
    figures = measure(flags, options.depth, options.turn, options.rounds)
    rows = [["", "median (range)"], *([name, report.summary(values)] for name, values in figures.items())]
    if not options.alone:
        cold = cold_peer(flags, options.depth + options.turn)
        rows.append(["first token on a cold llama-server, ms", f"{cold:.1f}"])
        rows.append(["llama-server / the second server", f"{cold / statistics.median(figures[FIRST_TOKEN]):.1f}x"])
    print(f"\n{report.table(rows)}")


if __name__ == "__main__":
    run_program(main)
