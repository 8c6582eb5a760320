"""Measures the first token of a second question about an image, beside llama-server's."""

import argparse
import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import gguf

from bench import depth, report, servers
from bench.client import Client
from bench.program import run_program
from tools import pictures, tiny_projectors

Message = dict[str, object]

SYSTEM: Message = {"role": "system", "content": "You describe screenshots, briefly and to the point."}


def random_projector(model: Path, folder: Path) -> Path:
    fields = gguf.GGUFReader(model).fields
    architecture = fields["general.architecture"].contents()
    kind = "qwen35" if architecture.startswith("qwen35") else "gemma4"
    return tiny_projectors.write(kind, folder, fields[f"{architecture}.embedding_length"].contents())


def about(image: bytes, question: str) -> list[Message]:
    return [SYSTEM, {"role": "user", "content": [pictures.chat_part(image), {"type": "text", "text": question}]}]


def ask(client: Client, messages: list[Message]) -> tuple[float, int]:
    """The milliseconds to an answer of one token, and the tokens that were read for it."""
    sent = time.perf_counter()
    response = client.http.post("/v1/chat/completions", json={"messages": messages, "max_tokens": 1, "temperature": 0})
    elapsed = time.perf_counter() - sent
    return elapsed * 1e3, response.raise_for_status().json()["timings"]["prompt_n"]


def measure(contender: servers.Contender, flags: list[str], image: bytes) -> dict[str, tuple[float, int]]:
    first = about(image, "What is in the top left corner?")
    next_turn: list[Message] = [
        *first,
        {"role": "assistant", "content": "A square."},
        {"role": "user", "content": "What colour is it?"},
    ]
    greeting: list[Message] = [{"role": "user", "content": "Hello."}]
    results = {}
    with tempfile.TemporaryDirectory() as home:
        with servers.serving(contender, flags, Path(home)) as client:
            ask(client, greeting)
            results["first question"] = ask(client, first)
            results["next turn"] = ask(client, next_turn)
            results["other question"] = ask(client, about(image, "How many colours are there?"))
        with servers.serving(contender, flags, Path(home)) as client:
            ask(client, greeting)
            results["after a restart"] = ask(client, about(image, "Is any of it red?"))
    return results


def compare(flags: list[str], image: bytes, rounds: int) -> str:
    contenders = [servers.reprise([]), servers.llama_server([])]
    samples: list[dict[str, list[tuple[float, int]]]] = [defaultdict(list), defaultdict(list)]
    for _ in range(rounds):
        for contender, own in zip(contenders, samples, strict=True):
            for case, result in measure(contender, flags, image).items():
                own[case].append(result)
    rows = [["first token", "reprise, ms", "tokens read", "llama-server, ms", "tokens read", "sooner"]]
    for case in samples[0]:
        ours, theirs = ([ms for ms, _ in own[case]] for own in samples)
        our_tokens, their_tokens = (str(max(read for _, read in own[case])) for own in samples)
        ratio = statistics.median(theirs) / statistics.median(ours)
        rows.append([case, report.summary(ours), our_tokens, report.summary(theirs), their_tokens, f"{ratio:.1f}x"])
    return report.table(rows)


def main() -> None:
    parser = argparse.ArgumentParser("bench/run images", description=__doc__)
    add = parser.add_argument
    add("--model", type=servers.model, default="smollm2-hybrid", help="a GGUF file or a test model (%(default)s)")
    add("--mmproj", type=Path, help="its projector (default: a tiny one with random weights)")
    add("--width", type=int, default=1024, help="of the image (%(default)s)")
    add("--height", type=int, default=768, help="of the image (%(default)s)")
    add("--rounds", type=int, default=3, help="times that each server is started and measured (%(default)s)")
    add("--threads", type=int, default=depth.usable_cpus(), help="compute threads of every server (%(default)s)")
    options = parser.parse_args()
    if min(options.width, options.height, options.rounds, options.threads) < 1:
        parser.error("the numbers must be at least 1")
    image = pictures.png(pictures.blocks(1, options.width, options.height))
    with tempfile.TemporaryDirectory() as folder:
        projector = options.mmproj.resolve() if options.mmproj else random_projector(options.model, Path(folder))
        words = ("-m", options.model, "--mmproj", projector, "-c", 8192, "-np", 1, "-t", options.threads)
        print(
            f"{options.model.name}, {projector.name}: {options.width}x{options.height}, threads {options.threads}; median (range)"
        )
        print(f"\n{compare([str(word) for word in words], image, options.rounds)}")


if __name__ == "__main__":
    run_program(main)
