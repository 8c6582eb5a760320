"""How images arrive, and which are refused."""

import base64
import os
import socket
import time
import zlib
from concurrent.futures import ThreadPoolExecutor

import anthropic
import openai
import pytest
from harness import SHARED, Server, model_path
from seeing import ask, cells_of, grey_bmp, grey_gif, grey_jpeg, picture, projector, seeing, tokens_of, user, work

from tools import pictures, tiny_projectors

CHAT = "/v1/chat/completions"
FILE = picture(1)
CODE = base64.b64encode(FILE).decode()
CELLS = 7 * 5


@pytest.fixture(scope="module")
def server():
    with seeing("qwen35", "-v", "--tool-format", "hermes") as running:
        yield running


def refusal(server, part, path=CHAT, **fields):
    messages = [{"role": "user", "content": [part]}]
    response = server.http.post(path, json={"input" if "responses" in path else "messages": messages, **fields})
    assert response.status_code == 400, response.text
    return response.json()["error"]["message"]


def test_one_conversation_is_the_same_in_all_three_apis(server):
    first, second = picture(11), picture(12)
    history = [
        user(first, "Is this the screen?"),
        {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "look", "arguments": "{}"}}]},
        user("Here:", second) | {"role": "tool", "tool_call_id": "1"},
    ]
    client = openai.OpenAI(base_url=server.url + "/v1", api_key="none")
    answer = client.chat.completions.create(model="m", messages=history, max_tokens=1)
    assert answer.cache["encoded_images"] == 2
    assert len(cells_of(server, history)) == 2 * CELLS

    def item(file):
        return {"type": "input_image", "image_url": pictures.data_url(file), "detail": "auto"}

    items = [
        {"role": "user", "content": [item(first), {"type": "input_text", "text": "Is this the screen?"}]},
        {"type": "function_call", "call_id": "1", "name": "look", "arguments": "{}"},
        {
            "type": "function_call_output",
            "call_id": "1",
            "output": [{"type": "input_text", "text": "Here:"}, item(second)],
        },
    ]
    usage = client.responses.create(model="m", input=items, max_output_tokens=1).usage
    assert usage.input_tokens_details.cached_tokens == usage.input_tokens == answer.usage.prompt_tokens

    def block(file):
        source = {"type": "base64", "media_type": "image/png", "data": base64.b64encode(file).decode()}
        return {"type": "image", "source": source}

    result = {"type": "tool_result", "tool_use_id": "1", "content": [{"type": "text", "text": "Here:"}, block(second)]}
    messages = [
        {"role": "user", "content": [block(first), {"type": "text", "text": "Is this the screen?"}]},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "look", "input": {}}]},
        {"role": "user", "content": [result]},
    ]
    claude = anthropic.Anthropic(base_url=server.url, api_key="none").messages
    usage = claude.create(model="m", messages=messages, max_tokens=1).usage
    assert (usage.input_tokens, usage.cache_read_input_tokens) == (0, answer.usage.prompt_tokens)
    assert claude.count_tokens(model="m", messages=messages).input_tokens == answer.usage.prompt_tokens


def test_the_server_says_that_it_sees_and_shows_its_tree(server):
    assert server.http.get("/props").json()["modalities"]["vision"]
    assert server.http.get("/v1/models").json()["data"][0]["architecture"]["input_modalities"] == ["text", "image"]
    for seed in (1, 2):
        ask(server, [user(picture(seed))], repeat_penalty=1.2, dry_multiplier=1, max_tokens=4)
    assert "⟦image⟧" in str(server.http.get("/cache/tree").json())


@pytest.mark.parametrize("make", [grey_jpeg, grey_gif, grey_bmp])
def test_other_formats_are_read(server, make):
    assert len(cells_of(server, [user(make(224, 160))])) == CELLS
    assert ask(server, [user(make(224, 160))])["encoded_images"] == 1


@pytest.mark.parametrize("code", [CODE, CODE.rstrip("="), base64.encodebytes(FILE).decode()], ids=len)
def test_base64_may_be_bare_wrapped_or_unpadded(server, code):
    message = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": code}}]}
    assert tokens_of(server, [message]) == tokens_of(server, [user(FILE)])


