"""Loading a model, laying out its context, and stopping."""

import re
import shutil
import signal
import sys
from pathlib import Path

import pytest
from command import failure, write_model, write_split_model
from harness import Server, model_path, wait_until

from bench.servers import engine


def engine_value(server, name):
    """What the engine logged last under this name. It needs -v."""
    return re.findall(rf"engine: llama_context: {name} += (\S+)", server.log())[-1]


def generates(server):
    return server.post("/completion", prompt="a few words", n_predict=2, ignore_eos=True)["tokens_predicted"] == 2


def test_start_up_says_what_runs_in_a_few_lines():
    with Server("lfm2swa", "-c", 1000, "--cache-ram", 1536) as server:
        wait_until(lambda: "ready at" in server.log())
        log = server.log()
    assert len(log.splitlines()) <= 7
    assert re.search(r"model: .*lfm2swa.gguf \(lfm2, 1\.6 MiB\)", log)
    assert re.search(r"memory: hybrid.*KiB a checkpoint", log)
    assert "context: 1024 tokens shared by 4 slots (trained for 262144); cache budget: 1.5 GiB" in log
    assert "on CPU, 1 thread; kernels: " in log
    assert f"ready at {server.url} " in log


def test_our_own_flags_reach_the_engine():
    with Server("qwen35", "-c", 256, "--no-kernels", "--cache-whole-states", "-cram", -1) as server:
        assert re.search(r"(?s)a whole state.*budget: no limit.*kernels: the engine's", server.log())


@pytest.mark.parametrize(
    ("flags", "unified", "sequences", "context"),
    [
        ("-c 2048", "true", 5, 2048),
        ("-c 2048 -np 1", "true", 2, 2048),
        ("-c 2048 -np 1 -no-kvu", "false", 1, 2048),
        ("-c 2048 -np 2", "false", 2, 1024),
        ("-c 2048 -np 2 -kvu", "true", 3, 2048),
        ("-c 2048 -no-kvu", "false", 4, 512),
        ("--kv-unified-per-slot 512", "true", 5, 2048),
        ("-c 1 -b 1 -ub 1", "true", 5, 256),
        ("-c 1 -np 255 -kvu -ub 8", "true", 256, 256),
    ],
)
def test_the_layout_of_slots(flags, unified, sequences, context):
    with Server("lfm2swa", "-v", "-dev", "none", *flags.split()) as server:
        found = [engine_value(server, name) for name in ("kv_unified", "n_seq_max", "n_ctx_seq", "flash_attn")]
        assert found == [unified, str(sequences), str(context), "enabled"]
        assert generates(server)


def test_rope_flags_and_overrides_reach_the_engine():
    flags = "-v -c 256 --rope-scaling linear --rope-scale 4 --rope-freq-base 5000"
    with Server("llama", *flags.split(), "--override-kv", "llama.context_length=int:777") as server:
        assert (engine_value(server, "freq_base"), engine_value(server, "freq_scale")) == ("5000.0", "0.25")
        assert "trained for 777" in server.log()


def context_of(server):
    return server.http.get("/props").json()["default_generation_settings"]["n_ctx"]


def test_an_unset_context_fits_the_memory(tmp_path):
    endless = write_model(tmp_path / "endless.gguf", {"llama.context_length": 1 << 22})
    with Server(None, "-m", endless, "-t", 1, "-dev", "none") as server:
        assert 65536 <= context_of(server) <= 1 << 20
        assert re.search(r"cache budget: [\d.]+ [MG]iB", server.log())
    with Server("llama", "-dev", "none", "--fit-target", 1 << 30, "--fit-ctx", 512) as server:
        assert context_of(server) == 512
        assert "may not fit" in server.log()
    short = write_model(tmp_path / "short.gguf", {"llama.context_length": 8192})
    for flags in [], ["--fit", "off", "--fit-target", 1 << 30]:
        with Server(None, "-m", short, "-t", 1, *flags) as server:
            assert context_of(server) == 8192


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (lambda model: b"", "the file is empty"),
        (lambda model: b"<html>", "not a GGUF file"),
        (lambda model: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (lambda model: model[:1000], "header is cut short"),
        (lambda model: model[:-100], "the file is cut short: it has "),
    ],
)
def test_a_damaged_file_is_named(tmp_path, contents, message):
    path = tmp_path / "bad.gguf"
    path.write_bytes(contents(model_path("llama").read_bytes()))
    line = failure("-m", path)
    assert f"model {path}: " in line
    assert message in line


