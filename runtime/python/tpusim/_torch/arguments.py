"""Finds the calls that PyTorch would reject, so that a model that works here works elsewhere.

Meta kernels leave out many checks, such as that a product's operands have one type. So the CPU's
kernel tries each new signature, on stand-ins that hold zeros or ones. Large tensors are shrunk for
it, and then only what it says about their types counts.
"""

import functools
import math
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from tpusim._torch.graph import Shape
from tpusim._torch.strides import Layout

_KEPT_SIGNATURES = 16384
_MOST_ELEMENTS = 2**16
_SHRUNK_EXTENT = 2
# Accelerators have many kernels that the CPU lacks, above all for these types.
_MISSING_KERNEL = re.compile(r"Could not run|not implemented for '(Half|BFloat16|UInt\d+)'")


class _StandIn(NamedTuple):
    layout: Layout
    dtype: torch.dtype
    storage: int
    """Counts the storages of a call, so that tensors that overlap still do."""


class Fixed(NamedTuple):
    """An argument that is no tensor. Its text keeps 1, 1.0 and True apart, and 0.0 from -0.0."""

    value: Any
    text: str

    @staticmethod
    def of(value: Any) -> "Fixed":
        """Which device or generator is meant changes no check, and no lowering."""
        if isinstance(value, torch.device | torch.Generator):
            value = torch.device("meta") if isinstance(value, torch.device) else None
        return Fixed(value, repr(value))


class _Signature(NamedTuple):
    op: Any
    args: tuple[Any, ...]
    kwargs: tuple[tuple[str, Any], ...]
    tensors: tuple[_StandIn, ...]

    def call(self, tensors: Sequence[Tensor], device: str, sizes: Mapping[int, int] = {}) -> Any:
        """`sizes` replaces numbers in lists, which may be shapes."""

        def made(argument: Any, is_listed: bool = False) -> Any:
            if isinstance(argument, int):
                return tensors[argument]
            if not isinstance(argument, Fixed):
                return [made(item, True) for item in argument]
            if isinstance(argument.value, torch.device):
                return torch.device(device)
            is_size = is_listed and type(argument.value) is int
            return sizes.get(argument.value, argument.value) if is_size else argument.value

        return self.op(*map(made, self.args), **{name: made(v) for name, v in self.kwargs})


@dataclass
class Suspicion:
    """An error on stand-ins. The real values may yet be fine, as with a mask or with counts."""

    error: Exception
    is_cleared: bool = False


def suspicion_of(
    op: Any, args: Sequence[Any], kwargs: Mapping[str, Any], *, numbers_vary: bool = False
) -> Suspicion | None:
    """With `numbers_vary`, calls whose numbers have the same magnitudes share the answer."""
    return _suspicion(_signature(op, args, kwargs, numbers_vary), torch.get_default_dtype())


