"""Scaled dot-product attention, and the CPU's fused form of it with its gradient.

The fused form keeps only a logarithm for each row, from which the backward pass computes the
weights again. Graphs that were traced on the CPU contain it, and the device uses it for training.
"""

import math

import torch

from tpusim._torch.graph import Unsupported, Value, dot
from tpusim._torch.registry import Call, lowers
from tpusim._torch.taps import repeated


class _Heads:
    """The queries' dimensions are those of the keys, a group of heads, and the positions.

    The group is absent unless the heads are `grouped`. Each key is then read once for its group.
    """

    def __init__(self, batch: tuple[int, ...], key: Value, *, grouped: bool) -> None:
        self.batch = batch
        self.shared = (*batch[:-1], key.shape[-3]) if grouped else batch
        self.split = (*self.shared, batch[-1] // self.shared[-1]) if grouped else batch

    def of_queries(self, x: Value) -> Value:
        return x.broadcast(self.batch + x.shape[-2:]).reshape(self.split + x.shape[-2:])

    def product(self, by_query: Value, by_key: Value, dim: int) -> Value:
        """Sums over the last dimension of the first factor, and over `dim` of the second."""
        by_key = by_key.broadcast(self.shared + by_key.shape[-2:])
        return dot(by_query, by_key, torch.float32, (-1, dim), range(len(self.shared)))

    def sum_over_queries(self, a: Value, b: Value) -> Value:
        """The product of the first factor's transpose and the second, summed over each group."""
        rows = math.prod(a.shape[len(self.shared) : -1])
        a, b = (x.reshape((*self.shared, rows, x.shape[-1])) for x in (a, b))
        return dot(a, b, torch.float32, (-2, -2), range(len(self.shared)))

    def scores(
        self, query: Value, key: Value, mask: Value | None, is_causal: bool, scale: float | None
    ) -> Value:
        scores = self.product(self.of_queries(query), key, -1).scaled(_scale_of(query, scale))
        if is_causal:
            rows, columns = (query.graph.iota(scores.shape, scores.axis(dim)) for dim in (-2, -1))
            scores = scores.where(columns.compare("LE", rows), -math.inf)
        if mask is None:
            return scores
        mask = mask.broadcast(self.batch + scores.shape[-2:]).reshape(scores.shape)
        return scores.where(mask, -math.inf) if mask.dtype == torch.bool else scores + mask

    def mix(self, scores: Value, value: Value) -> tuple[Value, Value, Value]:
        """Returns the output, and each row's greatest score and the sum of its weights."""
        greatest = scores.reduce("maximum", [-1])
        peak = greatest.apply("maximum", torch.finfo(torch.float32).min)
        weights = (scores - peak).apply("exponential")
        total = weights.reduce("add", [-1])
        # A wholly masked row gives zeros. Any other has a weight of 1, so sums to 1 or more.
        divisor = total.apply("maximum", 1)
        return self.product(weights.to(value.dtype), value, -2) / divisor, greatest, total


def _scale_of(query: Value, scale: float | None) -> float:
    return 1 / math.sqrt(query.shape[-1]) if scale is None else scale


def _refuse_dropout(dropout_p: float) -> None:
    if dropout_p > 0:
        raise Unsupported("dropout is random in training mode; call model.eval() before exporting")


def _heads_of_fused(query: Value, key: Value) -> _Heads:
    return _Heads(query.shape[:-2], key, grouped=key.shape[-3] != query.shape[-3])


@lowers("scaled_dot_product_attention")
def _attention(
    call: Call, query: Value, key: Value, value: Value, attn_mask: Value | None = None,
    dropout_p: float = 0, is_causal: bool = False, scale: float | None = None,
    enable_gqa: bool = False,
) -> Value:  # fmt: skip
    _refuse_dropout(dropout_p)
    if enable_gqa:
        shared = math.lcm(key.shape[-3], value.shape[-3])
        key, value = (repeated(x, {x.rank - 3: shared // x.shape[-3]}) for x in (key, value))
    heads = _Heads(call.shape[:-2], key, grouped=enable_gqa)
    return heads.mix(heads.scores(query, key, attn_mask, is_causal, scale), value)[0]


@lowers("_scaled_dot_product_flash_attention_for_cpu")
def _attention_with_logsumexp(
    _call: Call, query: Value, key: Value, value: Value, dropout_p: float = 0,
    is_causal: bool = False, *, attn_mask: Value | None = None, scale: float | None = None,
) -> list[Value]:  # fmt: skip
    _refuse_dropout(dropout_p)
    heads = _heads_of_fused(query, key)
    scores = heads.scores(query, key, attn_mask, is_causal, scale)
    mixed, greatest, total = heads.mix(scores, value)
    return [mixed, (greatest + total.apply("log")).where(total.compare("NE", 0), 0)]


@lowers("_scaled_dot_product_flash_attention_for_cpu_backward")
def _attention_gradients(
    _call: Call, gradient: Value, query: Value, key: Value, value: Value, mixed: Value,
    logsumexp: Value, dropout_p: float, is_causal: bool, *, attn_mask: Value | None = None,
    scale: float | None = None,
) -> list[Value]:  # fmt: skip
    _refuse_dropout(dropout_p)
    heads = _heads_of_fused(query, key)
    gradient = heads.of_queries(gradient)
    # Each row's sum of weights times their gradients follows from the output, without the scores.
    row_sums = (gradient.to(torch.float32) * heads.of_queries(mixed).to(torch.float32)).reduce(
        "add", [-1]
    )
    scores = heads.scores(query, key, attn_mask, is_causal, scale)
    weights = (scores - logsumexp.reshape(row_sums.shape)).apply("exponential")
    by_scores = (weights * (heads.product(gradient, value, -1) - row_sums)).to(query.dtype)
    factor = _scale_of(query, scale)
    return [
        heads.product(by_scores, key, -2).scaled(factor),
        heads.sum_over_queries(by_scores, heads.of_queries(query)).scaled(factor),
        heads.sum_over_queries(weights.to(value.dtype), gradient),
    ]
