"""Attention on the device, in the fused form wherever the CPU would use that.

PyTorch's own composite keeps every weight for the backward pass, so a launch that ends before that
pass would have to write them all to HBM.
"""

import math
from typing import cast

import torch
from torch import Tensor

SCALED_DOT_PRODUCT = torch.ops.aten.scaled_dot_product_attention.default


def _can_fuse(query: Tensor, key: Tensor, value: Tensor, enable_gqa: bool) -> bool:
    if not all(
        x.dim() == 4 and x.numel() > 0 and x.dtype == query.dtype for x in (query, key, value)
    ):
        return False
    heads, shared = query.shape[1], key.shape[1]
    return (
        query.dtype in (torch.float32, torch.bfloat16, torch.float16)
        and key.shape == value.shape
        and (query.shape[0], query.shape[3]) == (key.shape[0], key.shape[3])
        and (heads % shared == 0 if enable_gqa else heads == shared)
    )


def _can_add(mask: Tensor, query: Tensor, key: Tensor) -> bool:
    """The fused form gives a mask no gradient."""
    scores = (*query.shape[:-1], key.shape[-2])
    return (
        not mask.requires_grad
        and mask.dtype in (torch.bool, query.dtype)
        and mask.dim() in (2, 4)
        and all(n in (1, m) for n, m in zip(mask.shape[::-1], scores[::-1], strict=False))
    )


def scaled_dot_product_attention(
    query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor | None = None,
    dropout_p: float = 0, is_causal: bool = False, *, scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:  # fmt: skip
    fuses = (
        torch.backends.cuda.flash_sdp_enabled()
        and dropout_p == 0
        and _can_fuse(query, key, value, enable_gqa)
        and (attn_mask is None or (not is_causal and _can_add(attn_mask, query, key)))
    )
    if not fuses:
        mixed = SCALED_DOT_PRODUCT.decompose(
            query, key, value, attn_mask, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa
        )
        return cast("Tensor", mixed)
    if attn_mask is not None and attn_mask.dtype == torch.bool:
        attn_mask = torch.zeros_like(attn_mask, dtype=query.dtype).masked_fill(
            ~attn_mask, -math.inf
        )
    mixed, _ = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(
        query, key, value, 0, is_causal, attn_mask=attn_mask, scale=scale
    )
    return cast("Tensor", mixed)
