"""Complex numbers within an exported model, against PyTorch on the CPU."""

import pytest
import torch
from torch_support import Function, assert_close, tensors_of

import tpusim

X = torch.linspace(-2, 3, 48).view(2, 3, 8)


class Rotary(torch.nn.Module):
    """Its table is a complex buffer."""

    def __init__(self):
        super().__init__()
        angles = torch.outer(torch.arange(5.0), torch.tensor([1, 0.5, 0.1, 0.01]))
        self.register_buffer("turns", torch.polar(torch.ones_like(angles), angles))

    def forward(self, x):
        pairs = torch.view_as_complex(x.float().reshape(2, 3, -1, 2))
        turned = pairs * self.turns[1:4].view(1, 3, 4)
        return torch.view_as_real(turned).flatten(2).type_as(x)


def arithmetic(x):
    z = torch.polar(x[0], x[1, :1])
    w = torch.sub(z * torch.complex(x[1], x[0]).conj(), -z, alpha=2) * (1 + 2j) + x[0]
    both = torch.cat([w, z]).T[torch.arange(3) * 2]
    # The last needs a decomposition, which must leave the others alone.
    return both.real, both.imag, torch.nn.functional.hardswish(x)


@pytest.mark.parametrize(
    ("model", "x"), [(Rotary(), X), (Rotary(), X.bfloat16()), (Function(arithmetic), X)]
)
def test_values_are_those_of_the_cpu(model, x):
    assert_close(tpusim.compile(model, (x,)).run(x).outputs, tensors_of(model(x)))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: torch.polar(x, x).tanh().real, r"\.py:\d+.*aten\.tanh.*complex"),
        (lambda x: torch.polar(x, x), "a result is complex"),
    ],
)
def test_the_rest_is_refused_with_its_cause(function, message):
    with pytest.raises(tpusim.BadInput, match=message):
        tpusim.compile(Function(function), (X,))
