"""The one way to write a file: the old one gives way only to a complete new one."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def is_stream(path: Path) -> bool:
    return path.is_fifo() or path.is_char_device()


def check_destination(path: Path) -> None:
    real = Path(os.path.realpath(path))
    if real.is_dir() or not real.parent.is_dir():
        raise FileNotFoundError(f"Can't write {path}; give a file name inside a folder that exists.")
    if real.exists() and not os.access(real, os.W_OK):
        raise PermissionError(errno.EACCES, "The file is read-only", str(path))


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield the name to write to. It becomes `path` when the block ends, so a failure keeps the old file.

    A link is followed, and a pipe or a device is written to directly.
    """
    if is_stream(path):
        yield path
        return
    check_destination(path)
    real = Path(os.path.realpath(path))
    temporary = real.with_name(f".{secrets.token_hex(8)}{path.suffix}")
    try:
        temporary.touch(exist_ok=False)
        if real.exists():  # now, so that private data are never open to others
            shutil.copymode(real, temporary)
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(real)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        temporary.unlink(missing_ok=True)
