"""The gradients of PyTorch's convolutions, against PyTorch."""

import random

import pytest
import torch
from support import seeds
from test_torch_resampling import check, real, with_gradients


@pytest.mark.parametrize("seed", seeds(12))
def test_random_convolutions_have_their_gradients(seed):
    choose = random.Random(seed)
    rank, is_transposed, groups = choose.randint(1, 3), seed % 2 == 1, choose.choice([1, 1, 2, 5])
    channels, filters = choose.choices([1, 2, 3, 9], k=2)
    taps, strides, dilations = (choose.choices(range(1, n), k=rank) for n in (4, 4, 3))
    padding = choose.choices([0, 1], k=rank)
    output_padding = [choose.randrange(stride) * is_transposed for stride in strides]
    x = real(choose.randint(1, 3), groups * channels, *choose.choices(range(5, 10), k=rank))
    sides = (groups * channels, filters) if is_transposed else (groups * filters, channels)
    inputs = x, real(*sides, *taps), real(groups * filters)

    def convolve(*inputs):
        options = strides, padding, dilations, is_transposed, output_padding, groups
        return [torch.convolution(*inputs, *options)]

    check(with_gradients(convolve, *inputs), *inputs, rtol=1e-4, atol=1e-3)
