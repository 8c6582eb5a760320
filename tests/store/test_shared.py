"""A conversation moves between servers through Valkey, to exactly those that would compute the same."""

import os
import struct
import subprocess
from contextlib import ExitStack

import pytest
from disk import cached_if_right, prompt_of
from exactness import ROUNDING, VOCABULARY, complete, distance, reading
from harness import BUILD, TINY_MODELS, model_path
from sharing import PROMPT, Relay, chunks, hand_over, sharing, wait_for_log

from bench.fleet import SECRET, Store, cluster, wait_until

pytestmark = pytest.mark.exactness

KINDS = [(model, []) for model in TINY_MODELS[:6]] + [("qwen35", ["--cache-whole-states"])]
CONVERSATION = 2964


@pytest.fixture
def store():
    with Store() as running:
        yield running


@pytest.mark.parametrize(("model", "flags"), [*KINDS, ("lfm2", ["--cache-ram", 0])])
def test_a_second_server_reads_only_the_new_tokens(model, flags, store):
    prompt = prompt_of(1, CONVERSATION - 4)
    with sharing(model, store.url, *flags) as first:  # leaving waits for what is being published
        reply = complete(first, prompt, n_predict=5)
        if "--cache-ram" in flags:  # rows that only a slot has are not published at shutdown
            hand_over(first, prompt + reply.tokens[:-1])
    longer = prompt + reply.tokens + prompt_of(2, 30)
    with sharing(model, store.url, *flags) as second:
        assert cached_if_right(second, longer) == CONVERSATION


def test_a_turn_is_published_without_being_asked_and_moves_only_what_is_new(store):
    with sharing("lfm2", store.url) as first, sharing("lfm2", store.url) as second:
        prompt = prompt_of(1, CONVERSATION)
        hand_over(first, prompt)
        whole = store.statistic("total_net_input_bytes")
        prompt += prompt_of(2, 40)
        hand_over(second, prompt)
        written, read = store.statistic("total_net_input_bytes"), store.statistic("total_net_output_bytes")
        assert written - whole < whole / 10 < read
        prompt += prompt_of(3, 40)
        assert cached_if_right(first, prompt) == len(prompt) - 40
        assert store.statistic("total_net_output_bytes") - read < whole / 10
        wait_until(lambda: store.statistic("cmdstat_set") == len(chunks(store)) >= 12 + 2 + 3)


def test_many_conversations_arrive_at_once(store):
    prompts = [prompt_of(seed) for seed in range(6)]
    with Relay(store) as relay, sharing("lfm2", store.url) as first, sharing("lfm2", relay.url) as second:
        cold = [complete(first, [*prompt, 5, 6], cache_prompt=False) for prompt in prompts]
        for prompt in prompts:
            hand_over(first, prompt)
        relay.delay = 0.002  # so that more want to load than may
        body = {"prompt": [[*prompt, 5, 6] for prompt in prompts], "n_predict": 1, "n_probs": VOCABULARY}
        replies = second.post("/completion", **body, temperature=0, ignore_eos=True)
        warm = [reading(reply["timings"], reply["completion_probabilities"]) for reply in replies]
        assert [each.cached for each in warm] == [len(PROMPT)] * 6
        assert max(map(distance, warm, cold)) < ROUNDING


def test_the_disk_serves_what_it_has_and_keeps_what_was_fetched(store, tmp_path):
    disk = ["--cache-dir", tmp_path, "--cache-disk-size", 100]
    prompt = prompt_of(1, 2100)
    with sharing("lfm2", store.url, *disk) as server:
        hand_over(server, prompt[:2000])
    with sharing("lfm2", store.url) as other:
        hand_over(other, prompt)
    whole = store.statistic("total_net_output_bytes")
    with sharing("lfm2", store.url, *disk) as server:
        assert cached_if_right(server, prompt) == len(prompt)
    assert store.statistic("total_net_output_bytes") - whole < whole / 5
    store.kill()
    with sharing("lfm2", store.url, *disk) as server:
        assert cached_if_right(server, prompt) == len(prompt)


@pytest.fixture(scope="module")
def stocked():
    with Store() as running:
        with sharing("qwen35", running.url) as server:
            hand_over(server, PROMPT)
        yield running


