"""Write a recurrent model that costs next to nothing to run, with the vocabulary and chat template of another.

usage: thin_model.py SOURCE.gguf OUT.gguf

What a server spends on a long prompt with it is the server's own work. It can only say "yes" or "no".
"""

import sys
from pathlib import Path

import gguf
import numpy as np

EMBD, STATE, HEADS, CONV_KERNEL, CONTEXT = 32, 16, 2, 4, 262144
INNER = 2 * EMBD
CONV = INNER + 2 * STATE


def copy_tokenizer(source: gguf.GGUFReader, out: gguf.GGUFWriter) -> None:
    for name, field in source.fields.items():
        if name.startswith("tokenizer."):
            out.add_key_value(name, field.contents(), field.types[0])


def write(source: gguf.GGUFReader, path: Path) -> None:
    partial = path.with_suffix(".partial")
    out = gguf.GGUFWriter(partial, "mamba2")
    out.add_name(path.stem)
    out.add_block_count(1)
    out.add_context_length(CONTEXT)
    out.add_embedding_length(EMBD)
    out.add_feed_forward_length(0)
    out.add_head_count(0)
    out.add_layer_norm_rms_eps(1e-6)
    out.add_ssm_conv_kernel(CONV_KERNEL)
    out.add_ssm_inner_size(INNER)
    out.add_ssm_state_size(STATE)
    out.add_ssm_time_step_rank(HEADS)
    out.add_ssm_group_count(1)
    copy_tokenizer(source, out)

    rng = np.random.default_rng(0)
    pieces = source.fields["tokenizer.ggml.tokens"].contents()
    output = np.zeros((len(pieces), EMBD))
    output[pieces.index("yes")], output[pieces.index("no")] = 1, -1
    tensors = {
        "token_embd.weight": rng.normal(size=output.shape),
        "output_norm.weight": np.ones(EMBD),
        "output.weight": output,
        "blk.0.attn_norm.weight": np.ones(EMBD),
        "blk.0.ssm_in.weight": rng.normal(0, EMBD**-0.5, (INNER + CONV + HEADS, EMBD)),
        "blk.0.ssm_conv1d.weight": rng.normal(0, 0.5, (CONV, CONV_KERNEL)),
        "blk.0.ssm_conv1d.bias": np.zeros(CONV),
        "blk.0.ssm_dt.bias": np.full(HEADS, -1.0),
        "blk.0.ssm_a": np.full((HEADS, 1), -0.01),
        "blk.0.ssm_d": np.ones((HEADS, 1)),
        "blk.0.ssm_norm.weight": np.ones((1, INNER)),
        "blk.0.ssm_out.weight": rng.normal(0, INNER**-0.5, (EMBD, INNER)),
    }
    for name, weights in tensors.items():
        out.add_tensor(name, weights.astype(np.float32))
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()
    partial.replace(path)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    write(gguf.GGUFReader(sys.argv[1]), Path(sys.argv[2]))
