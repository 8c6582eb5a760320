"""The set-up scripts' decisions: which engine, when to fetch a model, what to install. None uses the network."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import ROOT

from bench.servers import engine

LIBRARY = Path(engine()["library"])
SERVER = Path(engine()["server"])
GOOD_ENGINE = next(folder for folder in LIBRARY.parents if (folder / "include" / "llama.h").exists())
CHOOSE = 'exclusively choose_engine; echo "$engine_route"'


@pytest.fixture
def bash(tmp_path):
    def run(script, *words, **variables):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("REPRISE_", "LLAMA_"))}
        return subprocess.run(
            [
                shutil.which("bash"),
                "-c",
                f'source "$0/setup.sh"; source "$0/flags.sh"; {script}',
                ROOT / "scripts",
                *words,
            ],
            env={**inherited, "REPRISE_BUILD": "my build", **variables},
            cwd=tmp_path,
            capture_output=True,
            text=True,
            check=False,
        )

    return run


def make_old_engine(prefix):
    """Has every file of a llama.cpp, and none of the functions."""
    for folder in ("include", "lib"):
        (prefix / folder).mkdir(parents=True)
    for header in ("llama.h", "ggml.h"):
        (prefix / "include" / header).write_text("int llama_eval(void);\n")
    for name in ("llama", "ggml", "ggml-base"):
        library = prefix / "lib" / f"lib{name}{LIBRARY.suffix}"
        subprocess.run(["cc", "-shared", "-x", "c", "-o", library, "-"], input=b"int version;", check=True)


def test_a_named_engine_is_probed_once(bash, tmp_path):
    (tmp_path / "my engine").symlink_to(GOOD_ENGINE)
    first, second = (bash(CHOOSE, REPRISE_ENGINE="my engine/") for _ in range(2))
    assert first.stdout == second.stdout == f"named: {tmp_path}/my engine\n", first.stderr
    assert "engine: named" in first.stderr
    assert second.stderr == ""


def test_an_old_engine_is_passed_over_for_an_installed_one_at_every_start(bash, tmp_path):
    make_old_engine(tmp_path / "old")
    for _ in range(2):
        result = bash(CHOOSE, REPRISE_ENGINE="old", PATH=f"{SERVER.parent}{os.pathsep}{os.environ['PATH']}")
        assert f"passing over the engine in {tmp_path}/old: it is too old" in result.stderr
        assert result.stdout == f"installed in {SERVER.parent.parent.resolve()}\n"


def test_a_folder_without_an_engine_is_refused(bash):
    result = bash("try_engine /nowhere named")
    assert result.returncode == 1
    assert "found no shared libllama" in result.stderr


def test_without_apt_the_missing_packages_are_named(bash):
    result = bash("PATH=/nowhere; need_packages ca-certificates ninja-build libjansson-dev")
    assert result.returncode == 1
    assert result.stderr.endswith(": ninja-build libjansson-dev\n")


def test_without_apt_or_conda_the_installers_are_named(bash):
    result = bash("head() { read -r; }; PATH=/nowhere; try_debian_engine || try_conda_engine")
    assert result.returncode == 1
    assert "needs micromamba, mamba or conda" in result.stderr


@pytest.mark.parametrize(
    ("line", "variables", "lacks"),
    [
        ("", {}, True),
        ("--port 9000 -c 512 --model-draft d.gguf --mlock ''", {}, True),
        ("", {"LLAMA_ARG_MODEL": ""}, True),
        ("-m a.gguf", {}, False),
        ("-c 512 --model=a.gguf", {}, False),
        ("-hf owner/name", {}, False),
        ("--hf_repo owner/name", {}, False),
        ("verify", {}, True),
        ("cache list", {}, False),
        ("generate man", {}, False),
        ("--version", {}, False),
        ("--help", {}, False),
        ("", {"LLAMA_ARG_MODEL": "a.gguf"}, False),
        ("", {"LLAMA_ARG_HF_REPO": "owner/name"}, False),
    ],
)
def test_the_default_model_is_only_for_a_command_line_without_one(bash, line, variables, lacks):
    result = bash('lacks_model "$@" && echo lacks', *shlex.split(line), **variables)
    assert (result.stdout, result.stderr) == ("lacks\n" if lacks else "", "")


@pytest.mark.parametrize(
    ("line", "variables", "base"),
    [
        ("", {}, "http://127.0.0.1:9931"),
        ("--host 0.0.0.0", {"LLAMA_ARG_PORT": "81"}, "http://127.0.0.1:81"),
        ("--port 1 --port=82 --host ::1", {"LLAMA_ARG_PORT": "81"}, "http://[::1]:82"),
        ("--api-prefix /llm --ssl-cert-file c.pem", {}, "https://127.0.0.1:9931/llm"),
    ],
)
def test_the_curl_line_follows_the_flags(bash, line, variables, base):
    words = shlex.split(bash('curl_line "$@"', *line.split(), **variables).stdout)
    assert words[:2] == ["curl", f"{base}/v1/chat/completions"]


def test_the_curl_line_keeps_the_key_secret(bash):
    line = bash('curl_line "$@"', "--api-key", "hunter2").stdout
    assert "Bearer YOUR_KEY" in line
    assert "hunter2" not in line
