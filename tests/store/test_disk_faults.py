"""A fault of the disk cache costs only time."""

import os
import random
import resource
import shutil
import sqlite3
import threading
import time
from contextlib import closing, suppress

import httpx
import pytest
from disk import (
    cache_command,
    cached_if_right,
    doomed,
    has_checkpoint,
    prompt_of,
    records,
    serving,
    total_bytes,
)
from exactness import ROUNDING, complete, distance
from harness import wait_until

pytestmark = pytest.mark.exactness

KILLS = int(os.environ.get("REPRISE_KILLS", "15"))
MODEL = "lfm2swa"  # it has every kind of record
PROMPT = prompt_of(1)
MIB = 1 << 20


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    with serving(MODEL, folder) as server:
        complete(server, PROMPT)
    return folder


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "cache")


def full_blocks(folder):
    """Two records of rows that have the same size."""
    rows = [path for path in records(folder) if path.read_bytes()[12] == 0]
    return sorted(rows, key=lambda path: -path.stat().st_size)[:2]


def flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def swap(one, other):
    contents = one.read_bytes(), other.read_bytes()
    other.write_bytes(contents[0])
    one.write_bytes(contents[1])


FAULTS = {
    "cut": lambda folder: os.truncate(full_blocks(folder)[0], 1000),
    "flipped": lambda folder: flip(full_blocks(folder)[0]),
    "swapped": lambda folder: swap(*full_blocks(folder)),
    "missing": lambda folder: full_blocks(folder)[0].unlink(),
    "index cut": lambda folder: os.truncate(folder / "prompts.v1/index.db", 5000),
    "index overwritten": lambda folder: (folder / "prompts.v1/index.db").write_bytes(b"?" * 50000),
    "index missing": lambda folder: (folder / "prompts.v1/index.db").unlink(),
    "folder deleted": shutil.rmtree,
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_under_a_running_server_is_a_miss_and_heals(folder, fault):
    with serving(MODEL, folder) as server:
        complete(server, [30, 31], cache_prompt=False)
        FAULTS[fault](folder)
        assert cached_if_right(server, PROMPT) < len(PROMPT)
    with serving(MODEL, folder) as server:
        assert cached_if_right(server, PROMPT) == len(PROMPT)
    assert cache_command("verify", "--cache-dir", folder).returncode == 0


def limit_files(server, size):
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (size, size))


def test_a_write_that_runs_out_of_room_leaves_nothing_behind(tmp_path):
    with serving("llama", tmp_path, "--cache-whole-states") as server:
        limit_files(server, 131072)  # enough for the index, but not for a whole state
        assert cached_if_right(server, prompt_of(1, 1500)) == 0
        wait_until(lambda: "File too large" in server.log(), 20)
    assert not records(tmp_path)


def test_a_disk_that_refuses_writes_still_serves_what_it_has(folder):
    # A build for coverage writes its counts at exit, and the limit would spoil those of the other tests.
    with serving(MODEL, folder, env={"GCOV_PREFIX": os.devnull}) as server:
        limit_files(server, 4096)  # enough only for the log
        assert cached_if_right(server, prompt_of(2)) == 0
        assert cached_if_right(server, PROMPT) == len(PROMPT)
    with serving(MODEL, folder) as server:
        assert cached_if_right(server, prompt_of(2)) < len(PROMPT)
        assert cached_if_right(server, PROMPT) == len(PROMPT)


def test_a_log_that_cannot_grow_stops_nothing(tmp_path):
    with serving(MODEL, tmp_path, env={"GCOV_PREFIX": os.devnull}) as server:
        limit_files(server, 1)
        assert [cached_if_right(server, PROMPT) for _ in range(2)] == [0, len(PROMPT)]


def test_a_folder_that_cannot_be_made_gives_one_warning(tmp_path):
    (tmp_path / "file").touch()
    with serving(MODEL, tmp_path / "file") as server:
        assert [cached_if_right(server, PROMPT) for _ in range(2)] == [0, len(PROMPT)]
        assert server.log().count("disk cache") == server.log().count("the disk cache is off") == 1


