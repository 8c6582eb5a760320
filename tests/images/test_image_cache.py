"""Each image is read once, and the cache never changes what the model sees."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from exactness import ROUNDING, chat, distance
from harness import ROOT, model_path
from seeing import ask, assistant, cached_if_right, cells_of, picture, projector, seeing, tokens_of, user, work

from bench import servers
from bench.fleet import SECRET, Store
from tools import pictures, tiny_models

pytestmark = pytest.mark.exactness

MAIN_MODELS = ["qwen35", "gemma4"]  # an M-RoPE hybrid, and a window model whose image cells see one another
SYSTEM = {"role": "system", "content": "You describe pictures, briefly and to the point."}


def screenshots(count, system=SYSTEM, first_seed=0):
    history = [system]
    for turn in range(count):
        history += [user(f"Step {turn}.", picture(first_seed + turn), "What now?"), assistant("Click on it.")]
    return history[:-1]


@pytest.mark.parametrize("model", [*MAIN_MODELS, "gemma3", "lfm2"])
def test_cold_logits_are_those_of_llama_server(model, tmp_path):
    large = picture(3, 1100, 600) if model == "lfm2" else picture(3, 800, 700)  # in tiles, or in several batches
    # Neighbours differ in their number of cells, or llama-server would encode them together as if they had one shape.
    questions = [
        [user(picture(1), "What is this?")],
        [SYSTEM, user("Compare", picture(1, 100, 330), picture(2, 520, 400), "with"), assistant("Go on."), user(large)],
    ]
    shared = ["-ub", "256", "--image-max-tokens", "400" if model == "qwen35" else "256", "--chat-template", "chatml"]
    shared += ["--image-min-tokens", "24"]
    if model == "lfm2":
        tiled = tiny_models.lfm2()
        tiled.meta["tokenizer.ggml.tokens"][-1] = "<|img_thumbnail|>"
        tiled.write(tmp_path / "tiled.gguf")
    shared += ["-m", tmp_path / "tiled.gguf" if model == "lfm2" else model_path(model)]
    cold = {"cache_prompt": False, "logit_bias": {"260": 100}}  # llama-server gives no logprobs with half a character
    flags = ["--mmproj", projector(model), "-t", 1, "-c", 4096, "-np", 1, *shared]
    with seeing(model, *shared) as ours, servers.serving(servers.llama_server([]), list(map(str, flags))) as client:
        theirs = SimpleNamespace(post=lambda path, **body: client.http.post(path, json=body).raise_for_status().json())
        for messages in questions:
            mine, reference = chat(ours, messages, **cold), chat(theirs, messages, **cold)
            assert mine.prompt_tokens == reference.prompt_tokens
            assert distance(mine, reference) < ROUNDING
        assert (
            distance(chat(ours, [user(picture(2), "What is this?")]), chat(theirs, questions[0], **cold)) > 3 * ROUNDING
        )


@pytest.mark.parametrize(
    ("model", "flags"),
    [
        ("qwen35", ""),
        ("qwen35", "-np 2"),
        ("qwen35", "--cache-whole-states"),
        ("qwen35mtp", "-mtp"),
        ("gemma4", ""),
        ("llama", ""),
    ],
)
def test_a_second_question_reads_only_the_question(model, flags, tmp_path):
    def about(question):
        return [SYSTEM, user(picture(1), question)]

    flags = ["--cache-dir", tmp_path, "-v", *flags.split()]
    with seeing(model, *flags) as server:
        image_end = cells_of(server, about("?"))[-1] + 1
        assert ask(server, about("What is this?"), max_tokens=8)["encoded_images"] == 1
        before = work(server)
        warm = chat(server, about("Count the squares."))
        assert warm.cached >= image_end
        assert work(server) == before
        assert distance(warm, chat(server, about("Count the squares."), cache_prompt=False)) < ROUNDING

    with seeing(model, *flags) as server:
        follow_up = [*about("What is this?"), assistant("Squares."), user("Sure?")]
        questions = [about("Is it red?"), follow_up]
        warm = [chat(server, question) for question in questions]
        assert work(server) == (0, 0)
        assert warm[0].cached >= image_end
        assert warm[1].cached >= len(tokens_of(server, about("What is this?")))
        for reading, question in zip(warm, questions, strict=True):
            assert distance(reading, chat(server, question, cache_prompt=False)) < ROUNDING


@pytest.mark.parametrize("model", [*MAIN_MODELS, "llama"])
def test_images_that_differ_in_one_pixel_share_nothing(model):
    pixels = pictures.blocks(1, 224, 160)
    with seeing(model) as server:
        for value in range(3):
            pixels[-1, -1, 0] = value
            messages = [SYSTEM, user("Look at this one.", pictures.png(pixels), "What is it?")]
            answer = ask(server, messages)
            assert answer["encoded_images"] == 1
            assert answer["cached_tokens"] <= cells_of(server, messages)[0]
        assert answer["cached_tokens"] == cells_of(server, messages)[0]
        assert cached_if_right(server, [*messages, assistant("Squares."), user("Sure?")])


@pytest.mark.parametrize("model", MAIN_MODELS)
def test_ten_screenshots_are_encoded_ten_times_in_all(model):
    later = {"role": "system", "content": "It is now the afternoon. " + SYSTEM["content"]}
    with seeing(model, "-v") as server:
        answers = [ask(server, screenshots(turn, SYSTEM if turn <= 5 else later)) for turn in range(1, 11)]
        assert [answer["encoded_images"] for answer in answers] == [1] * 10
        assert work(server)[1] == 10
        assert answers[5]["reason"] == "message_changed"
        assert cached_if_right(server, screenshots(10, later)) == len(tokens_of(server, screenshots(10, later)))

        assert ask(server, screenshots(2), cache_salt="another tenant")["encoded_images"] == 2

        edited = screenshots(10, later)
        edited[7] = user("Step 3.", picture(99), "What now?")
        answer = ask(server, edited)
        assert (answer["reason"], answer["message"], answer["encoded_images"]) == ("message_changed", 7, 1)
        assert "image:" in answer["old"] != answer["new"]
        assert answer["lost_tokens"] > 6 * len(cells_of(server, screenshots(1)))


def test_embeddings_stay_within_the_budget():
    with seeing("qwen35", "--cache-ram", 1, "--cache-disk-size", 0, "--metrics") as server:
        for seed in range(20):  # of 18 KB each, and a quarter of the budget is for them
            ask(server, [user(picture(seed))])
            lines = server.http.get("/metrics").text.splitlines()
            assert float(next(line for line in lines if line.startswith("reprise_cache_bytes ")).split()[1]) <= 1 << 20
        assert "encoded_images" not in ask(server, [user("Again:", picture(19))])
        assert ask(server, [user("Again:", picture(0))])["encoded_images"] == 1


def test_another_projector_or_scale_shares_only_the_text(tmp_path):
    messages = [SYSTEM, user(picture(1), "What is this?")]
    other = tmp_path / "other.gguf"
    other.write_bytes(projector("qwen35").read_bytes()[:-4] + bytes(4))
    for flags in ([], ["--mmproj", other], ["--image-max-tokens", 1000]):
        with seeing("qwen35", "--cache-dir", tmp_path, *flags) as server:
            answer = ask(server, messages)
            assert answer["encoded_images"] == 1
            assert (answer["cached_tokens"] > 0) == bool(flags)


def test_a_slot_file_holds_images(tmp_path):
    flags = ["--slot-save-path", tmp_path, "--cache-disk-size", 0, "-np", 1]
    for actions in (["save"], ["restore", "save"], ["restore"]):
        with seeing("qwen35", *flags) as server:
            if actions == ["save"]:
                ask(server, screenshots(2))
            for action in actions:
                server.post(f"/slots/0?action={action}", filename="slot")
            assert cached_if_right(server, screenshots(3)) >= len(tokens_of(server, screenshots(2)))


def test_warming_reads_a_kept_image_again_behind_dropped_reasoning():
    flags = ["--chat-template-file", ROOT / "tests/templates/tagged.jinja", "--no-reasoning-preserve", "--metrics"]
    call = {"id": "1", "type": "function", "function": {"name": "screenshot", "arguments": "{}"}}
    history = [
        user("What is on the screen?"),
        assistant("") | {"reasoning_content": "I had better look.", "tool_calls": [call]},
        user(picture(1)) | {"role": "tool", "tool_call_id": "1"},
    ]
    with seeing("qwen35", *flags, "-v") as server:
        reply = server.post(
            "/v1/chat/completions", messages=history, reasoning_budget_tokens=5, grammar="root ::= [B-Z]{20}"
        )
        history += [reply["choices"][0]["message"], user("Go on.")]
        cells = cells_of(server, history)
        deadline = time.monotonic() + 30
        while time.monotonic() < deadline:
            lines = server.http.get("/metrics").text.splitlines()
            if float(next(line for line in lines if line.startswith("reprise_warmed")).split()[1]) > len(cells) + 20:
                break
        warm = chat(server, history)
        assert warm.cached > cells[-1]
        assert work(server)[1] == 1
        assert distance(warm, chat(server, history, cache_prompt=False)) < ROUNDING


def test_drafts_follow_an_image_and_never_guess_one():
    messages = [user("abcabcabc", picture(1), "abcabcabc", picture(2), "abcabcabc")]
    body = {"messages": messages, "max_tokens": 60, "temperature": 0, "grammar": 'root ::= "abc"{15}'}
    with seeing("qwen35mtp", "-mtp", "--no-draft-adapt") as server:
        reply = server.post("/v1/chat/completions", **body)
        assert reply["timings"]["draft_n_accepted"] > 0
        history = [*messages, reply["choices"][0]["message"], user(picture(3))]
        assert cached_if_right(server, history) >= reply["usage"]["prompt_tokens"]


@pytest.mark.parametrize(
    ("model", "flags"),
    [("qwen35", "-ub 16"), ("qwen35", "-np 2 -ub 16 --cache-ram 1"), ("gemma3", "--cache-ram 1"), ("llama", "-c 1024")],
)
def test_random_conversations_with_cancelled_requests(model, flags):
    images = [picture(seed, 96 + 64 * seed, 300 - 40 * seed) for seed in range(5)]

    def converse(seed):
        rng, history, readings = random.Random(seed), [], []
        for _ in range(4):
            history = history[: 2 * rng.randint(0, min(2, len(history) // 2))]
            history.append(user(*(rng.choice([*images, "Look.", "And this?"]) for _ in range(rng.randint(1, 2)))))
            body = {"messages": history, "stream": True, "return_progress": True, "max_tokens": 5}
            if rng.random() < 0.5:
                with server.http.stream("POST", "/v1/chat/completions", json=body) as response:
                    list(zip(range(rng.randint(1, 12)), response.iter_lines(), strict=False))
            readings.append((list(history), chat(server, history, max_tokens=2)))
            history.append(assistant("Yes."))
        return readings

    with seeing(model, *flags.split()) as server, ThreadPoolExecutor(4) as pool:
        readings = [reading for some in pool.map(converse, range(4)) for reading in some]
        assert sum(warm.cached > 100 for _, warm in readings) >= 2
        for history, warm in readings:
            assert distance(warm, chat(server, history, cache_prompt=False)) < ROUNDING
        assert "could not" not in server.log()


@pytest.mark.parametrize("model", MAIN_MODELS)
def test_another_server_takes_an_image_from_valkey(model):
    with Store() as store:
        flags = ["--cache-url", store.url, "--cache-disk-size", 0, "-v"]
        with seeing(model, *flags, env=SECRET) as first:
            ask(first, screenshots(2), max_tokens=0)
        with seeing(model, *flags, env=SECRET) as second:
            history = [*screenshots(2), assistant("Click on it."), user("Where?")]
            warm = chat(second, history)
            assert warm.cached > cells_of(second, history)[-1]
            assert work(second)[1] == 0
            assert distance(warm, chat(second, history, cache_prompt=False)) < ROUNDING
