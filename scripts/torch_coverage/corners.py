"""Cases that PyTorch's databases draw too rarely, or never."""

import copy
import itertools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from torch_coverage.cases import DTYPES, Case, summary_of
from torch_coverage.operators import gradients_of

Calls = dict[str, Callable[..., Any]]

_ARITHMETIC = "add sub mul truediv floordiv mod pow and_ or_ xor lshift rshift"
_COMPARISONS = "eq lt ge"
_FUNCTIONS = "atan2 clamp_min copysign fmod maximum remainder xlogy"
_NUMBERS = (True, 3, -2, 300, 2.5, -0.0)


def _values(dtype: torch.dtype, *shape: int) -> Tensor:
    """From 1 to 5, so that they can divide and shift."""
    return (torch.arange(torch.Size(shape).numel()) * 3 % 5 + 1).view(shape).to(dtype)


def _cases(calls: Calls, *arguments: Any) -> Iterator[Case]:
    for name, call in calls.items():
        yield Case(f"{name} {summary_of(arguments)}", call, arguments, writes=True)


def _single_operands() -> Iterator[Case]:
    """A Python number, or a 0-d tensor on either device, on either side and in place."""
    calls = {name: getattr(operator, name) for name in f"{_ARITHMETIC} {_COMPARISONS}".split()}
    calls |= {name: getattr(torch, name) for name in _FUNCTIONS.split()}
    swapped = {f"swapped {n}": lambda x, y, f=f: f(y, x) for n, f in calls.items()}
    in_place = {n: getattr(operator, n) for n in (f"i{a.rstrip('_')}" for a in _ARITHMETIC.split())}
    calls |= swapped | in_place
    for dtype in DTYPES:
        x = _values(dtype, 4)
        for number in _NUMBERS:
            # A shift by more than the width, or by less than nothing, has no defined result.
            is_shift = {n for n in calls if "shift" in n and number in (-2, 300)}
            yield from _cases({n: f for n, f in calls.items() if n not in is_shift}, x, number)
        for other in (torch.int64, torch.float32, torch.float64):
            single = torch.tensor(2.1, dtype=torch.float64).to(other)
            yield from _cases(calls, x, single)
            on_host = {
                f"{n}, 0-d {other} from the CPU": lambda x, f=f, single=single: f(x, single)
                for n, f in calls.items()
            }
            yield from _cases(on_host, x)


def _fills() -> Iterator[Case]:
    calls: Calls = {
        "fill_": lambda x, n: x.fill_(n),
        "full_like": torch.full_like,
        "new_full": lambda x, n: x.new_full([2], n),
        "masked_fill": lambda x, n: x.masked_fill(x > 1, n),
        "index_fill": lambda x, n: x.index_fill(0, x[:1].long(), n),
        "item assignment": lambda x, n: (x.__setitem__(1, n), x),
        "where": lambda x, n: torch.where(x > 1, x, n),
        "pad": lambda x, n: F.pad(x, (1, 1), value=n),
        "scatter": lambda x, n: x.scatter(0, x[:1].long(), n),
    }
    for dtype, number in itertools.product(
        [*DTYPES, torch.int32], [*_NUMBERS, 123456789.0, 1e15, 2**40 + 1, 1e-60, float("inf")]
    ):
        yield from _cases(calls, _values(dtype, 4), number)


def _indices() -> Iterator[Case]:
    """Negative ones, which some operators take, and those out of bounds, which none does."""
    calls: Calls = {
        "rows": lambda x, i: x[i],
        "columns": lambda x, i: x[:, i],
        "pairs": lambda x, i: x[i.abs() * 0, i],
        "take": lambda x, i: x[0].take(i),
        "take_along_dim": lambda x, i: x.take_along_dim(i[None], 1),
        "index_select": lambda x, i: x.index_select(1, i),
        "gather": lambda x, i: x.gather(1, i[None]),
        "embedding": lambda x, i: F.embedding(i, x),
        "embedding_bag": lambda x, i: F.embedding_bag(i[None], x),
        "one_hot": lambda x, i: F.one_hot(i, 3),
        "cross_entropy": lambda x, i: F.cross_entropy(x[:2], i),
        "nll_loss in 2-d": lambda x, i: F.nll_loss(x[None, :, None, :2], i[None, None]),
        "multi_margin_loss": lambda x, i: F.multi_margin_loss(x[:2], i),
        "max_unpool1d": lambda x, i: F.max_unpool1d(x[:1, :2], i[None], [2], [1]),
        "index_put": lambda x, i: x.index_put((i,), x[0]),
        "index_put, accumulating": lambda x, i: x.index_put((i,), x[0], accumulate=True),
        "put": lambda x, i: x[0].put(i, x[1, :2]),
        "index_add": lambda x, i: x.index_add(0, i, x[:2]),
        "index_copy": lambda x, i: x.index_copy(0, i, x[:2]),
        "index_fill": lambda x, i: x.index_fill(1, i, 7),
        "index_reduce": lambda x, i: x.index_reduce(0, i, x[:2], "amax"),
        "scatter": lambda x, i: x.scatter(1, i[None], x),
        "scatter_add": lambda x, i: x.scatter_add(1, i[None], x),
        "scatter_reduce": lambda x, i: x.scatter_reduce(1, i[None], x, "mean"),
    }
    for last in (2, -1, -3, 3, -4, 2**32 + 1):
        for case in _cases(calls, _values(torch.float32, 3, 3), torch.tensor([1, last])):
            yield Case(f"{case.label} at {last}", case.function, case.arguments)


