"""Listeners, keys, the rules for browsers, limits, and clients that leave or lag."""

import json
import socket
import ssl
import subprocess
import tempfile
import time
from contextlib import ExitStack
from http.client import HTTPResponse

import httpx
import pytest
from harness import BUILD, Server, wait_until
from wire import APIS, CHAT, MESSAGES, RESPONSES, asking, streaming

ENDLESS = {"prompt": "a", "ignore_eos": True}


@pytest.fixture(scope="module")
def server():
    flags = ["--cors-origins", "https://app.example/", "--allowed-hosts", "proxy.example", "--metrics"]
    with Server("mamba2", *flags) as running:
        yield running


def busy_slots(server):
    return sum(slot["is_processing"] for slot in server.http.get("/slots").json())


def connect(server):
    return socket.create_connection(("127.0.0.1", server.port), timeout=60)


def post_bytes(path, **body):
    data = json.dumps(body).encode()
    return f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(data)}\r\n\r\n".encode() + data


def read_to_end(connection):
    return b"".join(iter(lambda: connection.recv(1 << 16), b""))


def test_keys_guard_all_but_health_and_keep_tenants_apart():
    one, two = {"Authorization": "bearer key-one"}, {"X-Api-Key": "key-two"}
    with Server("mamba2", "--api-key", "key-one,key-two") as server:
        for wrong in ({}, {"Authorization": "Bearer key-on"}, {"X-Api-Key": "key-one1"}, {"Authorization": "Bearer"}):
            error = server.http.get("/v1/models", headers=wrong).json()["error"]
            assert error == {"code": 401, "message": "Invalid API Key", "type": "authentication_error"}
        assert server.http.post(MESSAGES).json()["type"] == "error"
        assert server.http.options(CHAT).status_code == 200

        def cached(headers, **fields):
            body = {"prompt": "a private matter " * 4, "n_predict": 1, **fields}
            return server.http.post("/completion", json=body, headers=headers).json()["timings"]["cache_n"] > 0

        def sees_a_request(headers, **query):
            return any(len(slot) > 4 for slot in server.http.get("/slots", headers=headers, params=query).json())

        assert [cached(one), cached(one)] == [False, True]
        assert [sees_a_request(one), sees_a_request(two), sees_a_request(one, cache_salt="x")] == [True, False, False]
        assert [cached(two), cached(one, cache_salt="x"), cached(one, cache_salt="x")] == [False, False, True]
        wait_until(lambda: server.log().count("POST /completion 200") == 5)
        assert "key-one" not in server.log()
        assert "private" not in server.log()


@pytest.mark.parametrize(
    "origin", ["https://app.example", "http://localhost:3000", "http://127.0.0.1", "http://[::1]:80", "app://notes"]
)
def test_allowed_origins_are_echoed(server, origin):
    response = server.http.options(CHAT, headers={"Origin": origin, "Access-Control-Request-Headers": "authorization"})
    assert response.status_code == 200
    assert response.headers["access-control-allow-origin"] == origin
    assert response.headers["access-control-allow-headers"] == "authorization"
    assert server.http.get("/props", headers={"Origin": origin}).headers["access-control-allow-origin"] == origin


@pytest.mark.parametrize(("name", "status"), [("rebound.example", 403), ("proxy.example", 200)])
def test_an_origin_that_equals_the_host_needs_an_allowed_host(server, name, status):
    response = server.http.get("/props", headers={"Origin": f"http://{name}:9931", "Host": f"{name}:9931"})
    assert response.status_code == status


@pytest.mark.parametrize(
    "origin",
    ["https://other.example", "null", "http://app.example", "http://localhost.example", "http://127.0.0.1.example"],
)
def test_foreign_origins_are_refused(server, origin):
    for method in ("OPTIONS", "POST"):
        response = server.http.request(method, CHAT, headers={"Origin": origin})
        assert response.status_code == 403
        assert "--cors-origins" in response.json()["error"]["message"]
        assert "access-control-allow-origin" not in response.headers


