"""Measures the disk cache: the first token after a restart beside llama-server's, and what writing costs a server."""

import argparse
import os
import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from bench import depth, report, servers
from bench.program import run_program
from bench.text import prompt_tokens

WRITING_SECONDS = 5  # the time that Reprise may take to store a request; the servers are then killed
CHUNK_BYTES = 1 << 20


def forget_pages(folder: Path) -> None:
    """Drops the files from the page cache, as a reboot or a large model would."""
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb") as file:
            os.fsync(file)
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def plain_read(folder: Path) -> tuple[int, float]:
    """The bytes of the folder's files, and the seconds that it takes to read them into one small buffer."""
    chunk, size, started = bytearray(CHUNK_BYTES), 0, time.perf_counter()
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb", buffering=0) as file:
            size += sum(iter(lambda: file.readinto(chunk), 0))
    return size, time.perf_counter() - started


def seconds_to_first_token(contender: servers.Contender, flags: list[str], length: int, linger: float = 0) -> float:
    with servers.serving(contender, flags) as client:
        client.complete(prompt_tokens(client, depth.WARM_UP, seed=0), 2)
        reply = client.complete(prompt_tokens(client, length, seed=1), 2)
        time.sleep(linger)
    return reply.first_token - reply.sent


def restart(flags: list[str], length: int, rounds: int, with_peer: bool) -> str:
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = servers.reprise(["--cache-dir", folder]), servers.llama_server([])
        seconds_to_first_token(ours, flags, length, WRITING_SECONDS)
        times: dict[str, list[float]] = defaultdict(list)
        for _ in range(rounds):
            for place, prepare in (("disk", forget_pages), ("page cache", plain_read)):
                prepare(Path(folder))
                size, seconds = plain_read(Path(folder))
                times[f"plain read, from the {place}"].append(seconds * 1e3)
                prepare(Path(folder))
                times[f"reprise, from the {place}"].append(seconds_to_first_token(ours, flags, length) * 1e3)
            if with_peer:
                times[theirs.name].append(seconds_to_first_token(theirs, flags, length) * 1e3)
    rows = [
        [f"after a restart, {size / 1e6:.1f} MB", "ms"],
        *([name, report.summary(ms)] for name, ms in times.items()),
    ]
    if with_peer:
        ratio = statistics.median(times[theirs.name]) / statistics.median(times["reprise, from the disk"])
        rows.append(["llama-server / reprise from the disk", f"{ratio:.1f}x"])
    return report.table(rows)


def cost(flags: list[str], length: int, generate: int, rounds: int) -> str:
    settings = {"disk cache on": servers.reprise([]), "off": servers.reprise(["--cache-disk-size", "0"])}
    speeds: dict[str, list[report.Speeds]] = {name: [] for name in settings}
    for number in range(rounds):
        for name in sorted(settings, reverse=number % 2 == 1):  # so that a drifting machine favours neither
            with servers.serving(settings[name], [*flags, *depth.NO_DRAFTS]) as client:
                speeds[name].append(depth.measure(client, length, generate, 1))
    return report.comparison(speeds, {name: name for name in settings})


def main() -> None:
    parser = argparse.ArgumentParser("bench/run restart", description=__doc__)
    add = parser.add_argument
    add("--model", type=servers.model, default="smollm2-hybrid", help="a GGUF file or a test model (%(default)s)")
    add("--depth", type=int, default=4000, help="tokens in the conversation (%(default)s)")
    add("--rounds", type=int, default=3, help="times that each server is started and measured (%(default)s)")
    add("--generate", type=int, default=64, help="tokens to generate when measuring the cost (%(default)s)")
    add("--threads", type=int, default=depth.usable_cpus(), help="compute threads of every server (%(default)s)")
    add("--only", choices=["restart", "cost"], help="one of the two measurements")
    add("--alone", action="store_true", help="leave llama-server out")
    options = parser.parse_args()
    if min(options.depth, options.rounds, options.generate - 1, options.threads) < 1:
        parser.error("--generate must be at least 2, and the other numbers at least 1")
    context = options.depth + depth.TURNS * depth.TURN + options.generate + depth.CONTEXT_MARGIN
    flags = [str(word) for word in ("-m", options.model, "-c", context, "-np", 1, "-t", options.threads)]
    print(f"{options.model.name}: depth {options.depth}, threads {options.threads}; median (range)")
    if options.only != "cost":
        print(f"\n{restart(flags, options.depth, options.rounds, not options.alone)}")
    if options.only != "restart":
        print(f"\n{cost(flags, options.depth, options.generate, options.rounds)}")


if __name__ == "__main__":
    run_program(main)
