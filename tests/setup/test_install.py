"""`cmake --install` of the build under test. scripts/test-install does the packages and a deleted checkout."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import BUILD, Server, model_path

from bench.servers import engine


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installation over an older one, which has then been moved."""
    folder = tmp_path_factory.mktemp("installed")
    (folder / "first/lib/reprise").mkdir(parents=True)
    (folder / "first/lib/reprise/libggml-cuda.so").touch()
    subprocess.run(["cmake", "--install", BUILD, "--prefix", folder / "first"], check=True, capture_output=True)
    yield (folder / "first").rename(folder / "moved here")
    shutil.rmtree(folder)


def output(*command):
    return subprocess.check_output(command, text=True, stderr=subprocess.STDOUT)


def mapped_files(pid):
    if sys.platform == "darwin":
        return set(re.findall(r"^n(/.*)", output("lsof", "-Fn", "-p", str(pid)), re.MULTILINE))
    return set(re.findall(r" (/.*)", Path(f"/proc/{pid}/maps").read_text()))


def test_it_serves_a_chat_through_a_link_on_nothing_but_its_own_engine(prefix, tmp_path, monkeypatch):
    (tmp_path / "link").symlink_to(prefix / "bin/reprise")
    stray = tmp_path / "libggml-cuda.so"
    shutil.copy(next((prefix / "lib/reprise").glob("libggml-cpu*")), stray)
    (tmp_path / "libcurl.so.4").touch()
    monkeypatch.chdir(tmp_path)
    flags = "-v", "--no-kernels", "--fit-target", 1  # the last two reach the engine's BLAS and its common library
    # LeakSanitizer knows the dynamic loader's own memory by the loader's name, and the installed one has another.
    env = {"GGML_BACKEND_PATH": str(stray), "LSAN_OPTIONS": "detect_leaks=0"}
    with Server("qwen35", *flags, program=tmp_path / "link", env=env) as server:
        reply = server.post("/v1/chat/completions", messages=[{"role": "user", "content": "Hi. " * 40}], max_tokens=1)
        assert reply["usage"]["completion_tokens"] == 1
        assert "libggml-cuda" not in server.log()
        assert output("ps", "-o", "comm=", "-p", str(server.process.pid)).strip().endswith("reprise")
        files = [Path(name) for name in mapped_files(server.process.pid)]
    ours = [file for file in files if re.match("lib(llama|ggml|mtmd)", file.name)]
    assert {file.parent for file in ours} == {prefix / "lib/reprise"}
    assert {"libllama", "libllama-common", "libmtmd"} <= {file.name.split(".")[0] for file in ours}
    if engine()["loader"]:
        assert not [file for file in files if Path(engine()["library"]).resolve().parent in file.parents]


def test_the_build_loads_no_library_from_the_working_directory(tmp_path):
    for name in "libcurl.so.4", "libsqlite3.so.0", "libevent-2.1.so.7":
        (tmp_path / name).touch()
    assert subprocess.check_output([BUILD / "reprise", "--version"], cwd=tmp_path).startswith(b"reprise ")


def test_a_replaced_library_is_refused(prefix):
    library = next((prefix / "lib/reprise").glob("libllama.*"))
    original = library.read_bytes()
    library.write_bytes(original + b"\0")
    command = [prefix / "bin/reprise", "verify", "-m", model_path("llama")]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    library.write_bytes(original)
    assert result.returncode == 1
    assert f"{library} is not the libllama" in result.stderr


def test_the_man_page_has_every_command_and_flag_of_the_help(prefix):
    page = (prefix / "share/man/man1/reprise.1").read_text().replace("\\-", "-")
    help_text = output(prefix / "bin/reprise", "--help")
    entries = re.findall(r"^  (\S.*)", help_text, re.MULTILINE)
    assert len(entries) > 100
    assert re.findall(r"^\\fB(.*)", page, re.MULTILINE) == entries
    assert set(re.findall(r"--\w[-\w]+", help_text)) <= set(re.findall(r"--\w[-\w]+", page))


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("ve", "verify"),
        ("cache ", "list verify clear"),
        ("generate z", "zsh"),
        ("verify --cache-ra", "--cache-ram"),
        ("-fa o", "on off"),
        ("bench -m a.gguf -ctk q8", "q8_0"),
        ("-m ", ""),  # so bash offers files
    ],
)
def test_bash_completes(prefix, line, offered):
    words = ["reprise", *line.split(" ")]
    script = 'source "$0"; COMP_CWORD=$1; _reprise reprise "$2" "$3"; echo "${COMPREPLY[*]}"'
    completion = prefix / "share/bash-completion/completions/reprise"
    assert output("bash", "-c", script, completion, str(len(words) - 1), words[-1], words[-2]) == offered + "\n"
