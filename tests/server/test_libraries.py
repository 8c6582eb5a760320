"""Places where libevent, OpenSSL and libcurl behave otherwise than a user expects."""

import json
import socket
import ssl
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from harness import BUILD, Server, model_path
from wire import streaming

ENDLESS = {"prompt": "a", "ignore_eos": True}


def failure(*flags, env=None):
    """With no terminal, as under a service manager."""
    command = [BUILD / "reprise", "--port", "0", *flags]
    result = subprocess.run(
        command, input="", capture_output=True, text=True, timeout=60, env=env, start_new_session=True, check=False
    )
    assert result.returncode == 1, result.stderr
    return result.stderr.splitlines()[-1]


def openssl(command, *more):
    return subprocess.run(["openssl", *command.split(), *more], check=True, capture_output=True).stdout


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    request = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test"
    openssl(request, "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate)
    return {"--ssl-key-file": key, "--ssl-cert-file": certificate}


def tls_failure(pem, flag, path, contents):
    path.write_bytes(contents)
    return failure("-m", model_path("mamba2"), *(word for pair in (pem | {flag: path}).items() for word in pair))


@pytest.mark.parametrize("flag", ["--ssl-key-file", "--ssl-cert-file"])
@pytest.mark.parametrize(
    ("line_end", "encoding", "cause"),
    [("\r", "ascii", "end in CR"), ("\n\n", "ascii", "blank lines"), ("\r\n", "utf-16", "UTF-16")],
)
def test_a_badly_saved_pem_file_is_explained(pem, tmp_path, flag, line_end, encoding, cause):
    message = tls_failure(pem, flag, tmp_path / "bad", pem[flag].read_text().replace("\n", line_end).encode(encoding))
    assert flag in message and cause in message


def test_a_locked_or_foreign_key_is_explained(pem, tmp_path):
    locked = openssl("pkey -aes128 -passout pass:abcd -in", pem["--ssl-key-file"])
    assert "needs a passphrase" in tls_failure(pem, "--ssl-key-file", tmp_path / "key", locked)
    foreign = openssl("genpkey -algorithm ec -pkeyopt ec_paramgen_curve:P-256")
    assert "mismatch" in tls_failure(pem, "--ssl-key-file", tmp_path / "key", foreign)


class EmptyHub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(404)


def test_downloads_trust_the_authorities_in_ssl_cert_file(pem, tmp_path):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem["--ssl-cert-file"], pem["--ssl-key-file"])
    with HTTPServer(("127.0.0.1", 0), EmptyHub) as hub:
        hub.socket = context.wrap_socket(hub.socket, server_side=True)
        threading.Thread(target=hub.serve_forever, args=(0.01,)).start()
        env = {"HF_ENDPOINT": f"https://127.0.0.1:{hub.server_port}", "HOME": str(tmp_path)}
        try:
            assert "SSL_CERT_FILE" in failure("-hf", "owner/model", env=env)
            assert "HTTP 404" in failure("-hf", "owner/model", env=env | {"SSL_CERT_FILE": pem["--ssl-cert-file"]})
        finally:
            hub.shutdown()


@pytest.fixture(scope="module")
def server():
    with Server("mamba2", "--timeout", "1", "-np", "1") as running:
        yield running


def test_an_odd_argument_does_not_void_the_query(server):
    with streaming(server, "/completion", **ENDLESS) as events:
        next(events)
        for query in ("fail_on_no_slot", "x&fail_on_no_slot=1", "&&=1&fail_on_no_slot=1&"):
            assert server.http.get(f"/slots?{query}", headers={"Connection": "close"}).status_code == 503
        assert server.http.get("/slots?x&=fail_on_no_slot", headers={"Connection": "close"}).status_code == 200


def test_bytes_from_a_waiting_client_do_not_start_its_timeout(server):
    body = json.dumps(ENDLESS | {"n_predict": 1}).encode()
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as waiting:
        with streaming(server, "/completion", **ENDLESS) as events:
            next(events)
            waiting.sendall(b"POST /completion HTTP/1.1\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
            time.sleep(0.1)
            waiting.sendall(b"GET /health HTTP/1.1\r\nConnection: close\r\n\r\n")
            deadline = time.monotonic() + 1.5
            while time.monotonic() < deadline:
                next(events)
        assert b'"tokens_predicted":1' in b"".join(iter(lambda: waiting.recv(1 << 16), b""))
