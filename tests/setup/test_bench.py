"""The benchmark, on real servers at a tiny depth, and its arithmetic."""

import re
import shlex
import subprocess
import sys

import pytest
from harness import BUILD, ROOT

from bench import depth, report, servers
from bench.client import BenchmarkError, Reply


def test_it_compares_reprise_with_llama_server_and_a_peer():
    peer = f"twin={shlex.quote(str(BUILD / 'reprise'))} -fa on"
    options = shlex.split("--model qwen35 --depth 64 --generate 8 --rounds 1 --threads 1 --concurrent 2")
    command = [sys.executable, "-m", "bench.depth", *options, "--peer", peer]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    for row in ("reprise / llama-server", "reprise / twin"):
        assert re.search(rf"\| {row} +(\| \d+\.\d\dx +){{3}}\|", result.stdout), result.stdout


def test_a_server_that_reads_the_prefix_again_stops_the_run():
    flags = ["-m", str(servers.model("llama")), "-t", "1", "-c", "512"]
    refusal = "reprise: it read 80 tokens of a prompt in which 40 were new"
    with pytest.raises(BenchmarkError, match=refusal), servers.serving(servers.reprise([]), flags) as client:
        depth.complete_together(client, [list(range(100, 180))], generate=1, new_tokens=40)


def test_concurrent_speeds_are_totals_over_the_shared_time():
    replies = [Reply(10, 11, 15, 40, 9), Reply(10.5, 12, 19, 40, 9)]
    assert depth.reading_speed(replies, 40) == 80 / 2
    assert depth.generation_speed(replies) == 16 / 8


def test_ratios_are_medians_of_rounds_against_the_better_setting_in_each_column():
    rounds = {
        "ours": [{"read": 10, "write": 6}, {"read": 90, "write": 6}, {"read": 12, "write": 6}],
        "on": [{"read": 2, "write": 1}, {"read": 9, "write": 1}, {"read": 4, "write": 1}],
        "off": [{"read": 3, "write": 4}] * 3,
    }
    lines = report.comparison(rounds, {"ours": "ours", "on": "theirs", "off": "theirs"}).splitlines()
    assert "12.0 (10.0-90.0)" in lines[2]
    assert [cell.strip() for cell in lines[-1].split("|")[1:-1]] == ["ours / theirs", "5.00x", "1.50x"]
