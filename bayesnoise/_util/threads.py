"""Threads of our own for rows and chains, and one thread for BLAS.

Our matrices are small: BLAS threads slow them down, and make sums depend on the number of cores.
"""

import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


@functools.cache
def _blas() -> tuple[Any, int]:
    """Return the controller of the BLAS libraries, and the threads that OMP_NUM_THREADS or joblib allow."""
    import scipy.linalg  # noqa: F401  (its own BLAS must be loaded before the controller looks)
    from threadpoolctl import ThreadpoolController

    controller = ThreadpoolController().select(user_api="blas")
    return controller, max((library["num_threads"] for library in controller.info()), default=2)


class _SharedLimit:
    """A context that holds BLAS to one thread.

    BLAS has one setting a process, so the first thread in sets it and the last one out restores it.
    """

    def __init__(self) -> None:
        self._lock, self._inside = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._limit = _blas()[0].limit(limits=1)
            self._inside += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._limit.restore_original_limits()


_LIMIT = _SharedLimit()


def one_blas_thread() -> AbstractContextManager[Any]:
    return _LIMIT


def thread_count() -> int:
    return min(_blas()[1], 8)  # each thread holds a chunk of rows in memory


def in_threads(work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Yield work(item) in order, holding few results at a time. An interrupt waits for running items."""
    threads = min(thread_count(), len(items))
    if threads <= 1:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(threads) as pool:
        for start in range(0, len(items), 4 * threads):
            yield from pool.map(work, items[start : start + 4 * threads])


def slices(n: int, size: int) -> list[slice]:
    size = max(size, 1)
    return [slice(start, min(start + size, n)) for start in range(0, n, size)]
