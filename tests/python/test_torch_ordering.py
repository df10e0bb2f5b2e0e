"""PyTorch's sorts, scans and scatters, at sizes that get kernels of their own."""

import pytest
import torch
from torch_support import Function, assert_close, tensors_of

import tpusim


def scans(x, _ids):
    spoiled = torch.where(x > 3, torch.nan, x.round())
    return (
        spoiled.cummax(1), spoiled.cummin(0), spoiled.max(1), spoiled.argmin(0), x.logcumsumexp(1),
        x.abs().bfloat16().cumsum(1), (x > 0).cumsum(0),
    )  # fmt: skip


def sorts(x, ids):
    spoiled = torch.where(x > 3, torch.nan, x)
    least = x.topk(3, 0, largest=False)
    return spoiled.topk(20).values, x.topk(7), least, ids.sort(stable=True), x.sort().values[:, -4:]


def scatters(x, ids):
    rows = ids[:, None].expand(x.shape)
    return (
        x.new_zeros(50, 300).index_add(0, ids, x), x[:50].scatter_add(0, rows, x),
        x.gather(0, rows), x[:50].scatter_reduce(0, rows, x, "amax"),
    )  # fmt: skip


@pytest.mark.parametrize("function", [scans, sorts, scatters])
def test_values_are_those_of_the_cpu(function):
    random = torch.Generator().manual_seed(0)
    inputs = torch.randn(70, 300, generator=random), torch.randint(50, (70,), generator=random)
    outputs = tpusim.compile(Function(function), inputs).run(*inputs).outputs
    assert_close(outputs, tensors_of(function(*inputs)), equal_nan=True)


def test_an_expanded_index_moves_whole_rows():
    def time_us(function):
        inputs = torch.empty(4096, 1024), torch.zeros(4096, dtype=torch.int64)
        return tpusim.compile(Function(function), inputs).time()["time_us"]

    by_rows = time_us(lambda x, ids: x.index_add(0, ids, x))
    assert time_us(lambda x, ids: x.scatter_add(0, ids[:, None].expand(x.shape), x)) < 1.2 * by_rows


def test_samplers_follow_their_probabilities():
    def sample(p):
        return (
            torch.multinomial(p, 4000, replacement=True),
            torch.distributions.Categorical(logits=p.log().expand(4000, -1)).sample(),
            torch.multinomial(p.expand(4000, -1), 3),
        )

    p = torch.tensor([0.5, 0, 0.2, 0.3])
    *draws, orders = tpusim.compile(Function(sample), (p,)).run(p).outputs
    for drawn in (*draws, orders[:, 0]):
        # That is four standard deviations.
        assert (drawn.bincount(minlength=4) / 4000 - p).abs().max() < 0.032
    assert (orders.sort().values == torch.tensor([0, 2, 3])).all()
