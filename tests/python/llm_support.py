"""Tiny configurations of the families that `tpusim llm` is tested on."""

import transformers

import tpusim

SIZES = {"vocab_size": 96, "hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2,
         "num_attention_heads": 4, "num_key_value_heads": 2, "initializer_range": 0.2,
         "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}  # fmt: skip
WINDOWS = {
    "sliding_window": 6,
    "layer_types": ["sliding_attention", "full_attention"],
    "head_dim": 8,
}
EXPERTS = {"num_experts_per_tok": 2}
FAMILIES = {
    "llama": SIZES,
    "qwen2": SIZES,
    "qwen3": SIZES | {"head_dim": 16},
    "mistral": SIZES | {"sliding_window": 11},
    "gemma2": SIZES | WINDOWS | {"attn_logit_softcapping": 0.5},
    "gemma3_text": SIZES | WINDOWS,
    "phi": SIZES,
    "phi3": SIZES | {"original_max_position_embeddings": 8, "max_position_embeddings": 32,
        "rope_parameters": {"rope_type": "longrope", "rope_theta": 1e4, "short_factor": [1.0] * 4,
                            "long_factor": [2.0] * 4}},
    "gemma4_text": SIZES | WINDOWS | {"global_head_dim": 16, "num_global_key_value_heads": 1,
        "attention_k_eq_v": True, "hidden_size_per_layer_input": 0},
    "llama4_text": SIZES | {"head_dim": 8, "intermediate_size_mlp": 48, "num_local_experts": 2},
    "gpt2": {"vocab_size": 96, "n_embd": 32, "n_layer": 2, "n_head": 4, "initializer_range": 0.2,
             "bos_token_id": 1, "eos_token_id": 2},
    "mixtral": SIZES | EXPERTS | {"num_local_experts": 4},
    "qwen3_moe": SIZES | EXPERTS | {"num_experts": 4, "moe_intermediate_size": 16},
    "gpt_oss": SIZES | EXPERTS | WINDOWS | {"num_local_experts": 4},
    "deepseek_v3": SIZES | EXPERTS | {
        "num_key_value_heads": 4, "n_routed_experts": 8, "n_group": 2, "topk_group": 1,
        "first_k_dense_replace": 1, "moe_intermediate_size": 16, "q_lora_rank": 16,
        "kv_lora_rank": 16, "qk_rope_head_dim": 4, "qk_nope_head_dim": 8, "v_head_dim": 8},
    "mamba2": {"vocab_size": 96, "hidden_size": 32, "num_hidden_layers": 2, "num_heads": 8,
               "head_dim": 8, "state_size": 8, "n_groups": 1, "chunk_size": 4},
}  # fmt: skip


def tiny(family, **changes):
    return transformers.AutoConfig.for_model(family, **FAMILIES[family] | changes)


def compiled(text, sharding):
    options = {"schedule": "xla", "flags": ["--tuned-kernels"], "topology": sharding.chips}
    return tpusim.compile(text, matmul_precision="highest", **options)
