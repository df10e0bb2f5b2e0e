"""The error of each family of rows, as a table, a plot and a gate."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from silicon.rows import Row

Families = dict[tuple[str, str], list[tuple[Row, float]]]
Summary = dict[str, dict[str, float]]
# In points of percentage. The simulator is deterministic; this only spares tiny changes an update.
SLACK = 0.2


def by_family(rows: Sequence[Row], predictions: Sequence[float]) -> Families:
    families: Families = defaultdict(list)
    for row, predicted in zip(rows, predictions, strict=True):
        families[row.target, row.op].append((row, predicted))
    return families


def summarize(families: Families) -> Summary:
    """Absolute errors in percent. All but "mean of all" are of the held-out rows, if any."""
    summary = {}
    for (target, op), pairs in families.items():
        errors = np.array([100 * abs(predicted / row.measured - 1) for row, predicted in pairs])
        unseen = errors[[row.is_held_out for row, _ in pairs]]
        figures = {"rows": errors.size, "mean of all": errors.mean(), "held out": unseen.size}
        if unseen.size:
            figures |= {
                "mean": unseen.mean(),
                "90th percentile": np.percentile(unseen, 90),
                "worst": unseen.max(),
            }
        summary[f"{target} {op}"] = {key: round(float(x), 1) for key, x in figures.items()}
    return summary


def table(summary: Summary) -> str:
    columns = ["held out", "mean", "90th percentile", "worst", "rows", "mean of all"]

    def cell(figures: Mapping[str, float], column: str) -> str:
        if column in ("held out", "rows"):
            return f"{figures[column]:.0f}"
        return f"{figures[column]:.1f}%" if column in figures else ""

    lines = [["chip", "family", *columns], ["---"] * 2 + ["--:"] * len(columns)]
    lines += [[*name.rsplit(" ", 1), *(cell(f, c) for c in columns)] for name, f in summary.items()]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def growths(summary: Summary, recorded: Summary) -> Iterator[str]:
    for name, figures in summary.items():
        for key in figures.keys() - {"rows", "held out"}:
            before = recorded.get(name, {}).get(key, 0)
            if figures[key] > before + SLACK:
                yield f"{name}: the {key} error grew from {before}% to {figures[key]}%"


def plot(families: Families, path: Path) -> None:
    from matplotlib.figure import Figure

    targets = list(dict.fromkeys(target for target, _ in families))
    figure = Figure(figsize=(5.5 * len(targets), 5.5), layout="constrained")
    for target, axes in zip(
        targets, figure.subplots(1, len(targets), squeeze=False)[0], strict=True
    ):
        own = {op: pairs for (chip, op), pairs in families.items() if chip == target}
        for (op, pairs), marker in zip(own.items(), "os^vD<>PX*h", strict=False):
            measured = [row.measured for row, _ in pairs]
            axes.scatter(measured, [p for _, p in pairs], 14, marker=marker, alpha=0.7, label=op)
        unit = {"time_us": "microseconds", "cycles": "cycles"}[pairs[0][0].unit]
        axes.set(xscale="log", yscale="log", title=target)
        axes.set(xlabel=f"measured, {unit}", ylabel=f"predicted, {unit}")
        ends = np.array(axes.get_xlim())
        axes.plot(ends, ends, color="black", linewidth=0.5)
        axes.fill_between(ends, 0.9 * ends, 1.1 * ends, color="grey", alpha=0.2, label="within 10%")
        axes.legend()
    figure.savefig(path, dpi=100)