def _resizing() -> Iterator[Case]:
    """Scales that do not give whole sizes, where PyTorch's kernels take short cuts."""

    def both_ways(x: Tensor, scales: Any, mode: str) -> Any:
        y = F.interpolate(x, scale_factor=scales, mode=mode)
        return y, gradients_of(y, x)

    smooth = {1: ["linear"], 2: ["bilinear", "bicubic"], 3: ["trilinear"]}
    for rank, scale in itertools.product(smooth, [0.7, 1.15, 1.5, 2.1]):
        for mode in ["nearest", "nearest-exact", *smooth[rank]]:
            x = torch.randn(1, 2, *[3, 4, 5][-rank:], requires_grad=True)
            yield from _cases({"interpolate": both_ways}, x, [3.2, 1.05, scale][-rank:], mode)


def _lazy_bits() -> Iterator[Case]:
    """Conjugate and negative views, and autograd's symbolic zeros."""

    def second_derivative(x: Tensor) -> Any:
        (slope,) = torch.autograd.grad((x.abs() ** 3).sum(), x, create_graph=True)
        return gradients_of(slope, x)

    uses: Calls = {
        "as it is": lambda y: y,
        "plus one": lambda y: y + 1,
        "clone": Tensor.clone,
        "sum": Tensor.sum,
        "product": lambda y: y @ y.T,
        "cat": lambda y: torch.cat([y, y]),
        "item": lambda y: y[0, 1].item(),
        "converted": lambda y: y.to(torch.complex128 if y.is_complex() else torch.float16),
        "add_": lambda y: y.add_(2),
        "fill_ of a row": lambda y: y[0].fill_(3),
        "copy_ from the CPU": lambda y: y.copy_(torch.arange(3.0).to(y.dtype) * y.cpu()),
        "copy_ into a column": lambda y: y[:, 1].copy_(y.cpu()[:, 0]),
        "as a source": lambda y: torch.empty_like(y).copy_(y),
        "as out": lambda y: torch.mul(y.clone(), 2, out=y),
    }
    x, z = torch.randn(2, 3), torch.randn(2, 3, dtype=torch.complex64)
    views: list[tuple[str, Callable[[Tensor], Tensor], Tensor]] = [
        ("negated", torch._neg_view, x),
        ("conjugate", torch.conj, z),
        ("imaginary part", torch.imag, z),
        ("imaginary part of a conjugate", lambda z: z.conj().imag, z),
    ]
    for kind, view, base in views:
        calls = {f"{kind}, {n}": lambda x, f=f, v=view: (f(v(x)), x) for n, f in uses.items()}
        yield from _cases(calls, base)
        yield from _cases({f"moving the {kind}": lambda to, v=view, x=base: v(x).to(to)}, "cpu")
    derivatives: Calls = {
        "jvp": lambda x: torch.func.jvp(lambda y: y * 2 + y.sin(), (x,), (x + 1,)),
        "jacfwd": torch.func.jacfwd(lambda y: (y @ y.T).tanh()),
        "hessian": torch.func.hessian(lambda y: y.softmax(1).square().sum()),
        "vmap of grad": torch.func.vmap(torch.func.grad(lambda y: y.relu().square().sum())),
        "second derivative": lambda x: second_derivative(x.requires_grad_()),
        "gradient through an FFT": lambda x: gradients_of(
            torch.fft.irfft(torch.fft.rfft(x.requires_grad_()) ** 2), x
        ),
    }
    yield from _cases(derivatives, x)
    yield from _cases({"moving zeros": lambda to: torch._efficientzerotensor(3).to(to) + 1}, "cpu")


