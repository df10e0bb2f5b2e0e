"""Complex numbers and Fourier transforms in an exported model, against PyTorch on the CPU."""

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


def functions(z):
    mixed = (z.exp() / (z + 2j)).sqrt() @ z.mH
    return (
        mixed,
        z.abs(),
        z.angle(),
        z.mean(1),
        torch.where(z.real > 0, z, 1j),
        z.chunk(2, -1),
        z**2,
    )


def transforms(x):
    fft = torch.fft
    return (
        fft.fft(x, 11, norm="ortho"), fft.irfft(fft.rfft(x, dim=1) * 2, 3, dim=1), fft.ifft2(x),
        fft.rfftn(x, norm="forward"), fft.hfft(x), fft.ihfft(x), fft.fftshift(fft.fftn(x)),
        fft.irfft2(torch.complex(x, x.flip(0)), (4, 5), norm="ortho"),
        fft.fftfreq(7, device=x.device), fft.fftfreq(8, 0.1, device=x.device),
        fft.rfftfreq(9, 3, device=x.device),
    )  # fmt: skip


def log_mel(audio):
    """Whisper's front end, with stand-ins for its filters."""
    spectrum = torch.stft(audio, 400, 160, window=torch.hann_window(400), return_complex=True)
    filters = torch.linspace(0, 1, 80 * 201).view(80, 201)
    levels = (filters @ spectrum[..., :-1].abs() ** 2).clamp(min=1e-10).log10()
    return (torch.maximum(levels, levels.max() - 8) + 4) / 4


@pytest.mark.parametrize(
    ("model", "x"),
    [
        (Rotary(), X),
        (Rotary(), X.bfloat16()),
        (Function(arithmetic), X),
        (Function(functions), torch.complex(X, X.flip(1).cos())),
        (Function(transforms), X.sin()),
        (Function(log_mel), (torch.arange(4000.0) ** 1.5).sin()),
    ],
)
def test_values_are_those_of_the_cpu(model, x):
    outputs = tpusim.compile(model, (x,), matmul_precision="highest").run(x).outputs
    assert_close(outputs, tensors_of(model(x)))


def updates(z):
    z = z.clone()
    z[0].conj().mul_(z[1] + 1j)
    z[:, 1].imag = z.real[:, 2]
    return z, z.mT.conj() * torch.tensor(2 - 1j)


def gradient(x):
    x = x.clone().requires_grad_()
    (torch.fft.irfft(torch.fft.rfft(x) ** 2) * x).sum().backward()
    return x.grad


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (functions, torch.complex(X, X.flip(1).cos())),
        (updates, torch.complex(X, X.cos())),
        (transforms, X.sin()),
        (gradient, X.sin()),
        (lambda x: torch.polar(x, x).conj_physical_(), X),
    ],
)
def test_the_device_needs_no_fallback(device, function, x):
    results = tensors_of(function(x.to(device)))
    assert_close([result.cpu() for result in results], tensors_of(function(x)))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: torch.polar(x, x).logcumsumexp(0), r"\.py:\d+.*logcumsumexp.*complex"),
        (lambda x: torch.polar(x, x).to(torch.complex128), "complex128"),
    ],
)
def test_the_rest_is_refused_with_its_cause(function, message):
    with pytest.raises(tpusim.BadInput, match=message):
        tpusim.compile(Function(function), (X,))


def test_code_that_asks_for_float64_can_be_told_to_do_without():
    def rotate(x):
        angles = torch.arange(8, dtype=torch.float64) * x.double()
        return torch.polar(torch.ones_like(angles), angles).to(torch.complex128).imag.float()

    with pytest.raises(tpusim.BadInput, match=r"\.py:\d+.*float64_as_float32"):
        tpusim.compile(Function(rotate), (X,))
    with tpusim.float64_as_float32():
        program = tpusim.compile(Function(rotate), (X,))
    assert_close(program.run(X).outputs[0], rotate(X))