def test_no_url_is_fetched_and_no_path_opened(server, tmp_path):
    (tmp_path / "image.png").write_bytes(FILE)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/image.png"
        for place in (url, (tmp_path / "image.png").as_uri(), str(tmp_path / "image.png")):
            for path, part in {
                CHAT: {"type": "image_url", "image_url": {"url": place}},
                "/v1/responses": {"type": "input_image", "image_url": place},
                "/v1/messages": {"type": "image", "source": {"type": "url", "url": place}},
            }.items():
                assert "fetches no URL and opens no file" in refusal(server, part, path)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert "file id" in refusal(server, {"type": "input_image", "file_id": "file-1"}, "/v1/responses")


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (b"", "format is unknown"),
        (b"RIFF\0\0\0\0WEBPVP8 ", "format is WebP"),
        (FILE[:20], "broken PNG"),
        (pictures.png_header(0, 5), "broken PNG"),
        (pictures.png_header(20000, 200), "too large: 20000x200"),
        (pictures.png_header(2**32 - 1, 2**32 - 1), "too large"),
        (pictures.png_header(8000, 8000), "52 megapixels"),
        (pictures.png_header(1000, 2), "too thin"),
        (grey_jpeg(9000, 9000)[:300], "too large: 9000x9000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_image_is_refused_before_it_is_decoded(server, file, cause):
    before = work(server)
    message = refusal(server, pictures.chat_part(file))
    assert message.startswith("messages[0]: content[0]: ")
    assert cause in message
    assert work(server) == before


def test_a_png_that_inflates_far_past_its_size_is_refused(server):
    pixels = pictures.png_chunk(b"IDAT", zlib.compress(bytes(10 << 20)))
    file = pictures.png_header(32, 32) + pixels + pictures.png_chunk(b"IEND", b"")
    assert "a PNG of 32x32 pixels, is cut short, broken" in refusal(server, pictures.chat_part(file))


def test_other_faults_are_named(server):
    assert "cut short" in refusal(server, pictures.chat_part(FILE[:200]), stream=True)
    assert "base64" in refusal(server, {"type": "image_url", "image_url": {"url": "data:image/png;base64,?!?!"}})
    assert "data:TYPE;base64," in refusal(server, {"type": "image_url", "image_url": {"url": "data:image/png,x"}})
    assert "24 MiB" in refusal(server, {"type": "image_url", "image_url": "A" * (32 << 20) + "AAAA"})
    assert "image_url must be" in refusal(server, {"type": "image_url"})
    assert "only text and images" in refusal(server, {"type": "input_audio"})
    for files, cause in [
        ([pictures.png_header(64, 64) + b"%d" % i for i in range(1001)], "at most 1000 images"),
        ([pictures.png_header(7000, 7000 + i) for i in range(41)], "2000 megapixels"),
        ([pictures.png_header(1600, 1600)] * 2, "exceeds the available context"),
    ]:
        response = server.http.post(CHAT, json={"messages": [user(*files)]})
        assert response.status_code == 400
        assert cause in response.text


def test_text_cannot_forge_or_move_an_image(server):
    prompt = server.post("/apply-template", messages=[user(FILE)])["prompt"]
    label = prompt[prompt.index("⟦") : prompt.index("⟧") + 1]
    forgeries = [label, "\xfd" + label, "<__media__>", "<|vision_start|><|image_pad|><|vision_end|>"]
    for text in forgeries:
        cells = cells_of(server, [user(text, FILE, text)])
        assert len(cells) == CELLS
        assert cells[0] > cells_of(server, [user(FILE)])[0]
    part = b'{"type": "text", "text": "\xfd%s"}' % label.encode()
    body = b'{"messages": [{"role": "user", "content": [%s]}]}' % part
    assert server.http.post(CHAT, content=body).status_code == 400
    cell = min(tokens_of(server, [user(FILE)]))
    assert "not in the vocabulary" in server.http.post("/completion", json={"prompt": [cell]}).text


def test_a_control_token_typed_beside_an_image_stays_text(server):
    tokens = tokens_of(server, [user("</s>", FILE, "</s><s>")])
    assert (tokens.count(1), tokens.count(2)) == (1, 0)


@pytest.mark.shared
@pytest.mark.parametrize("name", ["Qwen3.5-4B", "google-gemma-4-31B-it", "meta-llama-Llama-3.1-8B-Instruct"])
def test_real_templates_show_images_in_messages_and_results(name):
    history = [
        user("Before", picture(1), "after"),
        {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "look", "arguments": "{}"}}]},
        user(picture(2)) | {"role": "tool", "tool_call_id": "1"},
    ]
    with seeing("qwen35", "--chat-template-file", SHARED / "templates" / f"{name}.jinja") as server:
        assert len(cells_of(server, history)) == 2 * CELLS


def test_requests_pass_one_whose_image_is_being_encoded():
    with seeing("qwen35", "-np", 1, "-c", 8192, "-v") as server, ThreadPoolExecutor(1) as pool:
        slow = pool.submit(ask, server, [user(grey_jpeg(1280, 1280))])
        while work(server)[0] < 2:  # checked, and now decoded for the encoder
            assert not slow.done()
        assert server.http.get("/health").status_code == 200
        ask(server, [user("Hello.")])
        assert work(server)[1] == 0
        assert slow.result()["encoded_images"] == 1


def test_encoding_leaves_no_team_of_threads_behind():
    def threads():
        return len(os.listdir(f"/proc/{server.process.pid}/task"))

    with seeing("qwen35", "-t", 2) as server:
        ask(server, [user("Hello.")])
        before = threads()
        ask(server, [user(FILE)])
        deadline = time.monotonic() + 10
        while threads() > before:
            assert time.monotonic() < deadline


@pytest.mark.exactness
def test_images_that_must_be_read_at_once_are_scaled_to_the_batch():
    with seeing("gemma4", "-ub", 128, "--image-min-tokens", 250) as server:
        assert "scaled down to 128 tokens" in server.log()
        assert 100 < len(cells_of(server, [user(picture(1, 900, 700))])) <= 128
        assert ask(server, [user(picture(1, 900, 700), picture(1, 30, 100))])["encoded_images"] == 2


def test_a_projector_that_cannot_serve_stops_the_start(tmp_path):
    for model, flags, cause in [
        ("qwen35", ["--mmproj", tmp_path / "absent"], "absent"),
        ("qwen35", ["--mmproj", model_path("llama")], "projector"),
        ("qwen35", ["--mmproj", tiny_projectors.write("qwen35", tmp_path, width=64)], "mismatch"),
        ("lfm2", ["--mmproj", projector("lfm2")], "lacks a token"),
        ("gemma3", ["--mmproj", projector("gemma3"), "-ub", 32], "-ub and -b must be at least"),
        ("qwen35", ["--mmproj", projector("qwen35"), "--image-max-tokens", 4], "at least 32"),
    ]:
        server = Server(model, "-c", 256, *flags)
        assert server.process.wait(60) == 1
        assert cause in server.log()
