"""The command line and the environment, against the real llama-server's list of flags."""

import os
import re
import subprocess

import pytest
from command import failure, run, write_model
from harness import BUILD, ROOT, Server, model_path

from bench.servers import llama_server

MODEL = ("-m", model_path("mamba2"))
MARKER = "<!-- The rest is generated: UPDATE_DOCS=1 ./test rewrites it from the table in src/cli. -->\n"


@pytest.fixture(scope="module")
def their_flags():
    """The names, number of arguments and variable of each flag in llama-server's --help."""
    server = llama_server([])
    text = subprocess.check_output([*server.program, "--help"], text=True, cwd=server.folder)
    flags = []
    for entry in re.split(r"\n(?=-)", text):
        if found := re.match(r"(--?\w[-\w.]*(?:, +-[-\w.]+)*)( \S+)?( END)?", entry):
            variable = re.search(r"\(env: (\w+)", entry)
            flags.append((re.split(", +", found[1]), bool(found[2]) + bool(found[3]), variable and variable[1]))
    assert len(flags) > 200
    return flags


@pytest.fixture(scope="module")
def classes():
    """Each name's class, a valid value, and its line in our --help."""
    found = {}
    for section in run("--help").stdout.split("\n\n")[2:]:
        heading, *lines = section.splitlines()
        kind = heading.split()[0] if heading.startswith(("Ignored", "Refused")) else "Honoured"
        for line in lines:
            if kind != "Honoured" or line.startswith("  -"):
                choice = re.search(r"(\w+)\|", line)
                for name in re.findall(r"(?<= )-[-\w.]+", line):
                    assert name not in found
                    found[name] = (kind, choice[1] if choice else "1", line)
    return found


def test_every_flag_of_llama_server_is_known_with_its_arguments(their_flags, classes):
    words = [word for names, count, _ in their_flags for name in names for word in [name] + [classes[name][1]] * count]
    result = run(*words)
    assert result.returncode == 0, result.stderr


def test_each_ignored_flag_is_noticed_and_all_refusals_come_at_once(their_flags, classes):
    for kind, label in ("Ignored", "warning: ignoring"), ("Refused", "error: not supported"):
        chosen = [(names[0], count) for names, count, _ in their_flags if classes[names[0]][0] == kind]
        said = run("-m", "absent.gguf", *[word for name, count in chosen for word in [name] + ["1"] * count]).stderr
        reported = " ".join(line for line in said.splitlines() if label in line)
        assert {name for name, _ in chosen} <= set(re.findall(r"-[-\w.]+", reported))
    assert said.endswith("remove them to start\n")
    assert said.count("\n") == 1


def test_every_variable_of_llama_server_is_read(their_flags, classes):
    variables = {variable: classes[names[0]] for names, _, variable in their_flags if variable}
    for kind in "Ignored", "Refused":
        env = {variable: "1" for variable, about in variables.items() if about[0] == kind}
        assert set(env) <= set(re.findall(r"\w+", run("-m", "absent.gguf", env=env).stderr))
    for variable, (kind, _, line) in variables.items():
        assert kind != "Honoured" or line.endswith(f"({variable})")


def test_the_page_of_flags_is_current():
    page = ROOT / "docs" / "flags.md"
    tables = subprocess.run([BUILD / "flag_tables"], capture_output=True, text=True, check=True).stdout
    current = page.read_text().split(MARKER)[0] + MARKER + tables
    if os.environ.get("UPDATE_DOCS"):
        page.write_text(current)
    assert page.read_text() == current


