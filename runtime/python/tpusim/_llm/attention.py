"""The attention that we plug into a model, through Transformers' interface for serving stacks.

Transformers' own functions repeat each key for all the queries that share it. On a pod with more
chips than key-value heads, that would copy the whole cache in every step. Its fused function also
ignores a cap on the scores.
"""

import functools
import math
from typing import Any

import torch
import transformers
from torch import Tensor
from transformers import masking_utils

from tpusim._errors import BadInput
from tpusim._llm.collectives import with_copied_heads
from tpusim._llm.layouts import ATTENTION
from tpusim._llm.program_text import recorder_of
from tpusim._torch.graph import Value, dot
from tpusim._torch.lowering import LOWERINGS
from tpusim._torch.recording import memory_of
from tpusim._torch.registry import Call

_FOR_OTHER_KERNELS = ("position_ids", "cache_position")
_FUSED = LOWERINGS[torch.ops.aten._scaled_dot_product_flash_attention_for_cpu.default]
_GRADIENTS = LOWERINGS[torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward.default]


def _mask(*args: Any, **kwargs: Any) -> Any:
    """No sequence is padded."""
    kwargs |= {"allow_is_causal_skip": False, "attention_mask": None}
    return masking_utils.sdpa_mask(*args, **kwargs)


class _Fused(torch.autograd.Function):
    """It keeps only a logarithm for each row, from which the gradient makes the scores again."""

    @staticmethod
    def forward(
        context: Any, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scale: float
    ) -> Tensor:
        def emit(q: Value, k: Value, v: Value, allowed: Value | None) -> list[Value]:
            made: Any = _FUSED(Call(q.graph, (), q.dtype), q, k, v, attn_mask=allowed, scale=scale)
            return [made[0].to(q.dtype).reshape((*q.shape[:-1], v.shape[-1])), made[1]]

        results: list[Tensor] = recorder_of(query).apply("attention", emit, query, key, value, mask)
        mixed, logarithms = results
        context.save_for_backward(query, key, value, mixed, logarithms, mask)
        context.scale = scale
        return mixed

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        def emit(*values: Value) -> list[Value]:
            call = Call(values[0].graph, (), values[0].dtype)
            made: Any = _GRADIENTS(
                call, *values[:-1], 0, False, attn_mask=values[-1], scale=context.scale
            )
            return [
                x.to(of.dtype).reshape(of.shape) for x, of in zip(made, values[1:], strict=False)
            ]

        recorder = recorder_of(gradients[0])
        return *recorder.apply("attention", emit, *gradients, *context.saved_tensors), None, None


def _product(by_query: Tensor, by_key: Tensor, dims: tuple[int, int]) -> Tensor:
    """Both factors start with the batch and the key-value heads."""
    product: Tensor = recorder_of(by_query).apply(
        "attention", lambda a, b: dot(a, b, a.dtype, dims, (0, 1)), by_query, by_key
    )
    return product


class _Product(torch.autograd.Function):
    """Sums over the first factor's last dimension, and `dim` of the second. PyTorch's own would
    merge a group's heads with the positions, and so hide the mask's shape from the compiler."""

    @staticmethod
    def forward(context: Any, by_query: Tensor, by_key: Tensor, dim: int) -> Tensor:
        context.save_for_backward(by_query, by_key)
        context.dim = dim
        return _product(by_query, by_key, (-1, dim))

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (by_query, by_key), (gradient,) = context.saved_tensors, gradients
        scores, rows = (gradient, by_query) if context.dim == -1 else (by_query, gradient)
        of_keys = _product(scores.flatten(2, 3), rows.flatten(2, 3), (-2, -2))
        return _product(gradient, by_key, (-1, -3 - context.dim)), of_keys, None


