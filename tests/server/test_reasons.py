"""Each reason for a miss, provoked through HTTP."""

import os
import pty
import random
import socket
import subprocess
import uuid
from contextlib import suppress

import pytest
from harness import BUILD, Server, model_path
from wire import APIS, CHAT, HERMES, MESSAGES, RESPONSES, TAGGED, TOOLS, asking, stream, user

from bench.servers import free_port

LIMITS = {CHAT: {"max_tokens": 2}, MESSAGES: {"max_tokens": 2}, RESPONSES: {"max_output_tokens": 2}}


def prose(seed, letters=300):
    rng = random.Random(seed)
    return " ".join("".join(rng.choices("abcdefghijklmnop", k=5)) for _ in range(letters // 6))


def assistant(content, **fields):
    return {"role": "assistant", "content": content, **fields}


def system(content):
    return {"role": "system", "content": content}


def tool(name, description="Does a thing."):
    return {"type": "function", "function": {"name": name, "description": description}}


HISTORY = [user(prose(1)), assistant(prose(2)), user(prose(3)), assistant(prose(4)), user(prose(5))]


@pytest.fixture(scope="module", params=["qwen35", "llama"])
def server(request):
    with Server(request.param, "--chat-template-file", HERMES, "-c", 8192) as running:
        yield running


def asker(server, path=CHAT):
    """Asks as a tenant of its own, and gives the answer's `cache`."""
    salt = uuid.uuid4().hex

    def ask(*messages, **fields):
        return server.post(path, **asking(path, *messages) | LIMITS[path] | {"cache_salt": salt} | fields)["cache"]

    return ask


def place(cache):
    return cache["reason"], cache.get("field"), cache.get("message"), cache.get("offset")


@pytest.mark.parametrize("path", APIS)
def test_a_conversation_is_new_and_then_hits(server, path):
    ask = asker(server, path)
    first = ask(*HISTORY[:1])
    assert first["reason"] == "new" and first["cached_tokens"] == first["lost_tokens"] == 0 and "tier" not in first
    for count in (1, 3, 5):
        cache = ask(*HISTORY[:count])
        assert (cache["reason"], cache["tier"], cache["lost_tokens"]) == ("hit", "ram", 0)
        assert cache["cached_tokens"] >= first["read_tokens"]
    assert ask(prose(9))["reason"] == "new"


@pytest.mark.parametrize("path", [*APIS, "/completion", "/v1/completions"])
@pytest.mark.parametrize("options", [{}, {"stream_options": {"include_usage": True}}])
def test_only_the_last_event_of_a_stream_carries_it(server, path, options):
    body = asking(path, "Hi") if path in APIS else {"prompt": "Hi"}
    events = stream(server, path, **body, **options, n_predict=3, cache_salt=uuid.uuid4().hex)
    caches = [event.get("response", event).get("cache") for event in events if event != "[DONE]"]
    assert caches[-1]["reason"] == "new" and not any(caches[:-1])


@pytest.mark.parametrize("path", APIS)
def test_an_edit_is_placed_in_the_clients_own_list(server, path):
    ask = asker(server, path)
    preamble = {CHAT: {}, MESSAGES: {"system": "Be brief."}, RESPONSES: {"instructions": "Be brief."}}[path]
    history = [*HISTORY[:2], user("é" * 100 + " the old words " + prose(3)), *HISTORY[3:]]
    ask(*history, **preamble)
    history[2] = user("é" * 100 + " the new words " + prose(3))
    cache = ask(*history, **preamble)
    assert place(cache) == ("message_changed", "input" if path == RESPONSES else "messages", 2, 105)
    assert "éé the old words" in cache["old"] and "éé the new words" in cache["new"]
    assert cache["lost_tokens"] > 600
    assert cache["read_tokens"] - cache["lost_tokens"] < 16 and cache["lost_seconds"] > 0


def test_items_that_share_a_message_keep_their_own_indices(server):
    ask = asker(server, RESPONSES)

    def items(city, result):
        call = {
            "type": "function_call",
            "call_id": uuid.uuid4().hex,
            "name": "weather",
            "arguments": f'{{"c":"{city}"}}',
        }
        output = {"type": "function_call_output", "call_id": call["call_id"], "output": result}
        return [user("Go."), assistant("I will look."), call, output, *HISTORY[1:]]

    ask(*items("Paris", "Sun"), tools=TOOLS[RESPONSES])
    assert ask(*items("Paris", "Sun"), tools=TOOLS[RESPONSES])["reason"] == "hit"
    assert ask(*items("Paris", "Rain"), tools=TOOLS[RESPONSES])["message"] == 3
    cache = ask(*items("Rome", "Rain"), tools=TOOLS[RESPONSES])
    assert (cache["message"], cache["part"]) == (2, "tool_calls")


def test_another_system_prompt_before_a_known_history_is_a_change(server):
    ask = asker(server)
    ask(system(prose(10)), *HISTORY[:3])
    assert place(ask(system("Z" + prose(11)), *HISTORY)) == ("message_changed", "messages", 0, 0)
    ask = asker(server, MESSAGES)
    ask(*HISTORY[:3], system="It is 10:15.")
    assert place(ask(*HISTORY, system="It is 10:16.")) == ("message_changed", "system", None, 10)


def test_a_new_conversation_with_a_known_system_prompt_is_no_miss(server):
    ask = asker(server)
    ask(system(prose(10, 1200)), *HISTORY)
    cache = ask(system(prose(10, 1200)), user(prose(12, 100)))
    assert (cache["reason"], cache["lost_tokens"]) == ("hit", 0)


def test_new_text_is_not_lost(server):
    ask = asker(server)
    ask(*HISTORY[:2], "ok")
    assert ask(prose(20), assistant(prose(21)), "ok")["reason"] == "new"
    cache = ask(HISTORY[0], user(prose(22, 1500)), HISTORY[1], "ok")
    assert place(cache)[:3] == ("message_changed", "messages", 1)
    assert cache["read_tokens"] > 1500 and 300 < cache["lost_tokens"] < 400


def test_another_last_message_is_no_change(server):
    ask = asker(server)
    ending = " Now give a summary of this document, in three sentences and in plain words."
    for question in ["Label: good", "Label: bad", prose(23) + ending, prose(24) + ending]:
        cache = ask(*HISTORY[:4], question)
    assert (cache["reason"], ask(*HISTORY[:4], "Label: poor")["reason"]) == ("hit", "hit")


def test_changed_and_shuffled_tools_are_named(server):
    ask = asker(server)
    ask(*HISTORY, tools=[tool("read"), tool("write")])
    cache = ask(*HISTORY, tools=[tool("read"), tool("write", "Does another thing.")])
    assert (cache["reason"], cache["tool"]) == ("tools_changed", "write") and "another thing" in cache["new"]
    cache = ask(*HISTORY, tools=[tool("write"), tool("read")])
    assert cache["reason"] == "tools_changed" and cache["lost_tokens"] > 1000


def test_a_reply_that_comes_back_changed_is_the_clients_change(server):
    ask, salt = asker(server), uuid.uuid4().hex
    answer = server.post(CHAT, messages=HISTORY[:1], grammar="root ::= [B-Z]{200}", cache_salt=salt)
    reply = answer["choices"][0]["message"]["content"]
    cache = ask(HISTORY[0], assistant(reply[:20] + "!" + reply[20:]), "Go on.", cache_salt=salt)
    assert place(cache) == ("message_changed", "messages", 1, 20)


def test_a_request_that_opts_out_is_disabled_and_leaves_no_trace(server):
    ask = asker(server)
    assert ask(*HISTORY, cache_prompt=False)["reason"] == "disabled"
    assert ask(*HISTORY)["reason"] == "new"


def test_nothing_of_another_tenant_shows(server):
    asker(server)(system("Secret 1."), *HISTORY)
    cache = asker(server)(system("Secret 2."), *HISTORY)
    assert cache["reason"] == "new" and "old" not in cache


def test_a_foreign_host_gets_no_excerpts(server):
    salt = uuid.uuid4().hex
    asker(server)(system("Secret 1."), *HISTORY, cache_salt=salt)
    body = asking(CHAT, system("Secret 2."), *HISTORY, max_tokens=1, cache_salt=salt)
    cache = server.http.post(CHAT, json=body, headers={"Host": "rebound.example"}).json()["cache"]
    assert cache["reason"] == "message_changed" and "Secret" not in str(cache)


def test_a_template_that_drops_reasoning_is_blamed():
    with Server("qwen35", "--chat-template-file", TAGGED, "--no-reasoning-preserve", "--no-warming") as server:
        answer = server.post(CHAT, messages=HISTORY[:1], reasoning_budget_tokens=20, grammar="root ::= [B-Z]{150}")
        history = [HISTORY[0], answer["choices"][0]["message"], user("Go on.")]
        cache = server.post(CHAT, messages=history, max_tokens=1)["cache"]
    assert place(cache) == ("template_rewrote", "messages", 1, None)
    assert "<think>" in cache["old"] and "<think>" not in cache["new"] and cache["lost_tokens"] >= 150


def test_a_first_fork_finds_no_checkpoint_and_a_second_does():
    document = [random.Random(n).randrange(20, 320) for n in range(300)]
    with Server("qwen35") as server:
        first, second, third = (
            server.post("/completion", prompt=document + [n] * 200, n_predict=1)["cache"] for n in (30, 31, 32)
        )
    assert (first["reason"], second["reason"], third["reason"]) == ("new", "no_checkpoint", "hit")
    assert second["lost_tokens"] == 300 - second["cached_tokens"] > 32


@pytest.mark.parametrize("model", ["llama", "gemma3", "mamba2", "qwen35"])
def test_what_the_budget_dropped_is_evicted(model):
    with Server(model, "--cache-ram", 0, "--cache-disk-size", 0, "-np", 1) as server:
        ask = asker(server)
        first = ask(*HISTORY[:1])
        ask(prose(7))
        cache = ask(*HISTORY[:3])
    assert cache["reason"] == "evicted" and cache["lost_tokens"] >= first["read_tokens"] - cache["cached_tokens"] > 200


def test_the_disk_is_named_when_it_serves_and_when_it_fails(tmp_path):
    def ask_after_a_start():
        with Server("qwen35", "--cache-dir", tmp_path) as server:
            return asker(server)(*HISTORY, cache_salt="")

    ask_after_a_start()
    cache = ask_after_a_start()
    assert (cache["reason"], cache["tier"]) == ("hit", "disk")
    for record in tmp_path.glob("prompts.v1/" + "?" * 64):
        data = record.read_bytes()
        record.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
    cache = ask_after_a_start()
    assert cache["reason"] == "store_failed" and cache["lost_tokens"] > 1000


def test_the_log_gives_each_reason_and_repeated_causes_once_without_any_text():
    with Server("qwen35", "--chat-template-file", HERMES, "-c", 8192) as server:
        ask = asker(server)
        for minute in range(10, 16):
            ask(system(f"Canary at 10:{minute}."), *HISTORY[:3])
        ask = asker(server)
        names = ["canary", "b", "c", "d", "e"]
        for turn in range(5):
            ask(*HISTORY[:3], tools=[tool(name) for name in names[turn:] + names[:turn]])
        log = server.log()
    assert log.count("message_changed in messages[0] at character 14, costing") == 5
    assert log.count("probably a clock: 3 requests have read") == log.count("in another order: 3 requests") == 1
    assert "anary" not in log and prose(1)[:11] not in log


def test_a_long_read_shows_progress_on_a_terminal():
    reader, terminal = pty.openpty()
    port = free_port()
    flags = [
        "-m",
        model_path("smollm2-dense"),
        "--port",
        str(port),
        "--cache-disk-size",
        "0",
        "--no-kernels",
        "-t",
        "1",
    ]
    with subprocess.Popen([BUILD / "reprise", *flags, "-ub", "64"], stderr=terminal) as process:
        os.close(terminal)
        shown = b""
        while b"ready at" not in shown:
            shown += os.read(reader, 4096)
        body = f'{{"prompt": {[1000] * 8000}}}'.encode()
        with socket.create_connection(("127.0.0.1", port)) as client:
            client.sendall(b"POST /completion HTTP/1.1\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
            while b" s left" not in shown:
                shown += os.read(reader, 4096)
        process.terminate()
        with suppress(OSError):
            while data := os.read(reader, 4096):
                shown += data
    os.close(reader)
    assert b"\r\033[Kreprise: reading: " in shown and b" of 8000 tokens" in shown
    assert b"s left\r\033[Kreprise: " in shown and b"s leftreprise" not in shown
