"""/slots/ID?action=save|restore|erase."""

import pytest
from disk import cached_if_right, prompt_of
from exactness import complete
from harness import Server

PROMPT = prompt_of(1, 300)


def saving(model, folder, *flags):
    return Server(model, "--slot-save-path", folder, "--cache-disk-size", 0, "-np", 1, "-c", 1024, *flags)


def refusal(server, action, slot=0, **body):
    response = server.http.post(f"/slots/{slot}?action={action}", json=body)
    assert response.status_code == 400, response.text
    return response.json()["error"]["message"]


@pytest.mark.exactness
@pytest.mark.parametrize("model", ["llama", "gemma3", "mamba2", "qwen35", "lfm2swa", "lfm2 --cache-whole-states"])
def test_a_saved_slot_carries_its_checkpoints(model, tmp_path):
    model, *flags = model.split()
    with saving(model, tmp_path, *flags) as server:
        reply = complete(server, PROMPT, n_predict=5).tokens
        saved = server.post("/slots/0?action=save", filename="a.bin")
        count, size = len(PROMPT) + 4, (tmp_path / "a.bin").stat().st_size
        assert saved.pop("timings")["save_ms"] > 0
        assert saved == {"id_slot": 0, "filename": "a.bin", "n_saved": count, "n_written": size}
        assert server.http.post("/slots/0?action=erase").json() == {"id_slot": 0, "n_erased": count}
    assert [path.stat().st_mode & 0o777 for path in tmp_path.iterdir()] == [0o600]
    with saving(model, tmp_path, *flags) as server:
        restored = server.post("/slots/0?action=restore", filename="a.bin")
        assert restored.pop("timings")["restore_ms"] > 0
        assert restored == {"id_slot": 0, "filename": "a.bin", "n_restored": count, "n_read": size}
        assert cached_if_right(server, [*PROMPT, *reply, 30]) == count
        assert cached_if_right(server, PROMPT) == len(PROMPT)


def test_bad_requests_and_files_are_refused(tmp_path):
    folder = tmp_path / "slots"
    folder.mkdir()
    with saving("lfm2", folder) as server:
        assert server.post("/slots/0?action=save", filename="empty")["n_saved"] == 0
        assert server.post("/slots/0?action=restore", filename="empty")["n_restored"] == 0
        complete(server, PROMPT)
        server.post("/slots/0?action=save", filename="good")
        for name in ("../out", str(tmp_path / "out"), "..", "", "a\\b", "a\nb", "n" * 256):
            assert "Invalid filename" in refusal(server, "save", filename=name)
            assert "Invalid filename" in refusal(server, "restore", filename=name)
        assert "filename" in refusal(server, "save")
        assert "Invalid action" in refusal(server, "polish")
        assert all("Invalid slot" in refusal(server, "erase", slot) for slot in (1, -1, "x", 2**32))

        good = (folder / "good").read_bytes()
        (tmp_path / "outside").write_bytes(good)
        (folder / "link").symlink_to(tmp_path / "outside")
        (folder / "cut").write_bytes(good[:-100])
        (folder / "other").write_bytes(b"qsgg" * 100)
        for name, cause in {"absent": "no such", "link": "no such", "cut": "damaged", "other": "not a slot"}.items():
            assert cause in refusal(server, "restore", filename=name)
        assert cached_if_right(server, PROMPT) == len(PROMPT)
    with saving("lfm2", folder, "-ctk", "q8_0") as server:
        assert "another model" in refusal(server, "restore", filename="good")


def test_slots_and_files_belong_to_their_tenant(tmp_path):
    with saving("lfm2", tmp_path, "--api-key", "ann,bob") as server:
        server.http.headers["X-Api-Key"] = "ann"
        complete(server, PROMPT)
        server.post("/slots/0?action=save", filename="ann")
        assert "no such" in refusal(server, "restore", filename="ann", cache_salt="salt")
        server.http.headers["X-Api-Key"] = "bob"
        assert "no such" in refusal(server, "restore", filename="ann")
        assert "taken" in refusal(server, "save", filename="ann")
        assert server.post("/slots/0?action=save", filename="bob")["n_saved"] == 0
        assert server.post("/slots/0?action=erase")["n_erased"] == 0


def test_it_needs_the_flag():
    with Server("lfm2") as server:
        response = server.http.post("/slots/0?action=erase")
        assert (response.status_code, "--slot-save-path" in response.text) == (501, True)
