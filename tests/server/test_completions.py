"""llama-server's surface: raw and chat completions, their fields and errors, and introspection."""

import json
import math
import struct

import pytest
from harness import Server
from wire import APIS, CHAT, MESSAGES, RESPONSES, asking, refusal, stream, user, whole

CONTEXT = 512
GREEDY = {"temperature": 0, "ignore_eos": True}
ABC = 'root ::= "ab, é, cd"'


@pytest.fixture(scope="module")
def server():
    with Server("llama", "-c", CONTEXT, "-np", "2", "-kvu", "--metrics", "-a", "first,second") as running:
        yield running


def test_a_native_stream_adds_up_to_the_whole_answer(server):
    body = {"prompt": "Once upon", "n_predict": 24, "n_probs": 2, "return_tokens": True, **GREEDY}
    answer = server.post("/completion", **body)
    events = stream(server, "/completion", **body)
    assert "".join(event["content"] for event in events) == answer["content"]
    assert [token for event in events for token in event["tokens"]] == answer["tokens"]
    assert [p["id"] for event in events for p in event.get("completion_probabilities", [])] == answer["tokens"]
    assert [event["stop"] for event in events] == [False] * (len(events) - 1) + [True]
    assert (answer["stop_type"], answer["tokens_predicted"], answer["model"]) == ("limit", 24, "first")
    assert events[-1]["timings"]["cache_n"] == answer["tokens_evaluated"] == answer["timings"]["prompt_n"]


def test_all_probabilities_come_at_full_precision(server):
    [step] = server.post("/completion", prompt="a", n_predict=1, n_probs=1024, **GREEDY)["completion_probabilities"]
    logprobs = [entry["logprob"] for entry in step["top_logprobs"]]
    assert sorted(entry["id"] for entry in step["top_logprobs"]) == list(range(320))
    assert logprobs == sorted(logprobs, reverse=True)
    assert sum(map(math.exp, logprobs)) == pytest.approx(1, abs=1e-5)
    # Six digits would leave hardly any value needing a seventh.
    assert sum(struct.pack("f", value) != struct.pack("f", float(f"{value:.6g}")) for value in logprobs) > 200


def test_numbers_are_written_shortly(server):
    text = server.http.post("/completion", json={"prompt": "a", "n_predict": 0, "temperature": 0.1}).text
    assert '"temperature":0.1,' in text
    assert '"top_p":0.95,' in text


def test_no_tokens_asked_for_still_reads_the_prompt(server):
    first, second = (server.post("/completion", prompt="read me only", n_predict=0) for _ in range(2))
    assert (first["content"], first["tokens_predicted"], first["stop_type"]) == ("", 0, "limit")
    assert second["timings"]["cache_n"] == first["tokens_evaluated"]
    assert server.post("/completion", prompt="read me only", n_predict=0, cache_prompt=False)["timings"]["cache_n"] == 0


def test_every_form_of_prompt(server):
    def size(prompt):
        return server.post("/completion", prompt=prompt, n_predict=0)["tokens_evaluated"]

    ids = server.post("/tokenize", content="hello", add_special=True)["tokens"]
    assert size("hello") == size(ids) == size([ids]) == size(["hello", 5]) - 1 == len(ids)
    assert size("</s>") == 2
    answer = whole(server, "/v1/completions", prompt=["hello", ids], max_tokens=3, n=2, **GREEDY)
    assert [choice["index"] for choice in answer["choices"]] == [0, 1, 2, 3]
    assert len({choice["text"] for choice in answer["choices"]}) == 1
    assert (answer["usage"]["prompt_tokens"], answer["usage"]["completion_tokens"]) == (2 * len(ids), 12)


def test_seeded_choices_differ_and_repeat(server):
    def texts():
        answer = whole(server, CHAT, **asking(CHAT, "hi"), n=2, seed=2**40 + 7, max_tokens=12, ignore_eos=True)
        return [choice["message"]["content"] for choice in answer["choices"]]

    first = texts()
    assert first[0] != first[1]
    assert texts() == first


def test_grammar_stop_and_bias(server):
    ended = server.post("/completion", prompt="a", grammar=ABC)
    assert (ended["content"], ended["stop_type"]) == ("ab, é, cd", "eos")
    stopped = server.post("/completion", prompt="a", grammar=ABC, stop=["zz", "é,"])
    assert (stopped["content"], stopped["stop_type"], stopped["stopping_word"]) == ("ab, ", "word", "é,")
    for bias in ({"100": 100}, [[100, 100], ["b", False]]):
        assert server.post("/completion", prompt="a", n_predict=2, logit_bias=bias)["content"] == "aa"
    greedy = server.post("/completion", prompt="a", n_predict=8, **GREEDY)["content"]
    for samplers in ("k", ["top_k"]):
        body = {"prompt": "a", "n_predict": 8, "top_k": 1, "samplers": samplers, "ignore_eos": True}
        assert server.post("/completion", **body)["content"] == greedy


