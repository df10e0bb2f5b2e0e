"""The errors of predictions, by family of rows and in all, as tables, a plot and a gate."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np

from silicon.rows import Row
from workloads.catalogue import KIND_OF

Pairs = Sequence[tuple[Row, float]]
"""Rows with their predictions."""
Figures = dict[str, float]
Summary = dict[str, dict[str, Figures]]
"""For each grouping, the figures of each of its groups."""
Key = TypeVar("Key", bound=Hashable)

# For each table, the headings of the columns that name a group, and a row's cells in those.
GROUPINGS: dict[str, tuple[list[str], Callable[[Row], Sequence[str]]]] = {
    "kinds": (["workloads"], lambda row: [KIND_OF[row.op]]),
    "chips": (["chip"], lambda row: [row.target]),
    "families": (["chip", "family", "measured by"], lambda row: row.family),
}
WORK_HEADINGS = ["chip", "longest kind of work"]
COLUMNS = ["held out", "mean", "90th percentile", "worst", "rows", "mean of all"]
COUNTS = {"held out", "rows"}
# In points of percentage. The simulator is deterministic; this only spares tiny changes an update.
SLACK = 0.2


def _grouped(pairs: Pairs, key: Callable[[Row], Key]) -> dict[Key, Pairs]:
    groups = defaultdict(list)
    for pair in pairs:
        groups[key(pair[0])].append(pair)
    return dict(groups)


def _figures(pairs: Pairs) -> Figures:
    """Absolute errors in percent. All but "mean of all" are of the held-out rows, if any."""
    errors = np.array([100 * abs(predicted / row.measured - 1) for row, predicted in pairs])
    unseen = errors[[row.is_held_out for row, _ in pairs]]
    figures = {"rows": errors.size, "mean of all": errors.mean(), "held out": unseen.size}
    if unseen.size:
        figures |= {
            "mean": unseen.mean(),
            "90th percentile": np.percentile(unseen, 90),
            "worst": unseen.max(),
        }
    return {key: int(x) if key in COUNTS else round(float(x), 1) for key, x in figures.items()}


def _name(cells: Sequence[str]) -> str:
    """The cells of a Markdown table, in which users' own text stays text."""
    escapes = {ord(mark): f"\\{mark}" for mark in "\\|<[`*"} | {ord("\n"): " ", ord("\r"): " "}
    return " | ".join(cell.translate(escapes) for cell in cells)


def summarize(pairs: Pairs, work: Mapping[Row, str]) -> Summary:
    """`work` has the kind of work that takes longest in each row. Reports weigh those errors."""

    def groups(cells: Callable[[Row], Sequence[str]]) -> dict[str, Figures]:
        named = _grouped(pairs, lambda row: _name(cells(row)))
        return {name: _figures(named[name]) for name in sorted(named)}

    summary = {grouping: groups(cells) for grouping, (_, cells) in GROUPINGS.items()}
    return summary | {"work": groups(lambda row: [row.target, work[row]])}


def tables(summary: Summary) -> list[str]:
    def cell(figures: Mapping[str, float], column: str) -> str:
        if column in COUNTS:
            return str(figures[column])
        return f"{figures[column]:.1f}%" if column in figures else ""

    def table(headings: list[str], groups: Mapping[str, Figures]) -> str:
        lines = [[*headings, *COLUMNS], ["---"] * len(headings) + ["--:"] * len(COLUMNS)]
        lines += [[name, *(cell(f, c) for c in COLUMNS)] for name, f in groups.items()]
        return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)

    headings = {grouping: words for grouping, (words, _) in GROUPINGS.items()}
    return [
        table(words, summary[key]) for key, words in (headings | {"work": WORK_HEADINGS}).items()
    ]


def growths(families: Mapping[str, Figures], recorded: Mapping[str, Figures]) -> Iterator[str]:
    for name, figures in families.items():
        for key in sorted(figures.keys() - COUNTS):
            before = recorded.get(name, {}).get(key, 0)
            if figures[key] > before + SLACK:
                family = " ".join(name.replace("|", "").split())
                yield f"{family}: the {key} error grew from {before}% to {figures[key]}%"


def plot(pairs: Pairs, path: Path) -> None:
    from matplotlib.figure import Figure

    chips = _grouped(pairs, lambda row: (row.target, row.unit))
    columns = min(len(chips), 3)
    lines = -(-len(chips) // columns)
    figure = Figure(figsize=(5.5 * columns, 5.5 * lines), layout="constrained")
    for number, (target, unit) in enumerate(sorted(chips)):
        axes = figure.add_subplot(lines, columns, number + 1)
        for index, (op, own) in enumerate(_grouped(chips[target, unit], lambda r: r.op).items()):
            measured, marker = [row.measured for row, _ in own], "os^vD<>"[index % 7]
            axes.scatter(measured, [p for _, p in own], 14, marker=marker, alpha=0.7, label=op)
        words = {"time_us": "microseconds", "cycles": "cycles"}[unit]
        axes.set(xscale="log", yscale="log", title=target)
        axes.set(xlabel=f"measured, {words}", ylabel=f"predicted, {words}")
        ends = np.array(axes.get_xlim())
        axes.plot(ends, ends, color="black", linewidth=0.5)
        axes.fill_between(ends, 0.9 * ends, 1.1 * ends, color="grey", alpha=0.2, label="within 10%")
        axes.legend(fontsize="x-small", loc="upper left", ncols=2)
    figure.savefig(path, dpi=80)