def test_stale_files_go_and_the_users_own_stay(folder):
    stale, own = [folder / "prompts.v1" / name for name in ("A" * 64, "left.tmp")], folder / "notes"
    for path in (*stale, own):
        path.write_bytes(b"?" * MIB)
    with serving(MODEL, folder) as server:
        wait_until(lambda: not any(path.exists() for path in stale))
        assert cached_if_right(server, PROMPT) == len(PROMPT)
    assert own.exists()


def test_list_verify_and_clear(folder, tmp_path):
    def run(action):
        return cache_command(action, "--cache-dir", folder)

    count = len(records(folder))
    assert f"{MODEL}.gguf\n{count} records" in run("list").stdout
    assert run("verify").returncode == 0
    flip(full_blocks(folder)[0])
    verified = run("verify")
    assert (verified.returncode, len(records(folder))) == (1, count - 1)
    assert "1 damaged" in verified.stderr
    assert run("verify").returncode == 0
    with serving(MODEL, folder) as server:
        assert run("clear").returncode == 0
        assert not records(folder)
        assert cached_if_right(server, PROMPT) == 0
        wait_until(lambda: has_checkpoint(folder))
    assert "usage" in run("polish").stderr
    assert cache_command("list", "--cache-dir", tmp_path / "absent").stdout.startswith("0 records")


def test_kills_at_random_points(tmp_path):
    rng = random.Random(KILLS)
    prompts = [
        prompt_of(root)[: rng.randrange(50, 300)] + prompt_of((root + 1) * 100 + n, 60)
        for root in range(4)
        for n in range(8)
    ]
    with serving(MODEL, tmp_path, "--cache-disk-size", 0) as server:
        cold = [complete(server, prompt, cache_prompt=False) for prompt in prompts]
    from_disk = 0
    for _ in range(KILLS):
        with doomed(MODEL, tmp_path, "--cache-disk-size", 2) as server, suppress(httpx.TransportError):
            # The kill is timed from an answer, since that is when writing starts.
            killer = threading.Timer(rng.uniform(0, 0.02) * rng.random(), server.process.kill)
            fatal = rng.randrange(4)
            for number, pick in enumerate(rng.sample(range(len(prompts)), len(prompts))):
                warm = complete(server, prompts[pick])
                assert distance(warm, cold[pick]) < ROUNDING
                from_disk += number == 0 and warm.cached > 0
                if number == fatal:
                    killer.start()
        assert total_bytes(tmp_path) <= 2 * MIB
    assert from_disk > 0


def multiply_records(folder, count):
    """Copies a record's entry under made-up names, each with a file."""
    names = [number.to_bytes(32) for number in range(count)]
    with closing(sqlite3.connect(folder / "prompts.v1/index.db")) as index, index:
        index.executemany(
            "INSERT INTO records SELECT NULL, kind, first, end, ?1, 0, 4096, model, ?1, x'00000000' FROM records LIMIT 1",
            ([name] for name in names),
        )
        index.execute("INSERT OR IGNORE INTO uses SELECT id, (SELECT max(used) FROM uses), 0 FROM records")
    paths = [f"{folder}/prompts.v1/{name.hex().upper()}" for name in names]
    for number, path in enumerate(paths):
        if number % 1000:  # links are much quicker to make than files
            os.link(paths[number - number % 1000], path)
        else:
            os.close(os.open(path, os.O_CREAT, 0o600))


def test_100000_records_do_not_slow_the_start(folder, tmp_path):
    def seconds_to_answer(cache, cached):
        started = time.monotonic()
        with serving(MODEL, cache, "--cache-disk-size", 1000) as server:
            seconds = time.monotonic() - started
            assert complete(server, PROMPT).cached == cached
        return seconds

    multiply_records(folder, 100000)
    empty = [seconds_to_answer(tmp_path / f"empty{number}", 0) for number in range(2)]
    full = [seconds_to_answer(folder, len(PROMPT)) for _ in range(2)]
    print(f"start: {min(empty):.2f} s with no records, {min(full):.2f} s with 100,000")
    assert min(full) < min(empty) + 1
    assert len(os.listdir(folder / "prompts.v1")) > 100000
    shutil.rmtree(folder)
