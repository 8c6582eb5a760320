"""Drafters and remote devices that cannot serve are refused at the start, and default drafts take no context."""

import re
import socket
from pathlib import Path

import pytest
from command import failure, plain_model, write_model
from harness import Server, model_path

from bench.servers import engine


def test_a_draft_model_with_another_vocabulary_is_refused(tmp_path):
    pieces = list(plain_model().meta["tokenizer.ggml.tokens"])
    pieces[300] = "other"
    other = write_model(tmp_path / "other.gguf", {"tokenizer.ggml.tokens": pieces})
    said = failure("-m", model_path("qwen35"), "-c", 256, "-md", other)
    assert said.endswith(f"drafts from {other}: its vocabulary differs from the model's at token 300")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-md", model_path("smollm2-dense")], "its vocabulary is of another type"),
        (["-md", model_path("gemma4assistant")], "a gemma4-assistant head cannot draft for a qwen35 model"),
        (["-md", model_path("llama"), "--spec-type", "draft-mtp"], "it has no head for multi-token prediction"),
    ],
)
def test_a_drafter_that_cannot_serve_is_refused(flags, message):
    assert message in failure("-m", model_path("qwen35"), "-c", 256, *flags)


def test_default_drafts_leave_the_fitted_context_as_it_is():
    def fitted(*flags):
        with Server("smollm2-hybrid", "-t", 1, *flags) as server:
            return int(re.search(r"context: (\d+) tokens", server.log())[1])

    assert fitted() == fitted("--spec-type", "none") < 131072


def test_rpc_without_a_backend_or_a_server_is_refused():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        said = failure("-m", model_path("qwen35"), "--rpc", f"127.0.0.1:{closed.getsockname()[1]}")
    has_backend = any(Path(engine()["backends"]).glob("*ggml-rpc*"))
    assert ("--rpc: cannot connect to 127.0.0.1" if has_backend else "has no RPC backend") in said