def test_the_order_of_a_chat_stream(server):
    options = {"stream_options": {"include_usage": True}, "logprobs": True, "top_logprobs": 2, "return_progress": True}
    *chunks, usage, done = stream(server, CHAT, **asking(CHAT, "in order"), grammar=ABC, **options)
    choices = [chunk["choices"][0] for chunk in chunks]
    assert choices[0]["delta"] == {"role": "assistant", "content": None}
    assert "".join(choice["delta"].get("content") or "" for choice in choices) == "ab, é, cd"
    assert [choice["finish_reason"] for choice in choices] == [None] * (len(choices) - 1) + ["stop"]
    assert sum(len(c["logprobs"]["content"]) for c in choices if c["logprobs"]) == usage["usage"]["completion_tokens"]
    progress = [chunk["prompt_progress"] for chunk in chunks if "prompt_progress" in chunk]
    assert progress[0]["processed"] == progress[0]["cache"]
    assert progress[-1]["processed"] == progress[-1]["total"] == usage["usage"]["prompt_tokens"]
    assert usage["timings"]["cache_n"] + usage["timings"]["prompt_n"] == usage["usage"]["prompt_tokens"]
    assert (usage["choices"], done) == ([], "[DONE]")


def test_the_last_chunk_carries_the_timings(server):
    *chunks, last, done = stream(server, "/v1/completions", prompt="a", grammar=ABC)
    assert "".join(chunk["choices"][0]["text"] for chunk in chunks) == "ab, é, cd"
    assert (last["choices"][0]["finish_reason"], done) == ("stop", "[DONE]")
    assert last["timings"]["predicted_n"] > 0


def test_a_final_assistant_message_is_continued(server):
    messages = [user("hi"), {"role": "assistant", "content": "Well"}]
    assert server.post("/apply-template", messages=messages)["prompt"].endswith("assistant\nWell")
    answered = server.post("/apply-template", messages=messages, add_generation_prompt=True)["prompt"]
    assert answered.endswith("Well<|im_end|>\n<|im_start|>assistant\n")


def test_a_full_context_ends_the_reply(server):
    answer = server.post("/completion", prompt=[5] * (CONTEXT - 1), **GREEDY)
    assert (answer["truncated"], answer["stop_type"]) == (True, "limit")
    error = refusal(server, "/completion", prompt=[5] * CONTEXT)
    assert (error["code"], error["n_prompt_tokens"], error["n_ctx"]) == (400, CONTEXT, CONTEXT)


@pytest.mark.parametrize("size", [CONTEXT, 2_000_000])
@pytest.mark.parametrize("path", APIS)
def test_overflow_has_the_wording_that_makes_clients_compact(server, path, size):
    error = refusal(server, path, **asking(path, "x" * size), stream=True)
    if path == MESSAGES:
        assert error["message"].startswith("prompt is too long: ")
        assert error["message"].endswith(f" tokens > {CONTEXT - 1} maximum")
    else:
        assert (error["code"], error["type"]) == ("context_length_exceeded", "exceed_context_size_error")
        assert f"maximum context length is {CONTEXT} tokens" in error["message"]
        assert "exceeds the available context size" in error["message"]


def test_a_prompt_far_too_long_is_not_tokenized(server):
    assert "at least" in refusal(server, CHAT, **asking(CHAT, "many words " * 100_000))["message"]


