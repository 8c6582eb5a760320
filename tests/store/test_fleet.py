"""Three servers behind a real nginx, set up as docs/scaling.md has it."""

import random
import re
import string
import time
from contextlib import ExitStack

import httpx
import pytest
from exactness import ROUNDING, chat, distance
from harness import ROOT, Server
from sharing import hand_over, sharing

from bench.fleet import Store, nginx, wait_until

pytestmark = pytest.mark.exactness

MODEL = "lfm2"


class Front:
    """What `chat` needs of a server."""

    def __init__(self, http):
        self.http = http

    post = Server.post


def text(rng, size):
    return "".join(rng.choices(string.ascii_uppercase + " ", k=size))


def agent_requests():
    """Four agents of two kinds take turns. They call tools, start sub-agents, ask again, edit, and ask for titles."""
    rng = random.Random(1)
    systems = [{"role": "system", "content": text(rng, size)} for size in (700, 500, 400)]
    agents = [[systems[i % 2], {"role": "user", "content": text(rng, 150)}] for i in range(4)]
    for turn in range(6):
        for number, history in enumerate(agents):
            yield list(history)
            if (turn, number) in ((2, 0), (4, 3)):
                yield [systems[2], {"role": "user", "content": text(rng, 200)}]
            if (turn, number) == (0, 1):
                yield [{"role": "user", "content": text(rng, 120)}]
            if (turn, number) == (3, 1):
                history[-1] = {"role": "user", "content": text(rng, 200)}
            elif (turn, number) != (2, 2):
                history.append({"role": "assistant", "content": text(rng, 40)})
                history.append({"role": "user", "content": text(rng, rng.randrange(100, 400))})


def tokens_read(readings):
    return sum(reading.prompt_tokens - reading.cached for reading in readings)


@pytest.fixture(scope="module")
def alone():
    with Server(MODEL, "-c", 16384, "--cache-disk-size", 0) as server:
        warm = [chat(server, messages, 4) for messages in agent_requests()]
        return warm, [chat(server, messages, cache_prompt=False) for messages in agent_requests()]


def start_fleet(stack, affinity):
    store = stack.enter_context(Store())
    servers = [sharing(MODEL, store.url, "-c", 16384) for _ in range(3)]
    for server in servers:
        stack.enter_context(server)
    url = stack.enter_context(nginx([server.port for server in servers], affinity))
    return store, servers, Front(stack.enter_context(httpx.Client(base_url=url, timeout=60, trust_env=False)))


def test_round_robin_reads_as_little_as_one_server_and_outlives_its_parts(alone):
    warm, cold = alone
    requests = list(agent_requests())
    with ExitStack() as stack:
        store, servers, front = start_fleet(stack, affinity=False)
        # On a busy machine a publication can be late, or a fetch rightly lose to this tiny model's reading.
        for attempt in range(5):
            readings = []
            for messages in requests:
                readings.append(chat(front, messages, 4, cache_salt=str(attempt)))
                time.sleep(0.05 * attempt)
            assert max(map(distance, readings, cold)) < ROUNDING
            if tokens_read(readings) <= 1.1 * tokens_read(warm):
                break
        assert tokens_read(readings) <= 1.1 * tokens_read(warm) < tokens_read(cold) / 3

        for number, messages in enumerate(requests):
            if number == 9:
                servers[1].process.kill()
                servers[1].process.wait()
                servers[1].process.returncode = 0  # as leaving the server expects
            if number == 14:
                store.kill()
            if number == 20:
                store.start()
            assert distance(chat(front, messages, 4, cache_salt="again"), cold[number]) < ROUNDING


def test_a_conversation_stays_on_its_server():
    with ExitStack() as stack:
        store, _, front = start_fleet(stack, affinity=True)
        store.kill()  # so that only the same server can hit
        rng = random.Random(2)
        for header in ("x-claude-code-session-id", "x-session-id", "session-id"):
            for _ in range(3):
                front.http.headers = {header: text(rng, 20).replace(" ", "-")}
                messages = [{"role": "user", "content": text(rng, 100)}]
                readings = [chat(front, messages) for _ in range(4)]
                assert tokens_read(readings[1:]) == 0
        front.http.headers = {}
        messages = [{"role": "user", "content": text(rng, 100)}]
        assert sum(chat(front, messages).cached < 50 for _ in range(20)) > 1


def test_what_one_server_warms_serves_another():
    flags = ["--chat-template-file", ROOT / "tests/templates/tagged.jinja", "--no-reasoning-preserve", "--metrics"]
    history = [{"role": "user", "content": "Tell me a long story."}]
    with Store() as store, sharing(MODEL, store.url, *flags) as first, sharing(MODEL, store.url, *flags) as second:
        reply = first.post(
            "/v1/chat/completions", messages=history, reasoning_budget_tokens=20, grammar="root ::= [B-Z]{400}"
        )
        history += [reply["choices"][0]["message"], {"role": "user", "content": "Go on."}]
        wait_until(lambda: re.search(r"\nreprise_warmed_tokens_total [4-9]\d\d", first.http.get("/metrics").text))
        for token in (30, 31, 32):  # an awaited publication can overtake only those that have not begun
            hand_over(first, [token] * 200)
        warm = chat(second, history)
        assert warm.prompt_tokens - warm.cached < 60
        assert distance(warm, chat(second, history, cache_prompt=False)) < ROUNDING
