"""Fits a few physical constants of a target to measurements."""

import re
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

import tpusim
from silicon.predict import Predictor, run_tool
from silicon.rows import Row

Vector = NDArray[np.float64]


class Constant(NamedTuple):
    key: str
    least: float
    most: float
    step: float
    """The change by which its effect is measured."""
    digits: int = 0


# The bounds are what is physically plausible. docs/reference/settings.md describes each setting.
CONSTANTS = [
    Constant("launch_cycles", 0, 5000, 200),
    Constant("hbm.latency_ns", 100, 1000, 50),
    Constant("hbm.refresh_share", 0, 0.25, 0.01, 3),
    Constant("hbm.turnaround_ns", 0, 50, 8),
    Constant("mxu.weight_rows_per_cycle", 1, 8, 1),
    Constant("mxu.pass_gap_cycles", 0, 64, 4),
    Constant("vector.bf16_cvt_slots", 0, 1, 1),
    Constant("vector.erf_slots", 0, 32, 2),
    Constant("vector.xlu_issue_cycles", 1, 32, 1),
]
# Errors beyond this count about linearly, so that rows that the policy misses pull little.
OUTLIER_SCALE = 0.03
# A choice of XLA's that we miss can explain a slow measurement, but nothing explains a fast one.
OVERSHOOT_WEIGHT = 3
ROUNDS = 2
ROWS_PER_FAMILY = 32
# These depend on how XLA fuses a program that we can only guess, which must not pass for hardware.
UNFITTED_FAMILIES = {"attention", "llm_decode", "llm_prefill"}
# A constant whose step moves no row by this much is left as it was.
LEAST_EFFECT = 0.005


def _settings(values: Vector) -> dict[str, float]:
    return {
        c.key: round(float(x), c.digits or None) for c, x in zip(CONSTANTS, values, strict=True)
    }


def _sample(rows: Sequence[Row]) -> list[Row]:
    """Spread over each family's times, short of the longest, which are slow to simulate."""
    sample: list[Row] = []
    for op in dict.fromkeys(row.op for row in rows if row.op not in UNFITTED_FAMILIES):
        family = sorted((row for row in rows if row.op == op), key=lambda row: row.measured)
        count = min(len(family), ROWS_PER_FAMILY)
        sample += [family[i * len(family) // count] for i in range(count)]
    if not sample:
        raise tpusim.BadInput("there is no row to fit: all are held out, or of unfitted families")
    return sample


def fit(rows: Sequence[Row], target: str, folder: Path) -> dict[str, float]:
    """Starts from the target's own values."""
    rows = _sample(rows)
    predictor = Predictor(rows, folder, target)
    measured = np.array([row.measured for row in rows])
    steps = np.array([constant.step for constant in CONSTANTS])
    least, most = np.array([(c.least, c.most) for c in CONSTANTS]).T
    known: dict[tuple[float, ...], Vector] = {}

    def residuals(values: Vector) -> Vector:
        settings = _settings(values)
        if (key := tuple(settings.values())) not in known:
            errors = np.log(predictor.time(settings) / measured)
            known[key] = np.where(errors > 0, OVERSHOOT_WEIGHT * errors, errors)
        return known[key].copy()  # SciPy scales it in place.

    def slopes(values: Vector) -> Vector:
        at = np.array(list(_settings(values).values()))
        changes = np.diag(np.where(at + steps > most, -steps, steps))
        return np.array([(residuals(at + c) - residuals(at)) / c.sum() for c in changes]).T

    def loss(values: Vector) -> float:
        """SciPy's soft_l1."""
        return float((np.hypot(1, residuals(values) / OUTLIER_SCALE) - 1).sum())

    def polished(values: Vector) -> Vector:
        """Small whole numbers have no slope that the solver could follow."""
        for change in np.diag(steps / np.where(steps > 1, 2, 1)):
            for signed in (change, -change):
                while loss(trial := (values + signed).clip(least, most)) < 0.995 * loss(values):
                    values = trial
        return values

    described = tomllib.loads(run_tool("tpusim", "targets", target))
    values = np.array([_look_up(described, c.key) for c in CONSTANTS], float).clip(least, most)
    # The compiler chooses blocks by the constants, so each round compiles anew.
    for _ in range(ROUNDS):
        predictor.compile(_settings(values))
        known.clear()
        values = least_squares(
            residuals, values, slopes, (least, most), x_scale=steps, loss="soft_l1",
            f_scale=OUTLIER_SCALE, ftol=1e-2, max_nfev=6,
        ).x  # fmt: skip
        values = polished(np.array(list(_settings(values).values()), float))
    effects = np.abs(slopes(values) * steps).max(axis=0)
    pairs = zip(_settings(values).items(), effects, strict=True)
    return dict(setting for setting, effect in pairs if effect >= LEAST_EFFECT)


def _look_up(table: Any, key: str) -> Any:
    for part in key.split("."):
        table = table[part]
    return table


def fitted_target(target: str, settings: dict[str, float], folder: Path) -> str:
    """A complete target file, with the settings changed and marked as fitted."""
    text = run_tool("tpusim", "targets", target)
    marks = tomllib.loads(text)["provenance"]
    marks = {mark: [key for key in keys if key not in settings] for mark, keys in marks.items()}
    marks["fitted"] = [*marks.get("fitted", []), *settings]
    text = text.partition("[provenance]")[0]
    for key, value in settings.items():
        text = re.sub(rf"(?m)^({key.rpartition('.')[2]}) = .*", rf"\1 = {value}", text)
    lists = (f"{mark} = {keys}\n" for mark, keys in marks.items())
    (folder / "fitted.toml").write_text(f"{text}[provenance]\n{''.join(lists)}")
    return run_tool("tpusim", "targets", folder / "fitted.toml")
