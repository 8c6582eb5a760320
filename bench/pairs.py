"""Times a short turn and generation at a depth in many interleaved rounds, on servers that read the prompt only once.

It settles a margin that a few rounds of `bench/run` cannot. Each round goes on from the last one's reply, so no
server has to rewind. The middle round is at the stated depth.
"""

import argparse
from contextlib import ExitStack

from bench import report, servers
from bench.depth import (
    CONTEXT_MARGIN,
    NO_DRAFTS,
    TURN,
    complete_together,
    generation_speed,
    reading_speed,
    usable_cpus,
    warm_up,
)
from bench.program import run_program
from bench.text import prompt_tokens

GENERATE = 64
GROWTH = TURN + GENERATE - 1  # in each round; the last token of a reply is never read


def compare(options: argparse.Namespace) -> str:
    baselines = [servers.llama_server(["-fa", setting]) for setting in ("on", "off")]
    contenders = [servers.reprise(NO_DRAFTS), *baselines, *options.peer]
    start = max(options.depth - options.rounds // 2 * GROWTH, 1)
    context = start + options.rounds * GROWTH + CONTEXT_MARGIN
    flags = [str(word) for word in ("-m", options.model, "-c", context, "-np", 1, "-t", usable_cpus())]
    rounds: dict[str, list[report.Speeds]] = {contender.name: [] for contender in contenders}
    with ExitStack() as running:
        clients = [(each.name, running.enter_context(servers.serving(each, flags))) for each in contenders]
        first_client = clients[0][1]
        prompt = prompt_tokens(first_client, start, seed=1)
        cold = {}
        for name, client in clients:
            warm_up(client)
            cold[name] = [{"cold prefill, once": reading_speed(complete_together(client, [prompt], 1, start), start)}]
        for number in range(options.rounds):
            turn = prompt + prompt_tokens(first_client, TURN, seed=2 + number)
            first = number % len(clients)
            for name, client in clients[first:] + clients[:first]:
                reply = complete_together(client, [turn], GENERATE, TURN)
                speeds = {f"{TURN}-token turn": reading_speed(reply, TURN), "generation": generation_speed(reply)}
                rounds[name].append(speeds)
            prompt = turn + [first_client.reply_token] * (GENERATE - 1)
    families = {contender.name: contender.family for contender in contenders}
    return f"{report.comparison(cold, families)}\n\n{report.comparison(rounds, families)}"


def main() -> None:
    parser = argparse.ArgumentParser("bench/run pairs", description=__doc__)
    add = parser.add_argument
    add("--model", type=servers.model, default="smollm2-dense", help="a GGUF file or a test model (%(default)s)")
    add("--depth", type=int, default=4096, help="tokens before the middle round's turn (%(default)s)")
    add("--rounds", type=int, default=9, help="(%(default)s)")
    add("--peer", type=servers.peer, action="append", default=[], metavar="NAME=COMMAND", help="another server")
    print(compare(parser.parse_args()))


if __name__ == "__main__":
    run_program(main)
