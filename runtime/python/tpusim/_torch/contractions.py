"""Matrix products and convolutions. Sums stay f32 until the operator ends."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import torch

from tpusim._torch.graph import Scalar, Shape, Unsupported, Value, array, dot, pairs
from tpusim._torch.pooling import per_dimension
from tpusim._torch.registry import Call, lowers


@lowers("matmul", "mm", "bmm", "mv", "dot", "_int_mm")
def _matmul(call: Call, a: Value, b: Value) -> Value:
    if a.rank == 1 or b.rank <= 2:
        return dot(a, b, call.compute_dtype, (-1, max(b.rank - 2, 0)))
    batch = call.shape[:-2]
    a, b = a.broadcast(batch + a.shape[-2:]), b.broadcast(batch + b.shape[-2:])
    return dot(a, b, call.compute_dtype, (-1, -2), range(len(batch)))


@lowers("addmm", "baddbmm")
def _addmm(
    call: Call, bias: Value, a: Value, b: Value, beta: Scalar = 1, alpha: Scalar = 1
) -> Value:
    product = _matmul(call, a, b).scaled(alpha)
    return product if beta == 0 else product + call.operand(bias).scaled(beta)


@lowers("linear")
def _linear(call: Call, x: Value, weight: Value, bias: Value | None = None) -> Value:
    product = dot(x, weight, call.compute_dtype, (-1, -1))
    return product if bias is None else product + bias


class _Convolution(NamedTuple):
    strides: Sequence[int]
    low: Sequence[int]
    dilations: Sequence[int]
    groups: int

    @classmethod
    def of(cls, weight: Value, groups: int, *settings: Sequence[int]) -> "_Convolution":
        strides, low, dilations = (per_dimension(values, weight.rank - 2) for values in settings)
        return cls(strides, low, dilations, groups)

    def apply(self, x: Value, weight: Value, shape: Shape, *, transposed: bool) -> Value:
        if not transposed:
            return self._emit(x, weight, shape, [1] * len(self.low))
        # The gradient of a convolution: a flipped filter over a spread-out input.
        inputs, outputs, *taps = weight.shape
        weight = weight.reshape((self.groups, inputs // self.groups, outputs, *taps))
        weight = weight.permute([0, 2, 1, *range(3, weight.rank)])
        weight = weight.reshape((self.groups * outputs, inputs // self.groups, *taps))
        low = [d * (n - 1) - p for d, n, p in zip(self.dilations, taps, self.low, strict=True)]
        flipped = self._replace(strides=[1] * len(low), low=low)
        return flipped._emit(x, weight.reverse(range(2, weight.rank)), shape, self.strides)

    def weight_gradient(self, large: Value, small: Value, shape: Shape) -> Value:
        """The batch is summed over, and the smaller image slides over the larger."""
        sliding = self._replace(strides=self.dilations, dilations=self.strides)
        return sliding._emit(large, small, shape, [1] * len(self.low), sums_batch=True)

    def _emit(
        self, x: Value, filters: Value, shape: Shape, spread: Sequence[int], *,
        sums_batch: bool = False,
    ) -> Value:  # fmt: skip
        """The high padding is whatever gives `shape`."""
        rows = zip(shape[2:], self.strides, filters.shape[2:], self.dilations, strict=True)
        lengths = [(n - 1) * stride + (taps - 1) * dilation for n, stride, taps, dilation in rows]
        rows = zip(lengths, x.shape[2:], spread, self.low, strict=True)
        high = [length - (n - 1) * step - low for length, n, step, low in rows]
        spatial = ", ".join(map(str, range(len(high))))
        image, taps = ("f, b", "i, o") if sums_batch else ("b, f", "o, i")
        by_feature, by_batch = (1, self.groups) if sums_batch else (self.groups, 1)
        properties = (
            f"dimension_numbers = #stablehlo.conv<[{image}, {spatial}]x[{taps}, {spatial}]"
            f"->[{image}, {spatial}]>, window_strides = {array(self.strides)}, "
            f"padding = {pairs(self.low, high)}, lhs_dilation = {array(spread)}, "
            f"rhs_dilation = {array(self.dilations)}, feature_group_count = {by_feature} : i64, "
            f"batch_group_count = {by_batch} : i64"
        )
        dtype = torch.float32 if x.dtype.is_floating_point else x.dtype
        return x.graph.emit("convolution", [x, filters], shape, dtype, properties)


@lowers("convolution")
def _convolution(
    call: Call, x: Value, weight: Value, bias: Value | None, stride: Sequence[int],
    padding: Sequence[int], dilation: Sequence[int], transposed: bool,
    _output_padding: Sequence[int], groups: int,
) -> Value:  # fmt: skip
    if bias is not None and bias.shape != call.shape[1:2]:
        raise Unsupported(f"{call.shape[1]} filters cannot have a bias of shape {list(bias.shape)}")
    convolution = _Convolution.of(weight, groups, stride, padding, dilation)
    result = convolution.apply(x, weight, call.shape, transposed=transposed)
    return result if bias is None else result + bias.broadcast(call.shape, [1])


@lowers("convolution_backward")
def _convolution_gradients(
    _: Call, gradient: Value, x: Value, weight: Value, _bias_sizes: object, stride: Sequence[int],
    padding: Sequence[int], dilation: Sequence[int], transposed: bool,
    _output_padding: Sequence[int], groups: int, wanted: Sequence[bool],
) -> list[Value | None]:  # fmt: skip
    convolution = _Convolution.of(weight, groups, stride, padding, dilation)
    large, small = (gradient, x) if transposed else (x, gradient)
    of_input = partial(convolution.apply, transposed=not transposed)
    return [
        of_input(gradient, weight, x.shape) if wanted[0] else None,
        convolution.weight_gradient(large, small, weight.shape) if wanted[1] else None,
        gradient.widened().reduce("add", [0, *range(2, x.rank)]) if wanted[2] else None,
    ]


@lowers("linalg_solve_triangular")
def _solve_triangular(
    call: Call, a: Value, b: Value, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Value:
    flags = {"left_side": left, "lower": not upper, "unit_diagonal": unitriangular}
    properties = "".join(f"{name} = {str(flag).lower()}, " for name, flag in flags.items())
    properties += "transpose_a = #stablehlo<transpose NO_TRANSPOSE>"
    operands = [a.broadcast(call.shape[:-2] + a.shape[-2:]), b.broadcast(call.shape)]
    return call.graph.emit("triangular_solve", operands, call.shape, call.dtype, properties)


@lowers("linalg_cholesky_ex")
def _cholesky(
    call: Call, x: Value, *, upper: bool = False, check_errors: bool = False
) -> list[Value]:
    """The second result is the order of the first minor that is not positive, or 0."""
    factor = call.graph.emit("cholesky", [x], x.shape, x.dtype, f"lower = {str(not upper).lower()}")
    rows, columns = (call.graph.iota(x.shape, x.axis(dim)) for dim in (-2, -1))
    is_sound = rows.compare("NE", columns) | factor.compare("GT", 0)
    if check_errors:
        call.graph.require(is_sound, "linalg.cholesky_ex: the input is not positive-definite")
    first = rows.like(x.shape[-1]).where(is_sound, rows).reduce("minimum", [-2, -1])
    return [factor, (first + 1).where(first.compare("LT", x.shape[-1]), 0)]