def test_version_names_the_engine_whatever_the_environment_holds():
    result = run("--version", env={"LLAMA_ARG_CTX_SIZE": "many"})
    assert re.fullmatch(r"reprise \d+\.\d+\.\d+, engine llama\.cpp .+\n", result.stdout)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--ctx-siz", "4"], "unknown flag --ctx-siz"),
        (["-c"], "-c needs a value"),
        (["--api-key", "--metrics"], "--api-key needs a value"),
        (["-c 4096"], "-c and its value must be two arguments"),
        (["-c", "4k"], "-c: '4k' is not a whole number"),
        (["--port", "65536"], "--port: '65536' is not a whole number from 0 to 65535"),
        (["-np", "256"], "from -1 to 255"),
        (["--temp", "nan"], "--temp: 'nan' is not a number"),
        (["-fa", "maybe"], "-fa: 'maybe' is not on, off or auto"),
        (["-ctk", "q3"], "-ctk: 'q3' is not one of f32|"),
        (["-ctv", "q8_0", "-fa", "off"], "--cache-type-v q8_0 needs flash attention"),
        (["-ngl", "most"], "--gpu-layers: 'most'"),
        (["-dev", "CUDA9"], "--device: 'CUDA9' is not in --list-devices"),
        (["-ts", "1,x"], "--tensor-split: '1,x'"),
        (["-fitt", "-5"], "--fit-target: '-5'"),
        (["-ot", "exps"], "--override-tensor: 'exps' is not PATTERN="),
        (["-ot", "(=CPU"], "the engine cannot load it"),
        (["--override-kv", "a=int:b"], "--override-kv: 'a=int:b'"),
        (["--chat-template-kwargs", "{a:1}"], "--chat-template-kwargs is not valid JSON"),
        (["--chat-template-kwargs", "[]"], "--chat-template-kwargs must be a JSON object"),
        (["--chat-template", "{% if %}"], "chat template"),
        (["--chat-template-file", "absent"], "--chat-template-file: cannot read absent: No such file"),
        (["--tool-format", "nonesuch"], "--tool-format takes one of"),
        (["--grammar", "root ::= ("], "--grammar: "),
        (["-j", '{"type": "nonesuch"}'], "--json-schema: "),
        (["--samplers", "top_q"], "top_q"),
        (["--sampler-seq", "kz"], "--sampler-seq takes only"),
        (["-l", "5"], "--logit-bias: '5'"),
        (["-l", "99999+1"], "logit_bias"),
        (["--api-key", ""], "--api-key is empty"),
        (["--api-key-file", ""], "--api-key-file: cannot read"),
        (["--log-file", "absent/log"], "cannot write the log"),
        (["--spec-type", "ngram-mod,guess"], "--spec-type: 'guess' is not"),
        (["--spec-type", "draft-simple"], "needs a draft model"),
        (["--multi-token-prediction"], "it has no head for multi-token prediction"),
        (["-md", "absent.gguf"], "drafts from absent.gguf: No such file"),
        (["--mirostat", "2"], "not supported: --mirostat ("),
    ],
)
def test_a_bad_flag_is_named(flags, message):
    assert message in failure(*MODEL, *flags)


def test_a_bad_variable_is_named_and_so_is_a_missing_model():
    assert "LLAMA_ARG_CTX_SIZE: 'many'" in failure(*MODEL, env={"LLAMA_ARG_CTX_SIZE": "many"})
    assert "LLAMA_ARG_ENDPOINT_METRICS: 'o'" in failure(*MODEL, env={"LLAMA_ARG_ENDPOINT_METRICS": "o"})
    assert "no model is named" in failure()


@pytest.mark.parametrize("flags", [["--api-key", "a", "SECRET"], ["--apikey=SECRET"], ["--api-key SECRET"]])
def test_a_mistyped_key_is_not_repeated(flags):
    assert "SECRET" not in failure(*MODEL, *flags)


def test_a_posted_command_line_starts():
    line = (
        "-ngl 99 -fa --jinja --no-mmap --mlock -c 8192 --cache_reuse 256 -ctk Q8_0 -ctv q8_0 -ncmoe 999 -sm none -mg 0"
        " -ts 3/1 -ot exps=CPU -ot shexp=CPU --flash-attn true --fit on --fit-target 256,512 --prio 2 --keep -1 -n -1"
        " --no-context-shift --mirostat 0 --adaptive-target -1.0 --no-agent --no-mmproj --no-webui --cache-prompt"
        " --kv-offload --op-offload --warmup --spec-type ngram-mod --slot-save-path . --seed=-1 --reasoning off"
    )
    with Server("qwen35moe", *line.split(), env={"LLAMA_ARG_EMBEDDINGS": "false"}) as server:
        assert server.post("/completion", prompt="a", n_predict=2, ignore_eos=True)["tokens_predicted"] == 2
        assert "ignoring --cache_reuse (" in server.log()


