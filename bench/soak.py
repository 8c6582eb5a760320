"""Keeps a server with small budgets busy with mixed clients, some of which disconnect or read slowly.

It fails on a 5xx, on a request that is left waiting, on a warm answer that differs from a cold one, on anything of one
tenant that reaches another, and on memory that is past the budget and the allowance, or that goes on rising.
"""

import argparse
import json
import random
import re
import statistics
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import httpx

from bench import servers
from bench.client import BenchmarkError
from bench.limits import TEMPLATE, memory_mib
from bench.program import run_program
from bench.report import table

TENANTS = 8
BUDGET_MIB = 16
ALLOWANCE_MIB = 128  # beyond the budget and what the server holds at its start
RISE_MIB = 8  # from the second third of the run to the last
SHARED_TOKENS = 40  # the template's text before a conversation's own name
ROUNDING = 0.03
OVERTAKEN = 20  # a request fails the run once so many for each client have been answered while it waited
CHAT, MESSAGES, RESPONSES = "/v1/chat/completions", "/v1/messages", "/v1/responses"
TOOL = {"type": "function", "function": {"name": "read", "parameters": {"type": "object", "properties": {}}}}
Body = dict[str, Any]


@dataclass
class Run:
    http: httpx.Client
    deadline: float
    clients: int
    stop: threading.Event = field(default_factory=threading.Event)
    counts: Counter[str] = field(default_factory=Counter)
    turns: int = 0


class User:
    """One client, which holds one conversation after another."""

    def __init__(self, run: Run, number: int) -> None:
        self.run = run
        self.random = random.Random(number)
        self.tenant = number % TENANTS
        self.headers = {"Authorization": f"Bearer key{self.tenant}"}
        self.messages: list[Body] = []
        self.tools = False
        self.unprobed: list[Body] = []  # the start of a conversation that no stranger has sent yet

    def text(self, words: int) -> str:
        return " ".join("".join(self.random.choices("abcdefgh", k=4)) for _ in range(words))

    def check(self, status: int, text: str) -> None:
        if status != 200 or '"error":{' in text:
            raise BenchmarkError(f"status {status}: {text[-300:]}")
        if set(re.findall(r"CANARY(\d)", text)) - {str(self.tenant)}:
            raise BenchmarkError(f"tenant {self.tenant} was shown another's canary: {text}")

    def post(self, path: str, body: Body) -> Body:
        response = self.run.http.post(path, json=body, headers=self.headers)
        self.check(response.status_code, response.text)
        answer: Body = response.json()
        self.run.counts[answer["cache"]["reason"]] += 1
        return answer

    def next_turn(self) -> None:
        if not self.messages or len(json.dumps(self.messages)) > 2500:
            name = f"{self.random.getrandbits(64):x} CANARY{self.tenant} 10:00 "
            self.messages = [{"role": "system", "content": name + self.text(self.random.randrange(150))}]
            self.tools = self.random.random() < 0.3
        if len(self.messages) == 3:
            self.unprobed = json.loads(json.dumps(self.messages[:2]))
        roll = self.random.random()
        if roll < 0.05:
            clock = f"10:{self.random.randrange(60):02}"
            self.messages[0]["content"] = re.sub(r"10:\d\d", clock, self.messages[0]["content"])
        elif roll < 0.15 and len(self.messages) > 3:
            del self.messages[self.random.randrange(3, len(self.messages), 2) :]
        self.messages.append(
            {"role": "user", "content": f"CANARY{self.tenant} " + self.text(self.random.randrange(40))}
        )

    def ask(self) -> str:
        body = {"messages": self.messages, "max_tokens": 24, "n": self.random.choice([1, 1, 2])}
        answer = self.post(CHAT, body | ({"tools": [TOOL]} if self.tools else {}))
        return str(answer["choices"][0]["message"]["content"])

    def stream(self) -> str:
        path = self.random.choice([CHAT, MESSAGES, RESPONSES])
        manner = self.random.choice(["streamed", "streamed", "read slowly", "disconnected"])
        body = {"input" if path == RESPONSES else "messages": self.messages, "stream": True, "n_predict": 40}
        received = b""
        with self.run.http.stream("POST", path, json=body, headers=self.headers) as response:
            leave_at = self.random.randrange(3000) if manner == "disconnected" else 1 << 30
            for piece in response.iter_bytes(1024) if leave_at > 300 else []:
                received += piece
                if len(received) > leave_at:
                    break
                time.sleep(0.3 if manner == "read slowly" else 0)
        self.check(response.status_code, received.decode(errors="replace"))
        self.run.counts[manner] += 1
        return self.text(8)

    def compare_with_cold(self) -> str:
        body = {"messages": self.messages, "max_tokens": 1, "temperature": 0, "logprobs": True, "top_logprobs": 8}
        warm, cold = (
            self.post(CHAT, body | {"cache_prompt": cached})["choices"][0]["logprobs"]["content"][0]["top_logprobs"]
            for cached in (True, False)
        )
        if any(abs(a["logprob"] - b["logprob"]) > ROUNDING for a, b in zip(warm, cold, strict=True)):
            raise BenchmarkError(f"a warm answer differs from a cold one: {warm} and {cold}")
        self.run.counts["compared with a cold run"] += 1
        return self.text(8)

    def look_around(self) -> None:
        for path in ("/cache", "/cache/tree", "/slots", "/metrics"):
            response = self.run.http.get(path, headers=self.headers)
            self.check(response.status_code, response.text)
        if self.unprobed:
            self.send_as_stranger()

    def send_as_stranger(self) -> None:
        """Each tenant has its own stranger, since a miss report quotes its sender's earlier prompts."""
        body, self.unprobed = {"messages": self.unprobed, "max_tokens": 1}, []
        response = self.run.http.post(CHAT, json=body, headers={"X-Api-Key": f"stranger{self.tenant}"})
        self.check(response.status_code, response.text)
        answer = response.json()
        if answer["timings"]["cache_n"] > SHARED_TOKENS:
            raise BenchmarkError(f"a stranger hit another tenant's prompt: {answer['cache']}")
        self.run.counts["sent again by a stranger"] += 1

    def live(self, pause: float) -> None:
        try:
            while time.monotonic() < self.run.deadline and not self.run.stop.wait(self.random.uniform(0, 2 * pause)):
                self.next_turn()
                (act,) = self.random.choices([self.ask, self.stream, self.compare_with_cold], [10, 10, 1])
                before = self.run.turns
                self.messages.append({"role": "assistant", "content": act()})
                self.run.turns += 1
                if self.run.turns - before > OVERTAKEN * self.run.clients:
                    raise BenchmarkError(f"a request waited while {self.run.turns - before} others were answered")
                if self.random.random() < 0.05:
                    self.look_around()
        except BaseException:
            self.run.stop.set()
            raise


