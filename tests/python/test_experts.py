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


def test_each_form_of_the_scaled_grouped_product():
    """The CPU lacks the operator, so the scales are applied to its operands instead."""

    def products(rows, experts, by_row, by_expert, ends):
        def scaled(a, b, *rest):
            return torch._scaled_grouped_mm(a, b.mT, *rest, out_dtype=torch.bfloat16)

        deep = rows.view(16, 48)
        return (
            scaled(rows, experts, by_row, by_expert, ends),
            scaled(experts, rows, by_expert, by_row, ends),
            scaled(experts, experts, by_expert, by_expert),
            scaled(deep, deep, by_expert[:, :16].flatten(), by_expert[:, 16:].flatten(), ends),
        )

    rows, experts = (torch.randint(-2, 3, shape).float() for shape in [(48, 16), (4, 32, 16)])
    by_row, by_expert = (2.0 ** torch.randint(-3, 3, shape) for shape in [(48,), (4, 32)])
    narrow = (x.to(torch.float8_e4m3fn) for x in (rows, experts))
    result = compile_and_run(products, *narrow, by_row, by_expert, ENDS)
    a, b, deep = rows * by_row[:, None], experts * by_expert[..., None], rows.view(16, 48)
    expected = (
        torch._grouped_mm(a, b.mT, ENDS),
        torch._grouped_mm(b, a.T, ENDS),
        b @ b.mT,
        torch._grouped_mm(deep, deep.T, ENDS) * by_expert[:, :16, None] * by_expert[:, None, 16:],
    )
    assert_close(tuple(result.outputs), tuple(x.bfloat16() for x in expected))


class Loop(torch.nn.Module):
    """A Python loop over experts, whose weights are kept in two ways."""

    def __init__(self):
        super().__init__()
        self.ups = torch.nn.ModuleList(torch.nn.Linear(16, 24) for _ in range(3))
        self.down = torch.nn.Parameter(torch.randn(3, 8, 24))

    def forward(self, x, counts):
        results = []
        for i, piece in enumerate(x.split(counts.tolist())):
            hidden = self.ups[i](piece)
            results.append((torch.nn.functional.silu(hidden) * hidden) @ self.down[i].T / 2)
        return torch.cat(results).softmax(0)


def test_a_loop_over_pieces_becomes_grouped_products():
    model, x = Loop(), torch.randn(20, 16)
    exported = torch.export.export(model, (x, torch.tensor([5, 7, 8])))
    before = str(exported.graph)
    program = tpusim.compile(exported, matmul_precision="highest")
    assert str(exported.graph) == before
    for counts in torch.tensor([[5, 7, 8], [19, 0, 1]]):
        result = program.run(x, counts)
        assert_close(result.outputs[0], model(x, counts))
        assert result.counters["mxu"]["useful_macs"] == 20 * 24 * (16 + 8)
    with pytest.raises(tpusim.Fault):
        program.run(x, torch.tensor([5, 7, 7]))


def test_a_loop_over_pieces_keeps_the_writes_around_it():
    def function(x, counts):
        x = x * 2
        joined = torch.cat(x.split(counts.tolist()))
        joined += 1
        with torch.no_grad():
            x[0].zero_()
        return joined, x

    args = torch.randn(8, 8), torch.tensor([3, 5])
    result = tpusim.compile(Function(function), args).run(*args)
    assert_close(tuple(result.outputs), function(*args))


def writes_before_joining(x, counts):
    x = x * 2
    sines = [piece.sin() for piece in x.split(counts.tolist())]
    with torch.no_grad():
        x.mul_(2)
    return torch.cat(sines), x


def adds_a_number_as_bias(x, counts):
    weight = x.T @ x
    pieces = enumerate(x.split(counts.tolist()))
    return torch.cat([torch.nn.functional.linear(p, weight, x[i, 0]) for i, p in pieces])


def mixes_rows(x, counts):
    return torch.cat([piece.cumsum(0) for piece in x.split(counts.tolist())])


def visits_busy_experts(x, counts):
    for expert in counts.nonzero():
        x = x + expert
    return x


def needs_a_mask(x, counts, mask=None):
    return x * mask[0]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (mixes_rows, "shapes that depend on data"),
        (writes_before_joining, "shapes that depend on data"),
        (adds_a_number_as_bias, "shapes that depend on data"),
        (visits_busy_experts, r"experts\.py:\d+: `for expert in .*control flow depends on data"),
        (needs_a_mask, r"experts\.py:\d+: `return x \* mask.*the model itself raises TypeError"),
    ],
)
def test_other_models_are_refused_with_the_cause_and_the_place(function, message, capsys):
    with pytest.raises(tpusim.BadInput, match=message):
        compile_and_run(function, torch.randn(6, 2), torch.tensor([2, 4]))
    assert "def forward" not in capsys.readouterr().err


class Int4Experts(torch.nn.Module):
    """Two weights share a byte, and 32 along the depth share a scale."""

    def __init__(self):
        super().__init__()
        self.register_buffer("packed", torch.randint(0, 256, (16, 128, 32)).byte())
        self.register_buffer("scales", 2 ** torch.randint(0, 3, (16, 128, 2, 1)).bfloat16())

    def forward(self, x, ends):
        halves = torch.stack([self.packed >> 4, self.packed & 15], -1).view(16, 128, 2, 32)
        return torch._grouped_mm(x, ((halves.to(x.dtype) - 8) * self.scales).flatten(2).mT, ends)


def test_the_load_entry_arranges_quantized_experts_for_the_lanes():
    model, x = Int4Experts(), torch.randint(-2, 3, (8, 64)).bfloat16()
    ends = torch.tensor([0] * 5 + [8] * 11, dtype=torch.int32)
    result = tpusim.compile(model, (x, ends), flags=["--verify-each"]).run(x, ends)
    assert_close(result.outputs[0], model(x, ends))
    assert "i4[1,64,128]" in result.counters["kernels"][-1]["blocks"]
    assert result.counters["hbm"]["read_bytes"] < model.packed.nbytes / 4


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
    "jetmoe": {"num_local_experts": 3, "kv_channels": 8, "num_attention_heads": 4},
    "deepseek_v3": {
        "n_routed_experts": 8, "n_group": 2, "topk_group": 1, "moe_intermediate_size": 16,
        "first_k_dense_replace": 0, "q_lora_rank": 16, "kv_lora_rank": 16, "qk_rope_head_dim": 8,
        "qk_nope_head_dim": 8, "v_head_dim": 8,
    },
}  # fmt: skip
IDS = torch.arange(12)[None] * 5


def build(family, dtype=torch.float32):
    config = transformers.AutoConfig.for_model(
        family, **SIZES | FAMILIES[family], initializer_range=0.2
    )
    return transformers.AutoModelForCausalLM.from_config(config, dtype=dtype).eval()


@pytest.mark.parametrize("family", ["gpt_oss", "deepseek_v3", "jetmoe"])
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
