"""The experts that we plug into a model, through Transformers' interface for serving stacks.

Tokens are sorted by their experts, and each projection is one ragged product. With expert
parallelism they first travel to the chips that hold those experts, in an all-to-all.
"""

import math
from typing import Any

import torch
from torch import Tensor
from transformers.integrations import moe

from tpusim._llm.collectives import Exchanged
from tpusim._llm.program_text import recorder_of
from tpusim._torch.experts import grouped_product
from tpusim._torch.graph import Value
from tpusim._torch.registry import Call

NAME = "tpusim"


class _Rows(torch.autograd.Function):
    """Takes rows by `index`. For each row, `takers` lists those that took it, so that the gradient
    is a look-up too, and no scatter. Where `is_taken` is false, none did."""

    @staticmethod
    def forward(
        context: Any, x: Tensor, index: Tensor, takers: Tensor, is_taken: Tensor | None
    ) -> Tensor:
        context.takers, context.is_taken = takers, is_taken
        return x.index_select(0, index)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        takers, is_taken = context.takers, context.is_taken
        taken = gradients[0].index_select(0, takers.flatten())
        if takers.shape[1] > 1:
            taken = taken.view(*takers.shape, -1).sum(1)
        return taken if is_taken is None else taken.where(is_taken[:, None], 0), None, None, None


def _ragged_product(a: Tensor, b: Tensor, ends: Tensor) -> Tensor:
    def emit(left: Value, right: Value, offsets: Value) -> Value:
        return grouped_product(Call(left.graph, (), a.dtype), left, right, offsets)

    product: Tensor = recorder_of(a).apply("grouped_mm", emit, a, b, ends)
    return product


class _Projection(torch.autograd.Function):
    """The rows up to each of `ends` go through one of the matrices."""

    @staticmethod
    def forward(context: Any, rows: Tensor, matrices: Tensor, ends: Tensor) -> Tensor:
        context.save_for_backward(rows, matrices, ends)
        return _ragged_product(rows, matrices, ends)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (rows, matrices, ends), (gradient,) = context.saved_tensors, gradients
        of_rows = _ragged_product(gradient, matrices.mT, ends)
        # The gradient is made in the order in which the matrices are stored.
        if matrices.is_contiguous():
            return of_rows, _ragged_product(rows.T, gradient, ends), None
        return of_rows, _ragged_product(gradient.T, rows, ends).mT, None


def _sort(keys: Tensor, groups: int) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the order, each key's place in it, and how many keys each group has."""
    order = keys.argsort(stable=True).int()
    counts = (torch.arange(groups, dtype=torch.int32)[:, None] == keys).sum(1, dtype=torch.int32)
    return order, order.argsort().int(), counts


def _run_here(module: Any, x: Tensor, choices: Tensor, experts: int) -> Tensor:
    """Returns a row for each of each token's `choices`."""
    order, places, counts = _sort(choices.flatten(), experts)
    ends = counts.cumsum(0, dtype=torch.int32)
    sorted_choices = choices.flatten().index_select(0, order)

    def project(rows: Tensor, name: str) -> Tensor:
        matrices = getattr(module, name)
        result: Tensor = _Projection.apply(
            rows, matrices if module.is_transposed else matrices.mT, ends
        )
        if module.has_bias:
            result = result + getattr(module, f"{name}_bias").index_select(0, sorted_choices)
        return result

    rows = _Rows.apply(x, order // choices.shape[1], places.view(choices.shape), None)
    if module.has_gate:
        rows = module._apply_gate(project(rows, "gate_up_proj"))
    else:
        rows = module.act_fn(project(rows, "up_proj"))
    rows = project(rows, "down_proj")
    if getattr(module, "has_post_expert_norm", False):
        rows = module._apply_post_expert_norm(rows, sorted_choices)
    unsorted: Tensor = _Rows.apply(rows, places, order[:, None], None)
    return unsorted


def _run_on_their_chips(module: Any, x: Tensor, choices: Tensor) -> Tensor:
    """Each chip has `room` for the rows of each other. A run with values faults beyond that."""
    recorder = recorder_of(x)
    chips = recorder.layout.sizes["expert"]
    experts = module.num_experts // chips
    room = math.ceil(choices.numel() * recorder.spare_capacity / chips)
    hosts = choices.flatten() // experts
    order, places, counts = _sort(hosts, chips)

    def check(fits: Value) -> list[Value]:
        fits.graph.require(fits, "the routing is too uneven for the buffers of the all-to-all")
        return []

    recorder.apply("check", check, counts <= room)
    starts, slots = counts.cumsum(0, dtype=torch.int32) - counts, torch.arange(room).int()
    sent = order.index_select(0, (starts[:, None] + slots).clamp_max(len(order) - 1).flatten())
    slot_of_choice = hosts * room + places - starts.index_select(0, hosts)

    def exchanged(rows: Tensor) -> Tensor:
        arrived: Tensor = Exchanged.apply(rows.view(chips, room, -1))
        return arrived.flatten(0, 1)

    rows = _Rows.apply(x, sent // choices.shape[1], slot_of_choice.view(choices.shape), None)
    wanted = choices.flatten().index_select(0, sent) % experts
    rows = exchanged(_run_here(module, exchanged(rows), exchanged(wanted), experts))
    is_used = (slots < counts[:, None]).flatten()
    returned: Tensor = _Rows.apply(rows, slot_of_choice, sent[:, None], is_used)
    return returned


def _mix(module: Any, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Tensor:
    choices = top_k_index.int()
    if recorder_of(hidden_states).layout.routes_tokens:
        rows = _run_on_their_chips(module, hidden_states, choices)
    else:
        rows = _run_here(module, hidden_states, choices, module.num_experts)
    mixed = (rows.view(*choices.shape, -1) * top_k_weights[..., None]).sum(1)
    return mixed.to(hidden_states.dtype)


def can_route(model: Any) -> bool:
    """Transformers marks the experts that have its interface."""
    return any(hasattr(module, "is_transposed") for module in model.modules())


def plug_into(model: Any) -> None:
    moe.ExpertsInterface.register(NAME, _mix)
    if can_route(model):
        model.set_experts_implementation(NAME)
