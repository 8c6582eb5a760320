"""`reprise verify` and `reprise bench`."""

import os
import re
import signal
import subprocess

import pytest
from harness import BUILD, TINY_MODELS, model_path, wait_until

CHECKS = ["append", "edit", "repeat", "fork", "from RAM", "from disk"]


@pytest.fixture
def start(tmp_path):
    """Starts a command with its temporary folder and every place for a cache in `tmp_path`, which must end up empty."""

    def start(command, model, *flags, program="reprise", **variables):
        places = dict.fromkeys(["TMPDIR", "HOME", "XDG_CACHE_HOME", "REPRISE_CACHE_DIR"], str(tmp_path))
        words = [BUILD / program, command, "-m", model_path(model), "-t", 1, "-c", 1024, *flags]
        return subprocess.Popen(
            [str(word) for word in words],
            env=os.environ | places | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    yield start
    assert not list(tmp_path.iterdir())


def finish(process, status):
    output = process.communicate(timeout=120)[0]
    assert process.returncode == status, output
    return output


def verdicts(output):
    return re.findall(r"^  (.+?) +reused .* moved by \S+ +(.+)$", output, re.MULTILINE)


@pytest.mark.exactness
@pytest.mark.parametrize(
    ("model", "flags"),
    [
        *[(model, "") for model in TINY_MODELS],
        ("llama", "--no-kernels -np 1"),
        ("lfm2swa", "-np 2 -ctk q8_0 -ctv q8_0"),
        ("qwen35", "--cache-whole-states --cache-ram 0"),
        ("gemma3", "-c 256 -np 70 -kvu"),
    ],
)
def test_verify_passes_on_every_kind_of_memory(start, model, flags):
    output = finish(start("verify", model, *flags.split()), 0)
    assert verdicts(output) == [(check, "ok") for check in CHECKS] * 2
    assert ("That is past the sliding window" in output) == (model in ("gemma3", "lfm2swa"))


@pytest.mark.parametrize("model", ["smollm2-dense", "smollm2-hybrid", "smollm2-window"])
def test_verify_passes_on_quantized_weights_and_says_what_it_left_out(start, model):
    output = finish(start("verify", model, "-c", 256), 0)
    assert verdicts(output)[:6] == [(check, "ok") for check in CHECKS]
    assert ("Not covered: prompts past the sliding window" in output) == (model == "smollm2-window")


@pytest.mark.exactness
@pytest.mark.parametrize(
    ("program", "fault", "model", "check"),
    [
        ("wrong_restore", "rows", "llama", "from RAM"),
        ("wrong_restore", "rows", "qwen35", "from RAM"),
        ("wrong_restore", "window", "gemma3", "from RAM"),
        ("wrong_restore", "window", "lfm2swa", "edit"),
        ("wrong_restore", "state", "mamba2", "repeat"),
        ("wrong_restore", "state", "qwen35moe", "repeat"),
        ("rule_off_by_one", "", "qwen35", "edit"),
    ],
)
def test_verify_fails_when_a_restore_is_sabotaged(start, program, fault, model, check):
    output = finish(start("verify", model, program=f"reprise-{program}", FAULT=fault), 1)
    assert (check, "WRONG") in verdicts(output)
    assert "restores failed" in output
    assert "Restores are right" not in output


def test_verify_tells_wrong_rows_from_the_rounding_of_a_trained_model(start):
    output = finish(start("verify", "smollm2-dense", program="reprise-wrong_restore", FAULT="rows"), 1)
    assert ("from RAM", "WRONG") in verdicts(output)


@pytest.mark.parametrize(("fault", "verdict"), [("rows", "WRONG"), ("lost", "NOT RESTORED")])
def test_verify_blames_only_the_disk_for_a_bad_load(start, fault, verdict):
    output = finish(start("verify", "qwen35", program="reprise-wrong_load", FAULT=fault), 1)
    assert verdicts(output) == [(check, verdict if check == "from disk" else "ok") for check in CHECKS]


def test_a_signal_is_a_failure_and_leaves_nothing_behind(start, tmp_path):
    process = start("verify", "smollm2-dense")
    wait_until(lambda: list(tmp_path.glob("*/*")))
    process.send_signal(signal.SIGINT)
    assert "error: stopped by a signal" in finish(process, 1)


def test_bad_input_is_named(start, tmp_path):
    assert "No such file" in finish(start("verify", "absent"), 1)
    assert "set TMPDIR" in finish(start("bench", "llama", TMPDIR=str(tmp_path / "absent")), 1)
    assert finish(start("bench", "absent", "--help"), 0).startswith("Usage: reprise bench")


@pytest.mark.parametrize("model", ["llama", "mamba2", "lfm2swa"])
def test_bench_reads_only_what_is_new(start, model):
    rows = re.findall(r"^(\S.*?) +(\d+) +(\d+) +[\d.]+ +[\d.]+x$", finish(start("bench", model), 0), re.MULTILINE)
    (_, tokens, read), *warm = rows
    assert read == tokens
    assert [(name, int(read)) for name, _, read in warm] == [
        ("a new message", 32),
        ("the same again", 0),
        ("that message edited", 32),
        ("a new message, from RAM", 32),
        ("a new message, from disk", 32),
    ]
