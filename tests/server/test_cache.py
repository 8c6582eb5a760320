"""What the cache serves, through HTTP, on every memory kind. Each hit is checked against a cold run's logits."""

import random
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from exactness import ROUNDING, chat, complete, distance, random_tokens
from harness import TINY_MODELS, Server

pytestmark = pytest.mark.exactness

QUANTIZED_KV = ["-kvu", "--cache-reuse", "256", "-ctk", "q8_0", "-ctv", "q8_0", "-fa", "on"]
ONE_SLOT = ["-np", "1", "--cache-disk-size", "0"]  # so that what is not in RAM is read again
REWINDLESS = [name for name in TINY_MODELS if name != "llama"]


@pytest.fixture(scope="module", params=TINY_MODELS)
def server(request):
    with Server(request.param) as running:
        yield running


def words(seed, letters):
    """About one token for each letter."""
    rng = random.Random(seed)
    return "".join(rng.choice("BCDFGKLMPQ") for _ in range(letters))


def assert_warm(server, prompt, cached, **fields):
    warm = complete(server, prompt, **fields)
    assert warm.cached == cached
    assert distance(warm, complete(server, prompt, cache_prompt=False)) < ROUNDING
    return warm


@pytest.mark.parametrize("flags", [[], QUANTIZED_KV], ids=["defaults", "q8_0"])
@pytest.mark.parametrize("model", TINY_MODELS)
def test_identical_requests_are_read_once(model, flags):
    with Server(model, *flags) as server:
        overhead = chat(server, [{"role": "user", "content": "B"}], cache_prompt=False).prompt_tokens - 1
        asks = [lambda: complete(server, [1, 40, 50, 60], n_predict=8)]
        for size in (35, 1718):
            messages = [{"role": "user", "content": words(size, max(1, size - overhead))}]
            asks.append(lambda messages=messages: chat(server, messages, max_tokens=8))
        for ask in asks:
            first, *repeats = ask(), ask(), ask()
            for repeat in repeats:
                assert repeat.cached == first.prompt_tokens
                assert repeat.tokens == first.tokens
                assert distance(repeat, first) == 0


def test_sections_on_one_document_read_only_their_endings(server):
    document = words("document", 1500)

    def messages(ending):
        return [{"role": "user", "content": f"{document} {ending}"}]

    def prompt(ending):
        return chat(server, messages(ending), cache_prompt=False)

    shared = None
    for index, letter in enumerate("ABCDEFGHIJKL"):
        ending = letter + words(index, 20)
        warm = chat(server, messages(ending))
        if index >= 2:
            shared = shared or warm.cached
            assert warm.cached == shared
            assert distance(warm, prompt(ending)) < ROUNDING
    # What is read is the ending and the template's closing text, and nothing of the document.
    text = server.post("/apply-template", messages=messages("Z"))["prompt"]
    through_document = text[: text.index(document) + len(document) + 1]
    assert shared == len(server.post("/tokenize", content=through_document, add_special=True)["tokens"])


def test_an_edit_resumes_at_its_message(server):
    roles = ["system", "user", "assistant", "user", "assistant", "user"]
    history = [{"role": role, "content": words(f"edit {index}", 150)} for index, role in enumerate(roles)]
    chat(server, history)
    for kept in (5, 3, 1):
        edited = [*history[:kept], {"role": "user", "content": "Something else"}]
        warm = chat(server, edited)
        assert warm.cached >= 150 * kept
        assert distance(warm, chat(server, edited, cache_prompt=False)) < ROUNDING


def test_the_next_turn_goes_on_from_the_reply(server):
    prompt = random_tokens(random.Random("turn"), 200)
    first = complete(server, prompt, n_predict=40)
    assert_warm(server, [*prompt, *first.tokens, 7, 8, 9], cached=200 + 39)


def test_a_cut_destroys_no_checkpoint_of_another_branch(server):
    rng = random.Random("branches")
    trunk, left, right = (random_tokens(rng, 150) for _ in range(3))
    complete(server, trunk)
    complete(server, trunk + left)
    # Enough siblings that the slot which held `left` is cut and used again.
    for index in range(6):
        assert_warm(server, [*trunk, 10 + index, *right], cached=150)
    assert_warm(server, [*trunk, *left, 7], cached=300)


