"""The one set of options under which numba compiles our kernels."""

from collections.abc import Callable
from typing import Any

import numba

# Sums may be reordered and fused, which lets them vectorise. NaN and infinity keep their meaning.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "arcp", "nsz"}}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use, and keep the machine code on disk wherever numba finds a writable folder."""
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # a read-only install and no writable home: compile in each process
        return numba.njit(**_OPTIONS)(function)