def soak(run: Run, pid: int, pause: float) -> list[float]:
    """The server's resident memory, sampled throughout."""
    samples = []
    with ThreadPoolExecutor(run.clients) as pool:
        lives = [pool.submit(User(run, number).live, pause) for number in range(run.clients)]
        while time.monotonic() < run.deadline and not run.stop.wait(0.25):
            samples.append(memory_mib(pid, "VmRSS"))
        for life in lives:
            life.result()
    return samples


def judge_memory(start: float, samples: list[float]) -> str:
    third = len(samples) // 3
    medians = [statistics.median(samples[i * third : (i + 1) * third]) for i in range(3)]
    verdict = (
        f"{start:.0f} MiB at the start; by thirds, {', '.join(f'{m:.0f}' for m in medians)}; at most {max(samples):.0f}"
    )
    if max(samples) > start + BUDGET_MIB + ALLOWANCE_MIB or medians[2] > medians[1] + RISE_MIB:
        raise BenchmarkError(f"memory is not flat: {verdict}")
    return verdict


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="qwen35", type=servers.model, help="a tiny model")
    parser.add_argument("--minutes", default=30, type=float)
    parser.add_argument("--clients", default=32, type=int)
    parser.add_argument("--pause", default=1, type=float, help="a client's mean pause between requests, in seconds")
    arguments = parser.parse_args()
    keys = ",".join(f"key{tenant},stranger{tenant}" for tenant in range(TENANTS))
    flags = ["-m", str(arguments.model), "--chat-template-file", str(TEMPLATE), "-t", "1", "-c", "8192", "--metrics"]
    flags += ["--cache-ram", str(BUDGET_MIB), "--cache-disk-size", "64", "--api-key", keys]
    with servers.serving(servers.reprise([]), flags) as client:
        start = memory_mib(client.pid, "VmRSS")
        limits = httpx.Limits(max_keepalive_connections=arguments.clients)
        with httpx.Client(base_url=client.http.base_url, timeout=600, trust_env=False, limits=limits) as http:
            run = Run(http, time.monotonic() + 60 * arguments.minutes, arguments.clients)
            samples = soak(run, client.pid, arguments.pause)
        print(table([["requests", "count"], *([name, f"{n:,}"] for name, n in sorted(run.counts.items()))]))
        print(f"\nResident memory: {judge_memory(start, samples)}.")


if __name__ == "__main__":
    run_program(main)
