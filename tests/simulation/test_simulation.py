"""The real scheduler and cache on the fake engine."""

import json
import subprocess

from harness import BUILD


def simulate(program, requests, seed=1):
    return subprocess.run([BUILD / program, str(requests), str(seed)], capture_output=True, text=True, check=False)


def test_100000_random_requests_get_the_logits_of_a_cold_run():
    result = simulate("simulate", 100_000)
    assert result.returncode == 0, result.stdout + result.stderr
    totals = json.loads(result.stdout)
    assert totals["requests"] == 100_000
    # The run proves something only if it reached these paths.
    assert totals["cached_tokens"] > totals["prompt_tokens"] / 4
    assert min(totals["restores"], totals["cancelled"], totals["no_room"], totals["warmed_tokens"]) > 100
    assert min(totals["accepted"], totals["drafted"] - totals["accepted"], totals["marks_used"]) > 1000


def test_so_do_requests_with_a_faulty_disk_and_restarts():
    result = simulate("simulate", 3000, seed=1_000_000)
    assert result.returncode == 0, result.stdout + result.stderr
    totals = json.loads(result.stdout)
    assert totals["loads"] > 300 and min(totals["failed_loads"], totals["restarts"]) > 10


def test_a_seed_with_a_disk_gives_the_same_run_alone_as_after_another():
    first, second = (json.loads(simulate("simulate", 250, seed).stdout) for seed in (1_000_100, 1_000_101))
    both = json.loads(simulate("simulate", 500, 1_000_100).stdout)
    assert both == {name: first[name] + second[name] for name in both}
    assert min(first["loads"], second["loads"]) > 0


def test_the_simulation_catches_a_rule_that_is_off_by_one():
    result = simulate("simulate-rule_off_by_one", 10_000)
    assert result.returncode == 1
    assert "logits differ from a cold run's" in result.stdout
