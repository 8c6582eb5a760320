"""What the shared cache's tests share."""

import select
import socket
import threading
import time
from contextlib import suppress

from disk import prompt_of
from harness import Server

from bench.client import BenchmarkError
from bench.fleet import SECRET, wait_until

PROMPT = prompt_of(1)


def sharing(model, url, *flags, env=None):
    """A server without a disk cache, unless the flags give it one."""
    flags = ["--cache-url", url, "--cache-disk-size", 0, "-c", 4096, *flags]
    return Server(model, *flags, env=SECRET | (env or {}))


def hand_over(server, prompt, **fields):
    return server.post("/completion", prompt=prompt, n_predict=0, **fields)


def chunks(store):
    return sorted(store("KEYS", "reprise1:*:*"))


def shelves(store):
    return sorted(set(store("KEYS", "*")) - set(chunks(store)))


def wait_for_log(server, text):
    with suppress(BenchmarkError):
        wait_until(lambda: text in server.log())
    assert text in server.log()


class Relay:
    """Stands before a store. It counts the round trips of each connection, and can pace long answers."""

    def __init__(self, store):
        self.store = store
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        self.url = f"valkey://127.0.0.1:{self.port}"
        self.bytes_per_second = None
        self.delay = 0
        self.round_trips = 0

    def __enter__(self):
        threading.Thread(target=self.accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        with suppress(OSError):
            self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self.relay, args=[self.listener.accept()[0]], daemon=True).start()

    def relay(self, client):
        with suppress(OSError), client, socket.create_connection(("127.0.0.1", self.store.port)) as store:
            answered, answer_bytes = True, 0
            while True:
                ready = select.select([client, store], [], [])[0][0]
                if ready is client and answered:
                    self.round_trips += 1
                    time.sleep(self.delay)  # lets the whole of a pipeline arrive
                answered = ready is store
                data = ready.recv(1 << 14 if answered else 1 << 22)
                if not data:
                    return
                answer_bytes = answer_bytes + len(data) if answered else 0
                if answer_bytes > 1 << 16 and self.bytes_per_second:
                    time.sleep(len(data) / self.bytes_per_second)
                (client if answered else store).sendall(data)
