"""Runs points on this machine or on a Dask cluster, and gives their outcomes as they end."""

import concurrent.futures
import contextlib
import os
import threading
from collections.abc import Generator, Iterator, Mapping
from typing import Any, Protocol

from tpusim._errors import BadInput, first_line
from tpusim._sweep.build import Build, installed_build
from tpusim._sweep.measure import Model, Outcome, measure

Work = Mapping[str, tuple[Model, str]]
"""A model and the text of a target file, by key."""

Outcomes = Generator[tuple[str, Outcome], None, None]
"""Closing it stops the points that still run."""

_CONNECT_SECONDS = 10


class Workers(Protocol):
    def build(self) -> Build:
        """The build of the tools that the workers have."""

    def run(self, work: Work, build: Build) -> Outcomes:
        """A point fails on a worker that turns out to have another build."""


def _outcome_of(future: Any) -> Outcome:
    try:
        return dict(future.result())
    except Exception as error:
        return {"error": f"{type(error).__name__}: {first_line(error)}"}


class _Threads:
    """The threads only wait for the tools' processes."""

    def __init__(self, jobs: int) -> None:
        self._jobs = jobs or len(os.sched_getaffinity(0))

    def build(self) -> Build:
        return installed_build()

    def run(self, work: Work, build: Build) -> Outcomes:
        pool, stopped = concurrent.futures.ThreadPoolExecutor(self._jobs), threading.Event()
        try:
            keys = {
                pool.submit(measure, model, target, build, lambda: not stopped.is_set()): key
                for key, (model, target) in work.items()
            }
            for future in concurrent.futures.as_completed(keys):
                yield keys[future], _outcome_of(future)
        finally:
            stopped.set()
            pool.shutdown(cancel_futures=True)


class _Cluster:
    """The scheduler unpickles every task, and need not have tpusim.

    So tasks are local functions, which are pickled by value and import tpusim only when they run,
    and they take and return only built-in types.
    """

    def __init__(self, client: Any) -> None:
        self._client = client

    def build(self) -> Build:
        def ask() -> tuple[str, ...]:
            from tpusim._sweep.build import installed_build

            return tuple(installed_build())

        needed = f"its workers need tpusim {installed_build().version}"
        try:
            build = Build(*self._client.submit(ask, pure=False).result())
        except Exception as error:
            raise BadInput(
                f"the cluster cannot run tpusim: {first_line(error)}; {needed}, and they and the "
                "scheduler need the versions of Python and Dask that this machine has"
            ) from None
        if build.version != installed_build().version:
            raise BadInput(f"the cluster has tpusim {build.version}, but {needed}")
        return build

    def run(self, work: Work, build: Build) -> Outcomes:
        def measure_there(model: list[Any], target: str, build: list[str]) -> dict[str, Any]:
            import distributed

            from tpusim._sweep.build import Build
            from tpusim._sweep.measure import Model, measure

            worker = distributed.get_worker()
            task = worker.state.tasks[worker.get_current_task()]
            return measure(Model(*model), target, Build(*build), lambda: task.state != "cancelled")

        def holding(model: Model) -> Any:
            fields = list(model)
            return self._client.submit(lambda: fields, pure=False)

        # As a task, a model is sent once, and outlives the workers that hold it.
        sent = {model: holding(model) for model in {model for model, _ in work.values()}}
        keys = {
            self._client.submit(measure_there, sent[model], target, list(build), pure=False): key
            for key, (model, target) in work.items()
        }
        import distributed

        for future in distributed.as_completed(keys):
            yield keys[future], _outcome_of(future)


@contextlib.contextmanager
def connect(cluster: str, jobs: int) -> Iterator[Workers]:
    """Without the address of a `cluster`, the workers are `jobs` threads, or one for each core."""
    if not cluster:
        yield _Threads(jobs)
        return
    try:
        import distributed
    except ImportError:
        raise BadInput("--cluster needs Dask: pip install 'tpusim[dask]'") from None
    try:
        client: Any = distributed.Client(cluster, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise BadInput(f"cannot reach a Dask scheduler at {cluster}: {first_line(error)}") from None
    with client:
        yield _Cluster(client)
