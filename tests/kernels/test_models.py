"""Whole models on our kernels, against the engine's own results and against themselves."""

import json
import os
import subprocess
import sys

import pytest
from harness import BUILD, ROOT, TINY_MODELS, Server, model_path

# Tokens in each sequence: enough for attention to merge several segments of cells.
TOKENS = 300


def compare(mode, model, kv_type="f16", cache="unified", threads=1, tokens=TOKENS):
    command = [BUILD / "kernel_logits", mode, model, kv_type, cache, str(threads), str(tokens)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE, timeout=600).stdout)


@pytest.mark.exactness
@pytest.mark.parametrize("name", TINY_MODELS)
@pytest.mark.parametrize(("kv_type", "cache", "tolerance"), [("f16", "unified", 0.005), ("q8_0", "streams", 0.02)])
def test_logits_match_the_engine(name, kv_type, cache, tolerance):
    result = compare("engine", model_path(name), kv_type, cache, tokens=150)
    assert result["attends"]
    # Not zero either: that would mean that nothing ran on our kernels.
    assert 0 < result["relative"] < tolerance


@pytest.mark.exactness
def test_every_kernel_passes_its_check_against_the_engine():
    names = compare("engine", model_path("llama"), tokens=10)["kernels"].split(": ")[1].split(", ")
    assert names == [
        "attention",
        "products",
        "experts",
        "DeltaNet",
        "Mamba-2",
        "convolution",
        "transposition",
    ]


@pytest.mark.parametrize(("kv_type", "cache"), [("q5_1", "unified"), ("f16", "plain")])
def test_the_engine_keeps_attention_that_is_not_covered(kv_type, cache):
    result = compare("engine", model_path("llama"), kv_type, cache, tokens=60)
    assert not result["attends"]
    assert result["relative"] < 0.02


@pytest.mark.exactness
@pytest.mark.parametrize("name", ["qwen35", "mamba2"])
def test_recurrent_states_are_stepped_in_the_cache_unless_blas_splits_the_graph(name):
    result = compare("engine", model_path(name), tokens=60)
    assert (result["skipped_copies"] > 0) == (not result["accelerators"])


def test_the_engines_threads_run_our_kernels():
    assert 0 < compare("engine", model_path("qwen35moe"), threads=2, tokens=60)["relative"] < 0.005


def test_the_second_compute_thread_keeps_off_one_core_if_there_is_another():
    cores = os.sched_getaffinity(0)
    with Server("llama", "-t", "2") as server:
        server.post("/completion", prompt="a", n_predict=4, ignore_eos=True)
        threads = map(int, os.listdir(f"/proc/{server.process.pid}/task"))
        barred = [len(cores - os.sched_getaffinity(thread)) for thread in threads]
    assert sum(barred) == (len(cores) > 1)


@pytest.mark.parametrize("name", TINY_MODELS)
def test_batch_splits_change_no_bit(name):
    assert compare("splits", model_path(name))["relative"] == 0


@pytest.mark.parametrize("name", ["smollm2-dense", "smollm2-hybrid"])
def test_batch_splits_change_no_bit_on_q8_0(name):
    assert compare("splits", model_path(name), tokens=140)["relative"] == 0


def test_a_q4_k_m_model(tmp_path):
    model = tmp_path / "shaped.gguf"
    subprocess.run([sys.executable, ROOT / "tools" / "shaped_model.py", "--small", model], check=True)
    # Both sides round every product's inputs to 8 bits, each in its own way.
    assert compare("engine", model, tokens=10)["relative"] < 0.06
    assert compare("splits", model, tokens=140)["relative"] == 0
