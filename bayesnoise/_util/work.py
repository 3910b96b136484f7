"""A count of the work that is done, in operations. Unlike seconds, it is the same on every machine.

An operation is one multiplication in a large matrix product. Other work counts by its time beside that.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_LISTENER: ContextVar[Callable[[float], object] | None] = ContextVar("listener", default=None)


def spend(operations: float) -> None:
    if listener := _LISTENER.get():
        listener(operations)


@contextmanager
def counted(listener: Callable[[float], object]) -> Iterator[None]:
    """Tell the listener of all the work that this thread does inside the block."""
    token = _LISTENER.set(listener)
    try:
        yield
    finally:
        _LISTENER.reset(token)