@pytest.mark.parametrize(
    ("model", "flags", "env", "fields", "hits"),
    [
        ("qwen35", "-np 2 -c 2048 -b 64 -t 2", {}, {}, True),
        ("qwen35", "", {name: secret + "\r\n" for name, secret in SECRET.items()}, {}, True),
        ("qwen35moe", "", {}, {}, False),
        ("qwen35", "-ctk q8_0", {}, {}, False),
        ("qwen35", "-fa off", {}, {}, False),
        ("qwen35", "--cache-whole-states", {}, {}, False),
        ("qwen35", "", {"REPRISE_CACHE_SECRET": "another secret, as long"}, {}, False),
        ("qwen35", "", {}, {"cache_salt": "another tenant"}, False),
    ],
)
def test_only_the_same_computation_and_tenant_hit(model, flags, env, fields, hits, stocked):
    with sharing(model, stocked.url, *flags.split(), env=env) as server:
        own = [*PROMPT, 5, 6 + len(flags)]  # the cases that hit share a store
        assert cached_if_right(server, own, **fields) == (len(PROMPT) if hits else 0)
        assert "warning" not in server.log().lower()


def test_the_store_sees_no_tokens_and_keeps_nothing_for_ever(stocked):
    runs = [struct.pack("<4i", *PROMPT[at : at + 4]) for at in range(0, 596, 4)]
    keys = stocked("KEYS", "*")
    assert len(keys) >= 7
    for key in keys:
        is_chunk = key.count(b":") == 2
        value = stocked("GET", key) if is_chunk else b"".join(stocked("ZRANGE", key, 0, -1))
        assert not any(run in value for run in runs)
        assert bytes(8) not in value
        assert len(value) <= 1 << 20
        assert 80000 < stocked("TTL", key) <= 86400


def test_zero_tokens_hand_over_through_every_api(store):
    text = "a long question " * 20
    messages = [{"role": "user", "content": text}]
    requests = [
        ("/completion", {"prompt": text}, "n_predict"),
        ("/v1/completions", {"prompt": text}, "max_tokens"),
        ("/v1/chat/completions", {"messages": messages}, "max_tokens"),
        ("/v1/chat/completions", {"messages": messages, "stream": True}, "max_completion_tokens"),
        ("/v1/messages", {"messages": messages, "model": "any"}, "max_tokens"),
        ("/v1/responses", {"input": text}, "max_output_tokens"),
    ]
    with (
        Relay(store) as relay,
        sharing("qwen35", relay.url) as reader,
        sharing("qwen35", store.url) as writer,
    ):
        relay.delay = 0.01  # so that an answer which does not wait comes too soon
        for salt, (path, body, limit) in enumerate(requests):
            answer = reader.http.post(path, json=body | {limit: 0, "cache_salt": str(salt)})
            assert answer.status_code == 200, answer.text
            same = ("/completion", {"prompt": text}) if "prompt" in body else (requests[2][0], requests[2][1])
            timings = writer.post(same[0], **same[1], max_tokens=1, cache_salt=str(salt))["timings"]
            assert (path, timings["prompt_n"]) == (path, 0)
        hand_over(reader, PROMPT, cache_prompt=False)
        assert cached_if_right(writer, PROMPT) == 0


def test_the_store_alone(store):
    """Random traffic, thinning, crowded shelves and round trips, on made-up states."""
    subprocess.run([BUILD / "shared_traffic", str(store.port)], check=True)


def test_a_lookup_takes_as_many_round_trips_for_any_length(store):
    with sharing("mamba2", store.url) as first:
        for seed, length in enumerate([300, 4000]):
            hand_over(first, prompt_of(seed, length))
    with Relay(store) as relay, sharing("mamba2", relay.url) as second:
        relay.delay = 0.005
        trips = []
        for seed, length in enumerate([300, 4000]):
            before = relay.round_trips
            assert hand_over(second, prompt_of(seed, length))["timings"]["cache_n"] == length
            trips.append(relay.round_trips - before)
        assert trips[1] <= trips[0] + 1 <= 9  # with the publication that follows


