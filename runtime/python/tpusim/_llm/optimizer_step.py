"""Records one step of training: the loss, its gradients, and AdamW's update."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from tpusim._llm.binding import Binding, Weight, replacing
from tpusim._llm.collectives import all_reduce
from tpusim._llm.layouts import Layout
from tpusim._llm.program_text import StepRecorder
from tpusim._llm.rematerialization import fence, run_layer
from tpusim._llm.steps import tokens_of

# The time does not depend on them. They are those of Llama's pre-training.
RATE, BETAS, EPSILON, DECAY, MOST_NORM = 3e-4, (0.9, 0.95), 1e-8, 0.1, 1.0
MOMENTS = ("mean", "square")
_MOST_LOGITS = 2**30
"""On one chip at a time. Beyond that, the loss takes the tokens in several pieces."""


class OptimizerStep(NamedTuple):
    text: str
    model_flops: float
    """Of the products in the forward and the backward pass, without what is computed again."""


class _Trunk:
    """Stands in for the `forward` of the model's layers. It runs them once, and then lets each
    call of the model apply its head to the next piece of their result."""

    def __init__(self, forward: Any, count: int) -> None:
        self._forward, self._count = forward, count
        self.outputs: Any = None
        self.pieces: list[Tensor] = []

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        self.outputs = self.outputs or self._forward(*args, **kwargs)
        piece = _piece_of(self.outputs.last_hidden_state.detach(), len(self.pieces), self._count)
        self.pieces.append(piece.requires_grad_())
        return type(self.outputs)(**{**self.outputs, "last_hidden_state": piece})


def _piece_of(x: Tensor, number: int, count: int) -> Tensor:
    """Every so many tokens, so that each chip of the axis sequence has some."""
    return x[:, number::count].contiguous()


def _cross_entropy(logits: Tensor, labels: Tensor, tokens: int) -> tuple[Tensor, Tensor]:
    """Its share of the mean over so many `tokens`, and the gradient. Autograd would keep the
    probabilities in f32."""
    wide = logits.detach().float()
    is_label = torch.arange(wide.shape[-1], dtype=labels.dtype) == labels[..., None]
    peak = wide.amax(-1, keepdim=True)
    logarithm = peak + (wide - peak).exp().sum(-1, keepdim=True).log()
    loss = (logarithm - wide.where(is_label, 0).sum(-1, keepdim=True)).sum() / tokens
    return loss, (((wide - logarithm).exp() - is_label.float()) / tokens).to(logits.dtype)


def _sums(totals: Sequence[Any], terms: Sequence[Any]) -> list[Any]:
    """None stands for zero."""
    pairs = zip(totals, terms, strict=True)
    return [b if a is None else a if b is None else a + b for a, b in pairs]


def _differentiate(
    model: Any, binding: Binding, outer: list[Tensor], tokens: Tensor, labels: Tensor
) -> tuple[Tensor, list[Tensor | None], float]:
    """Returns this group's share of the loss, each weight's gradient, and the forward MACs.
    `outer` are the whole weights that no layer has."""
    recorder, layout = binding.recorder, binding.recorder.layout
    length, all_tokens = tokens.shape[1], tokens.numel() * layout.count(layout.manual)
    logits_here = all_tokens * model.config.vocab_size / layout.count(layout.sizes)
    count = next(
        n for n in range(1, length + 1)
        if length % n == 0 and (logits_here <= n * _MOST_LOGITS or n == length)
    )  # fmt: skip
    layers = model.get_decoder() if model.get_decoder() is not model else model.base_model
    trunk = _Trunk(layers.forward, count)
    losses, of_pieces, macs = [], [], 0.0
    of_outer: list[Any] = [None] * len(outer)
    with replacing(vars(layers), "forward", trunk):
        for number in range(count):
            macs -= recorder.graph.macs
            # Without a mask, Transformers would look for packed sequences.
            mask = torch.ones_like(tokens, dtype=torch.bool)
            logits = model(input_ids=tokens, attention_mask=mask, use_cache=False).logits
            macs += recorder.graph.macs
            with recorder.inside("loss"):
                loss, gradient = _cross_entropy(
                    logits, _piece_of(labels, number, count), all_tokens
                )
                of_piece, *terms = torch.autograd.grad(
                    logits, [trunk.pieces[-1], *outer], gradient, allow_unused=True
                )
                losses.append(loss)
                of_pieces.append(of_piece)
                of_outer = _sums(of_outer, terms)
                # Otherwise the logits of all pieces would wait for their weights' gradients.
                fence([of_piece, *(x for x in of_outer if x is not None)])
    stored = [weight.stored for weight in binding.weights]
    with recorder.inside("loss"):
        heads, of_heads = zip(
            *((x, g) for x, g in zip(outer, of_outer, strict=True) if g is not None), strict=True
        )
        early = torch.autograd.grad(heads, stored, of_heads, retain_graph=True, allow_unused=True)
        of_hidden = torch.stack(of_pieces, 2).flatten(1, 2)
        hidden = trunk.outputs.last_hidden_state
        late = torch.autograd.grad(hidden, stored, of_hidden, allow_unused=True)
        return torch.stack(losses).sum(), _sums(early, late), macs


def _clipping_factor(recorder: StepRecorder, gradients: list[tuple[Weight, Tensor]]) -> Tensor:
    layout, squares = recorder.layout, []
    for weight, gradient in gradients:
        with recorder.inside(weight.module):
            squares.append(gradient.float().square().sum() / layout.count(weight.copies))
    with recorder.inside("optimizer"):
        norm = all_reduce(torch.stack(squares).sum(), layout.manual).sqrt()
        return (MOST_NORM / (norm + 1e-6)).clamp_max(1)


def _update(recorder: StepRecorder, gradients: list[tuple[Weight, Tensor]], number: Tensor) -> None:
    """`number` is that of this step, from 1."""
    clipping = _clipping_factor(recorder, gradients)
    with recorder.inside("optimizer"):
        corrections = [1 - torch.pow(torch.full_like(number, beta), number) for beta in BETAS]
    moments = []
    for weight, raw in gradients:
        stored, names = weight.stored, [weight.name, *(f"{weight.name}.{m}" for m in MOMENTS)]
        mean, square = (
            recorder.argument(name, stored.shape, stored.dtype, weight.spec, "tpu.donated")
            for name in names[1:]
        )
        with recorder.inside(weight.module):
            gradient = raw.float() * clipping
            mean = mean.float() * BETAS[0] + gradient * (1 - BETAS[0])
            square = square.float() * BETAS[1] + gradient * gradient * (1 - BETAS[1])
            change = mean / corrections[0] / ((square / corrections[1]).sqrt() + EPSILON)
            renewed = stored.float() * (1 - RATE * DECAY) - change * RATE
            new = [x.to(stored.dtype) for x in (renewed, mean, square)]
            recorder.result(f"{weight.name}.new", new[0], weight.spec)
            moments += [(name, x, weight.spec) for name, x in zip(names[1:], new[1:], strict=True)]
    # tpuc gives results the memory of donated arguments in the order of both.
    for name, x, spec in moments:
        recorder.result(f"{name}.new", x, spec)


def record_optimizer_step(
    model: Any, layout: Layout, batch: int, length: int, remat: str, state_type: torch.dtype,
    spare_capacity: float = 1,
) -> OptimizerStep:  # fmt: skip
    """The step takes `tokens`, their `labels`, its number as `step`, and the state. It returns the
    loss and the new state."""
    recorder = StepRecorder(layout, spare_capacity=spare_capacity)
    tokens, labels = (tokens_of(recorder, name, batch, length) for name in ("tokens", "labels"))
    number = recorder.argument("step", (), torch.float32, ())
    binding = Binding(model, recorder, state_type)
    for weight in binding.weights:
        weight.stored.requires_grad_()
    with torch.enable_grad(), binding.bound(functools.partial(run_layer, binding, remat)) as outer:
        loss, gradients, macs = _differentiate(model, binding, outer, tokens, labels)
        with torch.no_grad():
            with recorder.inside("loss"):
                recorder.result("loss", all_reduce(loss, layout.manual), ())
            pairs = zip(binding.weights, gradients, strict=True)
            _update(recorder, [(w, g) for w, g in pairs if g is not None], number)
    return OptimizerStep(recorder.text(), 3 * 2 * macs * layout.count(layout.manual))
