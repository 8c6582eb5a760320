"""Seeded forks, edits, cancels and concurrent requests under a small budget: warm logits must match cold ones."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from exactness import ROUNDING, complete, distance, random_tokens
from harness import TINY_MODELS, Server

pytestmark = pytest.mark.exactness

SMALL = ["-c", "3072", "-np", "3", "-ub", "16", "--cache-ram", "1"]
SETTINGS = {
    "unified": ["-kvu"],
    "per-sequence": ["-no-kvu"],
    # As on a GPU: the engine's attention, which makes long idle neighbours leave and cells be packed.
    "engine-kernels": ["-kvu", "--no-kernels"],
    "no-flash-attention": ["-kvu", "-fa", "off"],
    "whole-states": ["-kvu", "--cache-whole-states"],
}
LONGEST = 700
CLIENTS = 4


def next_prompt(rng, histories):
    history = rng.choice(histories)
    kept = rng.choice([0, rng.randint(0, len(history)), len(history) - 1, len(history) - 1, len(history), len(history)])
    if kept > LONGEST:
        kept //= 4
    added = rng.choice([0, 1, rng.randint(2, 30), rng.randint(30, 250)])
    return history[:kept] + random_tokens(rng, added if kept else added + 2)


def cancel(server, prompt):
    body = {"prompt": prompt, "n_predict": 200, "ignore_eos": True, "stream": True, "return_progress": True}
    with server.http.stream("POST", "/completion", json=body) as response:
        next(response.iter_lines())


def run_traffic(server, seed, rounds):
    """Returns each answer's distance from a cold run, and the share of prompt tokens that were cached."""
    rng = random.Random(seed)
    histories = [random_tokens(rng, 100)]
    answers = []
    with ThreadPoolExecutor(CLIENTS) as pool:
        for _ in range(rounds):
            prompts = [next_prompt(rng, histories[-8:]) for _ in range(rng.randint(1, CLIENTS))]
            replies = [
                pool.submit(cancel, server, prompt)
                if rng.random() < 0.1
                else pool.submit(complete, server, prompt, n_predict=rng.choice([1, 1, 6]))
                for prompt in prompts
            ]
            for prompt, reply in zip(prompts, [reply.result() for reply in replies]):
                histories.append(prompt)
                if reply:
                    histories.append(prompt + reply.tokens[:-1])
                    answers.append((histories[-1], reply))
    distances = [distance(reply.last(), complete(server, tokens, cache_prompt=False)) for tokens, reply in answers]
    return distances, sum(reply.cached for _, reply in answers) / sum(reply.prompt_tokens for _, reply in answers)


# The engine's attention rounds enough to change which expert a token gets, between two cold runs too, and that moves
# logits as far as a wrong state does. qwen35 has the same memory without experts, and stands in for that model there.
CASES = [
    (model, setting)
    for model in TINY_MODELS
    for setting in SETTINGS
    if model != "qwen35moe" or setting not in ("engine-kernels", "no-flash-attention")
]


@pytest.mark.parametrize(("model", "setting"), CASES)
def test_warm_logits_match_cold_ones(model, setting):
    with Server(model, *SMALL, *SETTINGS[setting]) as server:
        distances, cached_share = run_traffic(server, f"{model} {setting}", rounds=30)
    assert max(distances) < ROUNDING
    assert cached_share > 0.1


@pytest.mark.parametrize("model", ["gemma3", "mamba2", "qwen35"])
def test_the_traffic_catches_a_rule_that_is_off_by_one(model):
    with Server(model, *SMALL, "-kvu", program="reprise-rule_off_by_one") as server:
        distances, _ = run_traffic(server, f"{model} unified", rounds=30)
    assert max(distances) > 3 * ROUNDING


def test_the_traffic_catches_a_call_that_spans_several_micro_batches_on_a_window_model():
    # The engine's fault strikes a few prompts in a hundred, and which ones depends on how requests interleave.
    with Server("gemma3", *SMALL, "-kvu", program="reprise-long_calls") as server:
        assert any(max(run_traffic(server, seed, rounds=30)[0]) > 3 * ROUNDING for seed in range(12))
