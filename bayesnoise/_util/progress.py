"""Progress bars that show on a terminal or in a notebook, and nowhere else."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Report = Callable[[int], object]  # is called with the number of units of work just finished

_HUSHED = ContextVar("hushed", default=False)


@contextmanager
def hushed(hush: bool = True) -> Iterator[None]:
    """Hide the bars that inner work would show by default."""
    token = _HUSHED.set(hush or _HUSHED.get())
    try:
        yield
    finally:
        _HUSHED.reset(token)


@contextmanager
def progress_bar(what: str, total: int | None, show: bool | None) -> Iterator[Report]:
    """Yield a function that counts finished units. With `show` None, a bar appears after a second's work."""
    shown = _has_stderr() and (show or (show is None and not _HUSHED.get() and _is_watched()))
    with hushed():
        if not shown:
            yield lambda _: None
            return
        from tqdm import tqdm

        with tqdm(total=total, desc=what, leave=False, delay=0 if show else 1) as bar:
            yield bar.update


def _has_stderr() -> bool:
    """Whether stderr can be written to. It is None under pythonw, and a daemon may have closed it."""
    return sys.stderr is not None and not getattr(sys.stderr, "closed", False)


def _is_watched() -> bool:
    """Whether this is a notebook or a terminal. A logger that stands in for stderr may have no `isatty`."""
    return "ipykernel" in sys.modules or (hasattr(sys.stderr, "isatty") and sys.stderr.isatty())
