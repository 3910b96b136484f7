"""Files that a command writes: checked before the long work, and replaced only by a complete one."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


def check_outputs(
    outputs: Iterable[Path], inputs: Iterable[Path | None] = (), *, stream: bool = False
) -> None:
    """Refuse what can't or mustn't be written, and create nothing. A `stream` may be a pipe or a device."""
    sources = [each for each in inputs if each and each.is_file()]
    for path in outputs:
        real = Path(os.path.realpath(path))
        for source in sources:
            if real.is_file() and real.samefile(source):
                raise ValueError(f"Writing {path} would overwrite the input {source}; give another --out.")
        if stream and _is_stream(path):
            continue
        if real.exists() and not real.is_file():
            raise ValueError(f"{path} is a folder or a device, not a file; give another --out.")
        if real.exists() and not os.access(real, os.W_OK):
            raise ValueError(f"{path} is read-only; give another --out.")
        folder = next(each for each in real.parents if each.exists())
        try:
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            raise ValueError(
                f"Can't write {path} ({folder}: {error.strerror}); give another --out."
            ) from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield the name to write to. It becomes `path` when the block ends, so a failure keeps the old file."""
    if _is_stream(path):
        yield path
        return
    real = Path(os.path.realpath(path))
    real.parent.mkdir(parents=True, exist_ok=True)
    temporary = real.with_name(f".{secrets.token_hex(8)}{path.suffix}")
    try:
        yield temporary
        if real.exists():
            shutil.copymode(real, temporary)
        temporary.replace(real)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        temporary.unlink(missing_ok=True)


def _is_stream(path: Path) -> bool:
    return path.is_fifo() or path.is_char_device()
