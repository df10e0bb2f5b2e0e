"""The importer, operator by operator, against PyTorch."""

import pytest
import torch
from support import scalar_share
from torch import nn
from torch_support import F, Function, assert_close, tensors_of

import tpusim


def real(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def whole(*shape, low=-9, high=9):
    return torch.randint(low, high, shape, generator=torch.Generator().manual_seed(sum(shape)))


def in_place(x):
    y = x * 2
    y[1:, ::2] += 1
    y[0] = 5
    y.t()[1].relu_()
    return y


attention = F.scaled_dot_product_attention
IMAGE = real(2, 6, 11, 13)

CASES = {
    "unary": (lambda x: [f(x) for f in (
        torch.abs, torch.exp, torch.expm1, torch.tanh, torch.sigmoid, torch.erf, torch.erfc,
        torch.sin, torch.cos, torch.atan, torch.floor, torch.ceil, torch.round, torch.trunc,
        torch.sign, torch.reciprocal, torch.log, torch.log2, torch.log10, torch.sqrt, torch.rsqrt,
    )], real(5, 7)),
    "activations": (lambda x: [f(x) for f in (
        F.relu, F.relu6, F.gelu, nn.GELU("tanh"), F.silu, F.elu, F.leaky_relu, F.hardswish,
        F.softplus, F.mish, F.hardsigmoid, nn.GLU(), nn.Softmax(0), nn.LogSoftmax(1),
    )], real(5, 8) * 3),
    "promotion": (lambda x, i: [
        x + i, i / 2, i * 0.5, 2 - x, i > 0.5, x.bfloat16() * 0.1, i.to(torch.uint8) + 200,
        (i > 0) + (i < -3), x.add(i, alpha=3), x.half() + x, x.to(torch.int16), x.bool(),
    ], real(4, 5) * 4, whole(5)),
    "division": (lambda a, b: [
        a // b, a % b, torch.fmod(a, b), a.div(b, rounding_mode="trunc"), a.float() // 2.5,
        a.float() % -2.5, a**3, a.float() ** -2, 2 ** a.abs(),
    ], whole(6, 4), torch.tensor([3, -2, 5, -7])),
    "choice": (lambda x, y: [
        torch.where(x > y, x, 0.0), x.clamp(-0.5, 0.5), x.clamp(min=y), x.masked_fill(y < 0, -1e9),
        torch.maximum(x, y), x.log().isnan(), (x / 0).isinf(), (x > 0) & ~(y > 0) | (x == y),
        x.tril(), x.triu(1),
    ], real(4, 5), real(5)),
    "views": (lambda x: [
        x.permute(2, 0, 1).reshape(7, -1), x[:, 1:4, ::3], x[-1], x.flip(0, 2), x[:, 5:],
        x[:, None].expand(-1, 2, -1, -1), x.repeat(2, 1, 2), x.roll(2, -1), *x.split(3, -1),
        *x.unbind(0), torch.stack([x, -x], 1), x.repeat_interleave(2, 1), x[0, :, :5].diagonal(),
        F.pad(x, (1, -2, 0, 3), value=2), F.pad(x, (2, 1), "reflect"),
    ], real(3, 5, 7)),
    "in place": (in_place, real(4, 5)),
    "factories": (lambda x: [
        x + torch.arange(5), torch.arange(1, 2, 0.25), torch.full((2, 2), 7), torch.eye(3),
        torch.ones_like(x), x.new_zeros(2), torch.tensor([1.5, 2.5]) * x[0, :2], x,
    ], real(4, 5)),
    "indexing": (lambda x, i: [
        x[i], x[:, i], x[i, :, i], x[:, i, i[0]], x.index_select(2, i[0].abs()),
        x.gather(1, i.abs()[None]), F.embedding(i.abs(), x[0]),
    ], real(5, 6, 7), whole(2, 3, low=-4, high=5)),
    "reductions": (lambda x: [
        x.sum(), x.sum((0, 2)), x.mean(1, keepdim=True), x.prod(0), x.amax(-1), x.min(),
        *x.max(1), x.argmin(), x.argmax(2), x.var(1), x.std((0, 1), correction=0), (x > 1).any(1),
        (x > -2).all(), (x > 0).sum(0), x.cumsum(1), x.diff(2, 1, x), x.norm(dim=-1),
        x.logsumexp(0),
    ], real(3, 5, 7)),
    "products": (lambda a, b, v: [
        a @ b, a[0] @ b, a @ v, v @ b, v @ v, a[0] @ b[0], torch.einsum("bij,bjk->ki", a, b),
        torch.addmm(b[0, 0], a[0], b[0], beta=2, alpha=0.5), F.linear(a, b[0].t(), b[0, 0]),
    ], real(2, 5, 7), real(2, 7, 3), real(7)),
    "attention": (lambda q, k, mask: [
        attention(q, q, q, is_causal=True), attention(q, k, -k, mask, enable_gqa=True),
        attention(q, k, k, mask > 1.5, scale=0.3, enable_gqa=True),
    ], real(2, 4, 5, 8), real(2, 2, 7, 8), real(2, 1, 5, 7)),
    "convolution": (nn.Conv2d(6, 8, (3, 2), (2, 1), (1, 2), (1, 2), groups=2), IMAGE),
    "depthwise": (nn.Conv2d(6, 6, 3, padding="same", groups=6), IMAGE),
    "transposed": (nn.ConvTranspose2d(6, 4, 3, 2, 1, 1, groups=2), IMAGE),
    "1-d convolution": (nn.Conv1d(11, 5, 3, padding=1), IMAGE[0]),
    "3-d convolution": (nn.Conv3d(1, 3, 2, 2), IMAGE[:, None]),
    "patches": (nn.Conv2d(3, 768, 32, 32), real(2, 3, 224, 224)),
    "pooling": (lambda x: [
        F.max_pool2d(x, 3, 2, 1), F.max_pool2d(x, 2, ceil_mode=True), F.avg_pool2d(x, 3, 2, 1),
        F.avg_pool2d(x, 3, 2, 1, ceil_mode=True, count_include_pad=False),
        F.avg_pool2d(x, 2, ceil_mode=True), F.adaptive_avg_pool2d(x, 1),
        F.adaptive_avg_pool2d(x, (3, 4)), F.max_pool1d(x[0], 2),
    ], IMAGE),
    "resampling": (lambda x: [
        F.interpolate(x, scale_factor=2), F.interpolate(x, (7, 20), mode="bilinear"),
        F.pixel_shuffle(x[:, :4], 2),
    ], IMAGE),
    "normalization": (nn.Sequential(
        nn.BatchNorm2d(6), nn.GroupNorm(2, 6), nn.InstanceNorm2d(6, affine=True),
        nn.LayerNorm([11, 13]), nn.RMSNorm(13), nn.Dropout(),
    ), IMAGE),
    "indexed writes": (lambda x, i: [
        x.index_put((i,), x[:3] * 2), x.index_put((i - 5, i), x[0, 0, 0]),
        x.index_copy(1, i, -x[:, :3]), x.scatter(1, i.view(1, 3, 1).expand(2, 3, 4), -x),
        x.index_fill(2, i, 7), x.index_put((x > 0,), x[0, 0, 0]),
        x.index_put((i % 2,), x[:3], accumulate=True), x.index_add(1, i % 2, x[:, :3]),
        x.transpose(0, 2).index_put((i[:, None], i), x[0, 0, :5]),
    ], real(5, 6, 7), torch.tensor([4, 0, 2])),
    "recurrent": (nn.LSTM(7, 5, batch_first=True), real(2, 3, 7)),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_operators(name):
    function, *inputs = CASES[name]
    model = Function(function).eval()
    program = tpusim.compile(model, inputs, matmul_precision="highest", flags=["--verify-each"])
    result = program.run(*inputs)
    for number, pair in enumerate(zip(result.outputs, tensors_of(model(*inputs)), strict=True)):
        tolerance = {"rtol": 1e-4, "atol": 2e-5} if pair[1].dtype == torch.float32 else {}
        print(f"result {number}")
        assert_close(*pair, equal_nan=True, **tolerance)
    assert scalar_share(result.counters) == 0


@pytest.mark.parametrize(
    ("model", "example", "message"),
    [
        (Function(torch.special.airy_ai), real(4), r"torch_support.py:\d+.*airy_ai"),
        (Function(torch.nonzero), real(4), r"depend on data.*such as aten.nonzero"),
        (nn.Linear(4, 4).double(), real(4).double(), r"float64.*\.float\(\)"),
        (Function(lambda x: x.double().sum()), real(4), r"\.py:\d+.*float64"),
        (nn.Sequential(nn.Dropout()), real(4), r"\(0\).*model\.eval\(\)"),
        (nn.BatchNorm1d(4), real(3, 4), r"model\.eval\(\)"),
    ],
)
def test_refusal_names_the_cause_and_the_place(model, example, message):
    with pytest.raises(tpusim.BadInput, match=message):
        tpusim.compile(model, (example,))