_DRAWS: Calls = {
    "rand": lambda x, **g: torch.rand(x.shape, device=x.device, **g),
    "randn in f64": lambda x, **g: torch.randn(x.shape, dtype=torch.float64, device=x.device, **g),
    "randint": lambda x, **g: torch.randint(1000, x.shape, device=x.device, **g),
    "randperm": lambda x, **g: torch.randperm(len(x), device=x.device, **g),
    "normal": lambda x, **g: torch.normal(x, x, **g),
    "bernoulli": lambda x, **g: torch.bernoulli(x / 10, **g),
    "multinomial": lambda x, **g: torch.multinomial(x, 20, **g),
    "poisson": torch.poisson,
    "binomial": lambda x, **g: torch.binomial(x * 10, x / 10, **g),
    "gamma": torch._standard_gamma,
    "dirichlet": torch._sample_dirichlet,
    "rrelu": lambda x, **g: torch.rrelu(-x, training=True, **g),
    **{
        name: lambda x, name=name, **g: getattr(x.clone(), name)(**g)
        for name in ("bernoulli_", "cauchy_", "exponential_", "log_normal_", "normal_", "uniform_")
    },
    "geometric_": lambda x, **g: x.clone().geometric_(0.1, **g),
    "random_": lambda x, **g: x.clone().random_(1000, **g),
}


def _generators() -> Iterator[Case]:
    """Each result says whether draws repeat, or differ, as they should."""

    def by_default(draw: Any, x: Tensor) -> list[bool]:
        module = torch if x.is_cpu else torch.get_device_module(x.device)
        state, host = module.get_rng_state(), torch.get_rng_state()
        first, second = draw(x), draw(x)
        module.set_rng_state(state)
        return [host.equal(torch.get_rng_state()), first.equal(second), first.equal(draw(x))]

    def by_own(draw: Any, x: Tensor) -> list[bool]:
        module = torch if x.is_cpu else torch.get_device_module(x.device)
        state, own = module.get_rng_state(), torch.Generator(x.device).manual_seed(5)
        twin = copy.deepcopy(own)
        first, second, again = (draw(x, generator=g) for g in (own, own, twin))
        return [state.equal(module.get_rng_state()), first.equal(second), first.equal(again)]

    def replayed(is_reentrant: bool, x: Tensor) -> bool:
        y = checkpoint(F.dropout, x.requires_grad_(), use_reentrant=is_reentrant)
        y.sum().backward()
        assert x.grad is not None
        return bool(torch.equal(x.grad != 0, y != 0))

    calls: Calls = {}
    for (name, draw), kind in itertools.product(_DRAWS.items(), (by_default, by_own)):
        calls[f"{name}, {kind.__name__}"] = lambda x, k=kind, d=draw: k(d, x)
    calls |= {f"checkpoint, reentrant={r}": lambda x, r=r: replayed(r, x) for r in (False, True)}
    yield from _cases(calls, _values(torch.float32, 64))


def _moves() -> Iterator[Case]:
    """A model with tied weights, an optimizer and gradients is moved, and then trains."""

    def by_data(model: nn.Module, device: str) -> None:
        for weight in model.parameters():
            weight.data = weight.data.to(device)
            weight.grad = None

    def by_state(model: nn.Module, device: str) -> None:
        state = copy.deepcopy(model.state_dict())
        model.zero_grad()
        model.to_empty(device=device).load_state_dict(state)

    def trained(move: Any, device: str) -> Any:
        torch.manual_seed(0)
        table, head = nn.Embedding(6, 4), nn.Linear(4, 6)
        head.weight = table.weight
        model, tokens = nn.Sequential(table, nn.Tanh(), head), torch.arange(6)
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        model(tokens).sum().backward()
        move(model, device)
        model(tokens.to(head.bias.device)).square().mean().backward()
        optimizer.step()
        return head.weight is table.weight, list(model.parameters())

    ways: Calls = {
        "to": lambda model, device: model.to(device),
        "to, with a type": lambda model, device: model.to(device, torch.bfloat16),
        "to, and then a type": lambda model, device: model.to(device).bfloat16().float(),
        "there and back": lambda model, device: model.to(device).cpu(),
        "part by part": lambda model, device: [part.to(device) for part in model],
        ".data": by_data,
        "to_empty": by_state,
    }
    yield from _cases({f"move {n}": lambda to, w=w: trained(w, to) for n, w in ways.items()}, "cpu")


