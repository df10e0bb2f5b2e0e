"""PyTorch's branches and loops, against PyTorch on the CPU."""

import pytest
import torch
from torch import nn
from torch._higher_order_ops.map import map as map_rows
from torch._higher_order_ops.scan import scan
from torch_support import Function, assert_close, tensors_of

import tpusim

X = torch.linspace(0.1, 1, 12).view(3, 4)


class Gated(nn.Module):
    """Its branches have weights, closures, several results, and an operator to decompose."""

    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(4, 4), nn.Linear(4, 4)

    def forward(self, x):
        outer = x.sin()

        def positive(y):
            return {"y": self.first(y).relu_() + outer, "n": y.argmax()}

        def negative(y):
            return {"y": nn.functional.hardswish(self.second(y)), "n": y.argmin() * 2}

        return torch.cond(x.sum() > 0, positive, negative, (x,))


class Refined(nn.Module):
    """A branch within a loop within a loop, which data ends."""

    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 4)

    def forward(self, x):
        def inner(j, y):
            return j + 1, torch.cond(
                j % 2 == 0, lambda y: y + self.layer(y).tanh() / 8, lambda y: y * 1.5, (y,)
            )

        def outer(i, y):
            return i + 1, torch.while_loop(lambda j, _: j <= i, inner, (torch.zeros_like(i), y))[1]

        start = torch.zeros((), dtype=torch.int64, device=x.device)
        return torch.while_loop(lambda i, y: y.abs().sum() < 60, outer, (start, x))


def rows_by_counter(x):
    def body(i, total):
        torch._check(i >= 0)
        torch._check(i < 3)
        return i + 1, total * 2 + x[i] * (i % 2 + 1)

    return torch.while_loop(lambda i, _: i < 3, body, (0, torch.zeros_like(x[0])))[1]


def swapped(x):
    state = (x.new_zeros(()), x, x * 3)
    return torch.while_loop(
        lambda i, *_: i < x[0, 0] * 25, lambda i, a, b: (i + 1, b.clone(), a - b), state
    )


def scanned(x):
    def step(carry, row):
        return carry * row + x[0, 0], (carry.sum(), row.cos())

    return scan(step, x.new_ones(3), x, dim=1, reverse=True)


MODELS = {
    "weights": Gated,
    "nested": Refined,
    "counter": lambda: Function(rows_by_counter),
    "swapped": lambda: Function(swapped),
    "no operands": lambda: Function(
        lambda x: torch.cond(x[0, :1] > 0, lambda: x.exp(), lambda: x.new_ones(3, 4))
    ),
    "item": lambda: Function(
        lambda x: torch.cond((x > 0).sum().item() > 2, torch.sin, torch.cos, (x,))
    ),
    "scan": lambda: Function(scanned),
    "map": lambda: Function(lambda x: map_rows(lambda row, y: (row @ y.T, row + 1), x, x * 2)),
}


@pytest.fixture(autouse=True)
def _fresh_tracer():
    torch.manual_seed(0)
    torch.compiler.reset()


@pytest.mark.parametrize("name", MODELS)
def test_an_export_gives_the_values_of_the_cpu(name):
    model = MODELS[name]()
    program = tpusim.compile(model, (X,), matmul_precision="highest", flags=["--verify-each"])
    for x in (X, -X):
        with torch.no_grad():
            assert_close(program.run(x).outputs, tensors_of(model(x)))


def test_an_archive_with_dynamic_dimensions(tmp_path):
    model, rows = Gated(), {"x": {0: torch.export.Dim("rows")}}
    torch.export.save(torch.export.export(model, (X,), dynamic_shapes=rows), tmp_path / "m.pt2")
    program = tpusim.compile(tmp_path / "m.pt2", shapes={"x": (2, 4)}, matmul_precision="highest")
    assert_close(program.run(-X[:2]).outputs, tensors_of(model(-X[:2])))


def test_only_the_trips_that_run_are_counted():
    def power(n, x):
        return torch.while_loop(
            lambda i, _: i < n, lambda i, y: (i + 1, y @ x), (n * 0, x.clone())
        )[1]

    program = tpusim.compile(Function(power), (torch.tensor(1), torch.eye(8)))
    for trips in (0, 3):
        counters = program.time(torch.tensor(trips))
        assert (counters["mode"], counters["mxu"]["useful_macs"]) == ("timing", trips * 8**3)


def test_each_trip_draws_new_numbers():
    def draws(x):
        def body(i, _, last):
            return i + 1, last.clone(), torch.rand_like(last)

        _, a, b = torch.while_loop(lambda i, *_: i < 2, body, (x.new_zeros(()), x, x.clone()))
        return a, b, torch.rand_like(x)

    outputs = tpusim.compile(Function(draws), (X,)).run(X).outputs
    assert len(torch.stack(outputs).unique()) == 3 * X.numel()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: torch.cond(x.sum() > 0, lambda: x[:1] + 1, lambda: x + 1), "depend on data"),
        (lambda x: torch.cond(x.sum() > 0, lambda: x.double(), lambda: x.double() + 1), "float64"),
        (lambda x: x * x.sum().item(), "Python float that depends on data"),
        (
            lambda x: torch.cond(x.sum() > 0, lambda y: y.add_(1) * 1, torch.neg, (x,)),
            "mutation|writes",
        ),
    ],
)
def test_what_cannot_be_compiled_is_named(function, message):
    with pytest.raises(tpusim.BadInput, match=message):
        tpusim.compile(Function(function), (X,))


@pytest.mark.parametrize("compiles", [False, True])
@pytest.mark.parametrize("name", ["weights", "nested", "counter", "swapped"])
def test_the_device_gives_the_values_of_the_cpu(device, name, compiles):
    model = MODELS[name]()
    with torch.no_grad():
        expected = [tensors_of(model(x)) for x in (X, -X)]
        model = torch.compile(model.to(device), backend="tpu") if compiles else model.to(device)
        actual = [tensors_of(model(x.to(device))) for x in (X, -X)]
    assert all(x.device.type == device for x in tensors_of(actual))
    assert_close(actual, expected, check_device=False)


@pytest.mark.parametrize("compiles", [False, True])
def test_gradients_pass_through_a_branch_and_a_loop_on_the_device(device, compiles):
    def loss(x):
        y = torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))
        state = (x.new_zeros((), dtype=torch.int64), y)
        return torch.while_loop(lambda i, _: i < 2, lambda i, z: (i + 1, z * x), state)[1].sum()

    x = X.to(device).requires_grad_()
    (torch.compile(loss, backend="tpu") if compiles else loss)(x).backward()
    assert_close(x.grad.cpu(), X.cos() * X**2 + 2 * X * X.sin())
