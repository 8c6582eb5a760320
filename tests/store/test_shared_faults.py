"""Whatever the shared store does, it costs only time."""

import os
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import pytest
from disk import cached_if_right, prompt_of
from exactness import ROUNDING, complete, distance
from sharing import PROMPT, Relay, chunks, hand_over, sharing, shelves, wait_for_log

from bench.fleet import Store, wait_until

pytestmark = pytest.mark.exactness


@pytest.fixture
def store():
    with Store() as running:
        yield running


def flipped(value, at):
    return value[:at] + bytes([value[at] ^ 1]) + value[at + 1 :]


def change_chunk(change):
    def damage(store, key, other):
        store("SET", key, change(store("GET", key), store("GET", other)))

    return chunks, damage


def change_shelf(change):
    def damage(store, key, other):
        entries = change(store("ZRANGE", key, 0, -1), store("ZRANGE", other, 0, -1))
        store("DEL", key)
        for entry in entries:
            store("ZADD", key, "+inf", entry)

    return lambda store: [key for key in shelves(store) if store("ZCARD", key) > 1], damage


def retype(store, key, _):
    store("DEL", key)
    store("HSET", key, "field", "value")


DAMAGE = {
    "evicted": (chunks, lambda store, key, _: store("DEL", key)),
    "forged": change_chunk(lambda own, _: os.urandom(len(own))),
    "one bit": change_chunk(lambda own, _: flipped(own, len(own) // 2)),
    "cut": change_chunk(lambda own, _: own[:-1]),
    "empty": change_chunk(lambda *_: b""),
    "longer": change_chunk(lambda own, _: own + b"x"),
    "swapped": change_chunk(lambda _, other: other),
    "retyped": (chunks, retype),
    "forged entries": change_shelf(lambda own, _: [flipped(entry, 20) for entry in own]),
    "cut entries": change_shelf(lambda own, _: [entry[:size] for entry in own for size in (0, 30, -4)]),
    "swapped shelves": change_shelf(lambda _, other: other),
    "retyped shelves": (shelves, retype),
}


def test_forged_cut_and_swapped_records_are_misses_and_are_written_again(store):
    with sharing("lfm2swa", store.url) as first, sharing("lfm2swa", store.url) as second:
        cold = complete(first, PROMPT, cache_prompt=False)
        for name, (choose, damage) in DAMAGE.items():
            store("FLUSHALL")
            hand_over(first, PROMPT, cache_salt=name)
            keys = choose(store)
            if choose is chunks:  # the two whole blocks of rows, which are of one size
                keys = sorted(keys, key=lambda key: -store("STRLEN", key))[:2]
                damage(store, *keys)
            else:
                store("COPY", keys[0], "spare")
                for key, other in zip(keys, [*keys[1:], "spare"], strict=True):
                    damage(store, key, other)
            warm = complete(second, PROMPT, cache_salt=name)
            assert (name, warm.cached) == (name, 0)
            assert distance(warm, cold) < ROUNDING
            hand_over(second, PROMPT, cache_salt=name)
            if name in ("swapped", "retyped", "forged entries", "retyped shelves"):
                with sharing("lfm2swa", store.url) as third:
                    warm = complete(third, PROMPT, cache_salt=name)
                assert (name, warm.cached) == (name, len(PROMPT))
                assert distance(warm, cold) < ROUNDING


def test_a_missing_piece_shortens_the_hit(store):
    with sharing("qwen35", store.url) as first, sharing("qwen35", store.url) as second:
        hand_over(first, PROMPT[:400])
        early = chunks(store)
        hand_over(first, PROMPT)
        store("DEL", min(set(chunks(store)) - set(early), key=lambda key: store("STRLEN", key)))
        assert cached_if_right(second, PROMPT) == 400


def test_a_store_that_is_down_frozen_or_full_is_done_without(tmp_path):
    with Store() as store:
        store.kill()
        disk = ["--cache-dir", tmp_path, "--cache-disk-size", 100]
        with sharing("qwen35", store.url, *disk) as first:
            hand_over(first, PROMPT)
            assert cached_if_right(first, PROMPT) == len(PROMPT)
            store.start()
            wait_for_log(first, "answers now")
            wait_until(lambda: chunks(store))  # what was offered meanwhile
        with sharing("qwen35", store.url, *disk) as first, sharing("qwen35", store.url) as second:
            store.process.send_signal(signal.SIGSTOP)
            assert cached_if_right(first, [*PROMPT, 5, 6]) == len(PROMPT)
            assert cached_if_right(second, PROMPT) == 0
            hand_over(first, prompt_of(2))
            store.process.send_signal(signal.SIGCONT)
            wait_for_log(first, "answers now")

            store("CONFIG", "SET", "maxmemory", 1)
            hand_over(first, prompt_of(3))
            assert "set its maxmemory-policy" in first.log()
            store("CONFIG", "SET", "maxmemory", 0)
            hand_over(first, prompt_of(3))
            with sharing("qwen35", store.url) as third:
                assert cached_if_right(third, prompt_of(3)) == len(PROMPT)


def test_a_slow_link_is_measured_and_then_left_alone(store):
    with Relay(store) as relay, sharing("llama", store.url) as first, sharing("llama", relay.url) as second:
        prompts = [prompt_of(seed, 2000) for seed in range(2)]
        for prompt in prompts:
            hand_over(first, prompt)
        complete(second, prompt_of(9), cache_prompt=False)  # so that it knows how fast it reads
        relay.bytes_per_second = 200_000  # ten seconds for a state
        assert cached_if_right(second, prompts[0]) < 1000
        asked = store.statistic("cmdstat_get")
        assert asked > 0
        assert complete(second, prompts[1]).cached == 0
        assert store.statistic("cmdstat_get") == asked


def test_a_waiting_hand_over_can_be_cancelled_and_ends_at_shutdown(store):
    with ThreadPoolExecutor() as pool, sharing("llama", store.url) as server:
        store("CLIENT", "PAUSE", 20000, "WRITE")
        with pytest.raises(httpx.ReadTimeout):
            server.http.post("/completion", json={"prompt": PROMPT[:50], "n_predict": 0}, timeout=0.3)
        waiting = pool.submit(server.http.post, "/completion", json={"prompt": PROMPT, "n_predict": 0})
        wait_until(lambda: any(slot.get("n_prompt_tokens") == len(PROMPT) for slot in server.http.get("/slots").json()))
        wait_until(lambda: not any(slot["is_processing"] for slot in server.http.get("/slots").json()))
        server.process.terminate()
        status = waiting.result().status_code  # on a slow machine its wait may have run out by now
        assert status == (200 if "the shared cache lacks its prompt" in server.log() else 503), server.log()
        store("CLIENT", "UNPAUSE")
        server.process.wait(10)


@pytest.mark.parametrize(
    "nonsense",
    [b"HTTP/1.1 400\r\n", b"*2000000000\r\n", b"$900000000\r\n" + bytes(9 << 20), b"*1\r\n" * 7],
    ids=range(4),
)
def test_a_peer_that_is_no_store_is_done_without(nonsense):
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def babble():
            with suppress(OSError), listener.accept()[0] as link:
                link.sendall(nonsense)
                while link.recv(999):
                    pass

        threading.Thread(target=babble, daemon=True).start()
        with sharing("llama", f"valkey://127.0.0.1:{listener.getsockname()[1]}") as server:
            wait_for_log(server, "does not answer as Valkey does")
            assert cached_if_right(server, PROMPT[:50]) == 0
