"""Each optimization gives the oracle's values whether it is on or off, and has its effect."""

import pytest
import torch
from support import ROOT, check_counters, fail, succeed
from torch import nn
from torch_support import F, Function, relative_error

import tpusim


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


QUANTIZED = {
    "scaled after": lambda x, w, s: F.linear(x, w.float()) * s,
    "scaled before": lambda x, w, s: F.linear(x, w.float() * s[:, None]),
    "zero point": lambda x, w, s: F.linear(x, (w.float() - 3) * s[:, None]),
    "by groups": lambda x, w, s: F.linear(x, (w.view(-1, 4, 128) * s[:4, None]).flatten(1)),
    "packed": lambda x, w, s: torch._weight_int8pack_mm(x, w, s),
}  # fmt: skip


@pytest.mark.parametrize("form", QUANTIZED)
def test_int8_weights_are_read_once_and_as_bytes(form):
    args = [torch.randn(2, 512), torch.randint(-128, 128, (640, 512)).char(), torch.rand(640)]
    model = Function(QUANTIZED[form])
    assert hbm_bytes(run(model, args, "--no-vmem-residency")) < 1.1 * size_of(args[1])
    assert hbm_bytes(run(model, args, "--no-vmem-residency", "--no-fusion")) > 4 * size_of(args[1])


def test_a_convolutions_int8_filter_is_scaled_afterwards():
    model = Function(lambda x, w, s: F.conv2d(x, w * s[:, None, None, None], padding=1))
    filters = torch.randint(-128, 128, (24, 8, 3, 3)).char()
    run(model, [torch.randn(2, 8, 9, 9), filters, torch.rand(24)])


def test_pinned_blocks_are_obeyed_and_reported(tmp_path):
    gemm = [ROOT / "examples/gemm.mlir", "-o", tmp_path / "p.tpux", "--report"]
    for pin in ("512x256x1024", "matmul=512x256x1024"):
        report = succeed("tpuc", *gemm, "--blocks", pin)
        assert "extents  4096x4096x4096 (parallel, parallel, accumulated)" in report
        assert "blocks   512x256x1024" in report
        assert "bf16[512,1024]" in tpusim.load(tmp_path / "p.tpux").time()["kernels"][0]["blocks"]
    for pin, cause in [
        ("4096x4096x4096", "bytes of VMEM"),
        ("fc1=8x8x8", "fits no kernel"),
        ("matmul=8x8", "one size for each"),
        ("8x0x8", "not of the form"),
    ]:
        assert cause in fail(2, "tpuc", *gemm, "--blocks", pin)


def test_the_report_lists_what_was_fused(tmp_path):
    softmax = ROOT / "tests/regression/models/softmax.mlir"
    report = succeed("tpuc", softmax, "-o", tmp_path / "p.tpux", "--report")
    (fused,) = [line for line in report.splitlines() if line.startswith("  fused")]
    assert {"reduce", "exponential", "divide"} <= set(fused.replace(",", "").split())


@pytest.mark.parametrize("blocks", ["7x33x100", "300x1x520", "128x128x128"])
def test_any_pinned_blocks_give_the_same_values(blocks):
    run(nn.Linear(520, 130), [torch.randn(300, 520)], f"--blocks={blocks}")


def test_autotuning_finds_faster_blocks_than_the_cost_model():
    """If the cost model learns the best blocks for this product, choose one that it misjudges."""
    model = Function(lambda a, b: torch.tanh(a @ b))
    inputs = [torch.randn(300, 200), torch.randn(200, 260) / 16]
    plain, tuned = (run(model, inputs, *flags, target="tpu-v5e") for flags in ([], ["--autotune"]))
    assert tuned["cycles"] < plain["cycles"]
    assert tuned["kernels"][0]["blocks"] != plain["kernels"][0]["blocks"]


def test_hbm_is_reused_by_liveness():
    model = nn.Sequential(*(nn.Linear(64, 64) for _ in range(12)))
    x = torch.randn(4096, 64)
    assert run(model, [x], "--no-vmem-residency")["hbm"]["peak_bytes"] < 4.5 * size_of(x)


def test_the_bound_on_cycles_covers_the_load_too():
    program = tpusim.compile(nn.Conv2d(512, 512, 3), [torch.randn(1, 512, 9, 9)])
    counters = program.time()
    with pytest.raises(tpusim.Fault, match="kernel 'load'"):
        program.time(max_cycles=counters["load"]["cycles"] // 2)


def test_a_long_thin_product_is_not_bound_by_loading_weights():
    counters = run(
        Function(torch.mm), [torch.randn(9, 5000), torch.randn(5000, 12)], target="tpu-v5e"
    )
    weights_as_they_lie = 3 * 5000  # One row a cycle, for each of three terms.
    assert counters["cycles"] < 0.7 * weights_as_they_lie


@pytest.mark.parametrize("stride", [1, 2])
def test_a_depthwise_convolution_has_its_channels_on_the_lanes(stride):
    depthwise = nn.Conv2d(128, 128, 3, stride, padding=1, groups=128)
    model = nn.Sequential(nn.Conv2d(16, 128, 1), nn.ReLU6(), depthwise)
    counters = run(model, [torch.randn(2, 16, 32, 32)], target="tpu-v5e")
    registers = 2 * (32 // stride) ** 2 * 9 // 8
    assert counters["kernels"][-1]["units"]["vector"]["busy"] < 3 * registers
