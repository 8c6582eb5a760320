"""One server as a workload sees it: streamed chat requests, pauses and restarts, and the totals of what they cost."""

import json
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from bench import servers
from bench.client import BenchmarkError, Client

Message = dict[str, Any]

IDLE_SECONDS = 0.3  # several batches of warming; a server that has read nothing for this long has finished
COMMON_FIELDS = {"stream": True, "stream_options": {"include_usage": True}, "temperature": 0}
HEADERS = {"Connection": "close"}  # llama-server may hang up after a stream, just as the next request goes out


class BeatenError(Exception):
    """The requests so far have already taken longer than the whole workload did with another setting."""


@dataclass
class Answer:
    message: Message
    seconds: float  # to the first token
    prompt_tokens: int
    tokens_read: int


@dataclass
class Totals:
    """The lists have an entry for each request after the first."""

    first_prompt_tokens: int = 0
    seconds: list[float] = field(default_factory=list)
    read: list[int] = field(default_factory=list)
    warmed: int = 0
    beaten: bool = False


def add_delta(message: Message, delta: Message) -> bool:
    """Returns whether the delta holds any of the reply."""
    texts = [key for key in ("content", "reasoning_content") if delta.get(key)]
    for key in texts:
        message[key] = message.get(key, "") + delta[key]
    for part in delta.get("tool_calls") or []:
        calls = message.setdefault("tool_calls", [])
        if part["index"] == len(calls):
            calls.append({"id": part["id"], "type": "function", "function": {"name": "", "arguments": ""}})
        for key, text in part["function"].items():
            calls[part["index"]]["function"][key] += text
    return bool(texts or delta.get("tool_calls"))


def stream_chat(client: Client, body: Message) -> Answer:
    message: Message = {"role": "assistant", "content": ""}
    arrivals = []
    event = {}
    sent = time.perf_counter()
    with client.http.stream("POST", "/v1/chat/completions", json=body | COMMON_FIELDS, headers=HEADERS) as response:
        if response.status_code != 200:
            raise BenchmarkError(f"a chat request gave {response.status_code}: {response.read().decode()}")
        for line in response.iter_lines():
            if line.startswith("data: {"):
                now = time.perf_counter()
                event = json.loads(line.removeprefix("data: "))
                arrivals += [now for choice in event.get("choices", []) if add_delta(message, choice["delta"])]
    if "timings" not in event:
        raise BenchmarkError(f"a reply broke off: {str(event)[:300]}")
    arrivals.append(time.perf_counter())  # a reply of only tags and blanks shows nothing until it ends
    return Answer(message, arrivals[0] - sent, event["usage"]["prompt_tokens"], event["timings"]["prompt_n"])


class Session(ExitStack):
    """A context manager. The server starts with an empty cache folder, which outlasts a restart."""

    def __init__(self, contender: servers.Contender, flags: list[str], seconds_to_beat: float) -> None:
        super().__init__()
        self.contender = contender
        self.flags = flags
        self.seconds_to_beat = seconds_to_beat
        self.totals = Totals()

    def __enter__(self) -> Self:
        self.home = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.server = self.enter_context(ExitStack())
        self.restart()
        return self

    def restart(self) -> None:
        self.server.close()
        self.client = self.server.enter_context(servers.serving(self.contender, self.flags, self.home))
        self.warmed_since_start = 0

    def ask_together(self, bodies: list[Message]) -> list[Message]:
        with ThreadPoolExecutor(len(bodies)) as pool:
            answers = list(pool.map(lambda body: stream_chat(self.client, body), bodies))
        for answer in answers:
            if self.totals.first_prompt_tokens:
                self.totals.seconds.append(answer.seconds)
                self.totals.read.append(answer.tokens_read)
            else:
                self.totals.first_prompt_tokens = answer.prompt_tokens
        if sum(self.totals.seconds) > self.seconds_to_beat:
            raise BeatenError
        return [answer.message for answer in answers]

    def ask(self, messages: list[Message], **fields: Any) -> Message:
        return self.ask_together([{"messages": messages, **fields}])[0]

    def count_warmed(self) -> int:
        """Returns how many tokens the server has warmed since the last count."""
        lines = self.client.http.get("/metrics").raise_for_status().text.splitlines()
        counts = [line.split()[1] for line in lines if line.startswith("reprise_warmed_tokens_total ")]
        if not counts:
            raise BenchmarkError("/metrics has no count of warmed tokens")
        new = round(float(counts[0])) - self.warmed_since_start
        self.warmed_since_start += new
        self.totals.warmed += new
        return new

    def pause(self, seconds: float) -> None:
        """Ends early once the server is idle, as llama-server is from the start."""
        if self.contender.family != "reprise":
            return
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            time.sleep(min(left, IDLE_SECONDS))
            if not self.count_warmed():
                return
