"""Write tiny random-weight GGUF models, one for each libllama memory class.

Only the standard library is needed. The models produce nonsense, but their
logits depend strongly on old tokens, so a cache bug shows as a large
difference: recurrent layers forget slowly and attention is not peaked.
The vocabulary is 3 special tokens, 256 byte tokens and a few pieces. There is no
chat template, so the server falls back to ChatML.
"""

import argparse
import array
import math
import random
import struct
import sys
from collections.abc import Callable
from pathlib import Path

EMBD, FF, HEADS, KV_HEADS, HEAD = 128, 64, 2, 1, 64
VOCAB, WINDOW = 320, 16
U32, I32, F32, BOOL, STR, ARR = 4, 5, 6, 7, 8, 9  # GGUF's value types
ALIGN = 32  # GGUF's default for tensor data

Scalar = str | int | float
Value = Scalar | list[str] | list[int] | list[float]


def pack_value(kind: int, v: Scalar) -> bytes:
    if isinstance(v, str):
        raw = v.encode()
        return struct.pack("<Q", len(raw)) + raw
    return struct.pack({U32: "<I", I32: "<i", F32: "<f", BOOL: "<?"}[kind], v)


class Model:
    def __init__(self, arch: str, layers: int, final_norm: str = "output_norm") -> None:
        self.arch = arch
        self.meta: dict[str, Value] = {}
        self.tensors: list[tuple[str, tuple[int, ...], bytes]] = []
        self.rng = random.Random(arch)
        self.meta["general.architecture"] = arch
        self.set(
            {
                "block_count": layers,
                "context_length": 262144,
                "embedding_length": EMBD,
                "feed_forward_length": FF,
                "attention.head_count": HEADS,
                "attention.head_count_kv": KV_HEADS,
                "attention.key_length": HEAD,
                "attention.value_length": HEAD,
                "attention.layer_norm_rms_epsilon": 1e-6,
            }
        )
        pieces = ["<unk>", "<s>", "</s>"] + [f"<0x{b:02X}>" for b in range(256)]
        pieces += ["\u2581"] + [chr(c) for c in range(97, 123)]
        pieces += ["\u2581" + chr(c) for c in range(97, 123)]
        pieces += ["th", "he", "in", "er", "an", "re", "on", "at"]
        assert len(pieces) == VOCAB
        self.meta.update(
            {
                "tokenizer.ggml.model": "llama",
                "tokenizer.ggml.tokens": pieces,
                "tokenizer.ggml.scores": [-float(i) for i in range(VOCAB)],
                "tokenizer.ggml.token_type": [2, 3, 3] + [6] * 256 + [1] * (VOCAB - 259),
                "tokenizer.ggml.bos_token_id": 1,
                "tokenizer.ggml.eos_token_id": 2,
            }
        )
        self.normal("token_embd.weight", (EMBD, VOCAB), 0, EMBD**-0.5 if arch.startswith("gemma") else 1)
        self.norm(final_norm, EMBD)
        self.matrix("output", EMBD, VOCAB)

    def set(self, values: dict[str, Value]) -> None:
        self.meta.update({self.arch + "." + k: v for k, v in values.items()})

    def normal(self, name: str, shape: tuple[int, ...], mean: float, sd: float) -> None:
        data = array.array("f", (self.rng.gauss(mean, sd) for _ in range(math.prod(shape))))
        if sys.byteorder == "big":
            data.byteswap()
        self.tensors.append((name, shape, data.tobytes()))

    def matrix(self, name: str, *shape: int) -> None:
        self.normal(name + ".weight", shape, 0, shape[0] ** -0.5)

    def norm(self, name: str, *shape: int) -> None:
        self.normal(name + ".weight", shape, 1, 0.05)

    def attention(self, b: str, qk_norm: bool = True, gated: bool = False) -> None:
        self.matrix(b + "attn_q", EMBD, HEADS * HEAD * (2 if gated else 1))
        self.matrix(b + "attn_k", EMBD, KV_HEADS * HEAD)
        self.matrix(b + "attn_v", EMBD, KV_HEADS * HEAD)
        self.normal(b + "attn_output.weight", (HEADS * HEAD, EMBD), 0, 3 * EMBD**-0.5)
        if qk_norm:
            self.norm(b + "attn_q_norm", HEAD)
            self.norm(b + "attn_k_norm", HEAD)

    def ffn(self, b: str, suffix: str = "", *experts: int) -> None:
        self.matrix(b + "ffn_gate" + suffix, EMBD, FF, *experts)
        self.matrix(b + "ffn_up" + suffix, EMBD, FF, *experts)
        self.matrix(b + "ffn_down" + suffix, FF, EMBD, *experts)

    def write(self, path: Path) -> None:
        out = bytearray(b"GGUF" + struct.pack("<IQQ", 3, len(self.tensors), len(self.meta)))
        for key, v in self.meta.items():
            out += pack_value(STR, key)
            if isinstance(v, list):
                kind = {str: STR, float: F32, int: I32}[type(v[0])]
                out += struct.pack("<IIQ", ARR, kind, len(v))
                out += b"".join(pack_value(kind, x) for x in v)
            else:
                kind = {str: STR, float: F32, int: U32, bool: BOOL}[type(v)]
                out += struct.pack("<I", kind) + pack_value(kind, v)
        body = bytearray()
        for name, shape, data in self.tensors:
            out += pack_value(STR, name)
            out += struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, 0, len(body))
            body += data + bytes(-len(data) % ALIGN)
        partial = path.with_suffix(".partial")
        partial.write_bytes(out + bytes(-len(out) % ALIGN) + body)
        partial.replace(path)


