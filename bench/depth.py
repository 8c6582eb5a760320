"""Measures cold prefill, a short turn and generation at a depth, for Reprise beside llama-server and other peers."""

import argparse
import os
import shlex
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from bench import report, servers
from bench.client import BenchmarkError, Client, Reply
from bench.program import run_program
from bench.text import prompt_tokens

TURN = 40  # tokens: a short tool result or question
TURNS = 3  # in each round, because one is over too soon to time well
WARM_UP = 16  # tokens, read and generated first so that the weights are in memory
SLACK = 4  # tokens by which a server may read more or less than is new: a shared opening, a re-read last token
PAUSE_SECONDS = 0.25  # at most, after a request, so that tidying up after it is not charged to the next
LEAST_PAUSE_SECONDS = 0.03
NO_DRAFTS = ["--spec-type", "none"]  # so that generation times the kernels, and not how well the text can be guessed
CONTEXT_MARGIN = 256  # tokens, since servers round a slot's context and keep some back


def complete_together(client: Client, prompts: list[list[int]], generate: int, new_tokens: int) -> list[Reply]:
    """Sends the prompts at once, and checks that the server read only, and all of, their new tokens."""
    with ThreadPoolExecutor(len(prompts)) as pool:
        replies = list(pool.map(lambda prompt: client.complete(prompt, generate), prompts))
    time.sleep(min(PAUSE_SECONDS, LEAST_PAUSE_SECONDS + replies[0].finished - replies[0].sent))
    for reply in replies:
        if abs(reply.tokens_read - new_tokens) > SLACK:
            raise BenchmarkError(f"it read {reply.tokens_read} tokens of a prompt in which {new_tokens} were new")
    return replies


def warm_up(client: Client) -> None:
    complete_together(client, [prompt_tokens(client, WARM_UP, seed=0)], WARM_UP, WARM_UP)


def reading_speed(replies: list[Reply], new_tokens: int) -> float:
    return len(replies) * new_tokens / (max(r.first_token for r in replies) - min(r.sent for r in replies))


def generation_speed(replies: list[Reply]) -> float:
    after_first = sum(r.tokens_generated - 1 for r in replies)
    return after_first / (max(r.finished for r in replies) - min(r.first_token for r in replies))


def measure(client: Client, depth: int, generate: int, concurrent: int) -> report.Speeds:
    texts = [prompt_tokens(client, depth + TURNS * TURN, seed) for seed in range(1, concurrent + 1)]
    warm_up(client)

    # A one-token reply is never fed back, so each next prompt extends exactly what the server holds.
    speeds = {}
    if depth:
        cold = complete_together(client, [text[:depth] for text in texts], 1, depth)
        speeds["cold prefill"] = reading_speed(cold, depth)
    turns = [
        complete_together(client, [text[: depth + n * TURN] for text in texts], generate if n == TURNS else 1, TURN)
        for n in range(1, TURNS + 1)
    ]
    speeds[f"{TURN}-token turn"] = statistics.median(reading_speed(turn, TURN) for turn in turns)
    speeds["generation"] = generation_speed(turns[-1])
    return speeds


def usable_cpus() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("bench/run", description=__doc__)
    add = parser.add_argument
    add("--model", type=servers.model, default="smollm2-hybrid", help="a GGUF file or a test model (%(default)s)")
    add("--depth", type=int, default=2048, help="tokens in the cold prompt (%(default)s)")
    add("--rounds", type=int, default=3, help="times that each server is started and measured (%(default)s)")
    add("--generate", type=int, default=64, help="tokens to generate (%(default)s)")
    add("--concurrent", type=int, default=1, metavar="N", help="conversations at once (%(default)s)")
    add("--threads", type=int, default=usable_cpus(), help="compute threads of every server (%(default)s)")
    add("--peer", type=servers.peer, action="append", default=[], metavar="NAME=COMMAND", help="another server")
    add("--fa", nargs="*", choices=["on", "off"], default=["on", "off"], help="llama-server's settings to run (both)")
    add("--reprise-flags", type=shlex.split, default=[], metavar="FLAGS", help="as --reprise-flags='-ctk q8_0'")
    add("--llama-flags", type=shlex.split, default=[], metavar="FLAGS", help="as --llama-flags=--swa-full")
    options = parser.parse_args()
    for name, least in {"depth": 0, "rounds": 1, "generate": 2, "concurrent": 1, "threads": 1}.items():
        if getattr(options, name) < least:
            parser.error(f"--{name} must be at least {least}")
    return options


def compare(options: argparse.Namespace) -> str:
    baselines = [servers.llama_server(["-fa", setting, *options.llama_flags]) for setting in options.fa]
    contenders = [servers.reprise([*NO_DRAFTS, *options.reprise_flags]), *baselines, *options.peer]
    rounds: dict[str, list[report.Speeds]] = {contender.name: [] for contender in contenders}
    if len(rounds) < len(contenders):
        raise BenchmarkError("each --peer needs a name of its own")
    context = options.concurrent * (options.depth + TURNS * TURN + options.generate + CONTEXT_MARGIN)
    flags = [
        str(word) for word in ("-m", options.model, "-c", context, "-np", options.concurrent, "-t", options.threads)
    ]

    for number in range(options.rounds):
        # Each round starts with another server, so that a drifting machine favours none.
        first = number % len(contenders)
        for contender in contenders[first:] + contenders[:first]:
            with servers.serving(contender, flags) as client:
                speeds = measure(client, options.depth, options.generate, options.concurrent)
            rounds[contender.name].append(speeds)
            figures = ", ".join(f"{name} {speed:.1f}" for name, speed in speeds.items())
            print(f"round {number + 1}, {contender.name}: {figures}", file=sys.stderr)

    heading = (
        f"{options.model.name} on {servers.engine()['description']}: depth {options.depth}, "
        f"concurrent {options.concurrent}, threads {options.threads}, rounds {options.rounds}; median (range)"
    )
    return f"{heading}\n\n{report.comparison(rounds, {c.name: c.family for c in contenders})}"


if __name__ == "__main__":
    run_program(lambda: print(compare(parse_options())))
