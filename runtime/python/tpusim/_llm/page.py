"""An answer as one page, which holds the usual report of each phase in a frame."""

import math
from html import escape
from typing import Any

_STYLE = """
:root { color-scheme: light dark } body { font: 14px/1.45 system-ui, sans-serif; margin: 20px }
h1 { font-size: 21px; overflow-wrap: anywhere }
summary { font-size: 17px; font-weight: bold; cursor: pointer }
iframe { width: 100%; height: 90vh; border: 1px solid #8884 } svg { width: 520px; max-width: 100% }
svg text { font-size: 12px; fill: currentColor }
"""
_COLOURS = {"p50": "#2f6fd0", "p99": "#cf4b5a"}


def _latency_plot(title: str, key: str, loads: list[dict[str, Any]]) -> str:
    """Both axes are logarithmic, as the loads double and a saturated queue grows without limit."""
    values = [max(load[key][p], 1e-3) for load in loads for p in _COLOURS]
    low, high = math.floor(math.log10(min(values))), math.floor(math.log10(max(values))) + 1

    def y(ms: float) -> float:
        return 200 - 170 * (math.log10(max(ms, 1e-3)) - low) / (high - low)

    xs = [90 + 380 * i / (len(loads) - 1) for i in range(len(loads))]
    parts = [f'<svg viewBox="0 0 520 245" role="img"><text y="14">{title}</text>']
    for ms in (10.0**power for power in range(low, high + 1)):
        parts.append(f'<path d="M80 {y(ms):.0f}H480" stroke="#8884"/>')
        parts.append(f'<text x="74" y="{y(ms) + 4:.0f}" text-anchor="end">{ms:,.10g} ms</text>')
    for x, load in zip(xs, loads, strict=True):
        parts.append(f'<text x="{x}" y="218" text-anchor="middle">{load["load"]}x the rate</text>')
        rate = f"{load['tokens_per_s']:,.0f} tokens/s"
        parts.append(f'<text x="{x}" y="234" text-anchor="middle">{rate}</text>')
    for number, (p, colour) in enumerate(_COLOURS.items()):
        points = " ".join(f"{x},{y(load[key][p]):.1f}" for x, load in zip(xs, loads, strict=True))
        parts.append(
            f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>'
        )
        parts.append(f'<text x="{410 + 40 * number}" y="14" style="fill: {colour}">{p}</text>')
    return "".join([*parts, "</svg>"])


def page_of(answer: dict[str, Any], summary: str, reports: dict[str, str]) -> str:
    title = escape(answer["model"])
    parts = [
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title>',
        f"<style>{_STYLE}</style><body><h1>{title}</h1><pre>{escape(summary)}</pre>",
    ]
    if "serving" in answer:
        loads = answer["serving"]["by_load"]
        parts.append(_latency_plot("Time to the first token", "ttft_ms", loads))
        parts.append(_latency_plot("Time for each later token", "tpot_ms", loads))
    for phase, report in reports.items():
        parts.append(f"<details open><summary>One step of {phase}</summary>")
        parts.append(f'<iframe title="{phase}" srcdoc="{escape(report)}"></iframe></details>')
    return "\n".join([*parts, "</body></html>\n"])
