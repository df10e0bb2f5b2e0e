"""The CPU's fused attention and its gradient, which graphs that were traced there contain."""

import math

import torch
from torch import Tensor

from tpusim._torch.registry import rewrites


def _for_each_head(query: Tensor, shared: Tensor) -> Tensor:
    return shared.repeat_interleave(query.shape[1] // shared.shape[1], 1)


def _scale_of(query: Tensor, scale: float | None) -> float:
    return float(query.shape[-1] ** -0.5 if scale is None else scale)


def _scores(
    query: Tensor, key: Tensor, is_causal: bool, mask: Tensor | None, scale: float | None
) -> Tensor:
    scores = query.float() @ _for_each_head(query, key).float().mT * _scale_of(query, scale)
    if is_causal:
        scores = scores.masked_fill(torch.ones_like(scores, dtype=torch.bool).triu(1), -math.inf)
    return scores if mask is None else scores + mask


def _with_heads_inside(x: Tensor) -> Tensor:
    """The layout that the CPU gives, on which later views count."""
    return x.transpose(1, 2).contiguous().transpose(1, 2)


@rewrites("_scaled_dot_product_flash_attention_for_cpu")
def _attention_with_logsumexp(
    query: Tensor, key: Tensor, value: Tensor, dropout_p: float = 0, is_causal: bool = False, *,
    attn_mask: Tensor | None = None, scale: float | None = None,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """PyTorch's decomposition gives the weights in place of the second result."""
    scores = _scores(query, key, is_causal, attn_mask, scale)
    total = scores.logsumexp(-1).nan_to_num(math.nan, math.inf, 0)
    mixed = (scores - total[..., None]).exp().to(value.dtype) @ _for_each_head(query, value)
    return torch.empty_like(query).copy_(mixed), _with_heads_inside(total)


@rewrites("_scaled_dot_product_flash_attention_for_cpu_backward")
def _attention_gradients(
    gradient: Tensor, query: Tensor, key: Tensor, value: Tensor, mixed: Tensor, total: Tensor,
    dropout_p: float, is_causal: bool, *, attn_mask: Tensor | None = None,
    scale: float | None = None,
) -> tuple[Tensor, ...]:  # fmt: skip
    weights = (_scores(query, key, is_causal, attn_mask, scale) - total[..., None]).exp()
    by_weights = gradient.float() @ _for_each_head(query, value).float().mT
    by_scores = weights * (by_weights - (gradient.float() * mixed).sum(-1, keepdim=True))
    by_scores = (by_scores * _scale_of(query, scale)).to(query.dtype)

    def over_sharing_heads(x: Tensor) -> Tensor:
        return torch.unflatten(x, 1, (key.shape[1], -1)).sum(2)

    gradients = (
        by_scores @ _for_each_head(query, key),
        over_sharing_heads(by_scores.mT @ query),
        over_sharing_heads(weights.to(value.dtype).mT @ gradient),
    )
    return tuple(map(_with_heads_inside, gradients))
