"""A conversation outlives its server, and is found again by exactly those servers that would compute the same."""

import shutil
import signal
import time

import gguf
import pytest
from disk import (
    WRITING_SECONDS,
    cache_command,
    cached_if_right,
    doomed,
    has_checkpoint,
    prompt_of,
    records,
    serving,
)
from exactness import ROUNDING, complete, distance
from harness import TINY_MODELS, Server, model_path, wait_until

from tests.cli.command import write_split_model

pytestmark = pytest.mark.exactness

KINDS = [(model, []) for model in TINY_MODELS] + [("qwen35", ["--cache-whole-states"])]
PROMPT = prompt_of(1)


@pytest.mark.parametrize(("model", "flags"), KINDS)
def test_a_restart_reads_nothing_again(model, flags, tmp_path):
    with doomed(model, tmp_path, *flags) as server:
        first = complete(server, PROMPT, n_predict=4)
        wait_until(lambda: has_checkpoint(tmp_path), WRITING_SECONDS)
    longer = PROMPT + first.tokens + prompt_of(2, 50)
    with serving(model, tmp_path, *flags) as server:
        repeat = complete(server, PROMPT, n_predict=4)
        assert (repeat.cached, repeat.tokens) == (len(PROMPT), first.tokens)
        assert distance(repeat, first) == 0
        assert distance(repeat.last(), first.last()) < ROUNDING
        complete(server, longer)
        server.process.send_signal(signal.SIGTERM)
        server.process.wait(4)
    with serving(model, tmp_path, *flags) as server:
        assert cached_if_right(server, longer) == len(longer)
        assert cached_if_right(server, [*longer, 30, 31]) == len(longer)


def test_a_dense_model_resumes_inside_a_block(tmp_path):
    with serving("llama", tmp_path) as server:
        complete(server, PROMPT)
    with serving("llama", tmp_path) as server:
        assert cached_if_right(server, [*PROMPT[:333], 3, 4]) == 333


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    with serving("qwen35", folder) as server:
        complete(server, PROMPT)
    return folder


@pytest.mark.parametrize(
    ("flags", "hits"),
    [
        ("-np 2 -c 4096 -b 64 -tb 2 --no-kernels", True),
        ("-np 1 -c 1024 --cache-ram 0", True),
        ("-ctk q8_0", False),
        ("-fa off", False),
        ("--rope-freq-base 5000", False),
        ("--rope-scaling yarn --rope-scale 2", False),
        ("--override-kv qwen35.attention.layer_norm_rms_epsilon=float:0.1", False),
        ("--cache-whole-states", False),
    ],
)
def test_only_settings_that_change_the_state_miss(stored, flags, hits):
    with serving("qwen35", stored, *flags.split()) as server:
        assert cached_if_right(server, PROMPT) == hits * len(PROMPT)


def test_rotation_is_part_of_the_identity(tmp_path):
    for disabled, cached in (("0", 0), ("1", 0), ("0", len(PROMPT))):
        with serving("llama", tmp_path, "-ctk", "q8_0", env={"LLAMA_ATTN_ROT_DISABLE": disabled}) as server:
            assert complete(server, PROMPT).cached == cached


def change_a_weight(path):
    reader = gguf.GGUFReader(path, "r+")
    reader.tensors[-1].data.flat[0] += 1
    reader.data.flush()


def test_a_renamed_model_hits_and_a_changed_one_misses(stored, tmp_path):
    copy = shutil.copy(model_path("qwen35"), tmp_path / "other.gguf")
    with serving(None, stored, "-m", copy, "-t", 1) as server:
        assert cached_if_right(server, PROMPT) == len(PROMPT)
    change_a_weight(copy)
    with serving(None, stored, "-m", copy, "-t", 1) as server:
        assert cached_if_right(server, PROMPT) == 0


def test_every_part_of_a_split_model_counts(tmp_path):
    first, second = write_split_model(tmp_path)
    for change, cached in ((False, 0), (False, len(PROMPT)), (True, 0)):
        if change:
            change_a_weight(second)
        with serving(None, tmp_path / "cache", "-m", first, "-t", 1) as server:
            assert complete(server, PROMPT).cached == cached


def test_a_model_is_hashed_once(tmp_path):
    time.sleep(max(0, model_path("llama").stat().st_ctime + 4 - time.time()))  # a fresh file's digest is not kept
    for hashed in (True, False):
        with serving("llama", tmp_path, "-v") as server:
            assert ("hashing" in server.log()) == hashed


def test_tenants_stay_apart(tmp_path):
    with serving("lfm2", tmp_path, "--api-key", "ann,bob") as server:
        server.http.headers["X-Api-Key"] = "ann"
        complete(server, PROMPT)
    with serving("lfm2", tmp_path, "--api-key", "ann,bob") as server:
        for key, salt, cached in (("bob", "", 0), ("ann", "salt", 0), ("ann", "", len(PROMPT))):
            server.http.headers["X-Api-Key"] = key
            assert cached_if_right(server, PROMPT, **({"cache_salt": salt} if salt else {})) == cached


def test_two_servers_share_a_folder(tmp_path):
    with serving("lfm2swa", tmp_path) as one, serving("lfm2swa", tmp_path) as other:
        complete(one, PROMPT)
        wait_until(lambda: has_checkpoint(tmp_path))
        assert cached_if_right(other, PROMPT) == len(PROMPT)


def test_it_is_on_by_default_and_says_so(tmp_path):
    with Server("lfm2", env={"XDG_CACHE_HOME": str(tmp_path), "REPRISE_CACHE_DISK_SIZE": "64"}) as server:
        complete(server, PROMPT)
        assert f"prompts are stored in {tmp_path}/reprise, up to 64" in server.log()
    assert records(tmp_path / "reprise")
    assert all(path.stat().st_mode & 0o077 == 0 for path in tmp_path.rglob("*"))
    assert "lfm2.gguf" in cache_command("list", env={"XDG_CACHE_HOME": str(tmp_path)}).stdout


def test_what_is_off_writes_nothing(tmp_path):
    with serving("lfm2", tmp_path, "--cache-disk-size", 0) as server:
        complete(server, PROMPT)
    assert not list(tmp_path.iterdir())
    with serving("lfm2", tmp_path) as server:
        complete(server, PROMPT, cache_prompt=False)
    assert not records(tmp_path)