def sampling_of(server):
    return server.http.get("/props").json()["default_generation_settings"]["params"]


def test_flags_beat_variables_which_beat_the_models_metadata(tmp_path):
    values = {"temp": 0.25, "top_k": 7, "top_p": 0.5, "sequence": "min_p;temperature", "penalty_repeat": -3.0}
    model = write_model(tmp_path / "m.gguf", {f"general.sampling.{key}": value for key, value in values.items()})
    env = {
        "LLAMA_ARG_MODEL": str(model),
        "LLAMA_ARG_TOP_K": "8\r",
        "LLAMA_ARG_TOP_P": "0.125",
        "LLAMA_ARG_MIN_P": "",
        "LLAMA_ARG_ALIAS": "loser",
        "LLAMA_ARG_ENDPOINT_METRICS": "True",
        "LLAMA_ARG_NO_ENDPOINT_SLOTS": "1",
    }
    with Server(None, "-t", 1, "-c", 256, "--top_p", 0.75, "-a", "first, second", env=env) as server:
        sampling = sampling_of(server)
        assert [sampling[key] for key in ("temperature", "top_k", "top_p", "repeat_penalty")] == [0.25, 8, 0.75, 1]
        assert sampling["samplers"] == ["min_p", "temperature"]
        assert "ignoring the model's general.sampling.penalty_repeat" in server.log()
        assert server.http.get("/v1/models").json()["data"][0]["id"] == "first"
        assert (server.http.get("/metrics").status_code, server.http.get("/slots").status_code) == (200, 501)


def test_generation_flags_shape_replies():
    with Server("mamba2", "--grammar", r'root ::= "ab\ncd"', "-r", r"\nc", "--sampler-seq", "kt") as server:
        assert server.post("/completion", prompt="a")["content"] == "ab"
        assert sampling_of(server)["samplers"] == ["top_k", "temperature"]
    with Server("mamba2", "-l", "260+1000", "-n", 3) as server:
        assert server.post("/completion", prompt="a")["content"] == "aaa"


def test_files_work_as_windows_saves_them(tmp_path):
    keys, template, log = tmp_path / "keys", tmp_path / "template", tmp_path / "log"
    keys.write_bytes(b"\xef\xbb\xbfone\r\n\r\n# two\r\n  three \r\n")
    template.write_bytes(b"\xef\xbb\xbf{% for m in messages %}\r\n{{ mark }}{{ m.content }}\r\n{% endfor %}\r\n")
    flags = "--api-key-file", keys, "--api-key", "four,five", "--chat-template-file", template, "--log-file", log
    with Server("mamba2", *flags, "--chat-template-kwargs", '{"mark": ">"}', "-v") as server:
        for key, status in {"one": 200, "# two": 401, "three": 200, "five": 200}.items():
            assert server.http.get("/v1/models", headers={"X-Api-Key": key}).status_code == status
        server.http.headers["X-Api-Key"] = "one"
        assert server.post("/apply-template", messages=[{"role": "user", "content": "hi"}])["prompt"] == ">hi\n"
    assert "ready at" in log.read_text()
    assert not re.search(r"\b(three|five)\b", log.read_text())


@pytest.mark.parametrize(
    ("contents", "message"),
    [(b"", "holds no key"), (b"\xef\xbb\xbf\r\n# none\r\n", "holds no key"), ("key".encode("utf-16"), "not UTF-8")],
)
def test_a_key_file_without_keys_never_opens_the_server(tmp_path, contents, message):
    (tmp_path / "keys").write_bytes(contents)
    assert message in failure(*MODEL, "--api-key-file", tmp_path / "keys")


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--reasoning on --reasoning-effort high", "True high True"),
        ("-rea off --reasoning-effort default --no-reasoning-preserve", "False  False"),
    ],
)
def test_reasoning_flags_reach_the_template(flags, expected):
    template = "{{ enable_thinking }} {{ reasoning_effort }} {{ preserve_thinking is true }}|{{ messages[0].content }}"
    with Server("mamba2", "--chat-template", template, *flags.split()) as server:
        assert (
            server.post("/apply-template", messages=[{"role": "user", "content": "hi"}])["prompt"] == f"{expected}|hi"
        )
