"""The steps of `fused=True` optimizers, which Hugging Face's Trainer uses by default."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from tpusim._torch.registry import operators_named

Tensors = Sequence[Tensor]


def _gradient(raw: Tensor, maximize: bool, grad_scale: Tensor | None) -> Tensor:
    if grad_scale is not None:
        raw.div_(grad_scale)
    return -raw.float() if maximize else raw.float()


def _adam(
    is_decoupled: bool, weights: Tensors, gradients: Tensors, means: Tensors, squares: Tensors,
    peaks: Tensors, steps: Tensors, *, lr: Any, beta1: float, beta2: float, weight_decay: float,
    eps: float, amsgrad: bool, maximize: bool, grad_scale: Tensor | None = None,
    found_inf: Tensor | None = None,
) -> None:  # fmt: skip
    if found_inf is not None and found_inf.item():
        return
    for i, weight in enumerate(weights):
        value, gradient = weight.float(), _gradient(gradients[i], maximize, grad_scale)
        if weight_decay and is_decoupled:
            value = value * (1 - lr * weight_decay)
        elif weight_decay:
            gradient = gradient + value * weight_decay
        mean = means[i].copy_(means[i].float().lerp(gradient, 1 - beta1))
        square = squares[i].copy_(squares[i].float().lerp(gradient * gradient, 1 - beta2))
        square = peaks[i].clamp_(min=square) if amsgrad else square
        deviation = (square.float() / _correction(beta2, steps[i])).sqrt() + eps
        weight.copy_(value - mean / _correction(beta1, steps[i]) * lr / deviation)


def _correction(beta: float, step: Tensor) -> Tensor:
    """1 - beta^step, without the cancellation that f32 would have."""
    return -torch.expm1(step * (math.log(beta) if beta else -math.inf))


def _sgd(
    weights: Tensors, gradients: Tensors, velocities: Tensors, *, weight_decay: float,
    momentum: float, lr: Any, dampening: float, nesterov: bool, maximize: bool, is_first_step: bool,
    grad_scale: Tensor | None = None, found_inf: Tensor | None = None,
) -> None:  # fmt: skip
    if found_inf is not None and found_inf.item():
        return
    for i, weight in enumerate(weights):
        change = _gradient(gradients[i], maximize, grad_scale)
        change = change + weight * weight_decay if weight_decay else change
        if velocities:
            later = velocities[i] * momentum + change * (1 - dampening)
            velocity = velocities[i].copy_(change if is_first_step else later)
            change = change + velocity * momentum if nesterov else velocity
        weight.sub_(change * lr)


_STEPS: dict[str, Callable[..., None]] = {
    "adam": functools.partial(_adam, False),
    "adamw": functools.partial(_adam, True),
    "sgd": _sgd,
}
FUSED_STEPS = {
    op: step
    for name, step in _STEPS.items()
    for op in operators_named(f"_fused_{name}_", f"_fused_{name}_.tensor_lr")
}
