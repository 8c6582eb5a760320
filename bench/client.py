"""A client of llama-server's native API that times requests by its own clock."""

import json
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import httpx


class BenchmarkError(Exception):
    """A server failed, or did something that would make the figures meaningless."""


@dataclass(frozen=True)
class Reply:
    """One streamed completion. The times are the client's, in seconds; the counts are the server's."""

    sent: float
    first_token: float
    finished: float
    tokens_read: int
    tokens_generated: int


class Client:
    """Safe to share between threads."""

    def __init__(self, url: str) -> None:
        # No timeout: a deep cold prompt can take many minutes.
        self.http = httpx.Client(base_url=url, timeout=None, trust_env=False)
        self.pid = 0  # of the server, if it was started here

    def close(self) -> None:
        self.http.close()

    def is_ready(self) -> bool:
        try:
            return self.http.get("/health", timeout=5).status_code == 200
        except httpx.TransportError:
            return False

    def tokenize(self, text: str) -> list[int]:
        response = self.http.post("/tokenize", json={"content": text})
        return list(response.raise_for_status().json()["tokens"])

    def events(self, body: dict[str, Any]) -> Iterator[tuple[float, dict[str, Any]]]:
        """Streams a completion, and gives each event with the time of its arrival."""
        with self.http.stream("POST", "/completion", json=body | {"stream": True}) as response:
            if response.status_code != 200:
                raise BenchmarkError(f"/completion gave {response.status_code}: {response.read().decode()}")
            for line in response.iter_lines():
                if line.startswith("data: {"):
                    yield time.perf_counter(), json.loads(line.removeprefix("data: "))

    @cached_property
    def reply_token(self) -> int:
        """A letter. A server holds back a token that is part of a character, which would spoil its time."""
        return self.tokenize("e")[-1]

    def complete(self, prompt: list[int], generate: int) -> Reply:
        """Generates `reply_token` exactly `generate` times."""
        body = {"prompt": prompt, "n_predict": generate, "temperature": 0, "ignore_eos": True, "cache_prompt": True}
        body["logit_bias"] = [[self.reply_token, 1000]]
        sent = time.perf_counter()
        events = list(self.events(body))
        event = events[-1][1] if events else {}
        timings = event.get("timings", {})
        if timings.get("predicted_n") != generate:
            raise BenchmarkError(f"asked for {generate} tokens, but the stream ended with {str(event)[:300]}")
        return Reply(sent, events[0][0], events[-1][0], timings["prompt_n"], generate)