def test_a_foreign_host_can_chat_but_cannot_read_slots(server):
    foreign = {"Host": "other.example:8080"}
    response = server.http.get("/slots", headers=foreign)
    assert response.status_code == 403
    assert "--allowed-hosts" in response.json()["error"]["message"]
    assert server.http.post(CHAT, json=asking(CHAT, "hi", max_tokens=1), headers=foreign).status_code == 200
    for host in ("Proxy.example:8080", "localhost", "[::1]:1"):
        assert server.http.get("/slots", headers={"Host": host}).status_code == 200


def test_wrong_paths_methods_and_encodings(server):
    assert server.http.get("/nowhere").json()["error"]["type"] == "not_found_error"
    assert server.http.get(CHAT).headers["allow"] == "POST"
    assert server.http.delete("/health").status_code == 405
    assert server.http.head("/health").status_code == 200
    assert server.http.post(CHAT, content=b"x", headers={"Content-Encoding": "zstd"}).status_code == 415


def answer_to(connection, data):
    """The status and the JSON."""
    connection.sendall(data)
    response = HTTPResponse(connection)
    response.begin()
    return response.status, json.loads(response.read())


def test_bodies_and_headers_are_limited(server):
    padded = b'{"content": "a"}'.ljust(1 << 20)
    assert server.http.post("/tokenize", content=padded).status_code == 200
    assert server.http.post("/tokenize", content=iter([padded[:5], padded[5:]])).status_code == 200
    for content in (padded.ljust((64 << 20) + 1), iter([padded] * 65)):
        response = server.http.post("/tokenize", content=content, headers={"Origin": "https://app.example"})
        assert (response.status_code, response.json()["error"]["message"]) == (413, "The body exceeds 64 MiB")
        assert response.headers["access-control-allow-origin"] == "https://app.example"
    assert server.http.get("/health", headers={"Cookie": "a" * 60_000}).status_code == 200
    assert server.http.get("/health", headers={"Cookie": "a" * 66_000}).json()["error"]["code"] == 431


@pytest.mark.parametrize("earlier", [b"", b"GET /health HTTP/1.1\r\n\r\n"])
@pytest.mark.parametrize(
    ("rest", "status"),
    [
        (b"Content-Length: 67108865\r\n\r\n", 413),
        (b"Expect: 100-continue\r\ncontent-length: 99999999999999999999\r\n\r\n", 413),
        (b"Transfer-Encoding: chunked\r\n\r\n1\r\n{\r\n4000000\r\n", 413),
        (b"Transfer-Encoding: chunked\r\n\r\n1\r\n{\r\n" + b"0" * 1025, 400),
    ],
    ids=["length", "expect", "chunk", "size line"],
)
def test_what_is_past_a_limit_is_refused_before_it_has_all_come(server, earlier, rest, status):
    start = b"POST /tokenize HTTP/1.1\r\nHost: loc"
    with connect(server) as connection:
        if earlier:
            assert answer_to(connection, earlier + start)[0] == 200
        given, answer = answer_to(connection, (b"" if earlier else start) + b"alhost\r\n" + rest)
    assert given == answer["error"]["code"] == status


def test_a_large_body_is_not_awaited_without_a_key():
    large = b'{"content": "a"}'.ljust(1 << 20)
    with Server("mamba2", "--api-key", "key") as server:
        for framing in (b"Content-Length: 65537\r\n\r\n", b"Transfer-Encoding: chunked\r\n\r\n10001\r\n"):
            with connect(server) as connection:
                keyed = b"POST /tokenize HTTP/1.1\r\nx-api-key: key\r\nContent-Length: %d\r\n\r\n" % len(large)
                assert answer_to(connection, keyed + large)[0] == 200
                assert answer_to(connection, b"POST /tokenize HTTP/1.1\r\nX-Api-Key: ke\r\n" + framing)[0] == 401
        for path in (CHAT, MESSAGES):
            usual, early = (server.http.post(path, content=body).json() for body in (b"{}", large * 8))
            assert usual.keys() <= early.keys() and usual["error"].items() <= early["error"].items()


