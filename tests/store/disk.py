"""What the disk cache's tests share."""

import os
import random
import re
import signal
import subprocess
from contextlib import contextmanager

from exactness import ROUNDING, complete, distance, random_tokens
from harness import BUILD, Server

WRITING_SECONDS = 5  # the promised time from a request's end to its records
RECORD = re.compile("[0-9A-F]{64}")


def prompt_of(seed, count=600):
    return random_tokens(random.Random(seed), count)


def serving(model, folder, *flags, **options):
    return Server(model, "--cache-dir", folder, "-c", 2048, *flags, **options)


@contextmanager
def doomed(model, folder, *flags):
    """A server that ends by SIGKILL."""
    server = serving(model, folder, *flags).__enter__()
    try:
        yield server
    finally:
        server.process.kill()
        status, log = server.process.wait(), server.log()
        server.http.close()
        server.home.cleanup()
    assert status == -signal.SIGKILL, log


def records(folder):
    return sorted(path for path in folder.glob("prompts.v1/*") if RECORD.fullmatch(path.name))


def total_bytes(folder):
    """Only for a folder that no running server changes."""
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def cache_command(*words, env=None):
    command = [BUILD / "reprise", "cache", *words]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | (env or {}), check=False)


def has_checkpoint(folder):
    """Whether a checkpoint, which is written after its rows, is whole."""
    contents = [path.read_bytes() for path in records(folder)]
    return (
        any(data[12:13] == b"\3" for data in contents)
        and cache_command("verify", "--cache-dir", folder).returncode == 0
    )


def cached_if_right(server, prompt, **fields):
    """The tokens that were not read again, once the answer has been compared with a cold one."""
    warm = complete(server, prompt, **fields)
    assert distance(warm, complete(server, prompt, cache_prompt=False)) < ROUNDING
    return warm.cached
