"""Runs PyTorch's own OpInfo samples in f32, against the CPU."""

import functools
import random
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map

import torch_tpu
import tpusim

SAMPLES = 5
TOLERANCE = 1e-4


class Outcome(NamedTuple):
    kind: str
    """"right", "unchecked" for random or uninitialized values, "refused" or "wrong"."""
    detail: str = ""


@functools.cache
def entries() -> dict[str, Any]:
    return {op.full_name: op for op in op_db if torch.float32 in op.supported_dtypes("cpu")}


class _RandomnessWatcher(TorchDispatchMode):
    def __init__(self) -> None:
        TorchDispatchMode.__init__(self)
        self.has_drawn = False

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        state = torch.get_rng_state()
        result = op(*args, **(kwargs or {}))
        self.has_drawn |= not state.equal(torch.get_rng_state())
        return result


class _Samples(torch.nn.Module):
    """Applies an entry to all its samples, whose tensors are the inputs."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.entry = entries()[name]
        torch.manual_seed(0)
        every = list(self.entry.sample_inputs("cpu", torch.float32))
        chosen = random.Random(0).sample(every, min(SAMPLES, len(every)))
        self.leaves, self.structure = tree_flatten(
            [(s.input, s.args, s.kwargs) for s in chosen], lambda x: isinstance(x, torch.Size)
        )
        self.place = "cpu"

    def inputs(self) -> list[torch.Tensor]:
        return [leaf.clone() for leaf in self.leaves if isinstance(leaf, torch.Tensor)]

    def forward(self, *inputs: torch.Tensor) -> list[Any]:
        given = iter(inputs)

        def placed(leaf: Any) -> Any:
            if isinstance(leaf, str | torch.device) and str(leaf) == "cpu":
                return self.place
            return next(given) if isinstance(leaf, torch.Tensor) else leaf

        samples = self.structure.unflatten(list(map(placed, self.leaves)))
        return [self.entry(x, *args, **kwargs) for x, args, kwargs in samples]


def _on_device(samples: _Samples) -> Sequence[Any]:
    samples.place = "tpu:0"
    with torch_tpu.configure(matmul_precision="highest", strict=True):
        results = samples(*(x.to("tpu") for x in samples.inputs()))
        return tree_leaves(tree_map(lambda x: x.cpu() if torch.is_tensor(x) else x, results))


def _by_export(samples: _Samples) -> Sequence[Any]:
    program = tpusim.compile(samples, samples.inputs(), matmul_precision="highest")
    outputs = program.run(*samples.inputs()).outputs
    return [x for x, spec in zip(outputs, program.outputs, strict=True) if "." not in spec.name]


ROUTES: dict[str, Callable[[_Samples], Sequence[Any]]] = {
    "device": _on_device,
    "export": _by_export,
}


def _first_lines(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"


def check(name: str, route: str) -> Outcome:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            samples = _Samples(name)
            with _RandomnessWatcher() as watcher:
                samples(*samples.inputs())
            expected = tree_leaves(samples(*samples.inputs()))
            actual = ROUTES[route](samples)
        except Exception as error:
            return Outcome("refused", _first_lines(error))
    has_values = not watcher.has_drawn and "empty" not in name
    try:
        for pair in zip(
            *([x for x in xs if x is not None] for xs in (actual, expected)), strict=True
        ):
            got, want = map(torch.as_tensor, pair)
            assert (got.shape, got.dtype) == (want.shape, want.dtype), f"{got.shape} {got.dtype}"
            if has_values:
                exact = not want.is_floating_point()
                limit = 0 if exact else max(TOLERANCE, torch.finfo(want.dtype).eps)
                torch.testing.assert_close(got, want, rtol=limit, atol=limit, equal_nan=True)
    except (AssertionError, ValueError) as error:
        return Outcome("wrong", _first_lines(error))
    return Outcome("right" if has_values else "unchecked")


def check_both(name: str) -> list[Outcome]:
    return [check(name, route) for route in ROUTES]
