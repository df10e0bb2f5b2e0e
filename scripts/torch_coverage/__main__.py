"""Runs PyTorch's test databases and whole models against the CPU, and writes the coverage page."""

import argparse
import contextlib
import multiprocessing
import pickle
import re
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from typing import Any

from torch_coverage import models, page, suites
from torch_coverage.tasks import MODELS, Task, failures, prepare_worker, run

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "docs/reference/coverage.md"
# What has run so far, by suite and entry.
JOURNAL = ROOT / "build" / "coverage.pickle"


def _journal() -> Iterator[tuple[Task, Any]]:
    with contextlib.suppress(FileNotFoundError, EOFError), JOURNAL.open("rb") as journal:
        while True:
            yield pickle.load(journal)


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("./dev coverage", description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression for SUITE/ENTRY")
    parser.add_argument(
        "--resume", action="store_true", help="keep what passed in the last run, apart from --only"
    )
    parser.add_argument("--jobs", type=int, help="processes; by default one for each core")
    return parser.parse_args()


def main() -> int:
    options = _options()
    every = [(key, name) for key, suite in suites.SUITES.items() for name in suite.names()]
    every += [(MODELS, name) for name in models.MODELS]
    chosen = [task for task in every if re.search(options.only, "/".join(task))]
    if not options.resume:
        JOURNAL.unlink(missing_ok=True)
    results = dict(_journal())
    if not options.only:
        chosen = [task for task in every if task not in results or failures(task, results[task])]

    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(options.jobs, context, prepare_worker) as pool:
        running = {pool.submit(run, task): task for task in chosen}
        for done in as_completed(running):
            task = running[done]
            results[task] = done.result()
            with JOURNAL.open("ab") as journal:
                pickle.dump((task, results[task]), journal)
            for failure in failures(task, results[task]):
                print(failure, flush=True)

    if all(task in results for task in every):
        tallies = {task: results[task] for task in every if task[0] != MODELS}
        errors = {name: results[MODELS, name] for name in models.MODELS}
        PAGE.write_text(page.text(tallies, errors), encoding="utf-8")
        print(f"wrote {PAGE}")
    return int(any(failures(task, result) for task, result in results.items()))


if __name__ == "__main__":
    sys.exit(main())
