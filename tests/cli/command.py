"""Runs reprise where it is expected to exit, and makes odd models for it."""

import copy
import functools
import os
import subprocess

import gguf
from harness import BUILD

from tools import tiny_models


def run(*flags, env=None):
    command = [str(word) for word in (BUILD / "reprise", "--port", 0, *flags)]
    env = os.environ | (env or {})
    return subprocess.run(command, capture_output=True, text=True, timeout=60, env=env, check=False)


def failure(*flags, env=None):
    """The one line with which the start fails."""
    result = run(*flags, env=env)
    lines = result.stderr.splitlines()
    assert result.returncode == 1, result.stderr
    assert [line for line in lines if "error: " in line] == lines[-1:], result.stderr
    assert all(line.startswith("reprise: ") for line in lines), result.stderr
    return lines[-1]


@functools.cache
def plain_model():
    return tiny_models.llama()


def write_model(path, metadata):
    model = copy.deepcopy(plain_model())
    model.meta |= metadata
    model.write(path)
    return path


def write_split_model(folder):
    """The two parts of one model."""
    whole = gguf.GGUFReader(write_model(folder / "whole.gguf", {}))
    writer = gguf.GGUFWriter(folder / "split.gguf", "llama", split_max_tensors=len(whole.tensors) // 2 + 1)
    for key, field in whole.fields.items():
        if not key.startswith(("GGUF.", "general.")):
            writer.add_key_value(key, field.contents(), *field.types)
    for tensor in whole.tensors:
        writer.add_tensor(tensor.name, tensor.data)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return sorted(folder.glob("split-*"))
