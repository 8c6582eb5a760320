"""The servers that a benchmark compares, and how to start one."""

import argparse
import itertools
import os
import secrets
import shlex
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx

from bench.client import BenchmarkError, Client

BUILD = Path(os.environ.get("REPRISE_BUILD", Path(__file__).parent.parent / "build")).resolve()
MODELS = Path(os.environ.get("REPRISE_MODELS", BUILD / "models"))
START_SECONDS = 600  # a large model on a slow disk
STOP_SECONDS = 60
PORTS_TRIED = itertools.count(secrets.randbelow(9000))  # another process starts elsewhere
LOG_TAIL = 20  # lines that a failure shows


@dataclass(frozen=True)
class Contender:
    """A server's command line. Contenders of one `family` are settings of one program, whose best is what counts."""

    name: str
    family: str
    program: list[str]
    flags: list[str]
    folder: str | None = None


def engine() -> dict[str, str]:
    """What the build recorded of its llama.cpp."""
    return dict(line.split("=", 1) for line in (BUILD / "engine.txt").read_text().splitlines())


def reprise(flags: list[str]) -> Contender:
    return Contender("reprise", "reprise", [str(BUILD / "reprise")], flags)


def llama_server(flags: list[str]) -> Contender:
    """The llama-server of the engine that Reprise was built against."""
    facts = engine()
    if not Path(facts["server"]).is_file():
        raise BenchmarkError(f"{facts['description']} has no llama-server")
    libraries = Path(facts["library"]).parent
    loader = [facts["loader"], "--library-path", f"{libraries}:{libraries / 'llama'}"] if facts["loader"] else []
    # It looks for backends in its working directory, and so picks the same CPU kernels as Reprise.
    name = " ".join(["llama-server", *flags])
    return Contender(name, "llama-server", [*loader, facts["server"]], flags, facts["backends"])


def peer(argument: str) -> Contender:
    """Parses NAME=COMMAND."""
    name, _, command = argument.partition("=")
    words = shlex.split(command)
    if not name or not words:
        raise argparse.ArgumentTypeError("expected NAME=COMMAND")
    program_length = next((i for i, word in enumerate(words) if word.startswith("-")), len(words))
    return Contender(name, name, words[:program_length], words[program_length:])


def model(argument: str) -> Path:
    """Parses a path, or the name of a test model."""
    for path in (Path(argument), MODELS / f"{argument}.gguf"):
        if path.is_file():
            return path.resolve()
    raise argparse.ArgumentTypeError(f"{argument} is neither a file nor a model in {MODELS}")


def free_port() -> int:
    """One below those that the system gives to outgoing connections, which could take it before the server does."""
    while True:
        port = 11000 + next(PORTS_TRIED) % 9000
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port


def wait_until_ready(process: subprocess.Popen[bytes], client: Client) -> None:
    deadline = time.monotonic() + START_SECONDS
    while not client.is_ready():
        if process.poll() is not None or time.monotonic() > deadline:
            raise BenchmarkError("it did not start")
        time.sleep(0.05)


@contextmanager
def serving(contender: Contender, flags: list[str], cache_home: Path | None = None) -> Iterator[Client]:
    """A fresh server. The contender's own flags come last, so that they win.

    It has no cache on disk but what an earlier one left in `cache_home`, and with that it gets time to stop.
    """
    port = free_port()
    command = [*contender.program, "--host", "127.0.0.1", "--port", str(port), *flags, *contender.flags]
    with tempfile.TemporaryDirectory() as home, closing(Client(f"http://127.0.0.1:{port}")) as client:
        log_path = Path(home) / "log"
        environment = os.environ | {"XDG_CACHE_HOME": str(cache_home or home)}
        with log_path.open("wb") as log:
            process = subprocess.Popen(command, stdout=log, stderr=log, cwd=contender.folder, env=environment)
        client.pid = process.pid
        try:
            wait_until_ready(process, client)
            yield client
            if cache_home:
                client.close()
                process.terminate()
                process.wait(STOP_SECONDS)
        except (BenchmarkError, httpx.HTTPError) as error:
            tail = log_path.read_text(errors="replace").splitlines()[-LOG_TAIL:]
            raise BenchmarkError("\n".join([*tail, f"{contender.name}: {error}"])) from error
        finally:
            process.kill()
            process.wait()
