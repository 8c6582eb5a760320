"""What the tests of images share."""

import functools
import struct
import tempfile
from pathlib import Path

from exactness import ROUNDING, chat, distance
from harness import Server

from tools import pictures, tiny_projectors

FOLDER = tempfile.TemporaryDirectory()
PROJECTOR_OF = {"llama": "gemma3", "qwen35mtp": "qwen35", "mamba2": "gemma3"}  # any fits that has the model's width


@functools.cache
def projector(model):
    return tiny_projectors.write(PROJECTOR_OF.get(model, model), Path(FOLDER.name))


def seeing(model, *flags, **options):
    return Server(model, "--mmproj", projector(model), "-t", 1, "-c", 4096, "--image-min-tokens", 24, *flags, **options)


def picture(seed, width=224, height=160):
    return pictures.png(pictures.blocks(seed, width, height))


def user(*pieces):
    """Bytes stand for an image."""
    parts = [pictures.chat_part(p) if isinstance(p, bytes) else {"type": "text", "text": p} for p in pieces]
    return {"role": "user", "content": parts}


def assistant(text):
    return {"role": "assistant", "content": text}


def tokens_of(server, messages):
    return server.post("/apply-template", messages=messages, return_tokens=True)["tokens"]


def cells_of(server, messages):
    """The places of the prompt's image cells."""
    return [at for at, token in enumerate(tokens_of(server, messages)) if token < 0]


def ask(server, messages, **fields):
    """The `cache` object of an answer."""
    return server.post("/v1/chat/completions", messages=messages, **{"max_tokens": 1} | fields)["cache"]


def cached_if_right(server, messages, **fields):
    warm = chat(server, messages, **fields)
    assert distance(warm, chat(server, messages, cache_prompt=False)) < ROUNDING
    return warm.cached


def work(server):
    """How often a server with -v has decoded a file, and how often it has encoded one."""
    return server.log().count("decoding a "), server.log().count("encoded an image")


def grey_jpeg(width, height):
    """Every block has only a DC coefficient of 0, and each of the two Huffman tables has one code."""

    def segment(marker, data):
        return bytes([0xFF, marker]) + struct.pack(">H", len(data) + 2) + data

    thumbnail = segment(0xE1, b"\xff\xc0\0\x0b\x08\0\x01\0\x01")  # a frame header that is only metadata
    tables = segment(0xDB, b"\0" + b"\1" * 64) + b"".join(segment(0xC4, bytes([t, 1, *[0] * 16])) for t in (0, 16))
    frame = segment(0xC0, struct.pack(">BHHB", 8, height, width, 1) + b"\1\x11\0")
    scan = segment(0xDA, b"\1\1\0\0\x3f\0") + bytes(width * height // 256 + 1)
    return b"\xff\xd8" + thumbnail + tables + frame + scan + b"\xff\xd9"


def grey_gif(width, height):
    """Each pixel follows a code that clears the table, so that every code is one byte."""
    screen = b"GIF89a" + struct.pack("<HHBBB", width, height, 0x86, 0, 0) + b"\x80" * 3 * 128
    frame = b"," + struct.pack("<HHHHB", 0, 0, width, height, 0) + b"\7"
    return screen + frame + b"\2\x80\0" * (width * height) + b"\1\x81\0;"


def grey_bmp(width, height):
    """With the top row first. The width must be a multiple of 4."""
    header = struct.pack("<IHHI IiiHH", 0, 0, 0, 54, 40, width, -height, 1, 24) + bytes(24)
    return b"BM" + header + b"\x80" * (3 * width * height)
