"""What `tpusim sweep` runs. The arguments are SWEEP CLUSTER JOBS, the last two maybe "" and 0."""

import contextlib
import sys
from pathlib import Path

from tpusim import _native
from tpusim._children import unwinding_on_signals
from tpusim._errors import BadInput
from tpusim._sweep.build import Build, installed_build
from tpusim._sweep.journal import append_to_journal, key_of, read_journal
from tpusim._sweep.measure import Model, Outcome
from tpusim._sweep.page import spell_page
from tpusim._sweep.plan import Plan, Point, read_plan
from tpusim._sweep.table import spell_csv, tabulate
from tpusim._sweep.workers import connect
from tpusim._text import printable


def _show(done: int, count: int, point: Point, outcome: Outcome) -> None:
    words = [
        point.model,
        point.target,
        *(f"{key}={value}" for key, value in point.settings.items()),
    ]
    result = f"failed: {outcome['error']}" if "error" in outcome else f"{outcome['time_us']:.3f} us"
    print(printable(f"[{done}/{count}] {' '.join(words)}: {result}"), file=sys.stderr, flush=True)


def _find_work(
    plan: Plan, build: Build, known: dict[str, Outcome]
) -> tuple[list[str], dict[str, tuple[Model, str]]]:
    """Returns the key of each point, and the work for those that are not `known`."""
    keys, work = [], {}
    for point in plan.points:
        model = plan.models[point.model]
        keys.append(model if isinstance(model, str) else key_of(model, point.target_file, build))
        if isinstance(model, str):
            known[model] = {"error": model}
        elif keys[-1] not in known:
            work[keys[-1]] = (model, point.target_file)
    print(f"{len(keys)} points, {len(work)} to run", file=sys.stderr, flush=True)
    return keys, work


def _measure_all(plan: Plan, journal: Path, cluster: str, jobs: int) -> list[Outcome]:
    """All outcomes are of one build. Failures are not kept, since a worker may be at fault."""
    known, build = read_journal(journal), installed_build()
    keys, work = _find_work(plan, build, known)
    with connect(cluster, jobs) as workers:
        if work and (theirs := workers.build()) != build:
            print("the workers have another build of tpusim; using theirs", file=sys.stderr)
            build = theirs
            keys, work = _find_work(plan, build, known)
        points = dict(zip(keys, plan.points, strict=True))
        with contextlib.closing(workers.run(work, build)) as outcomes:
            for done, (key, outcome) in enumerate(outcomes, len(keys) - len(work) + 1):
                known[key] = outcome
                if "error" not in outcome:
                    append_to_journal(journal, key, outcome)
                _show(done, len(keys), points[key], outcome)
    return [known[key] for key in keys]


def _sweep(path: Path, cluster: str, jobs: int) -> None:
    plan = read_plan(path)
    table, page, journal = (
        path.with_suffix(f".results.{kind}") for kind in ("csv", "html", "journal")
    )
    _native.check_output_paths(
        plan.files, [("the results", table), ("the page", page), ("the journal", journal)]
    )
    rows = tabulate(plan, _measure_all(plan, journal, cluster, jobs))
    _native.write_file(table, spell_csv(plan, rows).encode(errors="replace"))
    _native.write_file(page, spell_page(path.stem, plan, rows).encode(errors="replace"))
    failures = [row["error"] for row in rows if row["status"] == "failed"]
    timed = len(rows) - len(failures)
    print(f"{timed} points timed, {len(failures)} failed; wrote {table} and {page}")
    if len(failures) == len(rows):
        raise BadInput(f"{path}: every point failed, the first with: {printable(failures[0])}")


def main(sweep: str, cluster: str, jobs: str) -> int:
    try:
        with unwinding_on_signals():
            _sweep(Path(sweep), cluster, int(jobs))
    except (BadInput, OSError) as error:
        print(f"tpusim: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("tpusim: error: interrupted; the same command goes on from here", file=sys.stderr)
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
