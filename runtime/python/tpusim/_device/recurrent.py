"""The cells that PyTorch asks of every accelerator. Autograd sees through them."""

import torch
from torch import Tensor


def _biased(gates: Tensor, bias: Tensor | None) -> Tensor:
    return gates if bias is None else gates + bias


def lstm_cell(
    by_input: Tensor, by_hidden: Tensor, cell: Tensor,
    input_bias: Tensor | None = None, hidden_bias: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor]:  # fmt: skip
    gates = _biased(by_input, input_bias) + _biased(by_hidden, hidden_bias)
    add, keep, new, show = gates.chunk(4, 1)
    cell = keep.sigmoid() * cell + add.sigmoid() * new.tanh()
    return show.sigmoid() * cell.tanh(), cell, gates


def gru_cell(
    by_input: Tensor, by_hidden: Tensor, hidden: Tensor,
    input_bias: Tensor | None = None, hidden_bias: Tensor | None = None,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    x, h = _biased(by_input, input_bias).chunk(3, 1), _biased(by_hidden, hidden_bias).chunk(3, 1)
    new = (x[2] + (x[0] + h[0]).sigmoid() * h[2]).tanh()
    return new + (x[1] + h[1]).sigmoid() * (hidden - new), new


CELLS = {
    torch.ops.aten._thnn_fused_lstm_cell.default: lstm_cell,
    torch.ops.aten._thnn_fused_gru_cell.default: gru_cell,
}
