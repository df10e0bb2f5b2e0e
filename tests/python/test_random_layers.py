"""The layers that the compiler treats specially, at random sizes and on any chip."""

import random

import pytest
import torch
from support import TARGETS, assert_close, scalar_share, seeds, simulate
from torch_support import F, Function


def attention(size, dtype, fused):
    batch, heads, group, width = size(3, 0), size(4, 0), size(4, 0), size(32, 0)
    queries, keys = size(64), size(256)
    shape = (batch, 1, queries, keys)
    mask = torch.zeros(shape).masked_fill(torch.rand(shape) < 0.4, torch.finfo(dtype).min)
    mask[..., -1] = 0

    def layer(q, k, v, mask):
        q, k, v = (x.transpose(1, 2) for x in (q, k, v))
        k, v = (x.repeat_interleave(group, 1) for x in (k, v))
        if fused:
            return F.scaled_dot_product_attention(q, k, v, mask).transpose(1, 2)
        weights = (q @ k.mT * 0.3 + mask).softmax(-1, dtype=torch.float32).to(q.dtype)
        return (weights @ v).transpose(1, 2)

    k, v = (torch.randn(batch, keys, heads, width) for _ in "kv")
    return layer, [torch.randn(batch, queries, heads * group, width), k, v, mask]


def quantized(size, *_):
    rows, depth, columns = size(64), size(256), size(256)
    weights = torch.randint(-128, 128, (depth, columns), dtype=torch.int8)
    args = [torch.randn(rows, depth), weights, torch.rand(columns) / 100]
    return lambda x, w, s: F.gelu(x @ (w.to(x.dtype) * s) + s), args


def inverted_residual(size, *_):
    channels, side, stride = size(24), 3 + size(20, 0), size(3, 0)

    def layer(x, widen, depthwise, narrow):
        x = F.conv2d(F.conv2d(x, widen).relu(), depthwise, None, stride, 1, 1, channels)
        return F.conv2d(x.relu(), narrow)

    shapes = [(2, 5, side, side), (channels, 5, 1, 1), (channels, 1, 3, 3), (7, channels, 1, 1)]
    return layer, [torch.randn(shape) for shape in shapes]


@pytest.mark.parametrize("seed", seeds(8))
@pytest.mark.parametrize("make", [attention, quantized, inverted_residual])
def test_random_layer(make, seed):
    choose = random.Random(seed)
    torch.manual_seed(seed)
    options, dtype = choose.choice(TARGETS), choose.choice([torch.float32, torch.bfloat16])

    def size(most, growth=7):
        """Log-uniform, and larger on the presets, whose blocks are too."""
        return int((most * (1 if "set" in options else 1 + growth)) ** choose.random())

    layer, args = make(size, dtype, choose.random() < 0.5)
    args = [x.to(dtype) if x.is_floating_point() else x for x in args]
    flags = [f"--schedule={choose.choice(['best', 'xla'])}"]
    exported = torch.export.export(Function(layer), tuple(args))
    result = simulate(exported, args, flags=flags, **options)
    expected = layer(*(x.double() if x.is_floating_point() else x for x in args))
    tolerance = 3e-2 if dtype == torch.bfloat16 else 5e-5
    assert_close([result.outputs[0].double().numpy()], [expected], tolerance)
    assert scalar_share(result.counters) == 0