def blocks(n: int) -> list[tuple[int, str]]:
    return [(i, f"blk.{i}.") for i in range(n)]


def llama() -> Model:
    m = Model("llama", 2)
    for _, b in blocks(2):
        m.norm(b + "attn_norm", EMBD)
        m.attention(b, qk_norm=False)
        m.norm(b + "ffn_norm", EMBD)
        m.ffn(b)
    return m


def gemma3() -> Model:
    m = Model("gemma3", 3)
    m.set({"attention.sliding_window": WINDOW, "attention.sliding_window_pattern": 3})
    for _, b in blocks(3):
        for name in ("attn_norm", "post_attention_norm", "ffn_norm", "post_ffw_norm"):
            m.norm(b + name, EMBD)
        m.attention(b)
        m.ffn(b)
    return m


def mamba2() -> Model:
    inner, state, heads = 2 * EMBD, 16, 4
    m = Model("mamba2", 2)
    m.set(
        {
            "ssm.conv_kernel": 4,
            "ssm.inner_size": inner,
            "ssm.state_size": state,
            "ssm.time_step_rank": heads,
            "ssm.group_count": 1,
            "attention.head_count": heads,
        }
    )
    for _, b in blocks(2):
        m.norm(b + "attn_norm", EMBD)
        m.matrix(b + "ssm_in", EMBD, 2 * inner + 2 * state + heads)
        m.matrix(b + "ssm_conv1d", 4, inner + 2 * state)
        m.normal(b + "ssm_conv1d.bias", (inner + 2 * state,), 0, 0.1)
        m.normal(b + "ssm_dt.bias", (heads,), -1, 0.1)
        m.normal(b + "ssm_a", (1, heads), -0.004, 0.0005)
        m.normal(b + "ssm_d", (1, heads), 1, 0.1)
        m.norm(b + "ssm_norm", inner, 1)
        m.matrix(b + "ssm_out", inner, EMBD)
    return m


def lfm2(window: int = 0) -> Model:
    m = Model("lfm2", 4, final_norm="token_embd_norm")
    m.set({"shortconv.l_cache": 3, "attention.head_count_kv": [0, KV_HEADS] * 2})
    if window:
        m.set({"attention.sliding_window": window})
    for i, b in blocks(4):
        m.norm(b + "attn_norm", EMBD)
        m.norm(b + "ffn_norm", EMBD)
        m.ffn(b)
        if i % 2:
            m.attention(b)
        else:
            m.matrix(b + "shortconv.conv", 3, EMBD)
            m.matrix(b + "shortconv.in_proj", EMBD, 3 * EMBD)
            m.matrix(b + "shortconv.out_proj", EMBD, EMBD)
    return m


