"""Write a model with random weights in the shape of Qwen3.5-0.8B or Mamba-2 370M, as a Q4_K_M file, for timing.

It talks nonsense. Random quantized blocks are written directly, so it takes seconds. As in such files,
it mixes Q4_K and Q6_K. `--small` keeps the layers' shapes but has four of them and few tokens.
"""

import argparse
import itertools
import string
from pathlib import Path

import gguf
import numpy as np

Type = gguf.GGMLQuantizationType
EMBEDDING, FEED_FORWARD, HEADS, KV_HEADS, HEAD = 1024, 3584, 8, 2, 256
STATE, STATE_HEADS, CONVOLUTION, ATTENTION_INTERVAL = 128, 16, 4, 4
INNER, MAMBA_HEAD = STATE * STATE_HEADS, 64
SPACE = "\u2581"
# Where a block keeps its f16 scales, and their size for weights of unit variance and zero mean.
SCALES = {
    Type.Q4_K: {0: 1 / 258, 2: 7.5 / 258},
    Type.Q6_K: {208: 1 / 1367},
}


class Writer:
    def __init__(self, path: Path, architecture: str) -> None:
        self.file = gguf.GGUFWriter(path, architecture)
        self.random = np.random.default_rng(1)

    def settings(self, values: dict[str, int]) -> None:
        for key, value in values.items():
            self.file.add_uint32(f"{self.file.arch}.{key}", value)

    def floats(self, name: str, shape: tuple[int, ...], mean: float, spread: float) -> None:
        self.file.add_tensor(name, self.random.normal(mean, spread, shape).astype(np.float32))

    def norm(self, name: str, size: int) -> None:
        self.floats(name + ".weight", (size,), 1, 0.05)

    def matrix(self, name: str, columns: int, rows: int, kind: Type = Type.Q4_K) -> None:
        block_values, block_bytes = gguf.GGML_QUANT_SIZES[kind]
        blocks = self.random.integers(0, 256, (rows * columns // block_values, block_bytes), np.uint8)
        for offset, scale in SCALES[kind].items():
            blocks[:, offset : offset + 2] = np.array([scale * columns**-0.5], np.float16).view(np.uint8)
        self.file.add_tensor(name + ".weight", blocks.reshape(rows, -1), raw_dtype=kind)


def write_vocabulary(file: gguf.GGUFWriter, size: int) -> None:
    """Bytes, then ever longer runs of letters, so that English takes about three letters a token."""
    special = ["<unk>", "<s>", "</s>"]
    runs = (
        start + "".join(letters)
        for length in itertools.count(1)
        for letters in itertools.product(string.ascii_lowercase, repeat=length)
        for start in ("", SPACE)
    )
    pieces = list(itertools.islice(itertools.chain([SPACE], runs), size - len(special) - 256))
    kind = gguf.TokenType
    file.add_tokenizer_model("llama")
    file.add_token_list(special + [f"<0x{byte:02X}>" for byte in range(256)] + pieces)
    file.add_token_scores([-float(index) for index in range(size)])
    file.add_token_types([kind.UNKNOWN, kind.CONTROL, kind.CONTROL] + [kind.BYTE] * 256 + [kind.NORMAL] * len(pieces))
    file.add_bos_token_id(1)
    file.add_eos_token_id(2)


def write_attention(writer: Writer, block: str, value_type: Type) -> None:
    writer.matrix(block + "attn_q", EMBEDDING, 2 * HEADS * HEAD)  # with its gate
    writer.matrix(block + "attn_k", EMBEDDING, KV_HEADS * HEAD)
    writer.matrix(block + "attn_v", EMBEDDING, KV_HEADS * HEAD, value_type)
    writer.matrix(block + "attn_output", HEADS * HEAD, EMBEDDING)
    writer.norm(block + "attn_q_norm", HEAD)
    writer.norm(block + "attn_k_norm", HEAD)


def write_delta_net(writer: Writer, block: str, input_type: Type) -> None:
    writer.matrix(block + "attn_qkv", EMBEDDING, 3 * INNER, input_type)
    writer.matrix(block + "attn_gate", EMBEDDING, INNER)
    writer.floats(block + "ssm_conv1d.weight", (3 * INNER, CONVOLUTION), 0, 0.5)
    writer.floats(block + "ssm_dt.bias", (STATE_HEADS,), -1, 0.1)
    writer.floats(block + "ssm_a", (STATE_HEADS,), -0.05, 0.005)
    writer.matrix(block + "ssm_beta", EMBEDDING, STATE_HEADS)
    writer.matrix(block + "ssm_alpha", EMBEDDING, STATE_HEADS)
    writer.norm(block + "ssm_norm", STATE)
    writer.matrix(block + "ssm_out", INNER, EMBEDDING)


def write_qwen35(writer: Writer, layers: int) -> None:
    writer.settings(
        {
            "feed_forward_length": FEED_FORWARD,
            "attention.head_count": HEADS,
            "attention.head_count_kv": KV_HEADS,
            "attention.key_length": HEAD,
            "attention.value_length": HEAD,
            "rope.dimension_count": 64,
            "ssm.group_count": STATE_HEADS,
            "ssm.time_step_rank": STATE_HEADS,
            "full_attention_interval": ATTENTION_INTERVAL,
        }
    )
    writer.file.add_array("qwen35.rope.dimension_sections", [11, 11, 10, 0])
    writer.file.add_rope_freq_base(1e7)
    for layer in range(layers):
        block, edge = f"blk.{layer}.", layers // 8
        finer = Type.Q6_K if not edge <= layer < layers - edge or (layer - edge) % 3 == 2 else Type.Q4_K
        writer.norm(block + "attn_norm", EMBEDDING)
        if (layer + 1) % ATTENTION_INTERVAL == 0:
            write_attention(writer, block, finer)
        else:
            write_delta_net(writer, block, finer)
        writer.norm(block + "post_attention_norm", EMBEDDING)
        writer.matrix(block + "ffn_gate", EMBEDDING, FEED_FORWARD)
        writer.matrix(block + "ffn_up", EMBEDDING, FEED_FORWARD)
        writer.matrix(block + "ffn_down", FEED_FORWARD, EMBEDDING, finer)


def write_mamba2(writer: Writer, layers: int) -> None:
    heads, channels = INNER // MAMBA_HEAD, INNER + 2 * STATE
    writer.settings(
        {"feed_forward_length": 0, "attention.head_count": 0, "ssm.group_count": 1, "ssm.time_step_rank": heads}
    )
    for layer in range(layers):
        block = f"blk.{layer}."
        writer.norm(block + "attn_norm", EMBEDDING)
        writer.matrix(block + "ssm_in", EMBEDDING, INNER + channels + heads)
        writer.floats(block + "ssm_conv1d.weight", (channels, CONVOLUTION), 0, 0.5)
        writer.floats(block + "ssm_conv1d.bias", (channels,), 0, 0.1)
        writer.floats(block + "ssm_dt.bias", (heads,), -1, 0.1)
        writer.floats(block + "ssm_a", (heads, 1), -0.05, 0.005)
        writer.floats(block + "ssm_d", (heads, 1), 1, 0.1)
        writer.norm(block + "ssm_norm", INNER)
        writer.matrix(block + "ssm_out", INNER, EMBEDDING)


# Each architecture's model: its name, layers and tokens, and what writes the layers.
SHAPES = {
    "qwen35": ("Qwen3.5-0.8B", 24, 248320, write_qwen35),
    "mamba2": ("Mamba-2 370M", 48, 50288, write_mamba2),
}


def write_model(path: Path, architecture: str, small: bool) -> None:
    name, layers, tokens, write_layers = SHAPES[architecture]
    if small:
        layers, tokens = 4, 1000
    partial = path.with_suffix(".partial")
    writer = Writer(partial, architecture)
    writer.file.add_name("Random weights in the shape of " + name)
    writer.file.add_file_type(gguf.LlamaFileType.MOSTLY_Q4_K_M)
    writer.file.add_layer_norm_rms_eps(1e-6)
    writer.settings(
        {
            "block_count": layers,
            "context_length": 262144,
            "embedding_length": EMBEDDING,
            "ssm.conv_kernel": CONVOLUTION,
            "ssm.state_size": STATE,
            "ssm.inner_size": INNER,
        }
    )
    write_vocabulary(writer.file, tokens)
    writer.matrix("token_embd", EMBEDDING, tokens, Type.Q6_K)  # also the output matrix
    writer.norm("output_norm", EMBEDDING)
    write_layers(writer, layers)
    writer.file.write_header_to_file()
    writer.file.write_kv_data_to_file()
    writer.file.write_tensors_to_file()
    writer.file.close()
    partial.replace(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the GGUF file to write")
    parser.add_argument("--shape", choices=SHAPES, default="qwen35", help="the architecture (%(default)s)")
    parser.add_argument("--small", action="store_true", help="4 layers and 1,000 tokens, for tests")
    arguments = parser.parse_args()
    write_model(arguments.output, arguments.shape, arguments.small)


if __name__ == "__main__":
    main()
