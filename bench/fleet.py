"""Real Valkey and Redis servers, clusters and nginx on loopback, for the tests and the benchmark of the shared cache."""

import re
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO, Self

from bench.client import BenchmarkError
from bench.servers import free_port

ROOT = Path(__file__).resolve().parent.parent
TOOLS = ROOT / "build" / "tools"  # where ./test puts them
SECRET = {"REPRISE_CACHE_SECRET": "a secret that only tests use"}
SLOTS = 16384
WAIT_SECONDS = 15


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + WAIT_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise BenchmarkError("waited in vain")
        time.sleep(0.01)


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def read_reply(stream: BinaryIO) -> Any:
    line = stream.readline().rstrip()
    match line[:1]:
        case b"+":
            return line[1:]
        case b":":
            return int(line[1:])
        case b"$":
            return None if line == b"$-1" else stream.read(int(line[1:]) + 2)[:-2]
        case b"*":
            return [read_reply(stream) for _ in range(int(line[1:]))]
    raise BenchmarkError(f"the store answered {line!r}")


class Store:
    """A context manager for one server that saves nothing. It can be killed, and started again on the same port."""

    def __init__(self, program: str = "valkey", *flags: object, password: str | None = None) -> None:
        self.port = free_port()
        self.url = f"{program}://127.0.0.1:{self.port}"
        self.password = password
        self.folder = tempfile.TemporaryDirectory()
        words = [TOOLS / f"{program}-server", "--bind", "127.0.0.1", "--port", self.port, "--save", "", *flags]
        self.command = [*map(str, words), *(["--requirepass", password] if password else [])]

    def start(self) -> None:
        self.process = subprocess.Popen(self.command, cwd=self.folder.name, stdout=subprocess.DEVNULL)
        wait_until(lambda: is_listening(self.port))

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        self.folder.cleanup()

    def __call__(self, *words: object) -> Any:
        with socket.create_connection(("127.0.0.1", self.port)) as link, link.makefile("rb") as stream:
            for command in [("AUTH", self.password), words] if self.password else [words]:
                parts = [word if isinstance(word, bytes) else str(word).encode() for word in command]
                link.sendall(b"*%d\r\n" % len(parts) + b"".join(b"$%d\r\n%s\r\n" % (len(p), p) for p in parts))
                reply = read_reply(stream)
            return reply

    def statistic(self, name: str) -> int:
        found = re.search(rf"\n{name}:(?:calls=)?(\d+)", self("INFO", "everything").decode())
        return int(found[1]) if found else 0


@contextmanager
def cluster(program: str, spares: int = 0) -> Iterator[list[Store]]:
    """Three primaries, then the nodes that have no slots."""
    with ExitStack() as stack:
        buses = [free_port() for _ in range(3 + spares)]
        flags = ["--cluster-enabled", "yes", "--repl-diskless-sync-delay", 0]
        nodes = [stack.enter_context(Store(program, *flags, "--cluster-port", bus)) for bus in buses]
        for i, node in enumerate(nodes):
            node("CLUSTER", "SET-CONFIG-EPOCH", i + 1)
            if i < 3:
                node("CLUSTER", "ADDSLOTSRANGE", SLOTS * i // 3, SLOTS * (i + 1) // 3 - 1)
        for i, node in enumerate(nodes):
            for other, bus in zip(nodes[:i], buses, strict=False):
                node("CLUSTER", "MEET", "127.0.0.1", other.port, bus)
        wait_until(lambda: all(b"cluster_state:ok" in node("CLUSTER", "INFO") for node in nodes))
        yield nodes


@contextmanager
def nginx(ports: list[int], affinity: bool) -> Iterator[str]:
    """Runs the set-up of docs/scaling.md before the servers on `ports`, and gives its URL."""
    (text,) = re.findall(r"```nginx\n(.*?)```", (ROOT / "docs" / "scaling.md").read_text(), re.DOTALL)
    port, backends = free_port(), iter(ports)
    text = re.sub(r"gpu\d:8080", lambda _: f"127.0.0.1:{next(backends)}", text)
    text = text.replace("listen 80;", f"listen 127.0.0.1:{port};")
    if not affinity:
        text = re.sub(r"\n *hash .*", "", text)
    with tempfile.TemporaryDirectory() as folder:
        paths = "".join(f"{use}_temp_path {use};" for use in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        main = "daemon off; master_process off; pid pid; events {}"
        Path(folder, "nginx.conf").write_text(f"{main} http {{ access_log off; {paths}\n{text}}}")
        process = subprocess.Popen([TOOLS / "nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr"])
        try:
            wait_until(lambda: is_listening(port))
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()
            process.wait()
