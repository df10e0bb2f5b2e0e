"""Which cases take which route."""

import random
from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

from torch_coverage import corners, modules, operators, routes
from torch_coverage.cases import Case, Verdict


class Suite(NamedTuple):
    route: str
    title: str
    names: Callable[[], Iterable[str]]
    cases_of: Callable[[str], list[Case]]
    most_cases: int | None = None
    """For each name, as a seeded selection. Tracing a case takes far longer than running it."""


def _traceable_corners() -> list[str]:
    return [kind for kind, (_, is_pure) in corners.KINDS.items() if is_pure]


_SAMPLES = ("OpInfo samples", operators.entries, operators.forward_cases)
_WRITING = ("in-place and `out=` forms", operators.entries, operators.writing_cases)

SUITES = {
    "forward": Suite("device", *_SAMPLES),
    "writing": Suite("device", *_WRITING),
    "errors": Suite("device", "error inputs", operators.entries, operators.error_cases),
    "gradients": Suite("device", "gradients, in f32", operators.entries, operators.gradient_cases),
    "layers": Suite("device", "ModuleInfo, with gradients", modules.layers, modules.layer_cases),
    "optimizers": Suite("device", "OptimizerInfo", modules.optimizers, modules.optimizer_cases),
    "corners": Suite("device", "rare cases", lambda: corners.KINDS, corners.corner_cases),
    "export-forward": Suite("export", *_SAMPLES, 12),
    "export-writing": Suite("export", *_WRITING, 3),
    "export-corners": Suite("export", "rare cases", _traceable_corners, corners.corner_cases, 300),
    "compile-forward": Suite("torch.compile", *_SAMPLES, 3),
    # These cases compile by themselves, wherever they are asked to run on the device.
    "compile-layers": Suite(
        "device", "ModuleInfo under `torch.compile`", modules.layers, modules.compiled_cases, 2
    ),
}


class Tally(NamedTuple):
    counts: Counter[Verdict]
    failures: list[str]


def run(suite: str, name: str, most_cases: int | None = None) -> Tally:
    route, _, _, cases_of, own_limit = SUITES[suite]
    cases = cases_of(name)
    count = min(n for n in (len(cases), own_limit, most_cases) if n is not None)
    cases = [cases[i] for i in sorted(random.Random(name).sample(range(len(cases)), count))]
    outcomes = routes.check(cases, route)
    return Tally(
        Counter(outcome.verdict for outcome in outcomes),
        [
            f"{outcome.verdict.value}: {case.label}: {outcome.detail}"
            for case, outcome in zip(cases, outcomes, strict=True)
            if outcome.is_failure
        ],
    )
