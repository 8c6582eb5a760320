"""Write small GGUF models that speak English, one for each main memory kind.

usage: talking_models.py OUT_DIR [dense|hybrid|window]...

`dense` is SmolLM2-135M-Instruct in Q8_0. The other two are grafts, not trained models: the same
weights with six faint random layers added, Mamba-2 or sliding-window ones. They still answer
questions, so they serve for timing and for tests with real text. They cannot prove a restore right:
in Q8_0 another batch split moves logits as far as a wrong state does. tiny_models.py is for that.
"""

import json
import sys
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  (teaches numpy bfloat16)
import numpy as np
from huggingface_hub import snapshot_download
from numpy.typing import NDArray
from safetensors.numpy import load_file

REPO = "HuggingFaceTB/SmolLM2-135M-Instruct"
ARCH = {"dense": "llama", "hybrid": "granitehybrid", "window": "mimo2"}
GRAFT_AFTER = (6, 10, 14, 18, 22, 26)
GRAFT_GAIN = 0.25  # faint enough to leave the answers sensible
GRAFT_CONTEXT = 131072  # for long-prompt tests; the answers only make sense up to 8,192
WINDOW, SSM_STATE, SSM_HEAD = 512, 128, 64
LAYER_NAMES = {
    "attn_norm": "input_layernorm",
    "ffn_norm": "post_attention_layernorm",
    "attn_q": "self_attn.q_proj",
    "attn_k": "self_attn.k_proj",
    "attn_v": "self_attn.v_proj",
    "attn_output": "self_attn.o_proj",
    "ffn_gate": "mlp.gate_proj",
    "ffn_up": "mlp.up_proj",
    "ffn_down": "mlp.down_proj",
}
Array = NDArray[Any]
Layer = dict[str, Array]


def trained_layer(weights: Layer, index: int, head: int, pair_rope: bool) -> Layer:
    layer = {f"{ours}.weight": weights[f"model.layers.{index}.{theirs}.weight"] for ours, theirs in LAYER_NAMES.items()}
    if pair_rope:  # these architectures rotate neighbouring rows, the source rotates halves
        for name in ("attn_q.weight", "attn_k.weight"):
            w = layer[name]
            layer[name] = w.reshape(-1, 2, head // 2, w.shape[1]).swapaxes(1, 2).reshape(w.shape)
    return layer


def random_layer(kind: str, like: Layer, rng: np.random.Generator) -> Layer:
    def matrix(rows: int, columns: int, gain: float = 1) -> Array:
        return rng.normal(0, gain * columns**-0.5, (rows, columns))

    layer = {
        name: np.ones_like(w) if "norm" in name else np.zeros_like(w)
        for name, w in like.items()
        if name.startswith(("ffn_", "attn_norm"))
    }
    embd = len(like["attn_norm.weight"])
    if kind == "window":
        for name, gain in (("attn_q", 1), ("attn_k", 1), ("attn_v", 1), ("attn_output", 4 * GRAFT_GAIN)):
            rows, columns = like[f"{name}.weight"].shape
            layer[f"{name}.weight"] = matrix(rows, columns, gain)
        return layer
    inner = 2 * embd
    heads, conv = inner // SSM_HEAD, inner + 2 * SSM_STATE
    return layer | {
        "ssm_in.weight": matrix(inner + conv + heads, embd),
        "ssm_conv1d.weight": matrix(conv, 4),
        "ssm_conv1d.bias": np.zeros(conv),
        "ssm_dt.bias": np.full(heads, -1.0),
        "ssm_a": -np.geomspace(1e-3, 0.3, heads).reshape(heads, 1),  # some heads forget slowly
        "ssm_d": np.ones((heads, 1)),
        "ssm_norm.weight": np.ones((1, inner)),
        "ssm_out.weight": matrix(embd, inner, GRAFT_GAIN),
    }


def add_tensor(out: gguf.GGUFWriter, name: str, w: Array) -> None:
    w = w.astype(np.float32)
    if w.ndim == 2 and min(w.shape) >= 32:
        q8 = gguf.GGMLQuantizationType.Q8_0
        out.add_tensor(name, gguf.quants.quantize(w, q8), raw_dtype=q8)
    else:
        out.add_tensor(name, w)


def add_vocabulary(out: gguf.GGUFWriter, source: Path) -> None:
    tokenizer = json.loads((source / "tokenizer.json").read_text())
    vocab = tokenizer["model"]["vocab"]
    control = {token["id"] for token in tokenizer["added_tokens"]}
    out.add_tokenizer_model("gpt2")
    out.add_tokenizer_pre("smollm")
    out.add_token_list(sorted(vocab, key=vocab.get))
    out.add_token_types([gguf.TokenType.CONTROL if i in control else gguf.TokenType.NORMAL for i in range(len(vocab))])
    gguf.SpecialVocab(source, load_merges=True).add_to_gguf(out)
    out.add_add_bos_token(False)


def write(kind: str, source: Path, path: Path) -> None:
    config = json.loads((source / "config.json").read_text())
    weights = load_file(source / "model.safetensors")
    embd, heads = config["hidden_size"], config["num_attention_heads"]
    rng = np.random.default_rng(0)
    layers, grafted = [], []
    for index in range(config["num_hidden_layers"]):
        layers.append(trained_layer(weights, index, embd // heads, pair_rope=kind != "window"))
        grafted.append(False)
        if kind != "dense" and index in GRAFT_AFTER:
            layers.append(random_layer(kind, layers[-1], rng))
            grafted.append(True)

    partial = path.with_suffix(".partial")
    out = gguf.GGUFWriter(partial, ARCH[kind])
    out.add_name(path.stem)
    out.add_block_count(len(layers))
    out.add_context_length(config["max_position_embeddings"] if kind == "dense" else GRAFT_CONTEXT)
    out.add_embedding_length(embd)
    out.add_feed_forward_length(config["intermediate_size"])
    out.add_head_count(heads)
    out.add_head_count_kv([0 if g and kind == "hybrid" else config["num_key_value_heads"] for g in grafted])
    out.add_layer_norm_rms_eps(config["rms_norm_eps"])
    out.add_rope_freq_base(config["rope_theta"])
    out.add_rope_dimension_count(embd // heads)
    if kind == "hybrid":
        out.add_ssm_conv_kernel(4)
        out.add_ssm_inner_size(2 * embd)
        out.add_ssm_state_size(SSM_STATE)
        out.add_ssm_time_step_rank(2 * embd // SSM_HEAD)
        out.add_ssm_group_count(1)
    if kind == "window":
        out.add_sliding_window(WINDOW)
        out.add_sliding_window_pattern(grafted)
        out.add_expert_feed_forward_length(config["intermediate_size"])
        add_tensor(out, "output.weight", weights["model.embed_tokens.weight"])
    add_vocabulary(out, source)
    add_tensor(out, "token_embd.weight", weights["model.embed_tokens.weight"])
    add_tensor(out, "output_norm.weight", weights["model.norm.weight"])
    for index, layer in enumerate(layers):
        for name, w in layer.items():
            add_tensor(out, f"blk.{index}.{name}", w)
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()
    partial.replace(path)


def main() -> None:
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(ARCH):
        sys.exit(__doc__)
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    try:
        source = Path(snapshot_download(REPO, allow_patterns=["*.json", "*.txt", "model.safetensors"]))
    except OSError as error:
        sys.exit(f"could not download {REPO}: {error}")
    for kind in sys.argv[2:] or ARCH:
        write(kind, source, folder / f"smollm2-{kind}.gguf")


if __name__ == "__main__":
    main()