def _with_cap_or_sinks(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scale: float,
    softcap: float | None, sinks: Tensor | None,
) -> Tensor:  # fmt: skip
    """A head's sink is a score that takes part in the softmax, but has no value."""

    def grouped(x: Tensor) -> Tensor:
        return torch.unflatten(x, 1, (key.shape[1] if x.shape[1] > 1 else 1, -1))

    scores = _Product.apply(grouped(query), key, -1).float() * scale
    if softcap:
        scores = (scores / softcap).tanh() * softcap
    if mask is not None and mask.dtype == torch.bool:
        scores = scores.where(grouped(mask), -math.inf)
    elif mask is not None:
        scores = scores + grouped(mask)
    if sinks is None:
        shares = scores.softmax(-1)
    else:
        sinks = grouped(sinks.float()[None, :, None, None])
        peak = scores.amax(-1, keepdim=True).maximum(sinks).detach()
        weights = (scores - peak).exp()
        shares = weights / (weights.sum(-1, keepdim=True) + (sinks - peak).exp())
    mixed: Tensor = _Product.apply(shares.to(value.dtype), value, -2)
    return mixed.flatten(1, 2)


def _keeping_latents(module: Any, expand: Any, latents: Tensor, rotated: Tensor) -> Any:
    """Stands in for the method with which latent attention makes keys and values from its cache.

    One query is far cheaper to take into the latents' space than all the keys out of it.
    """
    if recorder_of(latents).query_length > 1:
        return expand(latents, rotated)
    module.has_latents = True
    return torch.cat([latents, rotated], -1), latents


def _attend_to_latents(
    module: Any, query: Tensor, key: Tensor, latents: Tensor, mask: Tensor | None, scale: float
) -> Tensor:
    unrotated = query.shape[-1] - (key.shape[-1] - latents.shape[-1])
    expansions = module.kv_b_proj.weight.unflatten(0, (query.shape[1], -1))
    absorbed = torch.einsum("bhqd,hdl->bhql", query[..., :unrotated], expansions[:, :unrotated])
    query = torch.cat([absorbed, query[..., unrotated:]], -1)
    mixed = _Fused.apply(query, key, latents, mask, scale)
    return torch.einsum("bhql,hdl->bhqd", mixed, expansions[:, unrotated:])


def _visible_share(length: int, window: int | None) -> float:
    """Of a prompt's scores, under a causal mask."""
    reach = min(window or length, length)
    return (reach * length - reach * (reach - 1) / 2) / length**2


def _attend(
    module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Tensor | None, *,
    scaling: float | None = None, softcap: float | None = None, s_aux: Tensor | None = None,
    **others: Any,
) -> tuple[Tensor, None]:  # fmt: skip
    for name, given in others.items():
        if isinstance(given, Tensor) and name not in _FOR_OTHER_KERNELS:
            raise BadInput(
                f"tpusim llm has no attention that takes {name}, as {type(module).__name__} needs"
            )
    recorder = recorder_of(query)
    if recorder.offloaded is not None:
        query, key, value = (
            x if x.numel() == math.prod(memory_of(x).value.shape) else x.clone()
            for x in (query, key, value)
        )
        recorder.offloaded += [query, key, value]
    key, value = map(with_copied_heads, (key, value))
    scale, macs = query.shape[-1] ** -0.5 if scaling is None else scaling, recorder.graph.macs
    if vars(module).pop("has_latents", False):
        mixed = _attend_to_latents(module, query, key, value, attention_mask, scale)
    elif softcap or s_aux is not None:
        mixed = _with_cap_or_sinks(query, key, value, attention_mask, scale, softcap, s_aux)
    else:
        mixed = _Fused.apply(query, key, value, attention_mask, scale)
    share = _visible_share(key.shape[2], others.get("sliding_window"))
    recorder.graph.macs = macs + share * (recorder.graph.macs - macs)
    return mixed.transpose(1, 2).contiguous(), None


def is_plugged_into(model: Any) -> bool:
    return bool(model.config._attn_implementation == ATTENTION)


def plug_into(model: Any) -> None:
    """A model that predates the interface keeps its own attention."""
    transformers.AttentionInterface.register(ATTENTION, _attend)
    transformers.AttentionMaskInterface.register(ATTENTION, _mask)
    if not model._can_set_attn_implementation():
        return
    model.set_attn_implementation(ATTENTION)
    for module in model.modules():
        if hasattr(module, "expand_kv") and hasattr(module, "kv_b_proj"):
            module.expand_kv = functools.partial(_keeping_latents, module, module.expand_kv)
