"""The requests that real coding agents sent, on the Qwen3.5 template."""

import pytest
from harness import SHARED, Server
from wire import streaming

from bench import traces

pytestmark = pytest.mark.shared

TRACES = SHARED / "traces"


@pytest.fixture(scope="module")
def server():
    with Server("mamba2", "--chat-template-file", SHARED / "templates" / "Qwen3.5-4B.jinja") as running:
        yield running


@pytest.mark.parametrize("trace", sorted(TRACES.glob("*.jsonl.gz")) or [None], ids=lambda trace: trace and trace.name)
def test_every_request_is_accepted(server, trace):
    """A stream's headers come once the request has passed every check, so it need not be read."""
    for path, body in traces.load(trace):
        if body.get("stream"):
            with streaming(server, path, **body):
                pass
        else:
            assert server.post(path, **body)["input_tokens"] > 0


@pytest.mark.parametrize("name", ["pi-session", "pi-messages", "pi-responses"])
def test_a_session_reads_little_more_than_it_must(server, name):
    totals = traces.replay(server.http, TRACES / f"{name}.jsonl.gz")
    assert totals.minimum <= totals.read < 1.1 * totals.minimum < totals.sent / 3
