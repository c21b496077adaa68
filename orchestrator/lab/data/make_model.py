"""Write a one-layer Llama with seeded weights. Runs in the lab's runtime, which has torch.

SGLang's dummy loader gives uniform logits, on which no numeric check could ever fail. With these gains the output
depends on the whole context.
"""

import json
import sys
from pathlib import Path

import torch
from safetensors.torch import save_file

VOCABULARY, HIDDEN, INNER = 129280, 64, 128
folder = Path(sys.argv[1])
generator = torch.Generator().manual_seed(4)


def normal(rows, columns, gain=1.0):
    return torch.randn(rows, columns, generator=generator) * gain / columns**0.5


layer = "model.layers.0."
weights = {
    "model.embed_tokens.weight": normal(VOCABULARY, HIDDEN),
    "lm_head.weight": normal(VOCABULARY, HIDDEN, 3),
    **{f"{layer}self_attn.{name}_proj.weight": normal(HIDDEN, HIDDEN, 1.5) for name in "qkvo"},
    f"{layer}mlp.gate_proj.weight": normal(INNER, HIDDEN),
    f"{layer}mlp.up_proj.weight": normal(INNER, HIDDEN),
    f"{layer}mlp.down_proj.weight": normal(HIDDEN, INNER),
    f"{layer}input_layernorm.weight": torch.ones(HIDDEN),
    f"{layer}post_attention_layernorm.weight": torch.ones(HIDDEN),
    "model.norm.weight": torch.ones(HIDDEN),
}
save_file({name: tensor.bfloat16() for name, tensor in weights.items()}, folder / "model.safetensors")
config = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "vocab_size": VOCABULARY,
    "hidden_size": HIDDEN,
    "intermediate_size": INNER,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "max_position_embeddings": 8192,
    "hidden_act": "silu",
    "rms_norm_eps": 1e-6,
    "bos_token_id": 0,
    "eos_token_id": 1,
    "tie_word_embeddings": False,
    "torch_dtype": "bfloat16",
}
(folder / "config.json").write_text(json.dumps(config, indent=2))
