"""The operators that make, move and resize tensors, rather than compute them."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from tpusim._device import dispatch, launch, storage
from tpusim._torch.experts import histogram
from tpusim._torch.registry import operators_named
from tpusim._torch.strides import Layout

aten = torch.ops.aten
IMPLEMENTATIONS: dict[Any, Callable[..., Any]] = {}


def _implements(*names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        IMPLEMENTATIONS.update(dict.fromkeys(operators_named(*names), function))
        return function

    return register


for _view in operators_named(
    "as_strided", "view", "_reshape_alias", "unfold", "view_as_real", "view_as_complex", "is_set_to"
):
    IMPLEMENTATIONS[_view] = functools.partial(_view.redispatch, storage.METADATA_DISPATCH)


def _check_index(device: torch.device | None) -> None:
    if device is not None and device.index:
        raise RuntimeError(f"there is no device {device}; the only one is tpu:0")


def _empty(op: Any, *args: Any, device: torch.device | None = None, **options: Any) -> Tensor:
    _check_index(device)
    return storage.allocate_like(op(*args, device="meta", **options))


for _factory in operators_named("empty.memory_format", "empty_strided"):
    IMPLEMENTATIONS[_factory] = functools.partial(_empty, _factory)


def _elements_of(x: Tensor) -> tuple[Any, ...]:
    return storage.memory_of(x), Layout.of(x), x.dtype, x.is_conj(), x.is_neg()


@_implements("_copy_from")
def _copy_from(source: Tensor, dest: Tensor, _non_blocking: bool = False) -> Tensor:
    if not storage.is_on_device(dest):
        return dest.copy_(storage.download(source))
    if not storage.is_on_device(source):
        storage.copy_from_host(dest, source)
    # `x[i] += y` ends by copying `x[i]` onto itself, which would keep `x` from staying in place.
    elif _elements_of(source) != _elements_of(dest):
        dispatch.call(aten.copy_.default, dest, source.expand(dest.shape), False)
    launch.after_operator()
    return dest


@_implements("_to_copy")
def _to_copy(x: Tensor, **options: Any) -> Any:
    device = options.get("device") or x.device
    _check_index(device if device.type == "tpu" else None)
    if storage.is_on_device(x) and device.type == "tpu":
        return dispatch.call(aten._to_copy.default, x, **options)
    model = torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device="meta")
    model = torch.empty_like(
        model, dtype=options.get("dtype"), memory_format=options.get("memory_format")
    )
    return torch.empty_strided(model.shape, model.stride(), dtype=model.dtype, device=device).copy_(
        x
    )


@_implements("_local_scalar_dense")
def _item(x: Tensor) -> Any:
    return storage.download(x).item()


@_implements("_nested_tensor_from_mask_left_aligned")
def _can_nest(x: Tensor, mask: Tensor) -> bool:
    """An encoder asks this to choose nested tensors, which the device does not have."""
    return False


@_implements("equal")
def _equal(a: Tensor, b: Tensor) -> bool:
    return a.shape == b.shape and bool(torch.eq(a, b).all())


@_implements("_assert_async", "_assert_async.msg")
def _assert(condition: Tensor, *message: str) -> None:
    torch._assert_async(storage.download(condition), *message)


@_implements("_linalg_check_errors")
def _check_errors(info: Tensor, *args: Any, **kwargs: Any) -> None:
    aten._linalg_check_errors(storage.download(info), *args, **kwargs)


@_implements("histc")
def _histogram(x: Tensor, bins: int = 100, low: float = 0, high: float = 0) -> Any:
    """Libraries give integers to any device but the CPU, which has no implementation for them."""
    if x.is_floating_point() or not (bins > 0 and low <= high and low % 1 == high % 1 == 0):
        return dispatch.call(aten.histc.default, x, bins, low, high)
    return histogram(x, bins, low, high)


@_implements("_index_put_impl_")
def _index_put(
    x: Tensor, indices: Any, values: Tensor, accumulate: bool = False, _unsafe: bool = False
) -> Any:
    return dispatch.call(aten.index_put_.default, x, indices, values, accumulate)


@_implements("set_.source_Storage_storage_offset")
def _set(
    x: Tensor, source: Any, offset: int, size: Sequence[int], stride: Sequence[int] = ()
) -> Tensor:
    if source.device != x.device:
        raise RuntimeError(f"a tensor on {x.device} cannot take a storage on {source.device}")
    strides = tuple(stride) or torch.empty(size, device="meta").stride()
    layout = Layout(tuple(size), strides, offset)
    if 0 not in size and (needed := (offset + layout.span()) * x.itemsize) > source.nbytes():
        source = storage.resize(source, needed)
    storage.point_at(x, source, layout)
    return x


@_implements("set_.source_Storage")
def _set_whole(x: Tensor, source: Any) -> Any:
    return _set(x, source, 0, [source.nbytes() // x.itemsize])


@_implements("set_.source_Tensor", "set_")
def _set_like(x: Tensor, source: Tensor | None = None) -> Tensor:
    source = x.new_empty(0) if source is None else source
    storage.point_at(x, source.untyped_storage(), Layout.of(source))
    return x


@_implements("resize_")
def _resize(x: Tensor, size: Sequence[int], memory_format: Any = None) -> Any:
    if x.shape == tuple(size) and memory_format is None:
        return x
    model = torch.empty(size, device="meta", memory_format=memory_format)
    return _set(x, x.untyped_storage(), int(x.storage_offset()), size, model.stride())


def _with_statistics_typed(op: Any, x: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, ...]:
    """As on the CPU, a norm's statistics have the type of its parameters, or else of its input."""
    result, mean, scale, *rest = dispatch.call(op, x, *args, **kwargs)
    dtype = next((value.dtype for value in args if isinstance(value, Tensor)), x.dtype)
    return result, mean.to(dtype), scale.to(dtype), *rest


for _norm in operators_named(
    "native_layer_norm", "_native_batch_norm_legit.no_stats", "_batch_norm_with_update"
):
    IMPLEMENTATIONS[_norm] = functools.partial(_with_statistics_typed, _norm)


@_implements("native_batch_norm", "_native_batch_norm_legit")
def _batch_norm(
    x: Tensor, weight: Any, bias: Any, mean: Any, variance: Any, training: bool, *rest: float
) -> Any:
    parameters = (weight, bias, mean, variance)
    if training or mean is None or variance is None:
        return _with_statistics_typed(
            aten.native_batch_norm.default, x, *parameters, training, *rest
        )
    inference = aten._native_batch_norm_legit_no_training.default
    result, *_ = dispatch.call(inference, x, *parameters, *rest)
    return result, mean.new_empty(0), mean.new_empty(0)


@_implements("native_batch_norm.out", "_native_batch_norm_legit.out")
def _batch_norm_into(*args: Any, **outs: Tensor) -> tuple[Tensor, ...]:
    for out, result in zip(outs.values(), _batch_norm(*args), strict=True):
        if out.dtype != result.dtype:
            raise RuntimeError(f"expected out to have the type {result.dtype}, not {out.dtype}")
        out.resize_(result.shape).copy_(result)
    return tuple(outs.values())


# PyTorch's generic implementations for these would check less than the CPU's, or refuse the device.
for _op in operators_named("all.dims_out", "any.dims_out", "addr_", "mode.values"):
    IMPLEMENTATIONS[_op] = functools.partial(dispatch.call, _op)
