"""-hf against a local mock of the Hub."""

import os
from pathlib import Path

import huggingface_hub
import pytest
from command import failure, run, write_split_model
from harness import Server, model_path, wait_until
from mock_hub import REPO, MockHub

from tools import tiny_projectors

NAME = "model-Q4_K_M.gguf"


@pytest.fixture
def hub(tmp_path):
    files = {"README.md": b"#", "imatrix-Q4_K_M.gguf": b"?", "model-Q8_0.gguf": model_path("llama").read_bytes()}
    hub = MockHub(files | {NAME: model_path("mamba2").read_bytes()})
    hub.cache = tmp_path / "home" / "hub"
    hub.folder = hub.cache / "models--owner--model-GGUF"
    names = "MODEL_ENDPOINT LLAMA_CACHE HF_HUB_CACHE HUGGINGFACE_HUB_CACHE HF_TOKEN HF_TOKEN_PATH HF_HUB_OFFLINE"
    unset = dict.fromkeys([*names.split(), "HF_HUB_DISABLE_IMPLICIT_TOKEN"], "")
    hub.env = unset | {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path / "home"), "no_proxy": "127.0.0.1"}
    yield hub
    hub.close()


def start(hub, *flags, quant=""):
    return Server(None, "-hf", REPO + quant, "-t", 1, "-c", 256, *flags, env=hub.env)


def served(hub, *flags, quant=""):
    """The file that the server loads, and its log."""
    with start(hub, *flags, quant=quant) as server:
        return Path(server.http.get("/props").json()["model_path"]), server.log()


def ranges(hub):
    return [headers["Range"] for headers in hub.store_requests]


def test_a_download_is_made_once_and_huggingface_hub_reads_it(hub):
    with start(hub) as server:
        assert server.http.get("/v1/models").json()["data"][0]["id"] == REPO
        assert f"downloading {NAME} (1.1 MiB)" in server.log()
    path = huggingface_hub.hf_hub_download(REPO, NAME, cache_dir=hub.cache, local_files_only=True)
    assert Path(path).read_bytes() == hub.files[NAME]
    assert os.readlink(path) == f"../../blobs/{hub.oid(NAME)}"
    scan = huggingface_hub.scan_cache_dir(hub.cache)
    assert not scan.warnings
    assert [(repo.repo_id, repo.refs["main"].commit_hash) for repo in scan.repos] == [(REPO, hub.commit)]

    hub.commit = "b" * 40
    assert served(hub)[0] == hub.folder / "snapshots" / hub.commit / NAME
    assert len(hub.store_requests) == 1
    assert run("--cache-list", env=hub.env).stdout == f"-hf {REPO} -hff {NAME}\n"


def test_a_split_model_in_a_folder_comes_whole(hub, tmp_path):
    hub.files |= {f"F32 #1/{part.name}": part.read_bytes() for part in write_split_model(tmp_path)}
    first = "F32 #1/split-00001-of-00002.gguf"
    assert served(hub, "-hff", first)[0] == hub.folder / "snapshots" / hub.commit / first
    assert next(iter(huggingface_hub.scan_cache_dir(hub.cache).repos)).nb_files == 2
    assert served(hub, "--offline", quant=":split")[0].name == Path(first).name


def test_the_token_stays_with_the_hub(hub):
    hub.token = "hf_SECRET"
    assert "needs --hf-token or HF_TOKEN" in failure("-hf", REPO, env=hub.env)
    assert "SECRET" not in failure("-hf", REPO, "-hft", "hf_SECRET\nX: y", env=hub.env)
    hub.env["HF_TOKEN"] = hub.token + "\n"
    assert "SECRET" not in served(hub, "-v")[1]
    assert [headers["Authorization"] for headers in hub.store_requests] == [None]


def test_the_saved_token_goes_to_the_hub_alone_and_yields_to_a_given_one(hub, tmp_path):
    def sent(**env):
        failure("-hf", "owner/absent", env=hub.env | env)
        return hub.api_requests[-1]["Authorization"]

    (tmp_path / "home").mkdir()
    (tmp_path / "home" / "token").write_text("hf_SAVED\n")
    (tmp_path / "named").write_bytes(b"\xef\xbb\xbfhf_NAMED\r\n")
    (tmp_path / "spoilt").write_text("hf_A\nX: y")
    assert sent() == "Bearer hf_SAVED"
    assert sent(HF_TOKEN_PATH=str(tmp_path / "named")) == "Bearer hf_NAMED"
    assert sent(HF_TOKEN="hf_GIVEN") == "Bearer hf_GIVEN"
    assert sent(HF_TOKEN_PATH=str(tmp_path / "spoilt")) is None
    assert sent(HF_HUB_DISABLE_IMPLICIT_TOKEN="1") is None
    assert sent(MODEL_ENDPOINT=hub.url) is None
    hub.token = "hf_SAVED"
    assert "SAVED" not in served(hub, "-v")[1]
    assert [headers["Authorization"] for headers in hub.store_requests] == [None]


