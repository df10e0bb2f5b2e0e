"""What `tpusim sweep` runs. The arguments are SWEEP CLUSTER JOBS, the last two maybe "" and 0."""

import os
import sys
from pathlib import Path

from tpusim._errors import BadInput
from tpusim._sweep.journal import append_to_journal, key_of, read_journal
from tpusim._sweep.measure import Outcome
from tpusim._sweep.page import spell_page
from tpusim._sweep.plan import Plan, Point, read_plan
from tpusim._sweep.table import spell_csv, tabulate
from tpusim._sweep.workers import run_locally, run_on_cluster


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _show(done: int, count: int, point: Point, outcome: Outcome) -> None:
    words = [
        point.model,
        point.target,
        *(f"{key}={value}" for key, value in point.settings.items()),
    ]
    result = f"failed: {outcome['error']}" if "error" in outcome else f"{outcome['time_us']:.3f} us"
    print(_printable(f"[{done}/{count}] {' '.join(words)}: {result}"), file=sys.stderr, flush=True)


def _measure_all(plan: Plan, journal: Path, cluster: str, jobs: int) -> list[Outcome]:
    """Failures are not kept, since a worker may have been at fault."""
    known, keys, work, points = read_journal(journal), [], {}, {}
    for point in plan.points:
        model = plan.models[point.model]
        keys.append(model if isinstance(model, str) else key_of(model, point.target_file))
        if isinstance(model, str):
            known[model] = {"error": model}
        elif keys[-1] not in known:
            work[keys[-1]], points[keys[-1]] = (model, point.target_file), point
    done = len(keys) - len(work)
    print(f"{len(keys)} points, {len(work)} to run", file=sys.stderr, flush=True)
    for key, outcome in run_on_cluster(work, cluster) if cluster else run_locally(work, jobs):
        known[key], done = outcome, done + 1
        if "error" not in outcome:
            append_to_journal(journal, key, outcome)
        _show(done, len(keys), points[key], outcome)
    return [known[key] for key in keys]


def _write_whole(path: Path, text: str) -> None:
    partial = path.with_name(f"{path.name}.{os.getpid()}.tmp")
    try:
        partial.write_bytes(text.encode(errors="replace"))
        partial.replace(path)
    except OSError as error:
        raise BadInput(f"{path}: cannot write: {error.strerror}") from None
    finally:
        partial.unlink(missing_ok=True)


def _sweep(path: Path, cluster: str, jobs: int) -> None:
    plan = read_plan(path)
    table, page, journal = (
        path.with_suffix(f".results.{kind}") for kind in ("csv", "html", "journal")
    )
    rows = tabulate(plan, _measure_all(plan, journal, cluster, jobs))
    _write_whole(table, spell_csv(plan, rows))
    _write_whole(page, spell_page(path.stem, plan, rows))
    failures = [row["error"] for row in rows if row["status"] == "failed"]
    timed = len(rows) - len(failures)
    print(f"{timed} points timed, {len(failures)} failed; wrote {table} and {page}")
    if len(failures) == len(rows):
        raise BadInput(f"{path}: every point failed, the first with: {_printable(failures[0])}")


def main(sweep: str, cluster: str, jobs: str) -> int:
    try:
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
