"""Reading ahead while idle, with a template that drops old reasoning."""

import time

import pytest
from exactness import ROUNDING, chat, distance
from harness import ROOT, Server

pytestmark = pytest.mark.exactness

FLAGS = ["--chat-template-file", ROOT / "tests/templates/tagged.jinja", "--no-reasoning-preserve", "--metrics"]
QUESTION = [{"role": "user", "content": "Tell me a long story."}]


def metric(server, name):
    line = next(line for line in server.http.get("/metrics").text.splitlines() if line.startswith(name + " "))
    return float(line.split()[1])


def first_turn(server):
    """The history after a reply with reasoning and 150 letters of text."""
    reply = server.post(
        "/v1/chat/completions", messages=QUESTION, reasoning_budget_tokens=20, grammar="root ::= [B-Z]{150}", seed=1
    )
    message = reply["choices"][0]["message"]
    assert len(message["content"]) == 150
    return [*QUESTION, message, {"role": "user", "content": "Go on."}]


@pytest.mark.parametrize("model", ["llama", "gemma3", "mamba2", "qwen35"])
def test_the_next_turn_does_not_wait_for_the_rewritten_reply(model):
    with Server(model, *FLAGS) as server:
        history = first_turn(server)
        deadline = time.monotonic() + 30
        while metric(server, "reprise_warmed_tokens_total") < 150 and time.monotonic() < deadline:
            time.sleep(0.01)
        warm = chat(server, history)
        cold = chat(server, history, cache_prompt=False)
        assert warm.prompt_tokens - warm.cached < 60  # the new message and the template's text after it
        assert distance(warm, cold) < ROUNDING


def test_no_warming_turns_it_off():
    with Server("qwen35", *FLAGS, "--no-warming") as server:
        history = first_turn(server)
        time.sleep(0.3)
        warm = chat(server, history)
        assert warm.prompt_tokens - warm.cached > 150
        assert metric(server, "reprise_warmed_tokens_total") == 0
