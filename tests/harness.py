"""Starts the real server for a test, and talks to it."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

import httpx

from bench.servers import free_port

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("REPRISE_BUILD", ROOT / "build"))
MODELS = Path(os.environ.get("REPRISE_MODELS", ROOT / "build" / "models"))
SHARED = ROOT.parent / "shared"
TINY_MODELS = ["llama", "gemma3", "mamba2", "lfm2", "lfm2swa", "qwen35", "qwen35moe", "qwen35mtp"]
START_SECONDS = 120


def model_path(name):
    return MODELS / f"{name}.gguf"


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class Server:
    """A context manager. Leaving it stops the server and checks that it exited cleanly."""

    def __init__(self, model, *flags, env=None, program="reprise"):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.home = tempfile.TemporaryDirectory()
        self.log_path = Path(self.home.name) / "log"
        named = ["-m", model_path(model)] if model else []
        # A second compute thread only slows a tiny model, and badly so on a busy machine.
        threads = ["-t", "1"] if model in TINY_MODELS else []
        command = [BUILD / program, *named, "--port", self.port, *threads, *flags]
        with self.log_path.open("w") as log:
            self.process = subprocess.Popen(
                [str(word) for word in command],
                stdout=log,
                stderr=log,
                env={**os.environ, "XDG_CACHE_HOME": self.home.name, **(env or {})},
            )
        self.http = httpx.Client(base_url=self.url, timeout=300, trust_env=False)

    def __enter__(self):
        deadline = time.monotonic() + START_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            try:
                if self.http.get("/health").status_code == 200:
                    return self
            except httpx.TransportError:
                pass
            time.sleep(0.02)
        self.process.kill()
        raise AssertionError(f"the server did not start:\n{self.log()}")

    def __exit__(self, *_):
        self.http.close()
        self.process.terminate()
        try:
            status = self.process.wait(30)
        finally:
            self.process.kill()
        log = self.log()
        self.home.cleanup()
        assert status == 0, log

    def log(self):
        return self.log_path.read_text(errors="replace")

    def post(self, path, **body):
        """The reply's JSON. Anything but 200 fails the test."""
        response = self.http.post(path, json=body)
        assert response.status_code == 200, response.text
        return response.json()
