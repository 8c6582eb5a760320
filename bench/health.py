"""Times /health, each time on a new connection, beside many idle connections and while a long prompt is being read."""

import argparse
import random
import resource
import socket
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from bench import servers
from bench.client import BenchmarkError
from bench.program import run_program


def ask_health(address: tuple[str, int]) -> float:
    start = time.perf_counter()
    with socket.create_connection(address) as connection:
        connection.sendall(b"GET /health HTTP/1.1\r\n\r\n")
        if not connection.recv(4096).startswith(b"HTTP/1.1 200"):
            raise BenchmarkError("/health did not answer 200")
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="mamba2", type=servers.model, help="a file, or a test model's name")
    parser.add_argument("--connections", default=1000, type=int)
    parser.add_argument("--depth", default=100_000, type=int)
    arguments = parser.parse_args()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, arguments.connections + 256), most_files))
    prompt = random.Random(0).choices(range(20, 300), k=arguments.depth)
    flags = ["-m", str(arguments.model), "-c", str(arguments.depth + 256)]
    times = []
    with servers.serving(servers.reprise([]), flags) as client, ExitStack() as idle, ThreadPoolExecutor() as pool:
        address = ("127.0.0.1", client.http.base_url.port or 0)
        for _ in range(arguments.connections):
            idle.enter_context(socket.create_connection(address))
        reading = pool.submit(client.http.post, "/completion", json={"prompt": prompt, "n_predict": 1})
        while not reading.done():
            times.append(1e3 * ask_health(address))
            time.sleep(0.01)
        read = reading.result().raise_for_status().json()["timings"]["prompt_n"]
    print(
        f"While {read:,} tokens were read, /health answered {len(times):,} times: "
        f"in {statistics.median(times):.1f} ms at the median, and {max(times):.1f} ms at most."
    )


if __name__ == "__main__":
    run_program(main)
