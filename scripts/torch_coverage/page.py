"""Writes docs/reference/coverage.md."""

from collections import Counter
from collections.abc import Mapping, Sequence

import torch

from torch_coverage import cases, models
from torch_coverage.cases import Verdict
from torch_coverage.suites import SUITES, Tally

ModelErrors = Mapping[str, tuple[str, list[float]]]
Tallies = Mapping[tuple[str, str], Tally]


def _table(heading: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [heading, ["---"] * len(heading), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _totals(tallies: Tallies) -> str:
    rows = []
    for key, suite in SUITES.items():
        counts = sum((t.counts for (s, _), t in tallies.items() if s == key), Counter[Verdict]())
        taken = f"up to {suite.most_cases} for each entry" if suite.most_cases else "all"
        rows.append([suite.route, suite.title, taken, *(f"{counts[v]:,}" for v in Verdict)])
    return _table(["route", "cases", "how many", *(verdict.value for verdict in Verdict)], rows)


def _gaps(tallies: Tallies, suite: str, verdict: Verdict) -> str:
    """The entries for which most samples have this verdict."""
    return ", ".join(
        f"`{name}`"
        for (key, name), (counts, _) in sorted(tallies.items())
        if key == suite and 2 * counts[verdict] > counts.total()
    )


def text(tallies: Tallies, errors: ModelErrors) -> str:
    rows = [[n, weights, *(f"{e:.1e}" for e in pair)] for n, (weights, pair) in errors.items()]
    version = torch.__version__.partition("+")[0]
    return f"""# PyTorch coverage

`./dev coverage` writes this page. It compares tpusim with PyTorch {version} on the CPU, at `highest` precision.

## Models

The table gives the largest error in an output, relative to that output's largest magnitude. Each model runs in two
ways: on [the PyTorch device](../guides/pytorch.md) with fallbacks forbidden, and compiled from an export.

{_table(["model", "weights", *models.ROUTES], rows)}

## Operators, layers and optimizers

The cases come from PyTorch's own test databases. OpInfo's samples are taken in f32, bf16, int64, uint8 and bool.
We wrote the rare cases ourselves. They cover Python numbers and 0-d tensors as operands, negative and stray indices, conjugate, negated and
zero tensors, generators, storages, and the ways of moving a model between devices.

A case is right if its results have the CPU's shapes, types and values, or if it raises where the CPU does.
Integers must be equal, except that uint8 pixels may differ by one after interpolation, as they do between the CPU's own implementations.
Floats must be within {cases.TOLERANCE:g}, absolute plus relative, or {cases.TOLERANCES[torch.bfloat16]:g} for bf16.
Where a result's largest magnitude is below 1, the absolute part shrinks with it. If the CPU's own result is further than that
from the result in f64, our error may be {cases.MOST_ERROR_RATIO} times the CPU's. For random results, uninitialized ones, and the indices of equal
elements, only shapes and types are compared.

{_totals(tallies)}

On the device, these entries fall back to the CPU for most samples: {_gaps(tallies, "forward", Verdict.FELL_BACK)}.

When compiling an export, most samples of these entries are refused: {_gaps(tallies, "export-forward", Verdict.REFUSED)}.
"""  # noqa: E501
