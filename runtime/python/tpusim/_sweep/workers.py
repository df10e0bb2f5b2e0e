"""Runs points on this machine or on a Dask cluster, and gives their outcomes as they end."""

import concurrent.futures
import os
from collections.abc import Iterator, Mapping
from typing import Any

from tpusim._errors import BadInput, first_line
from tpusim._sweep.measure import Model, Outcome, measure

Work = Mapping[str, tuple[Model, str]]
"""The arguments of `measure`, by key."""

_CONNECT_SECONDS = 10


def _outcome_of(future: Any) -> Outcome:
    try:
        return dict(future.result())
    except Exception as error:
        return {"error": f"{type(error).__name__}: {first_line(error)}"}


def run_locally(work: Work, jobs: int) -> Iterator[tuple[str, Outcome]]:
    """The threads only wait for the tools' processes."""
    pool = concurrent.futures.ThreadPoolExecutor(jobs or len(os.sched_getaffinity(0)))
    try:
        keys = {pool.submit(measure, *arguments): key for key, arguments in work.items()}
        for future in concurrent.futures.as_completed(keys):
            yield keys[future], _outcome_of(future)
    finally:
        pool.shutdown(cancel_futures=True)


def run_on_cluster(work: Work, address: str) -> Iterator[tuple[str, Outcome]]:
    try:
        import distributed
    except ImportError:
        raise BadInput("--cluster needs Dask: pip install 'tpusim[dask]'") from None
    try:
        client: Any = distributed.Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise BadInput(f"cannot reach a Dask scheduler at {address}: {first_line(error)}") from None
    with client:
        # As a task, a model is sent once, and outlives the workers that hold it.
        models = {model for model, _ in work.values()}
        sent = {model: client.submit(Model, *model) for model in models}
        keys = {
            client.submit(measure, sent[model], target, pure=False): key
            for key, (model, target) in work.items()
        }
        for future in distributed.as_completed(keys):
            yield keys[future], _outcome_of(future)
