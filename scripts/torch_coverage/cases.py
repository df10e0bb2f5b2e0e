"""A case is a call whose results on the CPU every route must give, or whose error it must raise."""

from __future__ import annotations

import enum
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map

DTYPES = (torch.float32, torch.bfloat16, torch.int64, torch.uint8, torch.bool)
# Relative plus absolute, and the absolute part shrinks with a result that stays below 1. Those for
# 16 bits are four units in the last place.
TOLERANCES = {torch.bfloat16: 2**-6, torch.float16: 2**-9}
TOLERANCE = 1e-4
# A badly conditioned result may be this many times as far from the exact one as the CPU's is.
MOST_ERROR_RATIO = 4


class Verdict(enum.Enum):
    RIGHT = "right"
    UNCHECKED = "random, or with an unspecified order"
    FELL_BACK = "right, by a fallback"
    REFUSED = "refused"
    WRONG = "wrong"
    CRASHED = "crashed"


class Outcome(NamedTuple):
    verdict: Verdict
    detail: str = ""

    @property
    def is_failure(self) -> bool:
        return self.verdict in (Verdict.WRONG, Verdict.CRASHED)


@dataclass(frozen=True, eq=False)
class Case:
    label: str
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    """Their tensors go to the route's device, and "cpu" becomes its name."""
    writes: bool = False
    """Whether the function changes its arguments, so that it needs its own."""
    specified: int | None = None
    """How many of the results have specified values, if not all do."""
    slack: int = 0
    """By how much integers may differ."""

    def tensors(self) -> list[Tensor]:
        return [leaf for leaf in self._flat()[0] if isinstance(leaf, Tensor)]

    def _flat(self) -> Any:
        return tree_flatten(self.arguments, lambda x: isinstance(x, torch.Size))

    def run(self, replace: Callable[[Tensor], Tensor], device: str = "cpu") -> list[Any]:
        def placed(leaf: Any) -> Any:
            if isinstance(leaf, str | torch.device) and str(leaf) == "cpu":
                return device
            return replace(leaf) if isinstance(leaf, Tensor) else leaf

        leaves, structure = self._flat()
        results = self.function(*structure.unflatten(list(map(placed, leaves))))
        if results is NotImplemented:
            raise TypeError("unsupported operands")
        return [result for result in tree_leaves(results) if result is not None]


class Copies:
    """Copies tensors with their strides and offsets. Those that share a storage go on doing so."""

    def __init__(self, convert: Callable[[Tensor], Tensor]) -> None:
        self._convert = convert
        self._wholes: dict[tuple[int, torch.dtype], tuple[Tensor, Tensor]] = {}

    def __call__(self, tensor: Tensor) -> Tensor:
        if tensor.layout != torch.strided:
            return self._convert(tensor)
        key = tensor.untyped_storage()._cdata, tensor.dtype
        if key not in self._wholes:
            whole = torch.empty(0, dtype=tensor.dtype).set_(tensor.untyped_storage())
            self._wholes[key] = whole, self._convert(whole)
        copy = self._wholes[key][1].as_strided(
            tensor.shape, tensor.stride(), tensor.storage_offset()
        )
        copy = copy.conj() if tensor.is_conj() else copy
        copy = copy._neg_view() if tensor.is_neg() else copy
        return copy.detach().requires_grad_(tensor.requires_grad)


class _RandomnessWatcher(TorchDispatchMode):
    def __init__(self) -> None:
        TorchDispatchMode.__init__(self)
        self.has_drawn = False

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if torch.Tag.nondeterministic_seeded not in op.tags:
            return op(*args, **(kwargs or {}))
        state = torch.get_rng_state()
        result = op(*args, **(kwargs or {}))
        self.has_drawn |= not state.equal(torch.get_rng_state())
        return result


class Reference:
    """What the CPU does."""

    def __init__(self, case: Case) -> None:
        self.case = case
        self.error: Exception | None = None
        self.results: list[Any] = []
        try:
            self.results = case.run(Copies(Tensor.clone))
        except Exception as error:
            self.error = error

    def judge(self, actual: list[Any] | Exception) -> Outcome:
        if isinstance(actual, Exception):
            # An error that is about our own code is no rejection.
            is_rejection = isinstance(actual, RuntimeError | IndexError | ValueError | TypeError)
            if self.error and (is_rejection or type(actual) is type(self.error)):
                return Outcome(Verdict.RIGHT)
            return Outcome(Verdict.CRASHED, describe(actual))
        if self.error:
            return Outcome(Verdict.WRONG, f"accepted, though the CPU says {describe(self.error)}")
        got, wanted = ([_as_tensor(x) for x in results] for results in (actual, self.results))
        types = [[(list(x.shape), x.dtype) for x in results] for results in (got, wanted)]
        if types[0] != types[1]:
            return Outcome(Verdict.WRONG, "gives {}, not {}".format(*types))
        for number, (a, b) in enumerate(zip(got, wanted, strict=True)):
            if number == self.case.specified:
                return Outcome(Verdict.UNCHECKED)
            if _is_close(a, b, self.case.slack).all():
                continue
            if self._is_random():
                return Outcome(Verdict.UNCHECKED)
            if not (is_right := self._is_as_accurate(a, b, number)).all():
                pair = (x[~is_right][:3].tolist() for x in (a, b))
                return Outcome(Verdict.WRONG, "result {} has {}, not {}".format(number, *pair))
        return Outcome(Verdict.RIGHT)

    def _is_random(self) -> bool:
        with _RandomnessWatcher() as watcher:
            self.case.run(Copies(Tensor.clone))
        return bool(watcher.has_drawn)

    def _is_as_accurate(self, got: Tensor, wanted: Tensor, number: int) -> Tensor:
        """Asks the CPU again in f64, since its own rounding may be what differs."""
        is_close = _is_close(got, wanted)
        try:
            doubled = Copies(lambda x: x.double() if x.is_floating_point() else x.clone())
            exact = _as_tensor(self.case.run(doubled)[number])
        except Exception:
            return is_close
        if not got.is_floating_point() or exact.shape != got.shape:
            return is_close
        own_error = float((wanted - exact).abs().nan_to_num(0, 0, 0).max())
        return is_close | _is_close(got, exact, MOST_ERROR_RATIO * own_error)


def _as_tensor(value: Any) -> Tensor:
    tensor = torch.as_tensor(value).detach()
    return tensor if tensor.layout == torch.strided else tensor.to_dense()


def _is_close(got: Tensor, wanted: Tensor, slack: float = 0) -> Tensor:
    if not (got.is_floating_point() or got.is_complex()):
        return (got.long() - wanted.long()).abs() <= slack if slack else got == wanted
    tolerance = TOLERANCES.get(got.dtype, TOLERANCE)
    wide = torch.complex128 if got.is_complex() else torch.float64
    got, wanted = got.to(wide), wanted.to(wide)
    absolute = tolerance * min(_largest_finite(wanted), 1)
    return torch.isclose(got, wanted, tolerance, absolute + slack, equal_nan=True)


def _largest_finite(tensor: Tensor) -> float:
    return float(tensor.abs().nan_to_num(0, 0, 0).max()) if tensor.numel() else 0


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:240]}"


def summary_of(value: Any) -> str:
    """Short enough for a label."""

    def brief(leaf: Any) -> Any:
        if isinstance(leaf, Tensor):
            return f"{str(leaf.dtype).removeprefix('torch.')}{list(leaf.shape)}"
        return leaf

    return str(tree_map(brief, value)).replace("'", "")[:200]