def objection_to_types(op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Exception | None:
    """For a caller without values. What it finds does not depend on them."""
    return _objection_to_types(_signature(op, args, kwargs, numbers_vary=False))


def _signature(
    op: Any, args: Sequence[Any], kwargs: Mapping[str, Any], numbers_vary: bool
) -> _Signature:
    seen: dict[int, tuple[int, Tensor]] = {}
    positional = tuple(_described(value, seen, numbers_vary) for value in args)
    named = tuple((name, _described(value, seen, numbers_vary)) for name, value in kwargs.items())
    return _Signature(op, positional, named, tuple(_stand_ins([x for _, x in seen.values()])))


def _described(value: Any, seen: dict[int, tuple[int, Tensor]], may_vary: bool = False) -> Any:
    """A tensor becomes its number among those `seen`."""
    if isinstance(value, Tensor):
        return seen.setdefault(id(value), (len(seen), value))[0]
    if isinstance(value, list | tuple):
        return tuple(_described(item, seen) for item in value)
    return Fixed.of(_magnitude(value) if may_vary else value)


def _magnitude(value: Any) -> Any:
    """The nearest power of two toward zero, which fits into every type that the number fits."""
    if type(value) not in (int, float) or value == 0 or not math.isfinite(value):
        return value
    size = (
        1 << abs(value).bit_length() - 1
        if type(value) is int
        else 2.0 ** (math.frexp(value)[1] - 1)
    )
    return size if value > 0 else -size


def _stand_ins(tensors: Sequence[Tensor]) -> Iterator[_StandIn]:
    storages = [tensor.untyped_storage()._cdata for tensor in tensors]
    layouts = list(map(Layout.of, tensors))
    starts: dict[tuple[int, torch.dtype], int] = {}
    for tensor, storage, layout in zip(tensors, storages, layouts, strict=True):
        key = storage, tensor.dtype
        starts[key] = min(starts.get(key, layout.offset), layout.offset)
    numbers = {key: number for number, key in enumerate(starts)}
    for tensor, storage, layout in zip(tensors, storages, layouts, strict=True):
        key = storage, tensor.dtype
        moved = layout._replace(offset=layout.offset - starts[key])
        yield _StandIn(moved, tensor.dtype, numbers[key])


def _end_of(layout: Layout) -> int:
    return 0 if 0 in layout.shape else layout.offset + layout.span()


def _make(stand_ins: Sequence[_StandIn], device: str, fill: int = 0) -> list[Tensor]:
    ends: dict[tuple[int, torch.dtype], int] = {}
    for layout, dtype, storage in stand_ins:
        ends[storage, dtype] = max(ends.get((storage, dtype), 0), _end_of(layout))
    wholes = {key: torch.full([n], fill, dtype=key[1], device=device) for key, n in ends.items()}
    return [wholes[storage, dtype].as_strided(*layout) for layout, dtype, storage in stand_ins]


@functools.lru_cache(_KEPT_SIGNATURES)
def _suspicion(signature: _Signature, _default: torch.dtype) -> Suspicion | None:
    tensors = signature.tensors
    is_small = all(
        max(_end_of(t.layout), math.prod(t.layout.shape)) <= _MOST_ELEMENTS for t in tensors
    )
    try:
        results = signature.call(_make(tensors, "meta"), "meta")
    except NotImplementedError:
        results = None
    except Exception as failure:
        return Suspicion(failure.with_traceback(None))
    counts = [result.numel() for result in tree_leaves(results) if isinstance(result, Tensor)]
    if is_small and max(counts, default=0) <= _MOST_ELEMENTS:
        error = _objection(signature, tensors)
    else:
        error = _objection_to_types(signature)
    return Suspicion(error) if error else None


def _objection(
    signature: _Signature, tensors: Sequence[_StandIn], sizes: Mapping[int, int] = {}
) -> Exception | None:
    """Zeros are good indices, and ones good divisors. If both fail, values are not the cause."""
    errors = []
    with torch.random.fork_rng([], device_type="cpu"), warnings.catch_warnings(action="ignore"):
        for fill in (0, 1):
            try:
                signature.call(_make(tensors, "cpu", fill), "cpu", sizes)
            except (RuntimeError, IndexError, TypeError, ValueError) as error:
                errors.append(error)
            else:
                return None
    return None if is_a_gap_of_the_cpu(errors[0]) else errors[0].with_traceback(None)


def is_a_gap_of_the_cpu(error: Exception) -> bool:
    return isinstance(error, NotImplementedError) and bool(_MISSING_KERNEL.search(str(error)))


@functools.lru_cache(_KEPT_SIGNATURES)
def _objection_to_types(signature: _Signature) -> Exception | None:
    """Shrinking may break a call, so an error counts only if it goes away with f32."""
    dtypes = {tensor.dtype for tensor in signature.tensors}
    if dtypes <= {torch.float32}:
        return None
    sizes = {n: min(n, _SHRUNK_EXTENT) for tensor in signature.tensors for n in tensor.layout.shape}

    def shrunk(becomes_f32: Callable[[int, torch.dtype], bool]) -> list[_StandIn]:
        return [
            _StandIn(
                _dense(tuple(sizes[n] for n in layout.shape)),
                torch.float32 if becomes_f32(number, dtype) else dtype,
                number,
            )
            for number, (layout, dtype, _) in enumerate(signature.tensors)
        ]

    original = shrunk(lambda *_: False)
    try:
        results = signature.call(_make(original, "meta"), "meta", sizes)
    except Exception:
        return None
    if any(isinstance(r, Tensor) and r.numel() > _MOST_ELEMENTS for r in tree_leaves(results)):
        return None
    error = _objection(signature, original, sizes)
    # Integers after the first tensor may be indices, which must stay as they are.
    mended = (
        shrunk(lambda _, dtype: dtype.is_floating_point),
        shrunk(lambda number, dtype: number == 0 or dtype.is_floating_point),
        shrunk(lambda *_: True),
    )
    return error if error and any(not _objection(signature, m, sizes) for m in mended) else None


def _dense(shape: Shape) -> Layout:
    return Layout(shape, tuple(math.prod(shape[dim + 1 :]) for dim in range(len(shape))), 0)
