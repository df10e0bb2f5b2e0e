"""Runs every operator and model by both routes, and writes docs/coverage.md."""

import multiprocessing
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch

from torch_coverage import models, operators

PAGE = Path(__file__).parents[2] / "docs" / "coverage.md"
ROUTES = list(operators.ROUTES)
KINDS = {
    "right": "right",
    "unchecked": "random or uninitialized, so only shapes and types are compared",
    "refused": "refused, or would fall back",
    "wrong": "wrong",
}


def _table(heading: list[str], rows: list[list[str]]) -> str:
    lines = [heading, ["---"] * len(heading), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _page(
    outcomes: dict[str, list[operators.Outcome]], errors: dict[str, tuple[str, list[float]]]
) -> str:
    counts = [Counter(pair[i].kind for pair in outcomes.values()) for i in range(len(ROUTES))]
    totals = [[words, *(str(count[kind]) for count in counts)] for kind, words in KINDS.items()]
    rows = [
        [name, weights, *(f"{e:.1e}" for e in pair)] for name, (weights, pair) in errors.items()
    ]
    missing: dict[str, list[str]] = {}
    for name, pair in sorted(outcomes.items()):
        routes = [r for r, o in zip(ROUTES, pair, strict=True) if o.kind in ("refused", "wrong")]
        if routes:
            missing.setdefault(" and ".join(routes), []).append(f"`{name}`")
    gaps = [[routes, ", ".join(names)] for routes, names in sorted(missing.items())]
    version = torch.__version__.partition("+")[0]
    return f"""# PyTorch coverage

`./dev coverage` writes this page. It compares with the CPU at `highest` precision, by both
routes: on [the device](pytorch.md) with fallbacks forbidden, and through `torch.export`.

## Models

The largest error in an output, relative to that output's largest magnitude.

{_table(["model", "weights", *ROUTES], rows)}

## Operators

PyTorch {version} has {len(outcomes)} OpInfo entries for f32. Each runs on up to {operators.SAMPLES}
seeded samples, and is right if all are within {operators.TOLERANCE:g}, absolute plus relative.
One sample in f64 is enough to refuse an entry.

{_table(["entries", *ROUTES], totals)}

{_table(["not on", "entries"], gaps)}
"""


def main() -> int:
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(None, context, torch.set_num_threads, (1,)) as pool:
        names = list(operators.entries())
        errors = dict(zip(models.MODELS, pool.map(models.check_both, models.MODELS), strict=True))
        outcomes = dict(zip(names, pool.map(operators.check_both, names), strict=True))
    PAGE.write_text(_page(outcomes, errors), encoding="utf-8")
    wrong = [f"{n}: {o.detail}" for n, pair in outcomes.items() for o in pair if o.kind == "wrong"]
    wrong += [n for n, (_, pair) in errors.items() if not all(e < models.TOLERANCE for e in pair)]
    print(f"wrote {PAGE}", *(f"wrong: {line}" for line in wrong), sep="\n")
    return int(bool(wrong))


if __name__ == "__main__":
    sys.exit(main())
