"""The checks that CI relies on can fail."""

import os
import shutil
import subprocess
import sys

import pytest
from harness import ROOT

from tools.check_layers import violations


@pytest.mark.parametrize(
    ("folder", "include", "reason"),
    [
        ("cache", '"engine/engine.h"', None),
        ("engine", "<ggml-backend.h>", None),
        ("base", "<sys/types.h>", None),
        ("cache", '"scheduler/job.h"', "scheduler/ is above cache/"),
        ("cache", '"../scheduler/job.h"', "name it from the source folder"),
        ("kernels", "<ggml.h>", "only engine/"),
        ("cli", '"llama.h"', "only engine/"),
        ("novel", "<stdio.h>", "has no place"),
    ],
)
def test_layers(tmp_path, folder, include, reason):
    (tmp_path / folder).mkdir()
    (tmp_path / folder / "file.c").write_text(f"#include {include}\n")
    assert [reason in line for line in violations(tmp_path)] == ([True] if reason else [])


def pytest_in_copy(tmp_path, source, ci):
    """Runs `source` as a test file of a checkout that has no ../shared."""
    tests = tmp_path / "checkout" / "tests"
    tests.mkdir(parents=True)
    shutil.copy(ROOT / "pyproject.toml", tests.parent)
    (tests.parent / "bench").symlink_to(ROOT / "bench")
    for name in ("conftest.py", "harness.py"):
        shutil.copy(ROOT / "tests" / name, tests)
    (tests / "test_sample.py").write_text(f"import pytest\ndef test_fine(): pass\n{source}\n")
    command = [sys.executable, "-m", "pytest"]
    return subprocess.run(
        command, cwd=tests.parent, env=os.environ | {"CI": ci}, capture_output=True, text=True, check=False
    )


@pytest.mark.parametrize(
    "source",
    [
        "def test_it(): pytest.skip()",
        "@pytest.mark.xfail\ndef test_it(): assert False",
        "pytest.importorskip('not_a_module')",
    ],
)
def test_a_skip_fails_under_ci(tmp_path, source):
    result = pytest_in_copy(tmp_path, source, ci="true")
    assert result.returncode != 0
    assert "no test may skip under CI" in result.stdout


def test_outside_data_is_optional(tmp_path):
    result = pytest_in_copy(tmp_path, "@pytest.mark.shared\ndef test_it(): assert False", ci="true")
    assert result.returncode == 0, result.stdout
    assert "1 passed, 1 deselected" in result.stdout
