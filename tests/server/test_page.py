"""The page at /, in headless Chromium, and /metrics, through promtool."""

import shutil
import subprocess

import pytest
from harness import ROOT, Server
from playwright.sync_api import expect, sync_playwright
from wire import CHAT, HERMES, streaming, user

PROMTOOL = ROOT / "build/tools/promtool"
MARKUP = "<img src=x onerror=alert(1)>"
HISTORY = [user("First. " * 30), {"role": "assistant", "content": "Second. " * 30}, user("Third. " * 30)]


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


def open_page(browser, url):
    """The page, and a list that gathers what must not happen: errors, dialogs and requests to anywhere else."""
    page, faults = browser.new_page(), []
    page.set_default_timeout(60_000)
    expect.set_options(timeout=60_000)
    page.on("pageerror", faults.append)
    page.on("dialog", faults.append)
    page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
    page.on("request", lambda request: request.url.startswith(url) or faults.append(request.url))
    page.goto(url)
    return page, faults


def ask_at(server, time, **options):
    messages = [{"role": "system", "content": f"{MARKUP} {time} sharp, on the dot."}, *HISTORY]
    assert server.http.post(CHAT, json={"messages": messages, "max_tokens": 1}, **options).status_code == 200


def test_it_shows_misses_the_tree_and_live_requests_as_text(browser):
    with Server("qwen35", "--chat-template-file", HERMES, "-c", 60000, "--no-warming") as server:
        for minute in range(15, 19):
            ask_at(server, f"10:{minute}")
        ask_at(server, "10:18")
        page, faults = open_page(browser, server.url + "/")
        expect(page.locator(".miss")).to_have_count(3)
        miss = page.locator(".miss").first
        expect(miss).to_contain_text("message_changed in messages[0] at character 33")
        expect(miss).to_contain_text("onerror=alert(1)> 10:18 sharp")
        assert (miss.locator("del").inner_text(), miss.locator("ins").inner_text()) == ("7", "8")
        expect(page.locator("#advice")).to_contain_text("probably a clock")
        expect(page.locator("#requests")).to_have_text("5")
        expect(page.locator(".tier").first).to_contain_text("RAM")
        expect(page.locator("#tree rect")).to_have_count(5)  # the common start, and a branch for each time
        expect(page.locator("#tree rect").first).to_contain_text(MARKUP)
        assert page.locator("#tree circle").count() >= 4 and page.locator("img").count() == 0

        with streaming(server, CHAT, messages=HISTORY, ignore_eos=True):
            expect(page.locator(".request")).to_contain_text("Answering")
            expect(page.locator(".request .generated")).to_be_visible()
        expect(page.locator("#live")).to_have_text("Nothing is running.")
        assert faults == []


def test_it_asks_for_a_key_shows_only_its_requests_and_chats(browser):
    with Server("qwen35", "--api-key", "mine,theirs", "--grammar", 'root ::= "<b>Hello</b>"') as server:
        for minute in (15, 16):
            ask_at(server, f"10:{minute}", headers={"Authorization": "Bearer theirs"})
        assert {server.http.get(path).status_code for path in ("/cache", "/cache/tree")} == {401}
        page, faults = open_page(browser, server.url + "/")
        for key, shown in [("wrong", page.locator("#problem", has_text="Invalid")), ("mine", page.locator("main"))]:
            page.fill("#key", key)
            page.press("#key", "Enter")
            expect(shown).to_be_visible()
        expect(page.locator("#misses")).to_have_text("None so far.")
        expect(page.locator("#tree")).to_have_text("The tree is empty.")
        for text, reason in [(MARKUP, "new:"), ("And again?", "hit:")]:
            page.fill("#text", text)
            page.press("#text", "Enter")
            expect(page.locator(".assistant").last).to_contain_text(f"<b>Hello</b>{reason}")
            expect(page.locator("#send")).to_have_text("Send")
        expect(page.locator(".user").first).to_have_text(MARKUP)
        expect(page.locator("#requests")).to_have_text("2")
        assert faults == []


def test_its_data_is_closed_to_a_foreign_host_and_all_of_it_can_be_turned_off():
    with Server("llama") as server:
        for path in ("/cache", "/cache/tree"):
            assert server.http.get(path, headers={"Host": "rebound.example"}).status_code == 403
    with Server("llama", "--host", "0.0.0.0") as server:
        for host, status in [("rebound.example", 403), ("192.0.2.1:9931", 200)]:
            assert server.http.get("/cache", headers={"Host": host}).status_code == status
            own = {"Host": host, "Origin": f"http://{host}"}
            assert server.http.post("/tokenize", json={"content": "a"}, headers=own).status_code == status
    with Server("llama", "--no-ui") as server:
        assert {server.http.get(path).status_code for path in ("/", "/page.js", "/cache", "/cache/tree")} == {404}


def test_metrics_count_what_happened_and_promtool_accepts_them():
    with Server("qwen35", "--metrics") as server:
        for time in ("10:15", "10:16", "10:16"):
            ask_at(server, time)
        text = server.http.get("/metrics").text
    values = {name: float(value) for name, value in (line.split() for line in text.splitlines() if line[0] != "#")}
    assert values['reprise_cache_hits_total{tier="ram"}'] == 1
    assert values['reprise_cache_misses_total{reason="new"}'] == 1
    assert values['reprise_cache_misses_total{reason="message_changed"}'] == 1
    assert values['reprise_cache_lost_tokens_total{reason="message_changed"}'] > 300
    assert values['reprise_store_up{tier="disk"}'] == 1
    assert values["reprise_first_token_seconds_count"] == values['reprise_request_seconds_bucket{le="600"}'] == 3

    def check(lines):
        return subprocess.run([PROMTOOL, "check", "metrics"], input=lines, capture_output=True, text=True, check=False)

    # Its only objections are to the style of llama-server's names, which dashboards depend on.
    assert all(line.startswith("llamacpp:") for line in check(text).stderr.splitlines())
    assert check("".join(line for line in text.splitlines(True) if "llamacpp:" not in line)).returncode == 0