def test_uploads_past_the_limit_on_all_of_them_lose_the_largest_and_others_go_on(server):
    def upload(mib):
        connection = held.enter_context(connect(server))
        connection.sendall(
            b"POST /tokenize HTTP/1.1\r\nConnection: close\r\nContent-Length: %d\r\n\r\n" % ((mib << 20) + 2)
        )
        connection.sendall(b" " * (mib << 20))
        return connection

    with ExitStack() as held:
        largest, other, *_ = [upload(mib) for mib in [63, 1] + [60] * 15 + [59]]
        assert server.post("/tokenize", content="a")["tokens"] and "clients hold over" not in server.log()
        upload(2)
        assert b"Too many bytes of requests are waiting" in read_to_end(largest)
        other.sendall(b"{}")
        assert read_to_end(other).startswith(b"HTTP/1.1 200")
    assert server.log().count("clients hold over 1024 MiB") == 1


def test_a_request_sent_early_waits_its_turn(server):
    with connect(server) as connection:
        connection.sendall(post_bytes("/completion", **ENDLESS, n_predict=300))
        time.sleep(0.01)
        connection.sendall(b"GET /health HTTP/1.1\r\nConnection: close\r\n\r\n")
        answers = read_to_end(connection)
    assert answers.index(b'"tokens_predicted":300') < answers.index(b'{"status":"ok"}')


@pytest.mark.parametrize("wish", [b"HTTP/1.1\r\nConnection: close", b"HTTP/1.0\r\nConnection: keep-alive"])
def test_a_stream_ends_with_a_close_where_the_client_needs_one(server, wish):
    with connect(server) as connection:
        connection.sendall(post_bytes("/completion", **ENDLESS, n_predict=1, stream=True).replace(b"HTTP/1.1", wish))
        assert b'"stop":true' in read_to_end(connection)


@pytest.mark.parametrize("stream", [False, True])
def test_closing_the_connection_cancels(server, stream):
    with connect(server) as connection:
        connection.sendall(post_bytes("/completion", **ENDLESS, stream=stream))
        wait_until(lambda: busy_slots(server) == 1)
    wait_until(lambda: busy_slots(server) == 0)
    wait_until(lambda: server.log().count("POST /completion closed") > stream)


def test_requests_whose_clients_have_left_do_not_wait_for_a_worker(tmp_path):
    """Every worker is waiting for a slot that is busy, so nothing else can end these requests."""
    with Server("mamba2", "--slot-save-path", tmp_path, "-np", 1) as server, ExitStack() as held:
        events = held.enter_context(streaming(server, "/completion", **ENDLESS))
        next(events)
        for _ in range(4):
            held.enter_context(connect(server)).sendall(post_bytes("/slots/0?action=erase"))
        assert server.http.get("/health").status_code == 200
        for _ in range(20):
            with connect(server) as connection:
                connection.sendall(post_bytes("/tokenize", content="a"))
        wait_until(lambda: server.log().count("POST /tokenize closed") == 20)
        assert "/slots" not in server.log()


def test_clients_that_leave_at_any_moment_do_no_harm(server):
    for i in range(60):
        with connect(server) as connection:
            path = APIS[i % 3]
            request = post_bytes(path, **asking(path, f"number {i}", max_tokens=i % 7, stream=i % 2 == 0))
            connection.sendall(request[: -1 if i % 10 == 0 else None])
            time.sleep(i % 5 / 1000)
    assert server.post("/completion", **ENDLESS, n_predict=2)["tokens_predicted"] == 2


def test_a_client_that_stops_reading_is_dropped(server):
    bulk = {"echoed": "a" * (24 << 20)}  # by each of the first two events
    with connect(server) as connection:
        connection.sendall(post_bytes(RESPONSES, input="hi", ignore_eos=True, stream=True, metadata=bulk))
        wait_until(lambda: "fell over 32 MiB behind" in server.log())
        wait_until(lambda: busy_slots(server) == 0)