@pytest.mark.parametrize("program", ["valkey", "redis"])
def test_a_cluster_serves_and_fails_over(program):
    with ExitStack() as stack:
        *primaries, spare = stack.enter_context(cluster(program, spares=1))
        spare("CLUSTER", "REPLICATE", primaries[0]("CLUSTER", "MYID"))
        first, second = (stack.enter_context(sharing("qwen35", node.url)) for node in primaries[:2])
        prompt = prompt_of(1, CONVERSATION)
        hand_over(first, prompt)
        assert all(node("DBSIZE") for node in primaries)
        assert hand_over(second, prompt)["timings"]["cache_n"] == CONVERSATION

        hand_over(first, prompt, cache_salt="before")
        wait_until(lambda: spare("DBSIZE") == primaries[0]("DBSIZE"))
        primaries[0].kill()  # the only one that the first server was told of
        for server in (first, second):
            assert complete(server, prompt_of(2, 2000)).cached == 0
            wait_for_log(server, "going on without the shared cache")
        spare("CLUSTER", "FAILOVER", "TAKEOVER")
        for server in (first, second):
            wait_for_log(server, "answers now")
        warm = complete(second, prompt, cache_salt="before")
        assert warm.cached == CONVERSATION
        assert distance(warm, complete(first, prompt)) < ROUNDING
        hand_over(first, PROMPT, cache_salt="after")
        assert cached_if_right(second, PROMPT, cache_salt="after") == len(PROMPT)


@pytest.mark.parametrize("program", ["valkey", "redis"])
def test_passwords_and_tls(program, tmp_path):
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    flags = ["--tls-cert-file", certificate, "--tls-key-file", key, "--tls-auth-clients", "no"]
    with Store(program, *flags, password="p@ss/word") as store, Relay(store) as unused:
        unused.__exit__()
        store("CONFIG", "SET", "tls-port", unused.port)
        store("ACL", "SETUSER", "ann", "on", ">hers", "~reprise1:*", "+@all", "-@dangerous")
        trusting = {"SSL_CERT_FILE": str(certificate)}
        with sharing("llama", f"{program}s://ann:hers@localhost:{unused.port}/3", env=trusting) as server:
            hand_over(server, prompt_of(1, 2000))
        assert store("DBSIZE") == 0
        for url, env, complaint in [
            (f"{program}://:p%40ss%2Fword@127.0.0.1:{store.port}/3", {}, None),
            (f"{program}s://:p%40ss%2Fword@localhost:{unused.port}/3", trusting, None),
            (f"{program}://:guess@127.0.0.1:{store.port}/3", {}, "WRONGPASS"),
            (f"{program}s://ann:hers@localhost:{unused.port}/3", {}, "certificate verify failed"),
            (f"{program}s://ann:hers@127.0.0.1:{unused.port}/3", trusting, "certificate verify failed"),
        ]:
            with sharing("llama", url, env=env) as server:
                assert complete(server, PROMPT).cached in ([0] if complaint else [len(PROMPT) - 1, len(PROMPT)])
                assert (complaint or "shared cache") in server.log()
                assert not any(secret in server.log() for secret in ["guess", "hers", "p%40ss", "p@ss"])


@pytest.mark.parametrize(
    ("url", "secret", "complaint"),
    [
        ("valkey://:hidden@127.0.0.1:1", "", "needs REPRISE_CACHE_SECRET"),
        ("valkey://:hidden@127.0.0.1:1", "hidden", "at least 16 characters"),
        *(
            (url, SECRET["REPRISE_CACHE_SECRET"], "--cache-url must be")
            for url in [
                "http://:hidden@127.0.0.1:1",
                "127.0.0.1:1",
                "valkey://:hidden@127.0.0.1:70000",
                "valkey://hidden@127.0.0.1:1",
                "valkey://127.0.0.1:1/hidden",
                "valkey://127.0.0.1:1?password=hidden",
            ]
        ),
    ],
)
def test_a_bad_url_or_secret_stops_the_start(url, secret, complaint):
    command = [BUILD / "reprise", "-m", model_path("llama"), "--port", "0", "--cache-url", url]
    environment = os.environ | {"REPRISE_CACHE_SECRET": secret}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=30, check=False)
    assert result.returncode == 1
    assert complaint in result.stderr
    assert "hidden" not in result.stderr
