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
from silicon.predict import ROOT, Predictor
from silicon.rows import read_rows

TABLES = [ROOT / f"validation/{chip}.csv" for chip in ("v6e", "v3", "v7")]
RECORD = ROOT / "validation/errors.json"
PAGE = ROOT / "docs/reference/validation.md"


def validate(arguments: argparse.Namespace, folder: Path) -> int:
    is_own = not arguments.tables and not arguments.target
    if arguments.update and not is_own:
        raise tpusim.BadInput("--update records only the project's own tables and presets")
    rows = [row for path in arguments.tables or TABLES for row in read_rows(path)]
    predictor = Predictor(rows, folder, arguments.target)
    predictor.compile()
    predictions = predictor.time()
    families = errors.by_family(rows, predictions)
    summary = errors.summarize(families)
    table = errors.table(summary)

    output: Path = arguments.output
    output.mkdir(parents=True, exist_ok=True)
    (output / "errors.md").write_text(table)
    errors.plot(families, output / "validation.png")
    with (output / "rows.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["target", "op", "shape", "unit", "held_out", "measured", "predicted"])
        for row, predicted in zip(rows, predictions, strict=True):
            cells = [row.target, row.op, row.shape, row.unit, row.is_held_out, row.measured]
            writer.writerow([*cells, predicted])
    print(f"{table}\nThe table, the plot and each row's prediction are in {output}")

    if arguments.update:
        RECORD.write_text(json.dumps(summary, indent=2) + "\n")
        PAGE.write_text(re.sub(r"\| chip \| family .*\n(\|.*\n)*", table, PAGE.read_text()))
        errors.plot(families, PAGE.with_suffix(".png"))
    grown = list(errors.growths(summary, json.loads(RECORD.read_text()))) if is_own else []
    for line in grown:
        print(line, file=sys.stderr)
    return 1 if grown else 0


def fit_target(arguments: argparse.Namespace, folder: Path) -> int:
    rows = read_rows(arguments.table)
    target = arguments.target or rows[0].target
    settings = fit([row for row in rows if not row.is_held_out], target, folder)
    arguments.output.write_text(fitted_target(target, settings, folder))
    print(*(f"{key} = {value}" for key, value in settings.items()), sep="\n")
    return 0


def main() -> int:
    parser = argparse.ArgumentParser("./dev")
    commands = parser.add_subparsers(required=True)
    checking = commands.add_parser("validate", description="Measures the error against chips.")
    checking.add_argument("tables", nargs="*", type=Path, help="default: those in validation/")
    checking.add_argument("-o", "--output", type=Path, default=ROOT / "build/validation")
    checking.add_argument("--update", action="store_true", help="record the errors, and the docs")
    checking.set_defaults(run=validate)
    fitting = commands.add_parser("fit", description="Fits a target to measurements.")
    fitting.add_argument("table", type=Path)
    fitting.add_argument("-o", "--output", type=Path, required=True, help="the target file")
    fitting.set_defaults(run=fit_target)
    for command in (checking, fitting):
        command.add_argument("--target", help="a preset or a file, in place of the rows' own")
    arguments = parser.parse_args()
    try:
        with tempfile.TemporaryDirectory() as folder:
            return int(arguments.run(arguments, Path(folder)))
    except (tpusim.BadInput, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2


sys.exit(main())