def test_connections_past_the_limit_are_told_so(tmp_path):
    launcher = tmp_path / "few-files"
    launcher.write_text(f'#!/bin/sh\nulimit -n 128\nexec "{BUILD}/reprise" "$@"\n')
    launcher.chmod(0o700)
    with Server("mamba2", program=launcher) as server, ExitStack() as held:
        for _ in range(70):
            held.enter_context(connect(server))
        wait_until(lambda: server.http.get("/health").status_code == 503)
        assert server.http.get("/health").json()["error"]["message"] == "Too many connections"
        held.close()
        wait_until(lambda: server.http.get("/health").status_code == 200)


def test_choices_past_the_limit_on_all_of_them_are_refused_until_others_leave(server):
    one = {"prompt": "a", "n_predict": 1}
    with ExitStack() as held:
        for _ in range(32):
            connection = held.enter_context(connect(server))
            connection.sendall(post_bytes("/completion", prompt=["a"] * 256, ignore_eos=True, stream=True))
            assert connection.recv(12) == b"HTTP/1.1 200"
        refusal = server.http.post("/completion", json=one)
        assert (refusal.status_code, "8192" in refusal.json()["error"]["message"]) == (503, True)
    wait_until(lambda: server.http.post("/completion", json=one).status_code == 200)


def test_the_timeout_closes_idle_clients_but_not_waiting_ones():
    with Server("mamba2", "--timeout", "1", "-np", "1") as server, connect(server) as waiting:
        with streaming(server, "/completion", **ENDLESS) as events:
            next(events)
            waiting.sendall(post_bytes("/completion", **ENDLESS, n_predict=1))
            deadline = time.monotonic() + 1.5
            while time.monotonic() < deadline:
                next(events)
        assert b'"tokens_predicted":1' in read_to_end(waiting)


def test_stopping_ends_each_stream_with_its_own_error():
    with Server("mamba2") as server, ExitStack() as held:
        streams = {p: held.enter_context(streaming(server, p, **asking(p, "hi", ignore_eos=True))) for p in APIS}
        server.process.terminate()
        last = {path: list(events)[-1] for path, events in streams.items()}
        server.process.wait(30)
    assert last[CHAT]["error"]["type"] == "unavailable_error"
    assert last[MESSAGES]["error"]["type"] == "overloaded_error"
    assert last[RESPONSES]["response"]["error"]["code"] == "server_error"


def test_tls_a_prefix_and_several_listeners():
    with tempfile.TemporaryDirectory() as folder:  # a socket's path must be short
        key, certificate, path = f"{folder}/key.pem", f"{folder}/certificate.pem", f"{folder}/llm.sock"
        command = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test -addext"
        names = "subjectAltName=IP:127.0.0.1,DNS:localhost"
        subprocess.run([*command.split(), names, "-keyout", key, "-out", certificate], check=True, capture_output=True)
        with socket.socket(socket.AF_UNIX) as stale:
            stale.bind(path)
        flags = ["--ssl-key-file", key, "--ssl-cert-file", certificate, "--api-prefix", "/llm/"]
        server = Server("mamba2", *flags, "--host", f"127.0.0.1,{path}")
        trust = ssl.create_default_context(cafile=certificate)
        server.http = httpx.Client(base_url=f"https://127.0.0.1:{server.port}/llm", verify=trust, trust_env=False)
        with server, httpx.Client(transport=httpx.HTTPTransport(uds=path, verify=trust)) as local:
            with streaming(server, "/completion", **ENDLESS) as events:
                assert next(events)["stop"] is False
            wait_until(lambda: busy_slots(server) == 0)
            assert local.get("https://localhost/llm/health").json() == {"status": "ok"}
            assert local.get("https://localhost/health").status_code == 404
            assert server.http.get("/health", headers={"Cookie": "a" * 66_000}).status_code == 431
            with pytest.raises(httpx.TransportError):
                httpx.get(f"{server.url}/llm/health", trust_env=False)
