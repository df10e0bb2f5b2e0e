"""PyTorch's grouped products, and Hugging Face's mixtures of experts as they load by default."""

import copy

import pytest
import torch
import transformers
from torch_support import Function, assert_close

import tpusim

ENDS = torch.tensor([8, 8, 36, 48], dtype=torch.int32)


def compile_and_run(function, *inputs):
    return tpusim.compile(Function(function), inputs, matmul_precision="highest").run(*inputs)


def test_each_form_of_the_grouped_product():
    def products(rows, experts, columns, batch, ends):
        return (
            torch.nn.functional.grouped_mm(rows, experts.mT, offs=ends),
            torch._grouped_mm(rows.T, columns.T, ends),
            torch._grouped_mm(experts, -rows.T, ends),
            torch._grouped_mm(experts, batch),
        )

    inputs = *map(torch.randn, [(48, 16), (4, 24, 16), (8, 48), (4, 16, 12)]), ENDS
    result = compile_and_run(products, *inputs)
    assert_close(tuple(result.outputs), products(*inputs))
    assert result.counters["mxu"]["useful_macs"] == 16 * (48 * (24 + 8 + 24) + 4 * 24 * 12)


def test_histograms():
    def count(x):
        return x.histc(7, -1, 2), x[2:].histc(5), x[2:3].histc(3), x.histc(3000, -4, 4)

    x = torch.cat([torch.tensor([torch.nan, torch.inf, -1, 2]), torch.randn(300)])
    assert_close(tuple(compile_and_run(count, x).outputs), count(x), rtol=0, atol=0)


SIZES = {
    "hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 1, "vocab_size": 64,
    "num_attention_heads": 2, "num_key_value_heads": 2, "num_experts_per_tok": 2,
}  # fmt: skip
FAMILIES = {
    "mixtral": {"num_local_experts": 4},
    "qwen3_moe": {"num_experts": 8, "moe_intermediate_size": 16},
    "gpt_oss": {"num_local_experts": 4, "head_dim": 16},
    "deepseek_v3": {
        "n_routed_experts": 8, "n_group": 2, "topk_group": 1, "moe_intermediate_size": 16,
        "first_k_dense_replace": 0, "q_lora_rank": 16, "kv_lora_rank": 16, "qk_rope_head_dim": 8,
        "qk_nope_head_dim": 8, "v_head_dim": 8,
    },
}  # fmt: skip
IDS = torch.arange(12)[None] * 5


def build(family, dtype=torch.float32):
    config = transformers.AutoConfig.for_model(
        family, **SIZES, **FAMILIES[family], initializer_range=0.2
    )
    return transformers.AutoModelForCausalLM.from_config(config, dtype=dtype).eval()


@pytest.mark.parametrize("family", ["gpt_oss", "deepseek_v3"])
def test_a_model_gives_the_logits_of_the_cpu(family):
    model = build(family)
    result = tpusim.compile(model, (IDS,), matmul_precision="highest").run(IDS)
    assert_close(result.outputs[0], model(IDS).logits, rtol=1e-4, atol=1e-4)


def test_a_model_is_timed_without_weights():
    with torch.device("meta"):
        model = build("qwen3_moe", torch.bfloat16)
    program = tpusim.compile(model, (IDS.to("meta"),))
    for counters in (program.time(), program.time(IDS)):
        assert counters["assumptions"] == ["the sizes of the groups of ragged products are even"]
        products = [k for k in counters["kernels"] if "grid ?" in k["blocks"]]
        # Each token has two experts, each of which has three matrices.
        assert sum(k["mxu"]["useful_macs"] for k in products) == 12 * 2 * 3 * 32 * 16


def test_a_model_trains_on_the_device(device):
    on_cpu = build("mixtral").train()
    on_tpu = copy.deepcopy(on_cpu).to(device)
    for model in (on_cpu, on_tpu):
        ids = IDS.to(model.device)
        model(ids, labels=ids).loss.backward()
    gradients = [parameter.grad.cpu() for parameter in on_tpu.parameters()]
    expected = [parameter.grad for parameter in on_cpu.parameters()]
    assert_close(gradients, expected, rtol=1e-4, atol=1e-4)
