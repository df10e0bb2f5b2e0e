"""Conditions on values, which the chip checks as it runs."""

import torch
from torch import Tensor

from tpusim._torch.graph import Value
from tpusim._torch.registry import LOWERINGS, Call, lowers


@torch.library.custom_op("tpusim::provided", mutates_args=(), device_types="cpu")
def provided(x: Tensor, condition: Tensor, message: str) -> Tensor:
    """A copy of `x` that cannot be computed unless the condition holds everywhere."""
    torch._assert_async(condition.all(), message)
    return x.clone()


provided.register_fake(lambda x, *_: torch.empty_like(x))


def _provided(call: Call, x: Value, condition: Value, message: str) -> Value:
    call.graph.require(condition, message)
    return x


LOWERINGS[torch.ops.tpusim.provided.default] = _provided


@lowers("_assert_async", "_assert_async.msg")
def _assert(call: Call, condition: Value, message: str = "an assertion of the model fails") -> None:
    call.graph.require(condition.to(torch.bool), message)


# `torch.distributions` checks its arguments with these.
lowers("_is_all_true")(lambda _, x: x.reduce("and", range(x.rank)))
lowers("_is_any_true")(lambda _, x: x.reduce("or", range(x.rank)))
