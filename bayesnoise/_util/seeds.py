"""Seeds. NumPy's global state is neither read nor changed."""

from numbers import Integral

import numpy as np

Seed = int | np.random.Generator | np.random.SeedSequence | np.random.RandomState | None


def as_integer(seed: Seed) -> int:
    """Return the seed as a whole number that can be recorded and used again. None gives a fresh one."""
    if isinstance(seed, Integral) and int(seed) >= 0:
        return int(seed)
    if isinstance(seed, np.random.RandomState):
        return int(seed.randint(2**31 - 1))
    if seed is None or isinstance(seed, np.random.Generator | np.random.SeedSequence):
        return int(np.random.default_rng(seed).integers(2**31 - 1))
    raise ValueError(f"seed is {seed!r}; give a whole number from 0 up, a NumPy generator, or None.")


def generator(seed: Seed) -> np.random.Generator:
    return np.random.default_rng(as_integer(seed))