@pytest.mark.parametrize(
    ("path", "fields", "named"),
    [
        (CHAT, {"messages": None}, "messages"),
        (CHAT, {"messages": []}, "messages"),
        (CHAT, {"messages": ["hi"]}, "messages[0]"),
        (CHAT, {"messages": [{"role": "robot", "content": ""}]}, "messages[0]: role"),
        (CHAT, {"messages": [user([{"type": "text", "text": 1}])]}, "messages[0]: content[0]: text"),
        (CHAT, {"temperature": "hot"}, "temperature"),
        (CHAT, {"top_p": 1e300}, "top_p"),
        (CHAT, {"max_tokens": -5}, "max_tokens"),
        (CHAT, {"max_tokens": 1.5}, "max_tokens"),
        (CHAT, {"n": 3}, "n must be at most the number of slots"),
        (CHAT, {"stop": [1]}, "stop"),
        (CHAT, {"stop": ["a"] * 257}, "stop"),
        (CHAT, {"top_logprobs": 2}, "logprobs"),
        (CHAT, {"logit_bias": {"320": 1}}, "logit_bias"),
        (CHAT, {"samplers": ["magic"]}, "samplers"),
        (CHAT, {"grammar": "root ::= ("}, "grammar"),
        (CHAT, {"grammar": ABC, "response_format": {"type": "json_object"}}, "grammar"),
        (CHAT, {"response_format": {"type": "yaml"}}, "response_format"),
        (CHAT, {"tool_choice": "some"}, "tool_choice"),
        (CHAT, {"tools": [{"type": "function", "function": {}}]}, "tools[0]: name"),
        (CHAT, {"mirostat": 2}, "mirostat"),
        (CHAT, {"lora": [{"id": 0, "scale": 1}]}, "lora"),
        (MESSAGES, {"thinking": {"type": "deep"}}, "thinking"),
        (MESSAGES, {"mcp_servers": [{}]}, "mcp_servers"),
        (RESPONSES, {"previous_response_id": "resp_1"}, "previous_response_id"),
        (RESPONSES, {"input": [{"type": "item_reference", "id": "x"}]}, "input[0]"),
        (RESPONSES, {"tool_choice": {"type": "web_search"}}, "tool_choice"),
        ("/completion", {"prompt": [320]}, "prompt"),
        ("/completion", {"prompt": [[]]}, "prompt"),
        ("/completion", {"prompt": {}}, "prompt"),
        ("/completion", {"prompt": "a", "n_probs": 1025}, "n_probs"),
        ("/v1/completions", {"prompt": "a", "echo": True}, "echo"),
        ("/detokenize", {"tokens": [-1]}, "tokens"),
        ("/tokenize", {"content": 1.5}, "content"),
    ],
)
def test_a_bad_request_names_its_field(server, path, fields, named):
    error = refusal(server, path, **asking(path, "hi") | fields)
    assert named in error["message"]
    assert error["type"] == "invalid_request_error"


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "not valid JSON"),
        (b'{"content": "\\ud800"}', "not valid JSON"),
        (b'{"content": "\xff"}', "not valid JSON"),
        (b"[]", "object"),
        (b"[" * 300, "nested"),
        (b'{"a": [' + b"0," * 2_000_000 + b"0]}", "values"),
    ],
    ids=range(6),
)
def test_a_bad_body_names_its_cause(server, body, cause):
    response = server.http.post("/tokenize", content=body)
    assert response.status_code == 400
    assert cause in response.json()["error"]["message"]


def test_harmless_oddities_are_accepted(server):
    body = {"prompt": "a\0b", "n_predict": 1.0, "mirostat": 0, "lora": [], "stop": None, "unknown": [2**64, -(2**70)]}
    response = server.http.post("/completion", content=b"\xef\xbb\xbf" + json.dumps(body).encode())
    assert response.json()["tokens_predicted"] == 1


def test_tokenize_and_back(server):
    pieces = server.post("/tokenize", content="é a", with_pieces=True)["tokens"]
    assert [entry["piece"] for entry in pieces] == [" ", [195], [169], " a"]
    assert server.post("/detokenize", tokens=[entry["id"] for entry in pieces])["content"].strip() == "é a"
    assert len(server.post("/tokenize", content="</s>")["tokens"]) == 1
    assert len(server.post("/tokenize", content="</s>", parse_special=False)["tokens"]) > 1


def test_introspection(server):
    [model] = server.http.get("/v1/models").json()["data"]
    assert (model["id"], model["aliases"], model["meta"]["n_vocab"]) == ("first", ["first", "second"], 320)
    props = server.http.get("/props").json()
    assert (props["total_slots"], props["default_generation_settings"]["n_ctx"]) == (2, CONTEXT)
    assert (props["eos_token"], props["default_generation_settings"]["params"]["top_k"]) == ("</s>", 40)

    def predicted():
        lines = server.http.get("/metrics").text.splitlines()
        return int(dict(line.split() for line in lines if line[0] != "#")["llamacpp:tokens_predicted_total"])

    before = predicted()
    slot = server.post("/completion", prompt="a", n_predict=5, top_k=7, ignore_eos=True)["id_slot"]
    assert predicted() == before + 5
    shown = server.http.get("/slots").json()[slot]
    assert (shown["params"]["top_k"], shown["next_token"][0]["n_decoded"]) == (7, 5)


def test_pages_that_are_off_name_their_flags():
    with Server("mamba2", "--no-slots") as server:
        for path in ("/slots", "/metrics"):
            error = server.http.get(path).json()["error"]
            assert (error["code"], error["type"]) == (501, "not_supported_error")
            assert path.replace("/", "--") in error["message"]
