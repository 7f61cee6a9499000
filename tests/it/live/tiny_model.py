"""Writes a llama of one layer with random weights, whose tokens are the ASCII characters."""

import sys

import gguf
import numpy as np

WIDTH, HIDDEN = 256, 1024
TOKENS = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(128))]
KINDS = [gguf.TokenType.UNKNOWN, gguf.TokenType.CONTROL, gguf.TokenType.CONTROL] + [gguf.TokenType.BYTE] * 128
SHAPES = {
    "token_embd": (len(TOKENS), WIDTH),
    "output_norm": (WIDTH,),
    "blk.0.attn_norm": (WIDTH,),
    "blk.0.attn_q": (WIDTH, WIDTH),
    "blk.0.attn_k": (WIDTH, WIDTH),
    "blk.0.attn_v": (WIDTH, WIDTH),
    "blk.0.attn_output": (WIDTH, WIDTH),
    "blk.0.ffn_norm": (WIDTH,),
    "blk.0.ffn_gate": (HIDDEN, WIDTH),
    "blk.0.ffn_up": (HIDDEN, WIDTH),
    "blk.0.ffn_down": (WIDTH, HIDDEN),
}

model = gguf.GGUFWriter(sys.argv[1], "llama")
model.add_block_count(1)
model.add_context_length(1024)
model.add_embedding_length(WIDTH)
model.add_feed_forward_length(HIDDEN)
model.add_head_count(4)
model.add_layer_norm_rms_eps(1e-5)
model.add_tokenizer_model("llama")
model.add_token_list(TOKENS)
model.add_token_types(KINDS)
model.add_add_space_prefix(False)
random = np.random.default_rng(1)
for name, shape in SHAPES.items():
    model.add_tensor(f"{name}.weight", random.normal(0, 0.02, shape).astype(np.float32))
model.write_header_to_file()
model.write_kv_data_to_file()
model.write_tensors_to_file()
model.close()
