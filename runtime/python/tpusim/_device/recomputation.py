"""Keeps the work that `torch.utils.checkpoint` repeats from being merged with its first run.

While a backward pass recomputes, each value from before goes through an optimization barrier, as
under `jax.checkpoint`. The compiler then cannot tell that the operators have the same operands.
"""

from collections.abc import Callable, Sequence

import torch
from torch.autograd.function import BackwardCFunction

from tpusim._device.nodes import Node, RecordedCall


def _is_recomputing() -> bool:
    """A checkpoint does so under hooks for saved tensors or, if reentrant, in its own backward."""
    if torch._C._current_graph_task_id() < 0 or not torch.is_grad_enabled():
        return False
    has_hooks = torch._C._autograd._top_saved_tensors_default_hooks(True) is not None
    return has_hooks or isinstance(torch._C._current_autograd_node(), BackwardCFunction)


class Recomputation:
    def __init__(self, barrier: Callable[[Node], Node]) -> None:
        self._barrier = barrier
        self._first_serial: int | None = None
        self._hidden: dict[Node, Node] = {}

    def operands_for(
        self, serial: int, operands: Sequence[Node | int | float]
    ) -> Sequence[Node | int | float]:
        """`serial` is below that of this call, and above those of all before it."""
        if not _is_recomputing():
            self._first_serial = None
            self._hidden.clear()
            return operands
        if self._first_serial is None:
            self._first_serial = serial
        for node in operands:
            if isinstance(node, Node) and node not in self._hidden:
                is_new = (
                    isinstance(node.origin, RecordedCall)
                    and node.origin.serial > self._first_serial
                )
                if not is_new:
                    self._hidden[node] = self._barrier(node)
        return [self._hidden.get(x, x) if isinstance(x, Node) else x for x in operands]
