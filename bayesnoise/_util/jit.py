"""The one set of options under which numba compiles our kernels, and the cache of their machine code."""

import ast
import contextlib
import functools
import pickle
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache

# Sums may be reordered and fused, which lets them vectorise. NaN and infinity keep their meaning.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "arcp", "nsz"}}
_ABOVE_THE_PACKAGE = Path(__file__).parents[2]
_CACHE_FAULTS = (OSError, EOFError, pickle.UnpicklingError)  # a full disk, a lost folder, a file cut short


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use, and keep the machine code on disk wherever numba finds a writable folder."""
    return _compiled(function, _nrt=True)


def lean_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a kernel that neither makes nor returns an array, and so need not count references to any.

    `_nrt` is private to numba. With the counting, Gibbs takes 35% longer on 20 rows, and no longer on 5,000.
    """
    return _compiled(function, _nrt=False)


def inner_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a lean kernel that only other kernels may call, as it has no wrapper for Python to call.

    A wrapper that unpacks records of many arrays takes longer to compile than the kernel itself.
    """
    return _compiled(function, _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)


def specialised(function: Any, *arguments: Any) -> Callable[..., Any]:
    """Return a kernel's machine code for arguments of exactly these types, which it then does not check.

    Working out the types of large records takes 30 µs a call, which is more than a small model's own work.
    """
    is_compiled = hasattr(function, "compile")  # NUMBA_DISABLE_JIT leaves a plain function
    return function.compile(tuple(map(numba.typeof, arguments))) if is_compiled else function


class _OptionalCache(FunctionCache):
    """A cache that only ever saves time: a kernel that can't be read or written is compiled and run."""

    def load_overload(self, *arguments: Any) -> Any:
        with contextlib.suppress(*_CACHE_FAULTS):
            return super().load_overload(*arguments)
        with contextlib.suppress(OSError):
            self.flush()  # an empty index takes the place of a damaged one
        return None

    def save_overload(self, *arguments: Any) -> None:
        with contextlib.suppress(*_CACHE_FAULTS):
            super().save_overload(*arguments)


def _compiled(function: Callable[..., Any], **options: bool) -> Callable[..., Any]:
    compiled = numba.njit(**_OPTIONS, **options)(function)
    with contextlib.suppress(OSError, RuntimeError):  # no source file, or no writable folder: no cache
        function.__qualname__ += f"_{_fingerprint(Path(function.__code__.co_filename)):x}"
        compiled._cache = _OptionalCache(function)  # `cache=True` would put a plain FunctionCache here
    return compiled


@functools.cache
def _fingerprint(path: Path) -> int:
    """Return a checksum of the source that the kernels of this file compile in.

    numba keys its cache by a kernel's own file and name. It would miss a change to a constant or a record
    that the file imports, or to another file's kernels and what those import.
    """
    source = path.read_bytes()
    parts = [
        _fingerprint(each) if _holds_kernels(each) else zlib.crc32(each.read_bytes())
        for each in _imported_files(path, source)
    ]
    return zlib.crc32(source + repr(parts).encode())


def _holds_kernels(path: Path) -> bool:
    return path.stem.endswith("_kernels") or (path.parent.name == "kernels" and path.stem != "__init__")


def _imported_files(path: Path, source: bytes) -> Iterator[Path]:
    """Yield the package's files that the `from ... import` lines of a source name."""
    for line in ast.parse(source).body:
        if isinstance(line, ast.ImportFrom):
            start = path.parents[line.level - 1] if line.level else _ABOVE_THE_PACKAGE
            module = start.joinpath(*(line.module or "").split("."))
            if line.level or module.is_relative_to(_ABOVE_THE_PACKAGE / "bayesnoise"):
                named = [module, module / "__init__", *(module / each.name for each in line.names)]
                yield from filter(Path.is_file, (each.with_suffix(".py") for each in named))
