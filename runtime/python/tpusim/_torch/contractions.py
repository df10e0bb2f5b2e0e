"""Matrix products and convolutions. Sums stay f32 until the operator ends."""

from collections.abc import Sequence

from tpusim._torch.graph import Scalar, Unsupported, Value, array, dot, pairs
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


@lowers("convolution")
def _convolution(
    call: Call, x: Value, weight: Value, bias: Value | None, stride: Sequence[int],
    padding: Sequence[int], dilation: Sequence[int], transposed: bool,
    output_padding: Sequence[int], groups: int,
) -> Value:  # fmt: skip
    rank = weight.rank - 2
    strides, low, dilations = (per_dimension(v, rank) for v in (stride, padding, dilation))
    high, spread = low, [1] * rank
    if transposed:
        # The gradient of a convolution: a flipped filter over a spread-out input.
        inputs, outputs, *taps = weight.shape
        weight = weight.reshape((groups, inputs // groups, outputs, *taps))
        weight = weight.permute([0, 2, 1, *range(3, rank + 3)])
        weight = weight.reshape((groups * outputs, inputs // groups, *taps))
        weight = weight.reverse(range(2, rank + 2))
        low = [d * (n - 1) - p for d, n, p in zip(dilations, taps, low, strict=True)]
        high = [p + e for p, e in zip(low, per_dimension(output_padding, rank), strict=True)]
        strides, spread = spread, strides
    if bias is not None and bias.shape != call.shape[1:2]:
        raise Unsupported(f"{call.shape[1]} filters cannot have a bias of shape {list(bias.shape)}")
    spatial = ", ".join(map(str, range(rank)))
    properties = (
        f"dimension_numbers = #stablehlo.conv<[b, f, {spatial}]x[o, i, {spatial}]"
        f"->[b, f, {spatial}]>, window_strides = {array(strides)}, padding = {pairs(low, high)}, "
        f"lhs_dilation = {array(spread)}, rhs_dilation = {array(dilations)}, "
        f"feature_group_count = {groups} : i64, batch_group_count = 1 : i64"
    )
    result = call.graph.emit("convolution", [x, weight], call.shape, call.compute_dtype, properties)
    return result if bias is None else result + bias.broadcast(call.shape, [1])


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
