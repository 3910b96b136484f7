"""Independent tasks through joblib: in this process, on local cores or on a Dask cluster."""

import functools
import hashlib
from collections.abc import Callable, Iterable
from numbers import Integral
from typing import Any, NamedTuple, TypeVar

from .console import with_streams
from .progress import progress_bar

Result = TypeVar("Result")


class Failure(NamedTuple):
    """Stands in for the result of a task that raised an error, so that the other tasks go on."""

    reason: str

    @classmethod
    def of(cls, error: Exception) -> "Failure":
        text = " ".join(str(error).split()).rstrip(".") + "."
        return cls(text if isinstance(error, ValueError) else f"{type(error).__name__}: {text}")


class Workers:
    """Where tasks run. With `n_jobs` None, an enclosing `joblib.parallel_config` decides."""

    def __init__(self, n_jobs: int | None, progress: bool | None) -> None:
        if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
            raise ValueError(f"n_jobs is {n_jobs!r}; give a number of processes, or -1 for one a core.")
        self._n_jobs, self._progress = n_jobs, progress

    def run(self, what: str, work: Callable[..., Result], tasks: Iterable[Any], total: int) -> list[Result]:
        """Return `work(*task)` for each task, in order. Tasks are made only as workers get free."""
        import joblib

        # Arguments travel inside their task. Were joblib to see them, it would scatter large ones over a
        # Dask cluster, where they are lost with the worker that holds them. Memory maps would be read-only.
        calls = (joblib.delayed(functools.partial(work, *task))() for task in tasks)
        streams = joblib.parallel.get_active_backend()[0].supports_return_generator  # not "multiprocessing"
        parallel = joblib.Parallel(
            self._n_jobs, return_as="generator" if streams else "list", max_nbytes=None
        )
        results = []
        with progress_bar(what, total, self._progress) as report, with_streams():  # joblib flushes them
            for result in parallel(calls):
                results.append(result)
                report(1)
        return results


def seed_for(seed: int, *labels: object) -> int:
    """Return a task's seed, which depends on what the task is, and not on when or where it runs."""
    digest = hashlib.sha256(repr([seed, *map(str, labels)]).encode()).digest()
    return int.from_bytes(digest[:4]) >> 1
