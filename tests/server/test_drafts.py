"""Drafts change how many tokens a call yields, and nothing else."""

import random
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from exactness import ROUNDING, VOCABULARY, chat, complete, distance, random_tokens
from harness import Server, model_path

SMALL = ("-t", 1, "-c", 4096)
FIXED = (*SMALL, "--no-draft-adapt")
ONLY_MODEL = (*FIXED, "--no-suffix-drafts")
LONGEST = 6


def generate(server, prompt, count, **fields):
    """The tokens of a reply, and how many were drafted and accepted."""
    body = {"n_predict": count, "temperature": 0, "ignore_eos": True, "return_tokens": True} | fields
    reply = server.post("/completion", prompt=prompt, **body)
    return reply["tokens"], reply["timings"].get("draft_n", 0), reply["timings"].get("draft_n_accepted", 0)


def assert_goes_on_exactly(server, prompt, reply, **fields):
    """The next turn reads only its new tokens, and gets the logits of a cold run."""
    turn = prompt + reply + [7, 8]
    warm = complete(server, turn, **fields)
    assert warm.cached >= len(prompt) + len(reply) - 1
    assert distance(warm, complete(server, turn, cache_prompt=False)) < ROUNDING


def plant(server, prompt, draft, salt):
    """Puts `draft` in a tenant's tree, where the reply to `prompt` will find it."""
    generate(server, [5, *prompt[-20:], *draft], 1, cache_salt=salt)


@pytest.mark.exactness
@pytest.mark.parametrize(
    ("model", "flags"),
    [
        ("llama", ""),
        ("gemma3", ""),
        ("mamba2", ""),
        ("lfm2swa", ""),
        ("qwen35", "-np 3"),
        ("qwen35", "--cache-whole-states"),
        ("qwen35mtp", "-mtp"),
        ("qwen35mtp", "-mtp -np 3 --spec-ngram-mod-n-max 3"),
    ],
)
def test_a_draft_may_fail_or_the_reply_end_at_any_of_its_tokens(model, flags):
    rng = random.Random(1)
    with Server(model, *FIXED, "--spec-ngram-mod-n-max", LONGEST, *flags.split()) as server:
        longest = 3 if "n-max" in flags else LONGEST
        cases = [(right, count) for right in range(longest + 1) for count in (right + 2, 12)]
        prompts = [random_tokens(rng, 40) for _ in cases]
        # One request for each token leaves no room for a draft.
        truths = [[] for _ in cases]
        for prompt, truth, (_, count) in zip(prompts, truths, cases, strict=True):
            for _ in range(count):
                truth += generate(server, prompt + truth, 1)[0]

        def run(index):
            (right, count), prompt, truth, salt = cases[index], prompts[index], truths[index], str(index)
            wrong = [(truth[right + 1] + 1) % VOCABULARY] if count == 12 else truth[right + 1 :]
            plant(server, prompt, truth[: right + 1] + wrong + [9] * LONGEST, salt)
            reply, drafted, accepted = generate(server, prompt, count, cache_salt=salt)
            assert reply == truth
            assert drafted >= longest
            assert accepted >= right
            assert_goes_on_exactly(server, prompt, reply, cache_salt=salt)

        with ThreadPoolExecutor(3) as pool:
            list(pool.map(run, range(len(cases))))


def test_drafts_never_come_from_another_tenant():
    prompt = random.Random(2).sample(range(20, VOCABULARY), 60)
    with Server("qwen35", *FIXED, "--metrics") as server:
        reply, _, accepted = generate(server, prompt, 12, cache_salt="a")
        assert accepted == 0
        assert generate(server, prompt, 12, cache_salt="b")[2] == 0
        assert generate(server, prompt, 12, cache_salt="a", cache_prompt=False)[2] == 0
        assert generate(server, prompt, 12, cache_salt="a") == (reply, 10, 10)
        assert re.search(r"spec_decode_num_accepted_tokens_total 10\b", server.http.get("/metrics").text)


SAMPLING = [
    {"temperature": 1.0},
    {"temperature": 0.3, "repeat_penalty": 1.3, "presence_penalty": 0.5, "dry_multiplier": 0.8},
    {"temperature": 0.7, "grammar": 'root ::= ("there" | "then " | [a-d])+', "ignore_eos": False},
    {"temperature": 0.7, "grammar": "root ::= [a-d]+", "stop": ["ab"], "ignore_eos": False},
]
THINKING = "{% for m in messages %}<{{ m.role }}>{{ m.content }}{% endfor %}<assistant><think>{# </think> #}"


def sampled_replies(server):
    prompt = random_tokens(random.Random(3), 30)
    results = [generate(server, prompt, 40, seed=seed, **fields) for fields in SAMPLING for seed in (1, 2)]
    messages = [{"role": "user", "content": "think"}]
    for budget in range(4, 8):
        reply = server.post(
            "/v1/chat/completions",
            messages=messages,
            max_tokens=30,
            seed=1,
            ignore_eos=True,
            thinking_budget_tokens=budget,
        )
        assert reply["choices"][0]["message"]["reasoning_content"]
        assert reply["choices"][0]["message"]["content"]
        results.append((reply["choices"][0]["message"], 0, 0))
    return results