@pytest.mark.parametrize(
    ("metadata", "flags", "message"),
    [
        ({"general.architecture": "nonesuch"}, [], "unknown model architecture: 'nonesuch'"),
        ({"general.architecture": "clip"}, [], "projector"),
        ({"general.type": "adapter"}, [], "adapter"),
        ({"llama.pooling_type": 3}, [], "embedding"),
        ({"llama.block_count": 3}, [], "blk.2."),
        ({"llama.attention.key_length": 48}, ["-ctk", "q8_0", "-fa", "off"], "multiple of 32, and this model's is 48"),
    ],
)
def test_a_model_that_cannot_be_served_is_explained(tmp_path, metadata, flags, message):
    assert message in failure("-m", write_model(tmp_path / "odd.gguf", metadata), *flags)


def test_a_missing_file_and_a_folder(tmp_path):
    assert "No such file" in failure("-m", tmp_path / "absent.gguf")
    assert "a folder" in failure("-m", tmp_path)


def test_a_split_model_needs_its_first_part_named_and_all_present(tmp_path):
    first, second = write_split_model(tmp_path)
    assert "name the one that ends in -00001-of-00002.gguf" in failure("-m", second)
    second.unlink()
    assert f"{second}: No such file" in failure("-m", first)


def test_another_libllama_is_refused(tmp_path):
    original = Path(engine()["library"]).resolve()
    other = tmp_path / original.name
    other.write_bytes(original.read_bytes() + b"\0")
    preload = "DYLD_INSERT_LIBRARIES" if sys.platform == "darwin" else "LD_PRELOAD"
    line = failure("-m", model_path("llama"), env={preload: str(other), "ASAN_OPTIONS": "verify_asan_link_order=0"})
    assert f"{other} is not the libllama" in line
    assert "rebuild" in line


def test_no_backend_is_loaded_from_elsewhere(tmp_path, monkeypatch):
    stray = tmp_path / "libggml-cuda.so"
    shutil.copy(next(Path(engine()["backends"]).glob("libggml-cpu*")), stray)
    monkeypatch.chdir(tmp_path)
    with Server("mamba2", "-v", env={"GGML_BACKEND_PATH": str(stray)}) as server:
        assert "libggml-cuda" not in server.log()


def test_a_port_in_use_is_named():
    with Server("mamba2") as server:
        assert str(server.port) in failure("-m", model_path("mamba2"), "--port", server.port)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("moment", ["listening", "ready at"])
def test_a_signal_stops_it_cleanly(number, moment):
    server = Server("qwen35")
    wait_until(lambda: moment in server.log())
    server.process.send_signal(number)
    assert server.process.wait(30) == 0
    assert "error" not in server.log()
    server.__exit__()


def test_an_empty_variable_does_not_swallow_the_key():
    said = failure("-m", model_path("llama"), "--alias", "--api-key=SECRET")
    assert "--alias needs a value" in said and "SECRET" not in said


def test_overridden_metadata_counts_everywhere():
    def seen(prefix):
        overrides = f"tokenizer.ggml.add_space_prefix=bool:{prefix},general.sampling.temp=float:0.25"
        with Server("llama", "--override-kv", overrides, "--override-kv", "llama.context_length=int:512") as server:
            settings = server.http.get("/props").json()["default_generation_settings"]
            assert (settings["params"]["temperature"], settings["n_ctx"]) == (0.25, 512)
            return server.post("/tokenize", content="A")["tokens"]

    assert len(seen("true")) > len(seen("false")) == 1


@pytest.mark.parametrize(
    ("override", "complaint"),
    [
        ("expert_used_count=int:200", "must be from 1 to"),
        ("expert_used_count=int:0", "must be from 1 to"),
        ("block_count=int:1000", "must be from 1 to 512"),
        ("expert_used_count=str:2", "has the type u32"),
    ],
)
def test_an_override_that_the_engine_would_abort_on_or_ignore_is_refused(override, complaint):
    assert complaint in failure("-m", model_path("qwen35moe"), "--override-kv", f"qwen35moe.{override}")
