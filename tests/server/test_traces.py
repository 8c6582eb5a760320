"""The requests that real coding agents sent, on the Qwen3.5 template."""

import subprocess
import sys

import pytest
from harness import ROOT, SHARED, Server, model_path
from wire import streaming

from bench import traces

pytestmark = pytest.mark.shared

TRACES = sorted((SHARED / "traces").glob("*.jsonl.gz"))

# For each request that is not a hit, by its place in the trace: the reason, the field and the message.
# Model-labelled, from the difference between each request and those before it.
NEW = ("new", None, None)
TOOLS = ("tools_changed", "tools", None)


def changed(message, field="messages"):
    return "message_changed", field, message


def rewrote(message, field="messages"):
    """The first reply of a tool loop loses its reasoning once the user speaks again."""
    return "template_rewrote", field, message


CAUSES = {
    "claude-fresh": {0: NEW, 1: changed(0), 2: changed(None, "system")},  # the git status, then the directory
    "claude-session": {0: NEW, 1: NEW, 4: rewrote(2), 8: rewrote(8)},  # a title comes first
    "claude-toolsearch": {0: NEW},
    "codex-session": {0: NEW, 1: TOOLS, 4: rewrote(4, "input"), 8: rewrote(17, "input")},  # its title drops the tools
    "codex-subagent": {0: NEW, 2: TOOLS},
    "opencode-badcall": {0: NEW},
    "opencode-fresh": {0: NEW, 2: changed(0)},  # the directory
    "opencode-planmode": {0: NEW, 1: changed(0), 2: TOOLS, 3: changed(10), 5: changed(14)},  # reminders are removed
    "opencode-session": {0: NEW, 1: NEW, 4: rewrote(2), 8: rewrote(9)},
    "pi-interrupt": {0: NEW},
    "pi-messages": {0: NEW, 3: rewrote(1), 7: rewrote(7)},
    "pi-responses": {0: NEW, 3: rewrote(2, "input"), 7: rewrote(15, "input")},
    "pi-session": {0: NEW, 3: rewrote(2), 7: rewrote(9)},
    "qwen-subagent": {0: NEW, 2: TOOLS, 3: rewrote(23)},
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    model = tmp_path_factory.mktemp("model") / "thin.gguf"
    subprocess.run([sys.executable, ROOT / "tools/thin_model.py", model_path("smollm2-dense"), model], check=True)
    template = SHARED / "templates" / "Qwen3.5-4B.jinja"
    with Server(None, "-m", model, "-t", 1, "--chat-template-file", template) as running:
        yield running


@pytest.mark.parametrize("trace", TRACES or [None], ids=lambda trace: trace and trace.name)
class TestEachTrace:
    def test_every_request_is_accepted(self, server, trace):
        """A stream's headers come once the request has passed every check, so it need not be read."""
        for path, body in traces.load(trace):
            if body.get("stream"):
                with streaming(server, path, **body):
                    pass
            else:
                assert server.post(path, **body)["input_tokens"] > 0

    def test_it_reads_little_more_than_it_must_and_each_miss_gets_its_cause(self, server, trace):
        totals = traces.replay(server.http, trace)
        assert totals.minimum <= totals.read < 1.2 * totals.minimum
        causes = {
            place: (cache["reason"], cache.get("field"), cache.get("message"))
            for place, cache in enumerate(totals.verdicts)
            if cache["reason"] != "hit"
        }
        assert causes == CAUSES[trace.name.partition(".")[0]]
