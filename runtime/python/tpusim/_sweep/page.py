"""The results as one page that works offline, and has no script."""

import math
from collections.abc import Callable, Sequence
from html import escape
from typing import Any

from tpusim._sweep.plan import Plan
from tpusim._sweep.table import FRONTS, Row, columns_of, timed_rows_of

_WIDTH, _HEIGHT, _LEFT, _BOTTOM, _MARGIN = 420, 290, 76, 44, 16
_MOST_TICKS = 6
_LABELS = {
    "time_us": "time, us",
    "estimated_energy_uj": "estimated energy, uJ",
    "estimated_area_mm2": "estimated area, mm2",
}
_STYLE = """
:root { color-scheme: light dark; }
body { font: 14px system-ui, sans-serif; margin: 1.5em; }
svg { width: 420px; max-width: 100%; }
svg text { fill: currentColor; font-size: 11px; }
svg line { stroke: #8884; }
circle { fill: #8889; }
circle.front { fill: #2f6fd6; }
polyline { fill: none; stroke: #2f6fd6; }
table { border-collapse: collapse; display: block; overflow-x: auto; white-space: nowrap; }
th, td { padding: 2px 8px; text-align: right; border-bottom: 1px solid #8884; }
"""


def _short(value: Any) -> str:
    is_rounded = isinstance(value, float) and math.isfinite(value)
    return escape(f"{float(f'{value:.4g}'):,.10g}" if is_rounded else str(value))


def _round_numbers(low: float, high: float) -> list[float]:
    """1, 2 and 5 times each power of ten, from below `low` to above `high`."""
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    return [digit * 10.0**power for power in powers for digit in (1, 2, 5)]


def _decade_ticks(low: float, high: float) -> list[float]:
    ticks = [tick for tick in _round_numbers(low, high) if low <= tick <= high]
    return ticks[:: math.ceil(len(ticks) / _MOST_TICKS)]


def _even_ticks(low: float, high: float) -> list[float]:
    least = (high - low) / _MOST_TICKS
    step = next(step for step in _round_numbers(least, least) if step >= least)
    return [i * step for i in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _axis(
    values: Sequence[float], start: float, end: float
) -> tuple[Callable[[float], float], list[float]]:
    """Where a value lies, and the ticks. A wide range is logarithmic."""
    low, high = min(values), max(values)
    is_wide = low > 0 and high > 8 * low
    warp: Callable[[float], float] = math.log if is_wide else float
    span = warp(high) - warp(low)
    ticks = sorted(set(values))
    if len(ticks) > 2:
        ticks = _decade_ticks(low, high) if is_wide else _even_ticks(low, high)
    return lambda v: start + (end - start) * ((warp(v) - warp(low)) / span if span else 0.5), ticks


def _plot(plan: Plan, rows: list[Row], x: str, y: str, front: list[Row]) -> str:
    floor = _HEIGHT - _BOTTOM
    at_x, x_ticks = _axis([row[x] for row in rows], _LEFT + _MARGIN, _WIDTH - 2 * _MARGIN)
    at_y, y_ticks = _axis([row[y] for row in rows], floor - _MARGIN, _MARGIN)
    x_label, y_label = (escape(_LABELS.get(key, key)) for key in (x, y))
    parts = [
        f'<text x="{(_LEFT + _WIDTH) / 2}" y="{_HEIGHT - 8}" text-anchor="middle">{x_label}</text>',
        f'<text x="{-floor / 2}" y="12" transform="rotate(-90)" text-anchor="middle">'
        f"{y_label}</text>",
    ]
    for tick in sorted(plan.grid[x]) if 0 < len(plan.grid.get(x, ())) <= _MOST_TICKS else x_ticks:
        if min(row[x] for row in rows) <= tick <= max(row[x] for row in rows):
            at = f"{at_x(tick):.1f}"
            parts.append(f'<line x1="{at}" x2="{at}" y1="4" y2="{floor}"/>')
            parts.append(
                f'<text x="{at}" y="{floor + 14}" text-anchor="middle">{_short(tick)}</text>'
            )
    for tick in y_ticks:
        at = f"{at_y(tick):.1f}"
        parts.append(f'<line x1="{_LEFT}" x2="{_WIDTH}" y1="{at}" y2="{at}"/>')
        parts.append(
            f'<text x="{_LEFT - 4}" y="{at}" dy="4" text-anchor="end">{_short(tick)}</text>'
        )

    front = sorted(front, key=lambda row: row[x])
    line = " ".join(f"{at_x(row[x]):.1f},{at_y(row[y]):.1f}" for row in front)
    parts.append(f'<polyline points="{line}"/>')
    for kind, some in (("other", rows), ("front", front)):
        for row in some:
            facts = ", ".join(
                f"{escape(key)} {_short(row[key])}" for key in ["target", *plan.grid, *_LABELS]
            )
            parts.append(
                f'<circle class="{kind}" cx="{at_x(row[x]):.1f}" cy="{at_y(row[y]):.1f}" r="4">'
                f"<title>{facts}</title></circle>"
            )
    label = f'role="img" aria-label="{y_label} against {x_label}"'
    return f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" {label}>{"".join(parts)}</svg>'


def _plots_of(plan: Plan, rows: list[Row]) -> list[str]:
    plots = [
        _plot(plan, rows, "time_us", cost, [row for row in rows if row[mark]])
        for cost, mark in FRONTS.items()
    ]
    slowest_first = sorted(rows, key=lambda row: -row["time_us"])
    for key, values in plan.grid.items():
        if len(values) > 1:
            fastest = {row[key]: row for row in slowest_first}
            plots.append(_plot(plan, rows, key, "time_us", list(fastest.values())))
    return plots


def spell_page(title: str, plan: Plan, rows: Sequence[Row]) -> str:
    parts = [
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{escape(title)}</title>',
        f"<style>{_STYLE}</style><h1>{escape(title)}</h1>",
        "<p>Time is simulated. Energy and area are first-order estimates. Blue marks the Pareto "
        "front of time against each, and the fastest point for each value of a setting.</p>",
    ]
    for schedule, question in {(r["schedule"], r["question"]): 0 for r in rows if "question" in r}:
        parts.append(
            f"<p>Schedule {escape(schedule)}: {escape(question)}. Where measured_error is empty, "
            "no error was measured against a real chip.</p>"
        )
    columns = columns_of(plan)[1:]
    for model in plan.models:
        timed = timed_rows_of(rows, model)
        parts += [f"<h2>{escape(model)}</h2>", *(_plots_of(plan, timed) if timed else ())]
        parts.append(f"<table><tr>{''.join(f'<th>{escape(name)}</th>' for name in columns)}</tr>")
        for row in (row for row in rows if row["model"] == model):
            cells = (f"<td>{_short(row.get(name, ''))}</td>" for name in columns)
            parts.append(f"<tr>{''.join(cells)}</tr>")
        parts.append("</table>")
    return "\n".join([*parts, "</html>\n"])
