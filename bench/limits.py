"""Tries each limit just below and just above, and at a usual size and ten times that.

The server runs under a cap on its memory, and each request under one on its time. The model costs next to nothing, so
the figures are the server's own. A tenfold request should cost at most about ten times as much.
"""

import argparse
import multiprocessing
import os
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from bench import limit_cases as cases
from bench import servers
from bench.client import BenchmarkError, Client
from bench.limit_cases import CAP_SECONDS, Answer, Limit
from bench.report import table
from tools import thin_model, tiny_projectors

CAP_MIB = 3072
TEMPLATE = Path(__file__).parent.parent / "tests/templates/hermes.jinja"
REFUSALS = (0, 400, 413, 431, 503)  # 0 is no answer


@dataclass(frozen=True)
class Group:
    """Limits that are tried on one server."""

    limits: list[Limit]
    flags: list[str]
    model: str = "smollm2-thin"
    template: str = TEMPLATE.read_text()


GROUPS = [
    Group(cases.REQUESTS, ["-c", str(1 << 20), "--rope-scale", "4"]),
    Group([cases.LOGPROBS], ["-c", "8192"], "mamba2"),
    Group(cases.CONNECTIONS, ["-np", "1"]),
    Group([cases.IDLING, *cases.RENDERS], ["--timeout", "1"], template=cases.WORKING_TEMPLATE),
    Group(cases.SOURCES, [], "mamba2"),
    Group(cases.GRAMMARS, []),
    Group(cases.IMAGES, []),
]


@dataclass(frozen=True)
class Cost:
    answer: Answer
    seconds: float
    mib: float  # the rise of the server's peak resident memory


def memory_mib(pid: int, name: str) -> float:
    fields = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(fields[name].split()[0]) / 1024


def capped_server(model: Path) -> servers.Contender:
    """Its flags come before those of a run."""
    server = servers.reprise([])
    flags = ["-m", str(model), "-t", "1", "--cache-ram", "64", "--cache-disk-size", "0", "--no-warming"]
    return replace(server, program=["prlimit", f"--data={CAP_MIB << 20}", *server.program, *flags])


def open_files(client: Client) -> int:
    return len(os.listdir(f"/proc/{client.pid}/fd"))


def attempt(client: Client, files: int, limit: Limit, size: int) -> Cost:
    """It starts once the server has no more than `files` open, and so no connection."""
    built = limit.build(size)
    payload = cases.encoded(built) if isinstance(built, dict) else built
    deadline = time.monotonic() + CAP_SECONDS
    while open_files(client) > files:
        if time.monotonic() > deadline:
            raise BenchmarkError("the server keeps connections that were closed")
        time.sleep(0.005)
    Path(f"/proc/{client.pid}/clear_refs").write_text("5")  # resets the peak
    before, start = memory_mib(client.pid, "VmRSS"), time.perf_counter()
    answer = limit.send(client, payload)
    return Cost(answer, time.perf_counter() - start, memory_mib(client.pid, "VmHWM") - before)


def attempt_start(server: servers.Contender, path: Path, limit: Limit, size: int) -> Cost:
    """The figures are those of the whole start."""
    path.write_text(limit.build(size))
    start = time.perf_counter()
    try:
        with servers.serving(server, ["--chat-template-file", str(path), "-c", "512"]) as client:
            answer = limit.send(client, cases.encoded(cases.chat()))
            return Cost(answer, time.perf_counter() - start, memory_mib(client.pid, "VmHWM"))
    except BenchmarkError as error:
        return Cost((0, str(error)), time.perf_counter() - start, 0)


def try_limit(limit: Limit, run: Callable[[Limit, int], Cost]) -> list[str]:
    """A row of the table."""
    past = limit.past or limit.most + 1
    cells = []
    for size in (limit.usual, 10 * limit.usual if 10 * limit.usual <= limit.most else 0, limit.most, past):
        if not size:
            cells.append("")
            continue
        cost = run(limit, size)
        status, text = cost.answer
        right = status in REFUSALS and limit.refusal in text if size == past else status == 200
        if not right or cost.seconds > CAP_SECONDS:
            raise BenchmarkError(f"{limit.name}: {size:,} gave {status} after {cost.seconds:.1f} s: {text}")
        cells.append(f"{cost.seconds * 1e3:,.0f} ms, {max(cost.mib, 0):,.0f} MiB")
    return [limit.name, f"{limit.most:,}" + (f" to {past:,}" if limit.past else ""), f"{limit.usual:,}", *cells]


def try_group(group: Group, only: str) -> list[list[str]]:
    chosen = [limit for limit in group.limits if only in limit.name]
    server = capped_server(servers.model(group.model))
    with tempfile.TemporaryDirectory() as name:
        template, flags = Path(name) / "template.jinja", group.flags
        if group.limits is cases.SOURCES or not chosen:
            return [try_limit(limit, partial(attempt_start, server, template)) for limit in chosen]
        if group.limits is cases.IMAGES:
            flags = ["--mmproj", str(tiny_projectors.write("gemma3", Path(name), thin_model.EMBD))]
        template.write_text(group.template)
        with servers.serving(server, ["--chat-template-file", str(template), *flags]) as client:
            client.http.headers["Connection"] = "close"
            files = open_files(client) - 1
            client.is_ready()  # closes the connection that the start left open
            return [try_limit(limit, partial(attempt, client, files)) for limit in chosen]


def try_numbered(number: int, only: str) -> list[list[str]]:
    """Another process cannot be sent a group, which holds functions."""
    return try_group(GROUPS[number], only)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default="", help="part of a limit's name")
    parser.add_argument("--jobs", default=1, type=int, help="servers at a time; more than one disturbs the figures")
    arguments = parser.parse_args()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 8192), most_files))
    rows = [["limit on", "is", "usual", "at the usual size", "at ten times that", "at the limit", "past it"]]
    try:
        # A forked process would try the same ports as its parent.
        with ProcessPoolExecutor(arguments.jobs, multiprocessing.get_context("spawn")) as pool:
            for found in pool.map(partial(try_numbered, only=arguments.only), range(len(GROUPS))):
                rows += found
    except (BenchmarkError, OSError) as error:
        raise SystemExit(f"{table(rows)}\n{error}") from error
    print(table(rows))


if __name__ == "__main__":
    main()
