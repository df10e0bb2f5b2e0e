import numpy as np
import torch
from support import check_counters, scalar_share
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

import tpusim

F = torch.nn.functional


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def tensors_of(outputs):
    return [leaf for leaf in tree_leaves(outputs) if isinstance(leaf, torch.Tensor)]


def relative_error(actual, expected, *, centre=False):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    actual, expected = actual.double(), expected.detach().double()
    if centre:
        actual, expected = (x - x.mean(-1, keepdim=True) for x in (actual, expected))
    return float((actual - expected).abs().max() / expected.abs().max())


# PyTorch's own defaults, as (relative, absolute).
_TOLERANCES = {
    torch.float32: (1.3e-6, 1e-5),
    torch.float16: (1e-3, 1e-5),
    torch.bfloat16: (1.6e-2, 1e-5),
}


def assert_close(actual, expected, *, rtol=None, atol=None, **options):
    """`torch.testing.assert_close`, but `atol` shrinks with a tensor that stays below 1.

    With a fixed `atol`, any two tensors that are smaller than it would count as equal.
    """
    torch.testing.assert_close(actual, expected, rtol=rtol, atol=atol, **options)
    pairs = zip(tensors_of(actual), tensors_of(expected), strict=True)
    for number, (got, want) in enumerate(pairs):
        if want.is_floating_point() and want.numel():
            relative, absolute = _TOLERANCES[want.dtype] if rtol is None else (rtol, atol)
            largest = float(want.detach().nan_to_num(0, 0, 0).abs().max())
            torch.testing.assert_close(
                got, want, rtol=relative, atol=absolute * min(largest, 1),
                msg=lambda text, n=number: f"tensor {n}: {text}", **options,
            )  # fmt: skip


def _rounded(x):
    return x.bfloat16().to(x.dtype)


class RoundedProducts(TorchFunctionMode):
    """PyTorch with the inputs of each product rounded to bf16, as an MXU's one pass has them."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function in (F.linear, F.conv2d, torch.matmul, torch.bmm, torch.Tensor.matmul):
            args = (_rounded(args[0]), _rounded(args[1]), *args[2:])
        elif function is torch.addmm:
            args = (args[0], _rounded(args[1]), _rounded(args[2]))
        elif function is F.scaled_dot_product_attention:
            args = (*map(_rounded, args[:3]), *args[3:])
        return function(*args, **kwargs)


def check_model(model, args, kwargs=None, *, centre=False, default_precision=True):
    """Checks values at both ends of precision, and the counters. Returns the errors."""
    kwargs = kwargs or {}
    exported = torch.export.export(model.eval(), args, kwargs)
    expected = tensors_of(model(*args, **kwargs))

    def worst(outputs):
        pairs = zip(outputs, expected, strict=True)
        # Unlike Python's, NumPy's maximum does not pass over a NaN.
        return np.max([relative_error(got, want, centre=centre) for got, want in pairs])

    errors = {}
    for precision in ["highest", "default"][: 1 + default_precision]:
        program = tpusim.compile(exported, matmul_precision=precision)
        result = program.run(*args, **kwargs)
        check_counters(result.counters)
        assert program.time() == result.counters | {"mode": "timing"}
        assert scalar_share(result.counters) == 0
        errors[precision] = worst(result.outputs)
    assert errors["highest"] < 2e-4
    if default_precision:
        with RoundedProducts():
            errors["rounded"] = worst(tensors_of(model(*args, **kwargs)))
        assert errors["rounded"] / 3 < errors["default"] < errors["rounded"] * 3
    print(errors)
    return errors
