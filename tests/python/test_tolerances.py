"""The comparisons that the other tests rely on notice a wrong output, however small it is."""

import numpy as np
import pytest
import support
import torch
import torch_support


def with_numpy(actual, expected):
    support.assert_close(*([np.float32(x) for x in outputs] for outputs in (actual, expected)))


def with_torch(actual, expected):
    pair = ([torch.tensor(x, dtype=torch.float32) for x in xs] for xs in (actual, expected))
    torch_support.assert_close(*pair)


@pytest.mark.parametrize("compare", [with_numpy, with_torch])
@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        ([[0, 0]], [[1e-8, 2e-8]]),
        ([[1e-8, 2.001e-8]], [[1e-8, 2e-8]]),
        ([[0, 1e-20]], [[0, 0]]),
        ([[1000], [2e-8]], [[1000], [1e-8]]),
        ([[np.inf, 2e-8]], [[np.inf, 1e-8]]),
    ],
    ids=["missing", "slightly off", "not zero", "beside a large output", "beside an infinity"],
)
def test_a_wrong_small_output_fails(compare, actual, expected):
    with pytest.raises(AssertionError):
        compare(actual, expected)


@pytest.mark.parametrize("compare", [with_numpy, with_torch])
@pytest.mark.parametrize("scale", [1e-20, 1, 1e20])
def test_rounding_passes_at_any_scale(compare, scale):
    compare([[scale, 2.000001 * scale], [0], []], [[scale, 2 * scale], [0], []])
