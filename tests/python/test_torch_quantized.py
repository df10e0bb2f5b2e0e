"""Quantized products from PyTorch and torchao, against PyTorch on the CPU."""

import pytest
import torch
from support import check_counters
from torch import nn
from torch_support import Function, assert_close, relative_error
from torchao import quantization
from torchao.prototype.quantization.int4 import PrototypeInt4WeightOnlyConfig

import tpusim

E4M3, E5M2 = torch.float8_e4m3fn, torch.float8_e5m2


def run(model, *args, **options):
    program = tpusim.compile(
        model, args=args, matmul_precision="highest", flags=["--verify-each"], **options
    )
    result = program.run(*args)
    check_counters(result.counters)
    return result


def test_conversions_to_fp8_are_pytorchs():
    def function(x):
        narrow = [x.to(E4M3), x.to(E5M2), torch.full((2,), 1000.0).to(E4M3)]
        return *narrow, narrow[0].view(torch.uint8), torch.cat([narrow[1], narrow[1]]).half()

    x = torch.cat(
        [torch.randn(300) * 10.0 ** torch.randint(-4, 6, (300,)), torch.tensor([464, 465])]
    )
    for got, want in zip(run(Function(function), x).outputs, function(x), strict=True):
        assert got.dtype == want.dtype
        assert torch.equal(got.view(torch.uint8), want.view(torch.uint8))


def scaled_products(a, b, one, rows, columns, bias):
    return (
        torch._scaled_mm(a, b.t(), one, one, out_dtype=torch.float32),
        torch._scaled_mm(a, b.t(), rows, columns, bias, out_dtype=torch.bfloat16),
        torch._scaled_mm(a, b.t(), one, one, scale_result=one * 8, out_dtype=E4M3).float(),
    )


def scaled_arguments():
    a, b = (torch.randint(-4, 5, shape).to(E4M3) for shape in ((16, 64), (32, 64)))
    rows, columns = (2.0 ** torch.randint(-3, 3, shape) for shape in ((16, 1), (1, 32)))
    return a, b, torch.tensor(0.5), rows, columns, torch.randint(-9, 9, (32,)).bfloat16()


def test_scaled_mm_gives_pytorchs_values():
    args = scaled_arguments()
    result = run(Function(scaled_products), *args, target="tpu-v7")
    assert_close(tuple(result.outputs), scaled_products(*args))


def test_scaled_mm_runs_on_the_device(device):
    args = scaled_arguments()
    results = scaled_products(*(x.to(device) for x in args))
    assert_close(tuple(x.cpu() for x in results), scaled_products(*args))


def test_scaled_mm_takes_scales_by_blocks():
    a, b = torch.randn(128, 256).to(E4M3), torch.randn(256, 256).to(E4M3).t()
    by_rows, by_blocks = torch.rand(2, 128).t(), torch.rand(2, 2).t()
    model = Function(lambda *args: torch._scaled_mm(*args, out_dtype=torch.float32))
    wide_a = a.float() * by_rows.repeat_interleave(128, 1)
    wide_b = b.float() * by_blocks.repeat_interleave(128, 0).repeat_interleave(128, 1)
    (result,) = run(model, a, b, by_rows, by_blocks).outputs
    assert relative_error(result, wide_a @ wide_b) < 1e-5


def by_halves(low, high):
    return torch.stack([low, high], -1).flatten(1)


def assigned(packed):
    whole = packed.new_empty(len(packed), 2 * packed.shape[1])
    whole[:, 0::2], whole[:, 1::2] = packed & 15, packed >> 4
    return whole


UNPACKINGS = {
    "low half first": lambda p: by_halves(p & 15, p >> 4).to(torch.bfloat16) - 8,
    "high half first": lambda p: by_halves((p >> 4) & 15, p & 15).to(torch.bfloat16) - 8,
    "converted first": lambda p: by_halves((p & 15).bfloat16() - 8, (p >> 4).bfloat16() - 8),
    "signed": lambda p: by_halves((p.view(torch.int8) << 4) >> 4, p.view(torch.int8) >> 4),
    "assigned": assigned,
    "by shifts": lambda p: ((p[..., None] >> 4 * torch.arange(2, device=p.device)) & 15).flatten(1),
}


class HandPacked(nn.Module):
    """Takes its weights as arguments unless it has its own."""

    def __init__(self, unpack, *weights):
        super().__init__()
        self.unpack = unpack
        self.weights = nn.ParameterList(nn.Parameter(w, requires_grad=False) for w in weights)

    def forward(self, x, *weights):
        packed, scales = weights or self.weights
        groups = self.unpack(packed).to(x.dtype).unflatten(1, (scales.shape[1], -1))
        return x @ (groups * scales[..., None]).flatten(1).T