def _storages() -> Iterator[Case]:
    def grown(x: Tensor) -> Any:
        row = x[0]
        x.resize_(5, 3)[2:] = 7
        x[0] += 1
        row[1] = -1
        return row, x, row.untyped_storage().nbytes()

    def normalized(x: Tensor) -> Any:
        mean, variance = x.double()
        return F.batch_norm(x.double(), mean, variance, training=True), mean, variance

    def freed(x: Tensor) -> Any:
        x.untyped_storage().resize_(0)
        x.untyped_storage().resize_(x.nbytes)
        return x.fill_(2)

    calls: Calls = {
        "resize_ with an older view": grown,
        "resizing a storage": freed,
        "a new storage": lambda x: x.untyped_storage().new().nbytes(),
        "a storage's bytes": lambda x: x.untyped_storage().cpu().tolist(),
        "one byte": lambda x: x.untyped_storage()[3],
        "writing a byte": lambda x: (x.untyped_storage().__setitem__(3, 65), x),
        "a storage's fill_": lambda x: (x.untyped_storage().fill_(1).nbytes(), x),
        "a storage's copy_": lambda x: x.untyped_storage().copy_((x * 2).untyped_storage()) and x,
        "running statistics in f64": normalized,
    }
    yield from _cases(calls, _values(torch.float32, 2, 3))


def _large_mistakes() -> Iterator[Case]:
    """PyTorch's error inputs are all small."""
    calls: Calls = {
        "mm of two types": lambda x: x @ x.bfloat16(),
        "mm of an integer and a float": lambda x: x.long() @ x,
        "mm of bools": lambda x: x.bool() @ x.bool(),
        "bmm of two types": lambda x: x[None].half() @ x[None],
        "linear of two types": lambda x: F.linear(x.half(), x, x[0]),
        "a bias of another type": lambda x: F.linear(x, x, x[0].bfloat16()),
        "convolution of two types": lambda x: F.conv1d(x[None].half(), x[:8, :, None]),
        "one bias for many filters": lambda x: F.conv1d(x[None], x[:8, :, None], x[0, :1]),
        "layer_norm of two types": lambda x: F.layer_norm(x, [300], x[0].bfloat16()),
        "attention of two types": lambda x: F.scaled_dot_product_attention(x, x.bfloat16(), x),
        "softmax of integers": lambda x: x.long().softmax(0),
        "reflecting more than there is": lambda x: F.pad(x, (300, 0), "reflect"),
        "indices that are floats": lambda x: F.embedding(x, x[:, :1]),
    }
    yield from _cases(calls, torch.ones(300, 300))


def _bad_values() -> Iterator[Case]:
    calls: Calls = {
        "integers over zero": lambda x: x.long() // (x.long() - 1),
        "the remainder by zero": lambda x: x.long() % (x.long() - 1),
        "fmod by zero": lambda x: x.long().fmod(x.long() - 1),
        "a probability above one": lambda x: F.binary_cross_entropy(x, x / 5),
        "bernoulli above one": torch.bernoulli,
        "multinomial of negative weights": lambda x: torch.multinomial(-x, 1),
        "a negative deviation": lambda x: torch.normal(x, -x),
        "too short a source": lambda x: x.masked_scatter(x > 0, x[:2]),
        "negative repeats": lambda x: x.repeat_interleave(x.long() - 2, output_size=4),
        "no Cholesky factor": lambda x: torch.linalg.cholesky(-x.diag()),
    }
    yield from _cases(calls, _values(torch.float32, 4))


# Whether the kind is a pure function of tensors, which can be traced.
KINDS: dict[str, tuple[Callable[[], Iterator[Case]], bool]] = {
    "single operands": (_single_operands, True),
    "fills": (_fills, True),
    "indices": (_indices, True),
    "large mistakes": (_large_mistakes, True),
    "bad values": (_bad_values, True),
    "resizing": (_resizing, False),
    "lazy bits": (_lazy_bits, False),
    "generators": (_generators, False),
    "moves": (_moves, False),
    "storages": (_storages, False),
}


def corner_cases(kind: str) -> list[Case]:
    torch.manual_seed(0)
    return list(KINDS[kind][0]())
