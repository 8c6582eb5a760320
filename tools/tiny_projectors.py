"""Tiny random-weight projectors (mmproj files) for the models of tiny_models.py.

They see nothing, but each cell depends strongly on its own pixels, so a wrong image shows as a large difference.
"""

from collections.abc import Callable
from pathlib import Path

from tools.tiny_models import EMBD, Model

WIDTH, FF, HEADS, LAYERS, PATCH = 32, 64, 2, 1, 16


def encoder(kind: str, image_size: int, width: int) -> Model:
    m = Model("clip", 0)
    m.tensors.clear()
    m.meta = {"general.architecture": "clip"}
    m.set(
        {
            "projector_type": kind,
            "has_vision_encoder": True,
            "use_gelu": True,
            "vision.embedding_length": WIDTH,
            "vision.feed_forward_length": FF,
            "vision.block_count": LAYERS,
            "vision.projection_dim": width,
            "vision.attention.head_count": HEADS,
            "vision.attention.layer_norm_epsilon": 1e-6,
            "vision.image_size": image_size,
            "vision.patch_size": PATCH,
            "vision.image_mean": [0.5] * 3,
            "vision.image_std": [0.5] * 3,
        }
    )
    patches(m, "v.patch_embd.weight")
    for layer in range(LAYERS):
        b = f"v.blk.{layer}."
        m.norm(b + "ln1", WIDTH)
        m.norm(b + "ln2", WIDTH)
        projections = ["attn_qkv"] if kind == "qwen3vl_merger" else ["attn_q", "attn_k", "attn_v"]
        for name in projections:
            linear(m, b + name, WIDTH, 3 * WIDTH // len(projections))
        linear(m, b + "attn_out", WIDTH, WIDTH)
        linear(m, b + "ffn_up", WIDTH, FF)
        linear(m, b + "ffn_down", FF, WIDTH)
    return m


def patches(m: Model, name: str) -> None:
    m.normal(name, (PATCH, PATCH, 3, WIDTH), 0, (3 * PATCH * PATCH) ** -0.5)


def linear(m: Model, name: str, inputs: int, outputs: int) -> None:
    m.matrix(name, inputs, outputs)
    m.normal(name + ".bias", (outputs,), 0, 0.02)


def learned_positions(m: Model, side: int) -> None:
    m.normal("v.patch_embd.bias", (WIDTH,), 0, 0.02)
    m.normal("v.position_embd.weight", (WIDTH, side * side), 0, 0.1)


def qwen35(width: int) -> Model:
    """A cell for each 32x32 pixels, in a grid."""
    m = encoder("qwen3vl_merger", 8 * PATCH, width)
    m.set({"vision.spatial_merge_size": 2})
    patches(m, "v.patch_embd.weight.1")
    learned_positions(m, 8)
    m.norm("v.post_ln", WIDTH)
    linear(m, "mm.0", 4 * WIDTH, 4 * WIDTH)
    linear(m, "mm.2", 4 * WIDTH, width)
    return m


def gemma3(width: int) -> Model:
    """Always 64 cells, which see one another."""
    m = encoder("gemma3", 16 * PATCH, width)
    m.set({"vision.projector.scale_factor": 2})
    learned_positions(m, 16)
    m.norm("mm.soft_emb_norm", WIDTH)
    m.normal("mm.input_projection.weight", (width, WIDTH), 0, WIDTH**-0.5)
    return m


def gemma4(width: int) -> Model:
    """A cell for each 48x48 pixels, and they see one another."""
    m = encoder("gemma4v", 14 * PATCH, width)
    m.set({"vision.image_mean": [0.0] * 3, "vision.image_std": [1.0] * 3})
    m.normal("v.position_embd.weight", (WIDTH, 1536, 2), 0, 0.1)
    m.matrix("mm.input_projection", WIDTH, width)
    return m


def lfm2(width: int) -> Model:
    """A large image is cut into tiles, with text between them."""
    m = encoder("lfm2", 16 * PATCH, width)
    m.set({"vision.projector.scale_factor": 2})
    learned_positions(m, 16)
    linear(m, "mm.1", 4 * WIDTH, FF)
    linear(m, "mm.2", FF, width)
    return m


PROJECTORS: dict[str, Callable[[int], Model]] = {"qwen35": qwen35, "gemma3": gemma3, "gemma4": gemma4, "lfm2": lfm2}


def write(name: str, folder: Path, width: int = EMBD) -> Path:
    """`width` is the embedding length of the model that it is for."""
    path = folder / f"mmproj-{name}.gguf"
    PROJECTORS[name](width).write(path)
    return path
