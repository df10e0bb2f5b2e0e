"""Each optimization gives the oracle's values whether it is on or off, and has its effect."""

import pytest
import torch
from support import ROOT, check_counters
from torch import nn
from torch_support import F, relative_error

import tpusim


class Attention(nn.Module):
    def forward(self, q, k, v):
        return F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)


def run(model, inputs, *flags, **options):
    program = tpusim.compile(model, inputs, matmul_precision="highest", flags=flags, **options)
    result = program.run(*inputs)
    assert relative_error(result.outputs[0], model(*inputs)) < 1e-5
    check_counters(result.counters)
    return result.counters


def hbm_bytes(counters):
    return counters["hbm"]["read_bytes"] + counters["hbm"]["write_bytes"]


def size_of(*tensors):
    return sum(tensor.nbytes for tensor in tensors)


@pytest.mark.parametrize("model", [nn.Softmax(-1), nn.LayerNorm(1000, elementwise_affine=False)])
def test_fusion_makes_one_pass_over_hbm(model):
    x = torch.randn(700, 1000)
    assert hbm_bytes(run(model, [x], "--no-vmem-residency")) == 2 * size_of(x)
    assert hbm_bytes(run(model, [x], "--no-vmem-residency", "--no-fusion")) > 4 * size_of(x)


def test_attentions_scores_never_reach_hbm():
    q, (k, v) = torch.randn(1, 4, 500, 32), torch.randn(2, 1, 2, 500, 32)
    blockwise = run(Attention(), [q, k, v], "--no-vmem-residency")
    apart = run(Attention(), [q, k, v], "--no-vmem-residency", "--no-blockwise-attention")
    assert blockwise["hbm"]["write_bytes"] == size_of(q)
    assert apart["hbm"]["write_bytes"] > 4 * 500 * 500 * 4


def test_intermediates_stay_in_vmem_and_weights_come_early():
    model = nn.Sequential(nn.Linear(256, 512), nn.Tanh(), nn.Linear(512, 64))
    x = torch.randn(2048, 256)
    resident, spilled = run(model, [x]), run(model, [x], "--no-vmem-residency")
    assert resident["hbm"]["write_bytes"] == 2048 * 64 * 4 < spilled["hbm"]["write_bytes"]
    assert resident["kernels"][-1]["hbm"]["read_bytes"] == 0
    assert resident["cycles"] < spilled["cycles"]


def test_work_on_weights_runs_at_load(tmp_path):
    model = nn.Sequential(nn.Conv2d(256, 256, 3), nn.BatchNorm2d(256)).eval()
    model[1].running_var.uniform_(0.5, 2)
    x = torch.randn(2, 256, 9, 9)
    counters = run(model, [x])
    assert counters["load"]["cycles"] > 0
    assert counters["hbm"]["peak_bytes"] < 1.2 * size_of(model[0].weight)

    text = tpusim.compile(model, [x], matmul_precision="highest").disassemble()
    (tmp_path / "again.s").write_text(text)
    again = tpusim.compile(tmp_path / "again.s")
    assert again.disassemble() == text
    assert again.run(x, **{"0.weight": model[0].weight}).counters == counters


@pytest.mark.parametrize("target", ["tpu-v4", "tpu-v5p"])
def test_both_cores_work(target):
    counters = run(nn.Linear(512, 384), [torch.randn(1500, 512)], target=target)
    shares = [core["mxu"]["useful_macs"] / (1500 * 512 * 384) for core in counters["cores"]]
    assert sum(shares) == pytest.approx(1)
    assert shares == pytest.approx([0.5, 0.5], abs=0.2)


def test_a_large_gemm_nears_the_peak_of_two_cores():
    counters = tpusim.compile(ROOT / "examples/gemm.mlir", target="tpu-v4").time()
    assert 0.9 < counters["mxu"]["utilization"] <= 1