def test_cache_prompt_false_neither_reads_nor_writes(server):
    rng = random.Random("uncached")
    known, unknown = [5, *random_tokens(rng, 100)], [6, *random_tokens(rng, 100)]
    complete(server, known)
    assert complete(server, known, cache_prompt=False).cached == 0
    complete(server, unknown, cache_prompt=False)
    assert complete(server, unknown).cached == 0


def test_choices_share_one_reading(server):
    prompt = random_tokens(random.Random("choices"), 900)
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda _: complete(server, prompt, n_predict=4), range(4)))
    assert sorted(reply.cached for reply in replies)[1:] == [900] * 3
    assert all(distance(reply, replies[0]) == 0 for reply in replies)


@pytest.mark.parametrize("model", REWINDLESS)
def test_a_checkpoint_whose_last_token_differs_is_not_used(model):
    rng = random.Random(model)
    prompt = random_tokens(rng, 60)
    with Server(model, *ONE_SLOT) as server:
        complete(server, prompt[:30])
        complete(server, prompt)
        complete(server, [3, *random_tokens(rng, 60)])  # takes the slot, so that only checkpoints can serve
        assert_warm(server, [*prompt[:59], 4, 5, 6], cached=30)
        assert_warm(server, [*prompt, 4, 5, 6], cached=60)


@pytest.mark.parametrize("flags", [[], ["-no-kvu"]], ids=["unified", "per-sequence"])
@pytest.mark.parametrize("short_of_valid", [0, 1])
def test_a_live_window_is_cut_to_its_last_valid_position_and_no_further(short_of_valid, flags):
    rng = random.Random("window")
    prompt, more = random_tokens(rng, 100), random_tokens(rng, 10)
    with Server("gemma3", *ONE_SLOT, *flags) as server:
        complete(server, prompt[:50])
        complete(server, prompt)
        complete(server, [3, 4, 5])
        # A restore brings back just the window, so the oldest cell is now that of position 100 - 15, and
        # 100 is the last position that can be served. The cut is tried at it, and one before it.
        assert complete(server, prompt + more).cached == 100
        cut = 100 - short_of_valid
        assert_warm(server, [*prompt[:cut], 7, 8], cached=50 if short_of_valid else 100)
        # No checkpoint stands at this one, so only the live window can have served it.
        complete(server, [3, 4, 5])
        complete(server, prompt + more + more)
        assert_warm(server, [*prompt, *more, more[0], 7, 8], cached=111)


@pytest.mark.parametrize("model", TINY_MODELS)
def test_without_a_budget_only_live_conversations_are_kept(model):
    rng = random.Random(model)
    prompt = random_tokens(rng, 300)
    with Server(model, *ONE_SLOT, "--cache-ram", "0") as server:
        first = complete(server, prompt, n_predict=30)
        assert complete(server, prompt, n_predict=30).cached == 300
        warm = complete(server, [*prompt, *first.tokens, 7])
        assert warm.cached == 329
        assert distance(warm, complete(server, [*prompt, *first.tokens, 7], cache_prompt=False)) < ROUNDING
        assert complete(server, prompt).cached == 0


@pytest.mark.parametrize("model", ["gemma3", "mamba2", "qwen35"])
def test_requests_that_outgrow_the_context_together_all_finish(model):
    rng = random.Random(model)
    prompts = [random_tokens(rng, 100) for _ in range(6)]
    with Server(model, "-c", "512") as server, ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(lambda prompt: complete(server, prompt, n_predict=160), prompts))
        for prompt, reply in zip(prompts, replies):
            assert len(reply.tokens) == 160
            cold = complete(server, prompt + reply.tokens[:-1], cache_prompt=False)
            assert distance(reply.last(), cold) < ROUNDING


@pytest.mark.parametrize("model", ["llama", "gemma3", "lfm2swa", "qwen35"])
def test_a_long_idle_neighbour_makes_way_where_attention_would_pay_for_it(model):
    rng = random.Random(model)
    short, long = [5, *random_tokens(rng, 299)], [6, *random_tokens(rng, 2499)]
    with Server(model, "--no-kernels", "-v") as server:
        complete(server, short)
        complete(server, long)
        assert_warm(server, [*short, 7], cached=300)
        assert re.search(r"packing 30\d cells that were spread over 280\d", server.log())
        assert_warm(server, [*long, 7], cached=2500)
