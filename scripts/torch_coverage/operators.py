"""Cases from OpInfo, PyTorch's database of operators."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map_only

from torch_coverage.cases import DTYPES, Case, Copies, summary_of

# These may give the index of any one of several equal elements, which only f32 samples lack.
_WITH_ANY_INDEX = ("kthvalue", "median", "mode", "nanmedian", "sort", "topk")
_WITH_ANY_ORDER = ("argsort",)
# On uint8, the CPU's own kernels for these differ by one, with and without AVX.
_ROUNDING_PIXELS = ("bicubic", "bilinear")
# The CPU writes to these entries' `out` as if it were contiguous.
_IGNORING_STRIDES = ("nn.functional.avg_pool3d",)
_UNINITIALIZED = ("empty", "new_empty", "resize_", "resize_as_")


@functools.cache
def entries() -> dict[str, Any]:
    """Those of jiterator are CUDA's alone."""
    return {op.full_name: op for op in op_db if not op.name.startswith("jiterator")}


def _samples(entry: Any, dtype: torch.dtype, **options: Any) -> list[Any]:
    torch.manual_seed(0)
    is_supported = dtype in entry.supported_dtypes("cpu")
    samples = list(entry.sample_inputs("cpu", dtype, **options)) if is_supported else []
    for sample in samples:
        # For 16 bits, `linear_cross_entropy` would choose a more exact algorithm on the CPU alone.
        if getattr(given := sample.kwargs.get("options"), "acc_policy", None) == "auto":
            sample.kwargs["options"] = dataclasses.replace(given, acc_policy="compact")
    return samples


def _specified(entry: Any, sample: Any) -> int | None:
    if entry.name.startswith(_UNINITIALIZED):
        return 0
    has_ties = getattr(sample.input, "dtype", None) != torch.float32
    if has_ties and not sample.kwargs.get("stable"):
        return 1 if entry.name in _WITH_ANY_INDEX else 0 if entry.name in _WITH_ANY_ORDER else None
    return None


def _case(entry: Any, sample: Any, function: Callable[..., Any], form: str, *more: Any) -> Case:
    arguments = (sample.input, sample.args, sample.kwargs, *more)
    label = f"{entry.full_name}{form} {summary_of(arguments)}"
    rounds = entry.full_name.endswith(_ROUNDING_PIXELS) and sample.input.dtype == torch.uint8
    return Case(label, function, arguments, True, _specified(entry, sample), slack=int(rounds))


def _plain(entry: Any, sample: Any) -> Case:
    return _case(entry, sample, lambda x, args, kwargs: entry(x, *args, **kwargs), "")


def _in_place(entry: Any, sample: Any) -> Case:
    def call(x: Any, args: Any, kwargs: Any) -> Any:
        entry.inplace_variant(x, *args, **kwargs)
        return x

    return _case(entry, sample, call, " in place")


def _strided(result: Tensor) -> Tensor:
    return result.new_zeros(*result.shape, 2)[..., 1]


def _wider(result: Tensor) -> Tensor:
    return result.new_zeros(result.shape, dtype=torch.promote_types(result.dtype, torch.float32))


# Samples take turns among these kinds of `out`.
_OUTS: list[Callable[[Tensor], Tensor]] = [
    lambda result: result.new_zeros(result.shape),
    lambda result: result.new_zeros(0),
    _strided,
    _wider,
]


def _into_out(entry: Any, sample: Any, number: int) -> Iterator[Case]:
    def call(x: Any, args: Any, kwargs: Any, out: Any) -> Any:
        entry(x, *args, **kwargs, out=out)
        return out

    try:
        results = _plain(entry, sample).run(Copies(Tensor.clone))
    except Exception:
        return
    if results and all(isinstance(r, Tensor) and r.layout == torch.strided for r in results):
        kinds = [k for k in _OUTS if k is not _strided or entry.name not in _IGNORING_STRIDES]
        outs = tree_map_only(Tensor, kinds[number % len(kinds)], results)
        takes_list = entry.name.startswith(("split", "unbind"))
        yield _case(entry, sample, call, " out=", outs if len(outs) > 1 or takes_list else outs[0])


def forward_cases(name: str) -> list[Case]:
    entry = entries()[name]
    return [_plain(entry, sample) for dtype in DTYPES for sample in _samples(entry, dtype)]


def writing_cases(name: str) -> list[Case]:
    entry, cases = entries()[name], []
    for dtype in DTYPES:
        for number, sample in enumerate(_samples(entry, dtype)):
            cases += [_in_place(entry, sample)] if entry.inplace_variant else []
            cases += _into_out(entry, sample, number) if entry.supports_out else []
    return cases


def error_cases(name: str) -> list[Case]:
    entry = entries()[name]
    torch.manual_seed(0)
    errors = entry.error_inputs("cpu") if entry.error_inputs_func else []
    return [_plain(entry, error.sample_input) for error in errors]


def gradients_of(outputs: Any, inputs: Any) -> list[Tensor]:
    """Of a fixed, uneven sum of the outputs. An input that they do not depend on gets zeros."""
    ends, starts = (
        [x for x in tree_leaves(values) if isinstance(x, Tensor) and x.requires_grad]
        for values in (outputs, inputs)
    )
    weights = [
        torch.arange(1.0, y.numel() + 1).sin().view(y.shape).to(y.device, y.dtype) for y in ends
    ]
    if not ends or not starts:
        return []
    return list(torch.autograd.grad(ends, starts, weights, materialize_grads=True))


def gradient_cases(name: str) -> list[Case]:
    entry = entries()[name]

    def case(sample: Any) -> Case:
        def call(x: Any, args: Any, kwargs: Any) -> Any:
            outputs = sample.output_process_fn_grad(entry(x, *args, **kwargs))
            return gradients_of(outputs, (x, args, kwargs))

        return _case(entry, sample, call, " gradient")

    if not entry.supports_autograd or torch.float32 not in entry.supported_backward_dtypes("cpu"):
        return []
    return list(map(case, _samples(entry, torch.float32, requires_grad=True)))
