"""The results as rows, with their Pareto fronts, and as CSV."""

import csv
import io
import itertools
import math
from collections.abc import Sequence
from typing import Any

from tpusim._sweep.measure import Model, Outcome
from tpusim._sweep.plan import Plan

Row = dict[str, Any]

FRONTS = {"estimated_energy_uj": "pareto_energy", "estimated_area_mm2": "pareto_area"}
_FIGURES = [
    "status", "time_us", "cycles", "mxu_utilization", "hbm_utilization", "bound",
    "estimated_energy_uj", "estimated_power_w", "estimated_area_mm2", *FRONTS.values(),
    "schedule", "measured_error", "error",
]  # fmt: skip


def columns_of(plan: Plan) -> list[str]:
    has_llm = any(isinstance(model, Model) and model.is_llm for model in plan.models.values())
    return ["model", "target", *plan.grid, *_FIGURES, *["tokens_per_s", "ttft_ms"] * has_llm]


def timed_rows_of(rows: Sequence[Row], model: str) -> list[Row]:
    return [row for row in rows if row["model"] == model and row["status"] == "ok"]


def tabulate(plan: Plan, outcomes: Sequence[Outcome]) -> list[Row]:
    rows = [
        {"model": point.model, "target": point.target, **point.settings, **outcome}
        | {"status": "failed" if "error" in outcome else "ok"}
        for point, outcome in zip(plan.points, outcomes, strict=True)
    ]
    for model, (cost, mark) in itertools.product(plan.models, FRONTS.items()):
        _mark_front(timed_rows_of(rows, model), cost, mark)
    return rows


def _mark_front(rows: list[Row], cost: str, mark: str) -> None:
    """A point is on it unless another is as good in time and cost, and better in one."""
    best = (0.0, math.inf)
    for row in sorted(rows, key=lambda row: (row["time_us"], row[cost])):
        if row[cost] < best[1]:
            best = row["time_us"], row[cost]
        row[mark] = int((row["time_us"], row[cost]) == best)


def _as_text(value: Any) -> Any:
    """A spreadsheet would run what starts like a formula."""
    is_formula = isinstance(value, str) and (
        value.startswith(("\t", "\r")) or value.lstrip().startswith(("=", "+", "-", "@"))
    )
    return f"'{value}" if is_formula else value


def spell_csv(plan: Plan, rows: Sequence[Row]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, columns_of(plan), extrasaction="ignore")
    writer.writeheader()
    writer.writerows({key: _as_text(value) for key, value in row.items()} for row in rows)
    return text.getvalue()