@pytest.mark.parametrize("form", UNPACKINGS)
def test_int4_that_is_unpacked_by_hand_is_read_as_int4(form):
    x = torch.randint(-4, 5, (2, 256)).bfloat16()
    weights = (
        torch.randint(0, 256, (300, 128)).byte(),
        2 ** torch.randint(0, 3, (300, 8)).bfloat16(),
    )
    unpack = UNPACKINGS[form]
    for model, args in [(HandPacked(unpack), (x, *weights)), (HandPacked(unpack, *weights), (x,))]:
        result = run(model, *args)
        assert_close(result.outputs[0], model(*args))
        assert any("i4[" in kernel["blocks"] for kernel in result.counters["kernels"])


def test_a_tensor_that_is_also_used_whole_keeps_its_type():
    model = Function(lambda p: (by_halves(p & 15, p >> 4), p + 1, assigned(p)))
    packed = torch.randint(0, 256, (3, 5)).byte()
    assert_close(tuple(run(model, packed).outputs), model(packed))


@pytest.mark.parametrize(
    ("form", "group", "are_weights"),
    [
        ("low half first", 128, False),
        ("high half first", 128, False),
        ("high half first", 32, True),
    ],
)
def test_hand_packed_int4_decodes_faster_than_bf16(form, group, are_weights):
    with torch.device("meta"):
        x, wide = torch.empty(1, 4096).bfloat16(), torch.empty(8192, 4096).bfloat16()
        weights = torch.empty(8192, 2048).byte(), torch.empty(8192, 4096 // group).bfloat16()
    own, given = (weights, ()) if are_weights else ((), weights)
    narrow = tpusim.compile(HandPacked(UNPACKINGS[form], *own), args=(x, *given)).time()
    plain = tpusim.compile(Function(nn.functional.linear), args=(x, wide)).time()
    assert narrow["cycles"] < 0.6 * plain["cycles"]


TORCHAO = {
    "int8": (quantization.Int8WeightOnlyConfig(), 1),
    "float8": (quantization.Float8WeightOnlyConfig(), 1),
    "int4 in bytes": (
        quantization.IntxWeightOnlyConfig(torch.int4, quantization.PerGroup(32)),
        0.5,
    ),
    "int4 for the CPU": (PrototypeInt4WeightOnlyConfig(group_size=64), 0.5),
}


@pytest.mark.parametrize("form", TORCHAO)
def test_torchaos_weights_stay_narrow(form):
    config, bytes_each = TORCHAO[form]
    model, x = nn.Sequential(nn.Linear(512, 384)).bfloat16(), torch.randn(2, 512).bfloat16()
    quantization.quantize_(model, config)
    result = run(model, x)
    assert relative_error(result.outputs[0], model(x)) < 0.01
    assert result.counters["hbm"]["read_bytes"] < (bytes_each + 0.25) * 512 * 384


def test_a_checkpoint_of_torchaos_weights_can_be_passed():
    def quantized(dtype=None):
        model = nn.Sequential(nn.Linear(64, 32))
        if dtype:
            config = quantization.IntxWeightOnlyConfig(dtype, quantization.PerGroup(32))
            quantization.quantize_(model, config)
        return model

    x, other = torch.randn(2, 64), quantized(torch.int4)
    program = tpusim.compile(quantized(torch.int4), (x,), matmul_precision="highest")
    assert_close(program.run(x, **other.state_dict()).outputs[0], other(x))
    for dtype in (None, torch.int8):
        with pytest.raises(tpusim.BadInput, match=r"'0\.weight' is a .*compiled for a Intx.*int4"):
            program.run(x, **quantized(dtype).state_dict())
    with pytest.raises(tpusim.BadInput, match="can only be a weight"):
        program.run(other[0].weight)


@pytest.mark.parametrize("columns", [16, 208])
def test_the_cpus_int4_format_may_end_in_a_narrow_block(columns):
    numbers = torch.randint(0, 16, (columns, 64), dtype=torch.int32)
    packed = torch.ops.aten._convert_weight_to_int4pack_for_cpu(numbers, 1)
    model = Function(lambda x, w, s: torch.ops.aten._weight_int4pack_mm_for_cpu(x, w, 32, s))
    args = torch.randn(3, 64), packed, torch.randn(2, columns, 2)
    assert relative_error(run(model, *args).outputs[0], model(*args)) < 1e-5
