"""Files that a command writes: checked before the long work, and given a folder after it."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

from bayesnoise._util.files import is_stream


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
        if stream and is_stream(path):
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


def with_folder(path: Path) -> Path:
    """Make the folder of an output, once there is something to write."""
    Path(os.path.realpath(path)).parent.mkdir(parents=True, exist_ok=True)
    return path
