"""The `bayesnoise` command. Whatever goes wrong with the user's input ends here, as one line."""

import io
import os
import sys
import warnings
from collections.abc import Sequence

from bayesnoise._util.console import with_streams

from .arguments import UsageError, parse

__all__ = ["main"]

_WORKER_REPLACED = "A worker stopped while"  # joblib takes the loading of PyMC for a leak; no work is lost


@with_streams()
def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a console or file that lacks "±" must not lose the table
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        arguments = parse(argv)
        from . import commands  # only now, so that --help loads no heavy library

        with warnings.catch_warnings(action="ignore", category=FutureWarning):  # those are for programmers
            warnings.filterwarnings("ignore", _WORKER_REPLACED)
            warnings.showwarning = lambda message, *_, **__: _say("warning", message)
            getattr(commands, arguments.command)(arguments)
        sys.stdout.flush()
    except UsageError as error:
        return _fail(error, 2)
    except KeyboardInterrupt:
        return _fail("Interrupted.", 130)
    except BrokenPipeError:
        _discard_output()
        return _fail("The pipe was closed before all the output was written.", 141)
    except OSError as error:
        _discard_output()
        where = f"{error.filename}: " if error.filename else ""
        return _fail(f"{where}{error.strerror}." if error.strerror else error, 1)
    except MemoryError:
        return _fail("Out of memory; use fewer rows or terms, or leave out gibbs and nuts.", 1)
    except ValueError as error:
        return _fail(error, 1)
    return 0


def _fail(message: object, status: int) -> int:
    _say("error", message)
    return status


def _say(kind: str, message: object) -> None:
    line = "".join(char if char.isprintable() else " " for char in str(message))
    clear = "\r\x1b[K" if "tqdm" in sys.modules and sys.stderr.isatty() else ""  # a progress bar's line
    print(f"{clear}{kind}: {line}", file=sys.stderr)


def _discard_output() -> None:
    """Flush standard output, or if that fails, send it to the null device.

    Otherwise Python's own flush at exit would fail too, with a traceback.
    """
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
