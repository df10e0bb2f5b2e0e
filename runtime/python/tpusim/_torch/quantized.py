"""Products of quantized tensors: PyTorch's own, and those that torchao's tensors turn into."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

import torch

from tpusim._torch.experts import grouped_product, rows_by_group
from tpusim._torch.graph import Unsupported, Value, concatenate, dot
from tpusim._torch.registry import Call, lowers, lowers_optional

# The extent of a block that shares a scale, in `_scaled_mm`.
_SCALED_BLOCK = 128
# The numbers of `ScalingType.TensorWise` and `ScalingType.RowWise`.
_PLAIN_RECIPES = _TENSOR_WISE, _ROW_WISE = [0], [1]

# PyTorch's type stubs lack these.
_I4, _U4 = torch.int4, torch.uint4  # type: ignore[attr-defined]


@lowers("_weight_int8pack_mm")
def _int8_linear(call: Call, x: Value, weight: Value, scales: Value) -> Value:
    return dot(x, weight.to(x.dtype), call.compute_dtype, (-1, -1)) * scales


def _scaled_by_blocks(x: Value, scale: Value) -> Value:
    """Along each dimension, a scale is for one element, or for a block. The last may be partial."""
    blocks = [1 if m == n else _SCALED_BLOCK for m, n in zip(scale.shape, x.shape, strict=True)]
    if [-(-n // block) for n, block in zip(x.shape, blocks, strict=True)] != list(scale.shape):
        raise Unsupported(f"scales of shape {list(scale.shape)} do not fit {list(x.shape)}")
    (rows, columns), (height, width) = scale.shape, blocks
    spread = scale.broadcast((rows, height, columns, width), [0, 2])
    spread = spread.reshape((rows * height, columns * width))
    return x.to(torch.float32) * spread.slice(0, 0, x.shape[0]).slice(1, 0, x.shape[1])


@lowers("_scaled_mm")
def _scaled_product(
    call: Call, a: Value, b: Value, scale_a: Value, scale_b: Value, bias: Value | None = None,
    scale_result: Value | None = None, out_dtype: Any = None, use_fast_accum: bool = False,
) -> Value:  # fmt: skip
    """Scales that do not vary along the sum apply afterwards, so that the MXU gets fp8."""
    scale_a, scale_b = (s.reshape((1, 1)) if s.rank < 2 else s for s in (scale_a, scale_b))
    if scale_a.shape[1] == scale_b.shape[0] == 1:
        if scale_b.shape[1] not in (1, b.shape[1]):
            b, scale_b = _scaled_by_blocks(b, scale_b), scale_b.like(1)
        result = dot(a, b, torch.float32, (1, 0)) * scale_a * scale_b
    else:
        a, b = _scaled_by_blocks(a, scale_a), _scaled_by_blocks(b, scale_b)
        result = dot(a, b, torch.float32, (1, 0))
    result = result if bias is None else result + bias.reshape((1, call.shape[1]))
    # As in PyTorch, only a result in fp8 takes the last scale.
    if scale_result is not None and call.dtype.itemsize == 1:
        result = result / scale_result.reshape(())
    return result


@lowers("_scaled_mm_v2")
def _scaled_product_by_recipe(
    call: Call, a: Value, b: Value, scale_a: Sequence[Value], recipe_a: Sequence[int],
    _swizzle_a: Any, scale_b: Sequence[Value], recipe_b: Sequence[int], _swizzle_b: Any,
    bias: Value | None, _out_dtype: Any, contraction_dim: Sequence[int] = (),
    use_fast_accum: bool = False,
) -> Value:  # fmt: skip
    if list(recipe_a) not in _PLAIN_RECIPES or list(recipe_b) not in _PLAIN_RECIPES:
        raise Unsupported(
            "scaled_mm takes TensorWise and RowWise scales; for blocks, use _scaled_mm"
        )
    if [dim % 2 for dim in contraction_dim] not in ([], [1, 0]):
        raise Unsupported(f"scaled_mm cannot sum over the dimensions {list(contraction_dim)}")
    return _scaled_product(call, a, b, scale_a[0], scale_b[0], bias)


@lowers("_scaled_grouped_mm")
def _scaled_grouped_product(
    call: Call, a: Value, b: Value, scale_a: Value, scale_b: Value, offs: Value | None = None,
    bias: Value | None = None, scale_result: Value | None = None, out_dtype: Any = None,
    use_fast_accum: bool = False,
) -> Value:  # fmt: skip
    """Each row of `a` and each column of `b` has a scale, and one for each group if it takes part
    in all of them. The scales apply afterwards, so that the MXU gets fp8."""
    if scale_result is not None:
        raise Unsupported("PyTorch defines no scale for the result of a grouped product")
    result = grouped_product(dataclasses.replace(call, dtype=torch.float32), a, b, offs, bias)
    groups = a.shape[0] if offs is None else offs.shape[0]
    rows, columns = result.shape[-2:]

    def shaped(scale: Value, *shape: int) -> Value:
        if math.prod(scale.shape) != math.prod(shape):
            raise Unsupported(
                f"scales of shape {list(scale.shape)} are not one for each row or column"
            )
        return scale.reshape(shape)

    if offs is None or a.rank == b.rank:
        return result * shaped(scale_a, groups, rows, 1) * shaped(scale_b, groups, 1, columns)
    if b.rank == 3:
        by_row = rows_by_group(shaped(scale_b, groups, columns), offs, rows)
        return result * shaped(scale_a, rows, 1) * by_row
    by_column = rows_by_group(shaped(scale_a, groups, rows), offs, columns)
    return result * by_column.permute([1, 0]) * shaped(scale_b, 1, columns)


@lowers("_scaled_grouped_mm_v2")
def _scaled_grouped_product_by_recipe(
    call: Call, a: Value, b: Value, scale_a: Sequence[Value], recipe_a: Sequence[int],
    _swizzle_a: Any, scale_b: Sequence[Value], recipe_b: Sequence[int], _swizzle_b: Any,
    offs: Value | None = None, bias: Value | None = None, _out_dtype: Any = None,
    contraction_dim: Sequence[int] = (), use_fast_accum: bool = False,
) -> Value:  # fmt: skip
    if not list(recipe_a) == list(recipe_b) == _ROW_WISE or contraction_dim:
        raise Unsupported("scaled_grouped_mm takes RowWise scales, and no contraction_dim")
    return _scaled_grouped_product(call, a, b, scale_a[0], scale_b[0], offs, bias)


def _halves_of(packed: Value) -> Value:
    """A new last dimension holds the low and the high half of each byte."""
    return packed.graph.emit("bitcast_convert", [packed], (*packed.shape, 2), _U4)


@functools.cache
def _host_int4_format() -> tuple[int, bool]:
    """How this host's PyTorch packs int4 weights, which depends on its vector instructions.

    It stores blocks of columns one after another, each row by row. Returns the columns in a block,
    and whether a byte pairs columns that are half a block apart, rather than neighbours.
    """
    columns = torch.arange(256, dtype=torch.int32, device="cpu")
    rows = torch.stack([columns // 16, torch.full_like(columns, 15)], dim=1)
    packed = torch.ops.aten._convert_weight_to_int4pack_for_cpu(rows, 1).flatten().tolist()
    return 2 * packed.index(0xFF), packed[0] != 0


@lowers("_weight_int4pack_mm_for_cpu")
def _int4_linear(call: Call, x: Value, packed: Value, group: int, scales: Value) -> Value:
    """`scales` has a scale and an offset for each group of rows and each column."""
    columns, depth = packed.shape[0], x.shape[1]
    if (
        2 * packed.shape[1] != depth
        or depth % group
        or scales.shape != (depth // group, columns, 2)
    ):
        raise Unsupported(
            f"weights of shape {list(packed.shape)} and scales of shape {list(scales.shape)} do "
            f"not fit {depth} features in groups of {group}"
        )
    width, pairs_far_columns = _host_int4_format()
    blocks, rest = divmod(columns, width)
    halves = _halves_of(packed).reshape((columns * depth,))
    whole = halves.slice(0, 0, blocks * width * depth).reshape((blocks, depth, width // 2, 2))
    whole = whole.permute([1, 0, 3, 2] if pairs_far_columns else [1, 0, 2, 3])
    # A last, narrower block always pairs neighbours.
    last = halves.slice(0, blocks * width * depth, columns * depth).reshape((depth, rest))
    parts = [part for part in (whole.reshape((depth, blocks * width)), last) if part.shape[1]]

    # The stored number less 8 is the signed one whose top bit is flipped.
    stored = concatenate(parts, 1).to(_I4)
    weight = stored.apply("xor", -8).to(torch.float32).reshape((depth // group, group, columns))
    scale, offset = (scales.slice(2, i, i + 1).permute([0, 2, 1]) for i in (0, 1))
    weight = (weight * scale + offset).reshape((depth, columns))
    return dot(x, weight.to(x.dtype), call.compute_dtype, (1, 0))


@lowers_optional("torchao", "dequantize_affine")
def _dequantize_affine(
    call: Call, x: Value, block_size: Sequence[int], scale: Value, zero_point: Value | None,
    input_dtype: Any, quant_min: int | None = None, quant_max: int | None = None,
    output_dtype: Any = None,
) -> Value:  # fmt: skip
    """torchao keeps narrower integers in bytes. Saying that they fit in 4 bits gets them packed."""
    if quant_min is not None and quant_max is not None and not x.dtype.is_floating_point:
        if quant_min >= -8 and quant_max < 8:
            x = x.to(_I4)
        elif quant_min >= 0 and quant_max < 16:
            x = x.to(_U4)
    counts = [n // block for n, block in zip(x.shape, block_size, strict=True)]
    shape = [n for pair in zip(counts, block_size, strict=True) for n in pair]

    def spread(by_block: Value) -> Value:
        is_single = all(n == 1 for n in by_block.shape)
        return by_block.reshape(() if is_single else [n for count in counts for n in (count, 1)])

    result = x.to(call.dtype).reshape(shape)
    if zero_point is not None:
        result = result - spread(zero_point)
    return result.widened() * spread(scale)
