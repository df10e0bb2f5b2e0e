"""Resizing, padding, windows, sampling and bags, with their gradients, against PyTorch."""

import math

import pytest
import torch
from support import scalar_share
from torch.fx.experimental.proxy_tensor import make_fx
from torch_support import F, Function, assert_close, tensors_of

import tpusim


def real(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def whole(high, *shape):
    return torch.randint(high, shape, generator=torch.Generator().manual_seed(sum(shape)))


def with_gradients(function, *inputs):
    """A graph that gives the results, and the gradients of each for a fixed direction."""

    def both(*inputs):
        inputs = [x.detach().requires_grad_(x.is_floating_point()) for x in inputs]
        results, wanted = function(*inputs), [x for x in inputs if x.requires_grad]
        gradients = [
            torch.autograd.grad(
                y, wanted, torch.arange(y.numel()).view(y.shape) % 7 - 3.0, allow_unused=True
            )
            for y in results
        ]
        return tensors_of([[y.detach() for y in results], gradients])

    return make_fx(both)(*inputs)


def check(function, *inputs, **tolerances):
    program = tpusim.compile(Function(function), args=inputs, matmul_precision="highest")
    result = program.run(*inputs)
    expected = tensors_of(function(*inputs))
    assert_close(list(result.outputs), expected, equal_nan=True, **tolerances)
    assert scalar_share(result.counters) == 0
    return result.counters


def bags(table, indices, offsets, weights):
    return [
        F.embedding_bag(indices, table),
        F.embedding_bag(indices, table, mode="max", padding_idx=3),
        F.embedding_bag(indices.flatten(), table, offsets, mode="mean", padding_idx=3),
        F.embedding_bag(indices.flatten(), table, offsets, mode="max", include_last_offset=True),
        F.embedding_bag(indices.flatten(), table, offsets, mode="sum", per_sample_weights=weights),
    ]


resize = F.interpolate
IMAGE = real(2, 13, 29, 31)

CASES = {
    "resizing": (lambda x: [
        resize(x, scale_factor=2, mode="bilinear"), resize(x, (11, 70), mode="bicubic"),
        resize(x, (64, 9), mode="bilinear", align_corners=True), resize(x, scale_factor=(3, 1.7)),
        resize(x, (40, 23), mode="nearest-exact"), resize(x, (12, 40), mode="area"),
        resize(x, (4, 50), mode="bicubic", antialias=True),
        resize(x, scale_factor=0.6, mode="bilinear", antialias=True),
        resize(x[None], (5, 33, 31), mode="trilinear"),
    ], IMAGE),
    "padding": (lambda x: [
        F.pad(x, (2, 3, 4, -1), "reflect"), F.pad(x, (-2, 9, 1, 2), "replicate"),
        F.pad(x, (3, -1, 0, 2), "circular"), x.roll((3, -9), (1, 3)), x.roll(5),
        x.diagonal(-1, 3, 1) * 2,
    ], real(2, 3, 6, 7)),
    "windows": (lambda x: [
        F.unfold(x, 3, padding=1), F.unfold(x, (5, 4), (1, 2), (3, 1), (2, 3)),
        x.unfold(2, 5, 2), x.unfold(3, 2, 3),
    ], real(2, 3, 11, 13)),
    "sampling": (lambda x, grid: [
        F.grid_sample(x, grid, "bilinear", "zeros", False),
        F.grid_sample(x, grid, "bilinear", "reflection", True),
        F.grid_sample(x, grid, "nearest", "border", False),
        F.grid_sample(x, grid, "bicubic", "reflection", False),
    ], real(2, 24, 7, 9), real(2, 13, 15, 2)),
    "bags": (bags, real(50, 70), whole(50, 30, 9), torch.tensor([0, 4, 4, 100, 270]), real(270)),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_results_and_gradients(name):
    function, *inputs = CASES[name]
    check(with_gradients(function, *inputs), *inputs, rtol=1e-4, atol=2e-4)


def test_pixels_are_rounded_as_on_the_cpu():
    def shrink(x):
        return [
            resize(x, (20, 45), mode=mode, antialias=antialias)
            for mode in ("bilinear", "bicubic")
            for antialias in (False, True)
        ]

    check(shrink, whole(256, 4, 3, 37, 41).to(torch.uint8))


def test_a_nan_reaches_only_its_neighbours():
    x = IMAGE.clone()
    x[0, 0, 0, 0] = x[1, 5, 14, 30] = math.nan
    check(lambda x: [resize(x, (13, 70), mode="bilinear", antialias=True),
                     F.adaptive_avg_pool2d(x, (12, 7))], x, rtol=1e-4, atol=1e-4)  # fmt: skip


def test_bf16_is_rounded_once_and_each_dimension_takes_one_kernel():
    x = IMAGE.bfloat16()
    module = Function(lambda x: resize(x, (50, 70), mode="bicubic"))
    result = tpusim.compile(module, args=(x,)).run(x)
    torch.testing.assert_close(result.outputs[0].float(), module(x.float()), rtol=2**-8, atol=1e-4)
    blocks = [kernel["blocks"] for kernel in result.counters["kernels"]]
    assert sum("scratch" in text for text in blocks) == 2


def test_offsets_that_fall_are_a_fault():
    args = whole(50, 6), real(50, 8), torch.tensor([0, 2, 4])
    program = tpusim.compile(Function(F.embedding_bag), args=args)
    with pytest.raises(tpusim.Fault, match="below the one before it"):
        program.run(*args[:2], torch.tensor([0, 4, 2]))
