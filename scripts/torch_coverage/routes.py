"""The three ways from PyTorch to the chip. Each runs many cases as one program, to save time."""

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

import torch_tpu
import tpusim
from torch_coverage.cases import Case, Copies, Outcome, Reference, Verdict, describe

BATCH = 48

Route = Callable[[Sequence[Reference]], list[Outcome]]


def _fallbacks() -> int:
    return sum(map(torch_tpu.counter_value, torch_tpu.fallback_ops()))


def _attempt(work: Callable[..., list[Any]], *arguments: Any) -> list[Any] | Exception:
    try:
        return work(*arguments)
    except Exception as error:
        return error.with_traceback(None)


def _on_host(results: list[Any]) -> list[Any]:
    return [result.cpu() if isinstance(result, Tensor) else result for result in results]


def _judged(reference: Reference, actual: list[Any] | Exception, fell_back: bool) -> Outcome:
    is_sparse = isinstance(actual, NotImplementedError) and "sparse" in str(actual).lower()
    if isinstance(actual, Exception) and is_sparse and not reference.error:
        return Outcome(Verdict.REFUSED, describe(actual))
    outcome = reference.judge(actual)
    is_plain = outcome.is_failure or reference.error or not fell_back
    return outcome if is_plain else Outcome(Verdict.FELL_BACK)


def _at_once(case: Case) -> list[Any]:
    results = case.run(Copies(lambda x: x.to("tpu")), "tpu:0")
    torch_tpu.sync()
    return _on_host(results)


def on_device(references: Sequence[Reference]) -> list[Outcome]:
    """Cases that must fail run alone, since a fault ends the launch of all."""
    outcomes = {r: r.judge(_attempt(_at_once, r.case)) for r in references if r.error}
    shared, recorded = Copies(lambda x: x.to("tpu")), {}
    for reference in (r for r in references if not r.error):
        # Clones on the device let the compiler merge the forms of one sample.
        own = Copies(lambda x: shared(x).clone()) if reference.case.writes else shared
        before = _fallbacks()
        recorded[reference] = _attempt(reference.case.run, own, "tpu:0"), _fallbacks() > before
    for reference, (results, fell_back) in recorded.items():
        read = results if isinstance(results, Exception) else _attempt(_on_host, results)
        outcomes[reference] = _judged(reference, read, fell_back)
    return [outcomes[reference] for reference in references]


class _Batch(torch.nn.Module):
    """Runs the cases, whose tensors are its inputs."""

    def __init__(self, cases: Sequence[Case]) -> None:
        super().__init__()
        self.cases = cases

    def inputs(self) -> list[Tensor]:
        return [Copies(Tensor.clone)(tensor) for case in self.cases for tensor in case.tensors()]

    def forward(self, *inputs: Tensor) -> list[Any]:
        given = iter(inputs)
        return [case.run(lambda _: next(given)) for case in self.cases]


def _exported(batch: _Batch) -> list[Any]:
    program = tpusim.compile(batch, batch.inputs(), matmul_precision="highest")
    outputs = program.run(*batch.inputs()).outputs
    return [x for x, spec in zip(outputs, program.outputs, strict=True) if "." not in spec.name]


class _Untraceable(Exception):
    """PyTorch itself fails on the graph, whatever the backend."""


def _compiled(batch: _Batch) -> list[Any]:
    """Export's tracer makes the graph that Dynamo would, without following the suite's own code."""
    inputs = batch.inputs()
    try:
        graph = torch.export.export(batch, tuple(inputs)).module(check_guards=False)
    except Exception as error:
        raise _Untraceable(describe(error)) from None
    torch._dynamo.reset()
    try:
        return tree_leaves(torch.compile(graph, backend="tpu", dynamic=False)(*inputs))
    except Exception:
        torch._dynamo.reset()
        plain = torch.compile(graph, backend="aot_eager", dynamic=False)
        if isinstance(theirs := _attempt(plain, *batch.inputs()), Exception):
            raise _Untraceable(describe(theirs)) from None
        raise


def _traced(run: Callable[[_Batch], list[Any]], references: Sequence[Reference]) -> list[Outcome]:
    """Cases that must fail run alone, and so do all if their batch fails or falls back."""
    sound = [reference for reference in references if not reference.error]
    before, outcomes = _fallbacks(), {}
    results = _attempt(run, _Batch([r.case for r in sound])) if len(sound) > 1 else None
    if isinstance(results, list) and _fallbacks() == before:
        rest = iter(results)
        outcomes = {r: r.judge([x for _, x in zip(r.results, rest, strict=False)]) for r in sound}
    return [outcomes.get(reference) or _traced_alone(run, reference) for reference in references]


def _traced_alone(run: Callable[[_Batch], list[Any]], reference: Reference) -> Outcome:
    before = _fallbacks()
    results = _attempt(run, _Batch([reference.case]))
    if isinstance(results, tpusim.BadInput | _Untraceable):
        return Outcome(Verdict.RIGHT if reference.error else Verdict.REFUSED, describe(results))
    return _judged(reference, results, _fallbacks() > before)


ROUTES: dict[str, Route] = {
    "device": on_device,
    "torch.compile": functools.partial(_traced, _compiled),
    "export": functools.partial(_traced, _exported),
}


def check(cases: Sequence[Case], route: str) -> list[Outcome]:
    outcomes = []
    with (
        warnings.catch_warnings(action="ignore"),
        torch_tpu.configure(matmul_precision="highest", strict=False),
    ):
        for first in range(0, len(cases), BATCH):
            outcomes += ROUTES[route](list(map(Reference, cases[first : first + BATCH])))
    return outcomes
