"""Counts the tokens that three servers read behind nginx, round robin, beside those that one server reads."""

import argparse
import math
import os
import random
import time
from contextlib import closing

from bench import depth, fleet, report, servers
from bench.client import Client
from bench.program import run_program
from bench.workload_scripts import WORKLOADS, Script
from bench.workload_session import Session

PAUSE_SECONDS_MAX = 0.5  # enough to publish a turn, and to warm the next


class Front(Client):
    """Only chats go through nginx, so that they alone take turns."""

    def __init__(self, url: str, member: Client) -> None:
        super().__init__(url)
        self.member = member

    def tokenize(self, text: str) -> list[int]:
        return self.member.tokenize(text)


class Fleet(Session):
    def __init__(self, count: int, flags: list[str]) -> None:
        super().__init__(servers.reprise(["--cache-disk-size", "0"]), flags, math.inf)
        self.count = count

    def restart(self) -> None:
        start = self.server.enter_context
        flags = [*self.flags, "--cache-url", start(fleet.Store()).url] if self.count > 1 else self.flags
        members = [start(servers.serving(self.contender, flags)) for _ in range(self.count)]
        ports = [member.http.base_url.port or 0 for member in members]
        self.client = start(closing(Front(start(fleet.nginx(ports * 3, affinity=False)), members[0])))

    def pause(self, seconds: float) -> None:
        time.sleep(min(seconds, PAUSE_SECONDS_MAX))


def tokens_read(count: int, flags: list[str], key: str, size: int) -> int:
    with Fleet(count, [*flags, *WORKLOADS[key].flags]) as session:
        WORKLOADS[key].play(Script(session, random.Random(key), size))
    return session.totals.first_prompt_tokens + sum(session.totals.read)


def main() -> None:
    keys = [key for key in WORKLOADS if key != "restart"]
    parser = argparse.ArgumentParser("bench/run spread", description=__doc__)
    add = parser.add_argument
    add("--model", type=servers.model, default="smollm2-hybrid", help="a GGUF file or a test model (%(default)s)")
    add("--size", type=int, default=1000, help="tokens in the long prefix (%(default)s)")
    add("--only", nargs="+", choices=keys, default=keys, help="these workloads")
    options = parser.parse_args()
    os.environ.update(fleet.SECRET)
    flags = [str(word) for word in ("-m", options.model, "-c", 4 * options.size + 4096, "-t", depth.usable_cpus())]
    rows = [["tokens read", "one server", "three", "more"]]
    for key in options.only:
        one, three = (tokens_read(count, flags, key, options.size) for count in (1, 3))
        rows.append([WORKLOADS[key].title, str(one), str(three), f"{three / one - 1:.0%}"])
    print(report.table(rows))


if __name__ == "__main__":
    run_program(main)