def test_a_seed_gives_the_same_tokens_with_drafts_and_without():
    # With rows at the same places in the cache, no rounding can tip a sample.
    flags = "--chat-template", THINKING, "-np", 4, "--no-kv-unified"
    with Server("qwen35", *SMALL, *flags, "--spec-type", "none") as server:
        plain = sampled_replies(server)
    assert sum(drafted for _, drafted, _ in plain) == 0
    for drafts in (ONLY_MODEL + ("-md", model_path("qwen35")), FIXED):
        with Server("qwen35", *drafts, *flags) as server:
            for _ in range(2):  # the second time, the tree has the replies
                results = sampled_replies(server)
                assert [reply for reply, _, _ in results] == [reply for reply, _, _ in plain]
            assert 20 < sum(accepted for _, _, accepted in results) < sum(drafted for _, drafted, _ in results)


@pytest.mark.exactness
@pytest.mark.parametrize("model", ["llama", "gemma3", "mamba2", "lfm2swa", "qwen35"])
def test_a_model_that_drafts_for_itself_is_always_right_also_after_a_restore(model):
    rng = random.Random(4)
    prompt = random_tokens(rng, 150)
    with Server(model, *ONLY_MODEL, "-np", 1, "-md", model_path(model), "--draft-max", 4) as server:
        for _ in range(3):
            reply, drafted, accepted = generate(server, prompt, 17)
            assert (drafted, accepted) == (16, 12)
            generate(server, random_tokens(rng, 30), 1)  # takes the only slot
            prompt += reply + random_tokens(rng, 5)


def shown_drafts(server, ask):
    """What `ask` returns, and the logits that the drafter computed meanwhile."""
    start = len(server.log())
    reading = ask()
    lines = re.findall(r"draft logits: (.*)", server.log()[start:])
    assert len(lines) >= 6
    return reading, [float(word) for line in lines for word in line.split()]


def head(name):
    return ("-md", model_path(name))


def exact(*values):
    return pytest.param(*values, marks=pytest.mark.exactness)


@pytest.mark.parametrize(
    ("model", "flags"),
    [
        exact("qwen35mtp", ("--multi-token-prediction",)),
        ("qwen35mtp", ("--spec-type", "draft-mtp", "--cache-whole-states")),
        ("qwen35", head("qwen35head")),
        ("gemma4", head("gemma4assistant")),
        exact("llama", head("qwen35")),
        exact("mamba2", head("gemma3")),
        ("gemma3", (*head("mamba2"), "-no-kvu")),
    ],
)
def test_drafts_after_a_restore_are_those_of_an_unbroken_run(model, flags, tmp_path):
    flags = (*ONLY_MODEL, *flags, "--draft-max", 3, "--reasoning", "on", "-np", 1, "--cache-dir", tmp_path)
    rng = random.Random(5)
    prompt = random_tokens(rng, 1718)
    with Server(model, *flags, program="reprise-shown_drafts") as server:
        first, unbroken = shown_drafts(server, lambda: complete(server, prompt, 8))
        turn = prompt + first.tokens + random_tokens(rng, 10)
        cold, unbroken_turn = shown_drafts(server, lambda: complete(server, turn, 8, cache_prompt=False))

        def check(server):
            again, drafts = shown_drafts(server, lambda: complete(server, prompt, 8))
            assert again.cached >= 1717
            assert again.tokens == first.tokens
            assert drafts == pytest.approx(unbroken, abs=ROUNDING)
            complete(server, [5, 6, 7], cache_prompt=False)  # takes the only slot
            warm, drafts = shown_drafts(server, lambda: complete(server, turn, 8))
            assert warm.cached >= 1718 + 7
            assert distance(warm, cold) < ROUNDING
            assert drafts == pytest.approx(unbroken_turn, abs=ROUNDING)

        check(server)
    with Server(model, *flags, program="reprise-shown_drafts") as server:
        check(server)


@pytest.mark.exactness
def test_a_chat_keeps_its_cache_under_multi_token_prediction():
    with Server("qwen35mtp", *SMALL, "--multi-token-prediction", "--draft-max", 3, "--reasoning", "on") as server:
        messages = [{"role": "user", "content": "x"}]
        messages[0]["content"] *= 1718 - chat(server, messages).prompt_tokens + 1
        first, again = chat(server, messages, 20), chat(server, messages, 20)
        assert (again.prompt_tokens, again.tokens) == (1718, first.tokens)
        assert again.cached >= 1717
        messages += [{"role": "assistant", "content": "yes"}, {"role": "user", "content": "go on"}]
        warm = chat(server, messages)
        assert warm.cached >= 1718
        assert distance(warm, chat(server, messages, cache_prompt=False)) < ROUNDING


def test_records_are_shared_only_by_servers_with_the_same_drafter(tmp_path):
    prompt = random_tokens(random.Random(6), 300)

    def cached(*flags):
        with Server("llama", *SMALL, "--cache-dir", tmp_path, *flags) as server:
            return complete(server, prompt).cached > 0

    starts = [("--spec-type", "none"), (), head("llama"), head("llama"), (*head("llama"), "-ctkd", "bf16")]
    assert [cached(*flags) for flags in starts] == [False, True, False, True, False]


def test_unlikely_and_short_drafts_are_dropped():
    with Server("llama", *ONLY_MODEL, *head("llama"), "--draft-p-min", 0.9, "--draft-min", 2) as server:
        assert generate(server, [30, 31, 32], 10)[1] == 0