@pytest.mark.parametrize(("value", "asks"), [("1", False), ("True", False), ("0", True)])
def test_the_hub_is_not_asked_under_its_own_variable_for_that(hub, value, asks):
    message = failure("-hf", "owner/absent", env=hub.env | {"HF_HUB_OFFLINE": value})
    assert bool(hub.api_requests) == asks
    assert ("HF_HUB_OFFLINE" in message) != asks


def test_a_broken_transfer_resumes_for_as_long_as_it_advances(hub):
    hub.faults = ["cut"] * 4
    assert served(hub)[0].read_bytes() == hub.files[NAME]
    assert ranges(hub)[:2] == [None, f"bytes={len(hub.files[NAME]) // 2}-"]


@pytest.mark.parametrize("faults", [["cut", "no ranges"], ["cut", "corrupt"]])
def test_a_bad_resume_starts_over(hub, faults):
    hub.faults = list(faults)
    assert served(hub)[0].read_bytes() == hub.files[NAME]
    assert len(hub.store_requests) == 2 + ("corrupt" in faults)


@pytest.mark.parametrize(("fault", "message"), [("corrupt", "SHA-256"), ("too long", "more than")])
def test_wrong_bytes_never_become_a_blob(hub, fault, message):
    hub.faults = [fault] * 3
    assert message in failure("-hf", REPO, env=hub.env)
    assert not (hub.folder / "blobs" / hub.oid(NAME)).exists()
    assert "start once without --offline" in failure("-hf", REPO, "--offline", env=hub.env)


def test_a_stopped_download_shows_progress_exits_cleanly_and_resumes(hub):
    hub.faults = ["stall"]
    server = start(hub)
    wait_until(lambda: "50%: " in server.log())
    assert server.http.get("/health").status_code == 503
    server.process.terminate()
    assert server.process.wait(10) == 0
    server.__exit__()
    served(hub)
    assert ranges(hub) == [None, f"bytes={len(hub.files[NAME]) // 2}-"]


def test_two_processes_share_one_download(hub):
    hub.faults = ["stall"]
    first = start(hub)
    wait_until(lambda: hub.store_requests)
    second, third = start(hub), start(hub)
    wait_until(lambda: all("waiting for another process" in server.log() for server in (second, third)))
    third.__exit__()
    hub.go_on.set()
    with first, second:
        assert len(hub.store_requests) == 1


def test_the_cache_serves_when_the_hub_does_not(hub):
    older = served(hub, quant=":q8_0")[0]
    hub.commit = "b" * 40
    newer = served(hub)[0]
    asked = len(hub.api_requests)
    assert served(hub, "--offline", quant=":Q8_0")[0] == older
    assert len(hub.api_requests) == asked
    hub.status = 503
    assert served(hub)[0] == newer
    hub.close()
    path, log = served(hub)
    assert path == newer
    assert "using the downloaded copy" in log
    assert "connect" in failure("-hf", REPO + ":F16", env=hub.env)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("model", "not OWNER/REPO"),
        ("../model", "not OWNER/REPO"),
        ("owner/absent", "does not exist"),
        (REPO + ":Q2_K", f"it has no Q2_K, only model-Q8_0.gguf, {NAME}"),
    ],
)
def test_a_wrong_name_is_explained(hub, name, message):
    assert message in failure("-hf", name, env=hub.env)
    assert not hub.cache.exists()


def test_names_from_the_hub_cannot_leave_the_cache(hub):
    hub.files = {"../../../escaped.gguf": b"GGUF"}
    assert "would leave the cache" in failure("-hf", REPO, env=hub.env)
    hub.files = {NAME: b"GGUF"}
    hub.oid = lambda _: "../" + "a" * 61
    assert "no valid size and hash" in failure("-hf", REPO, env=hub.env)
    hub.oid = lambda _: "*" * 64
    assert "gated" in failure("-hf", REPO, env=hub.env)
    hub.commit = "../" + "a" * 37
    assert "no valid commit" in failure("-hf", REPO, env=hub.env)
    assert not hub.cache.exists()


def test_the_projector_comes_too(hub, tmp_path):
    def sees(*flags):
        with start(hub, *flags) as server:
            return server.http.get("/props").json()["modalities"]["vision"], server.log()

    hub.files |= {"mmproj-F32.gguf": b"?"}
    assert not sees("--no-mmproj")[0]
    assert len(hub.store_requests) == 1
    vision, log = sees()
    assert not vision
    assert "images are not read" in log

    hub.files |= {"mmproj-F16.gguf": tiny_projectors.write("gemma3", tmp_path).read_bytes()}
    assert sees()[0]
    assert sees("--offline")[0]
