"""`./dev validate` and `./dev fit`: see docs/reference/validation.md."""

import argparse
import csv
import json
import re
import sys
import tempfile
from pathlib import Path

import tpusim
from silicon import errors
from silicon.fit import fit, fitted_target
from silicon.predict import Prediction, for_each, longest_work_in
from silicon.rows import OWN_TABLES, ROOT, BadTable, Row, quick_sample, read_rows

RECORD = ROOT / "validation/errors.json"
PAGE = ROOT / "docs/reference/validation.md"


def _rows(arguments: argparse.Namespace) -> list[Row]:
    return [row for path in arguments.tables or OWN_TABLES for row in read_rows(path)]


def _predict(prediction: Prediction) -> tuple[float, str]:
    prediction.compile()
    counters = prediction.counters()
    return prediction.time_in(counters), longest_work_in(counters)


def _write_results(pairs: errors.Pairs, tables: str, output: Path) -> None:
    output.mkdir(parents=True, exist_ok=True)
    (output / "errors.md").write_text(tables)
    errors.plot(pairs, output / "validation.png")
    with (output / "rows.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["target", "op", "shape", "unit", "held_out", "measured", "predicted"])
        for row, predicted in pairs:
            cells = [row.target, row.op, row.shape, row.unit, row.is_held_out, row.measured]
            writer.writerow([*cells, predicted])


def _record(pairs: errors.Pairs, summary: errors.Summary, work: dict[Row, str]) -> None:
    quick = set(quick_sample([row for row, _ in pairs]))
    of_quick = errors.summarize([pair for pair in pairs if pair[0] in quick], work)
    RECORD.write_text(json.dumps(summary | {"quick": of_quick["families"]}, indent=1) + "\n")
    page = PAGE.read_text()
    for table in errors.tables(summary):
        heading = re.escape(table.partition("\n")[0])
        old = re.search(rf"(?m)^{heading}\n(\|.*\n)*", page)
        page = page.replace(old[0], table) if old else page
    PAGE.write_text(page)
    errors.plot(pairs, PAGE.with_suffix(".png"))


def validate(arguments: argparse.Namespace, folder: Path) -> int:
    is_own = not arguments.tables and not arguments.target
    if arguments.update and (arguments.quick or not is_own):
        raise BadTable("--update records only all of the project's own tables, on its presets")
    rows = quick_sample(_rows(arguments)) if arguments.quick else _rows(arguments)
    predictions = [Prediction(row, folder, arguments.target) for row in rows]
    results = list(zip(rows, for_each(predictions, _predict), strict=True))
    pairs = [(row, time) for row, (time, _) in results]
    work = {row: kind for row, (_, kind) in results}
    summary = errors.summarize(pairs, work)
    tables = "\n".join(errors.tables(summary))
    _write_results(pairs, tables, arguments.output)
    print(f"{tables}\nThe tables, the plot and each row's prediction are in {arguments.output}")
    if arguments.update:
        _record(pairs, summary, work)
    if not is_own:
        return 0
    recorded = json.loads(RECORD.read_text())["quick" if arguments.quick else "families"]
    grown = list(errors.growths(summary["families"], recorded))
    for line in grown:
        print(line, file=sys.stderr)
    return 1 if grown else 0


def fit_targets(arguments: argparse.Namespace, folder: Path) -> int:
    rows = [row for row in _rows(arguments) if not row.is_held_out]
    fitted = fit(rows, arguments.target, folder)
    for target, settings in fitted.items():
        if len(fitted) > 1:
            print(f"# {target}")
        print(*(f"{key} = {value}" for key, value in settings.items()), sep="\n")
    for target, settings in fitted.items() if arguments.output else ():
        path: Path = arguments.output
        if len(fitted) > 1:
            path.mkdir(parents=True, exist_ok=True)
            path /= f"{Path(target).stem}.toml"
        path.write_text(fitted_target(target, settings, folder))
    return 0


def main() -> int:
    parser = argparse.ArgumentParser("./dev")
    commands = parser.add_subparsers(required=True)
    checking = commands.add_parser("validate", description="Measures the error against chips.")
    checking.add_argument("-o", "--output", type=Path, default=ROOT / "build/validation")
    checking.add_argument("--quick", action="store_true", help="only a few rows of each family")
    checking.add_argument("--update", action="store_true", help="record the errors, and the docs")
    checking.set_defaults(run=validate)
    fitting = commands.add_parser("fit", description="Fits targets to measurements.")
    fitting.add_argument(
        "-o", "--output", type=Path, help="the target file, or a folder if there are several chips"
    )
    fitting.set_defaults(run=fit_targets)
    for command in (checking, fitting):
        command.add_argument("tables", nargs="*", type=Path, help="default: those in validation/")
        command.add_argument("--target", help="a preset or a file, in place of the rows' own")
    arguments = parser.parse_args()
    try:
        with tempfile.TemporaryDirectory() as folder:
            return int(arguments.run(arguments, Path(folder)))
    except (BadTable, tpusim.BadInput, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2


sys.exit(main())
