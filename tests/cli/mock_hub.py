"""A local stand-in for the Hugging Face Hub, with its files behind a redirect to a second port."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, unquote, urlsplit

REPO = "owner/model-GGUF"
PAGE = 2  # files in one page of the listing


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)


class Api(Handler):
    def do_GET(self):
        hub, address = self.server.hub, urlsplit(self.path)
        hub.api_requests.append(self.headers)
        if hub.status != 200:
            self.reply(hub.status)
        elif hub.token and self.headers["Authorization"] != f"Bearer {hub.token}":
            self.reply(401)
        elif address.path == f"/api/models/{REPO}/refs":
            branches = [{"name": "other", "targetCommit": "0" * 40}, {"name": "main", "targetCommit": hub.commit}]
            self.reply(200, json.dumps({"branches": branches}).encode())
        elif address.path == f"/api/models/{REPO}/tree/{hub.commit}":
            self.list_files(hub, int(parse_qs(address.query).get("cursor", [0])[0]))
        elif (name := unquote(address.path).removeprefix(f"/{REPO}/resolve/{hub.commit}/")) in hub.files:
            self.reply(302, Location=f"{hub.store_url}/{quote(name)}")
        else:
            self.reply(404)

    def list_files(self, hub, start):
        entries = [
            {"type": "file", "path": name, "size": len(data), "oid": "1" * 40, "lfs": {"oid": hub.oid(name)}}
            for name, data in hub.files.items()
        ]
        # As a mirror does, it names another host for the next page.
        link = {"Link": f'<{hub.store_url}/tree?recursive=true&cursor={start + PAGE}>; rel="next"'}
        page = json.dumps(entries[start : start + PAGE]).encode()
        self.reply(200, page, **(link if start + PAGE < len(entries) else {}))


class Store(Handler):
    def do_GET(self):
        hub = self.server.hub
        hub.store_requests.append(self.headers)
        data = hub.files[unquote(self.path[1:])]
        fault = hub.faults.pop(0) if hub.faults else None
        start = int(self.headers["Range"][6:-1]) if self.headers["Range"] and fault != "no ranges" else 0
        body = {"corrupt": data[:-1] + b"?", "too long": data + b"?"}.get(fault, data)[start:]
        headers = {"Content_Range": f"bytes {start}-{len(data) - 1}/{len(data)}"} if start else {}
        half = len(body) // 2
        self.reply(206 if start else 200, body[:half], **{"Content-Length": len(body)}, **headers)
        if fault == "stall":
            hub.go_on.wait()
        if fault != "cut":
            self.wfile.write(body[half:])


class Listener(ThreadingHTTPServer):
    def handle_error(self, *_):
        """Clients are stopped in mid-transfer on purpose."""


class MockHub:
    """`faults` are applied to successive file transfers."""

    def __init__(self, files):
        self.files, self.commit, self.token, self.status = files, "a" * 40, None, 200
        self.faults, self.api_requests, self.store_requests = [], [], []
        self.go_on = threading.Event()
        self.listeners = [Listener(("127.0.0.1", 0), handler) for handler in (Api, Store)]
        self.url, self.store_url = (f"http://127.0.0.1:{listener.server_port}" for listener in self.listeners)
        for listener in self.listeners:
            listener.hub = self
            threading.Thread(target=listener.serve_forever, args=(0.01,)).start()

    def oid(self, name):
        return hashlib.sha256(self.files[name]).hexdigest()

    def close(self):
        self.go_on.set()
        for listener in self.listeners:
            listener.shutdown()
            listener.server_close()
