"""Replays recorded agent sessions through the real cache and store on a fake engine, beside LRU caches."""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

from bench.client import BenchmarkError
from bench.program import run_program
from bench.report import table
from bench.servers import BUILD

BUDGETS = ["4+16", "8+64", "16+192"]  # GiB of RAM and of disk


def budget(argument: str) -> tuple[float, float]:
    ram, disk = map(float, argument.split("+"))
    if min(ram, disk) <= 0:
        raise ValueError(argument)
    return ram, disk


def replay(sessions: list[Path], ram: float, disk: float, interval: float) -> dict[str, int]:
    with tempfile.TemporaryDirectory() as folder:
        command = [str(word) for word in (BUILD / "replay", folder, ram, disk, interval, *sessions)]
        result = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if result.returncode:
        raise BenchmarkError("the replay failed; see above")
    return dict(json.loads(result.stdout))


def row(name: str, counts: dict[str, int]) -> list[str]:
    avoidable = {cache: counts[cache] - counts["unlimited"] for cache in ("reprise", "lru", "lru_ends")}
    cells = {cache: f"{tokens:,} (+{tokens / counts['unlimited']:.1%})" for cache, tokens in avoidable.items()}
    baselines = [f"{cells[cache]}, grid {counts[cache + '_grid']:,}" for cache in ("lru", "lru_ends")]
    share = avoidable["reprise"] / max(1, avoidable["lru"])
    return [name, cells["reprise"], *baselines, f"{share:.2f}", f"{counts['written_bytes'] / 2**30:.0f} GiB"]


def main() -> None:
    parser = argparse.ArgumentParser("bench/run replay", description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="the `traces` folder of github.com/callanjfox/kv-cache-tester")
    add("--files", type=int, nargs=2, default=[1, 100], metavar=("FIRST", "LAST"), help="their numbers (1 100)")
    add("--interval", type=float, default=900, help="seconds between the starts of sessions (%(default)s)")
    add("--budgets", type=budget, nargs="+", metavar="RAM+DISK", help=f"in GiB ({' '.join(BUDGETS)})")
    options = parser.parse_args()
    first, last = options.files
    named = [options.folder / f"trace_{number:04}.json" for number in range(first, last + 1)]
    sessions = [path for path in named if path.is_file()]
    if not sessions:
        parser.error(f"{options.folder} has no files from trace_{first:04}.json to trace_{last:04}.json")
    rows = [["avoidable tokens", "Reprise", "LRU on a grid", "LRU on a grid and ends", "Reprise / LRU", "written"]]
    for ram, disk in options.budgets or map(budget, BUDGETS):
        counts = replay(sessions, ram, disk, options.interval)
        rows.append(row(f"{ram:g} + {disk:g} GiB", counts))
    print(
        f"{len(sessions)} of {len(named)} sessions, {counts['requests']:,} requests ({counts['too_long']} more are too "
        f"long), {counts['sent']:,} tokens sent; an unlimited cache reads {counts['unlimited']:,}\n\n{table(rows)}"
    )


if __name__ == "__main__":
    run_program(main)
