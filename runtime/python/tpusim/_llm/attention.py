"""The attention that we plug into a model, through Transformers' interface for serving stacks.

Transformers' own functions repeat each key for all the queries that share it. On a pod with more
chips than key-value heads, that would copy the whole cache in every step. Its fused function also
ignores a cap on the scores.
"""

import math
from typing import Any

import torch
import transformers
from torch import Tensor
from transformers import masking_utils

from tpusim._errors import BadInput

NAME = "tpusim"
_FOR_OTHER_KERNELS = ("position_ids", "cache_position")


def _mask(*args: Any, **kwargs: Any) -> Any:
    kwargs["allow_is_causal_skip"] = False
    return masking_utils.sdpa_mask(*args, **kwargs)


def _attend(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    scaling: float | None = None,
    softcap: float | None = None,
    s_aux: Tensor | None = None,
    **others: Any,
) -> tuple[Tensor, None]:
    """`s_aux` has each head's sink, a score that takes part in the softmax but has no value."""
    for name, given in others.items():
        if isinstance(given, Tensor) and name not in _FOR_OTHER_KERNELS:
            raise BadInput(
                f"tpusim llm has no attention that takes {name}, as {type(module).__name__} needs"
            )

    if not softcap and s_aux is None:
        mixed = torch.nn.functional.scaled_dot_product_attention(
            query, key, value, attention_mask, scale=scaling, enable_gqa=True
        )
        return mixed.transpose(1, 2).contiguous(), None

    def grouped(x: Tensor) -> Tensor:
        return torch.unflatten(x, 1, (key.shape[1] if x.shape[1] > 1 else 1, -1))

    scores = torch.einsum("bhgqd,bhkd->bhgqk", grouped(query), key).float()
    scores = scores * (query.shape[-1] ** -0.5 if scaling is None else scaling)
    if softcap:
        scores = (scores / softcap).tanh() * softcap
    if attention_mask is not None and attention_mask.dtype == torch.bool:
        scores = scores.where(grouped(attention_mask), -math.inf)
    elif attention_mask is not None:
        scores = scores + grouped(attention_mask)
    if s_aux is None:
        shares = scores.softmax(-1)
    else:
        sinks = grouped(s_aux.float()[None, :, None, None]).expand(*scores.shape[:-1], 1)
        shares = torch.cat([scores, sinks], -1).softmax(-1)[..., :-1]
    mixed = torch.einsum("bhgqk,bhkd->bqhgd", shares.to(value.dtype), value)
    return mixed.flatten(2, 3).contiguous(), None


def plug_into(model: Any) -> None:
    """A model that predates the interface keeps its own attention."""
    transformers.AttentionInterface.register(NAME, _attend)
    transformers.AttentionMaskInterface.register(NAME, _mask)
    if model._can_set_attn_implementation():
        model.set_attn_implementation(NAME)
