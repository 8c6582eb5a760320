"""The replay of recorded sessions, on ones whose counts can be worked out by hand."""

import json
import subprocess

from harness import BUILD

BLOCK = 64


def session(path, *prompts):
    requests = [{"t": 100 * index, "out": 0, "hash_ids": list(ids)} for index, ids in enumerate(prompts)]
    path.write_text(json.dumps({"block_size": BLOCK, "requests": requests}))
    return path


def replay(folder, ram, disk, *sessions):
    command = [str(word) for word in (BUILD / "replay", folder, ram, disk, 1, *sessions)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_an_unlimited_cache_reads_only_new_blocks_and_a_grid_loses_the_rest_of_a_step(tmp_path):
    first = session(tmp_path / "a.json", range(100), range(120), [*range(103), 999], range(5000))
    second = session(tmp_path / "b.json", range(100))  # the same ids, but another session's text
    counts = json.loads(replay(tmp_path, 8, 64, first, second).stdout)
    assert (counts["requests"], counts["too_long"]) == (4, 1)
    assert counts["unlimited"] == (120 + 1 + 100) * BLOCK
    assert counts["lru"] - counts["unlimited"] == (103 - 96) * BLOCK
    assert counts["lru_ends"] - counts["unlimited"] == (103 - 100) * BLOCK
    assert abs(counts["reprise"] - counts["lru_ends"]) < BLOCK


def test_conversations_of_short_turns_come_back_from_the_disk(tmp_path):
    """Twelve take turns, so that neither the slots nor the RAM hold the next one."""
    sessions = [session(tmp_path / f"{n}.json", *(range(200 + 2 * turn) for turn in range(6))) for n in range(12)]
    counts = json.loads(replay(tmp_path, 2, 64, *sessions).stdout)
    assert counts["reprise"] - counts["unlimited"] < counts["requests"] * BLOCK / 2  # a quarter of a turn


def test_a_file_of_another_format_is_named(tmp_path):
    (tmp_path / "a.json").write_text("{}")
    result = replay(tmp_path, 8, 64, tmp_path / "a.json")
    assert result.returncode == 1
    assert "a.json: block_size must be 64" in result.stderr
