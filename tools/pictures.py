"""Image files for tests and benchmarks."""

import base64
import struct
import zlib

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]  # rows, columns, RGB


def blocks(seed: int, width: int, height: int) -> Pixels:
    """Squares of random colours, which stay distinct when the image is scaled."""
    colours = np.random.default_rng(seed).integers(0, 256, (height // 8 + 1, width // 8 + 1, 3), np.uint8)
    return colours.repeat(8, 0).repeat(8, 1)[:height, :width]


def png_chunk(kind: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png_header(width: int, height: int) -> bytes:
    return b"\x89PNG\r\n\x1a\n" + png_chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))


def png(pixels: Pixels) -> bytes:
    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels))
    return png_header(pixels.shape[1], pixels.shape[0]) + png_chunk(b"IDAT", rows) + png_chunk(b"IEND", b"")


def data_url(file: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(file).decode()


def chat_part(file: bytes) -> dict[str, object]:
    return {"type": "image_url", "image_url": {"url": data_url(file)}}