def qwen35(experts: int = 0, mtp: int = 0) -> Model:
    state, k_heads, v_heads, trunk = 32, 1, 2, 4
    value = state * v_heads
    conv = 2 * state * k_heads + value
    m = Model("qwen35moe" if experts else "qwen35", trunk + mtp)
    m.set(
        {
            "rope.dimension_count": 16,
            "rope.dimension_sections": [3, 3, 2, 0],
            "ssm.conv_kernel": 4,
            "ssm.inner_size": value,
            "ssm.state_size": state,
            "ssm.time_step_rank": v_heads,
            "ssm.group_count": k_heads,
            "full_attention_interval": 2,
        }
    )
    if mtp:
        m.set({"nextn_predict_layers": mtp})
    if experts:
        m.set(
            {
                "expert_count": experts,
                "expert_used_count": 2,
                "expert_feed_forward_length": FF,
                "expert_shared_feed_forward_length": FF,
            }
        )
    for i, b in blocks(trunk + mtp):
        m.norm(b + "attn_norm", EMBD)
        m.norm(b + "post_attention_norm", EMBD)
        if i % 2 or i >= trunk:
            m.attention(b, gated=True)
        else:
            m.matrix(b + "attn_qkv", EMBD, conv)
            m.matrix(b + "attn_gate", EMBD, value)
            m.matrix(b + "ssm_conv1d", 4, conv)
            m.normal(b + "ssm_dt.bias", (v_heads,), -1, 0.1)
            m.normal(b + "ssm_a", (v_heads,), -0.004, 0.0005)
            m.matrix(b + "ssm_beta", EMBD, v_heads)
            m.matrix(b + "ssm_alpha", EMBD, v_heads)
            m.norm(b + "ssm_norm", state)
            m.matrix(b + "ssm_out", value, EMBD)
        if experts:
            m.matrix(b + "ffn_gate_inp", EMBD, experts)
            m.matrix(b + "ffn_gate_inp_shexp", EMBD)
            m.ffn(b, "_exps", experts)
            m.ffn(b, "_shexp")
        else:
            m.ffn(b)
        if i >= trunk:
            m.matrix(b + "nextn.eh_proj", 2 * EMBD, EMBD)
            m.norm(b + "nextn.enorm", EMBD)
            m.norm(b + "nextn.hnorm", EMBD)
    return m


def qwen35_head() -> Model:
    """The head of qwen35mtp, as converters write it to a file of its own."""
    m = qwen35(mtp=1)
    m.tensors = [t for t in m.tensors if not t[0].startswith("blk.") or t[0].startswith("blk.4.")]
    return m


def gemma4_layers(m: Model, count: int, width: int) -> None:
    """What a model and its assistant have in common. The last layer alone has full attention."""
    m.set(
        {
            "attention.sliding_window": WINDOW,
            "attention.sliding_window_pattern": [int(i < count - 1) for i in range(count)],
            "attention.key_length_swa": HEAD,
            "attention.value_length_swa": HEAD,
        }
    )
    m.normal("rope_freqs.weight", (HEAD // 2,), 1, 0)
    for _, b in blocks(count):
        for name in ("attn_norm", "post_attention_norm", "ffn_norm", "post_ffw_norm"):
            m.norm(b + name, width)
        m.matrix(b + "attn_q", width, HEADS * HEAD)
        m.normal(b + "attn_q_norm.weight", (HEAD,), HEAD**-0.5, 0.005)  # these models do not scale their scores
        m.matrix(b + "attn_output", HEADS * HEAD, width)
        m.matrix(b + "ffn_gate", width, FF)
        m.matrix(b + "ffn_up", width, FF)
        m.matrix(b + "ffn_down", FF, width)


def gemma4() -> Model:
    m = Model("gemma4", 3)
    m.set({"embedding_length_per_layer_input": 0})
    gemma4_layers(m, 3, EMBD)
    for _, b in blocks(3):
        m.matrix(b + "attn_k", EMBD, KV_HEADS * HEAD)
        m.matrix(b + "attn_v", EMBD, KV_HEADS * HEAD)
        m.norm(b + "attn_k_norm", HEAD)
    return m


def gemma4_assistant() -> Model:
    width = EMBD // 2
    m = Model("gemma4-assistant", 2)
    m.set({"embedding_length": width, "embedding_length_out": EMBD, "nextn_predict_layers": 2})
    m.tensors.clear()
    m.matrix("token_embd", width, VOCAB)
    m.norm("output_norm", width)
    m.matrix("nextn.pre_projection", 2 * EMBD, width)
    m.matrix("nextn.post_projection", width, EMBD)
    gemma4_layers(m, 2, width)
    for _, b in blocks(2):
        m.norm(b + "layer_output_scale", 1)
    return m


MODELS: dict[str, Callable[[], Model]] = {
    "llama": llama,  # dense
    "gemma3": gemma3,  # full + sliding-window layers
    "mamba2": mamba2,  # recurrent
    "lfm2": lfm2,  # hybrid without S tensors
    "lfm2swa": lambda: lfm2(WINDOW),  # hybrid + sliding window
    "qwen35": qwen35,  # hybrid, M-RoPE cells
    "qwen35moe": lambda: qwen35(experts=4),
    "qwen35mtp": lambda: qwen35(mtp=1),  # with an MTP draft head
    "qwen35head": qwen35_head,
    "gemma4": gemma4,
    "gemma4assistant": gemma4_assistant,  # a head that reads gemma4's KV cache
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--update", action="store_true", help="keep the models that are newer than this program")
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    for name, make in MODELS.items():
        path = options.folder / f"{name}.gguf"
        if not (options.update and path.exists() and path.stat().st_mtime > Path(__file__).stat().st_mtime):
            make().write(path)


if __name__ == "__main__":
    main()
