"""From the target t to the engines' z = (g(t) − offset) / scale, and back."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from bayesnoise.inference.reals import Reals

from .parameter import Parameter

EXPONENT = Parameter("exponent", "power of the transform: 1 is none, and 0 a log", (0.75, 1.0))
_LOG_LIMIT = 300.0  # the square of its exponential is still finite


@dataclass(frozen=True, eq=False)
class TargetMap(ABC):
    """An increasing map from the target t to the engines' z.

    As in a `Shape`, the field of a parameter holds a number or an array that broadcasts.
    """

    name: ClassVar[str | None]  # as `transform=` has it
    parameters: ClassVar[tuple[Parameter, ...]] = ()

    offset: float
    scale: float

    @abstractmethod
    def forward(self, t: np.ndarray) -> tuple[np.ndarray, Reals]:
        """Return z, and the log Jacobian ln(dz/dt)."""

    @abstractmethod
    def inverse(self, z: np.ndarray) -> np.ndarray: ...

    def tame_inverse(self, z: np.ndarray, reach: np.ndarray) -> np.ndarray:
        """The inverse that moments are taken with. It is exact up to `reach`, and at most linear far out."""
        return self.inverse(z)

    def describe(self, target: str) -> str:
        """Return g(t) in words, given the target's name."""
        return target


@dataclass(frozen=True, eq=False)
class Affine(TargetMap):
    name = None

    def forward(self, t: np.ndarray) -> tuple[np.ndarray, Reals]:
        return (t - self.offset) / self.scale, -np.log(self.scale)

    def inverse(self, z: np.ndarray) -> np.ndarray:
        return self.offset + self.scale * z


@dataclass(frozen=True, eq=False)
class Log(TargetMap):
    """The map with g(t) = ln t.

    The exponential of heavy-tailed noise has no mean, so for moments the inverse runs straight above a
    ceiling.
    """

    name = "log"

    ceiling: float  # in z

    def forward(self, t: np.ndarray) -> tuple[np.ndarray, Reals]:
        with np.errstate(divide="ignore"):
            g = np.log(np.maximum(t, 0))
        return (g - self.offset) / self.scale, np.where(t > 0, -g - np.log(self.scale), -np.inf)

    def inverse(self, z: np.ndarray) -> np.ndarray:
        return np.exp(np.minimum(self.offset + self.scale * z, _LOG_LIMIT))

    def tame_inverse(self, z: np.ndarray, reach: np.ndarray) -> np.ndarray:
        inside = np.minimum(z, np.maximum(reach, self.ceiling))
        return self.inverse(inside) * (1 + self.scale * (z - inside))

    def describe(self, target: str) -> str:
        return f"log({target})"


@dataclass(frozen=True, eq=False)
class Logit(TargetMap):
    """The map with g(t) = ln(t − lo) − ln(hi − t)."""

    name = "logit"

    lo: float
    hi: float

    def forward(self, t: np.ndarray) -> tuple[np.ndarray, Reals]:
        with np.errstate(divide="ignore"):
            above, below = (
                np.log(np.clip(each, 0, self.hi - self.lo)) for each in (t - self.lo, self.hi - t)
            )
        log_slope = np.log((self.hi - self.lo) / self.scale) - above - below
        return (above - below - self.offset) / self.scale, np.where(log_slope == np.inf, -np.inf, log_slope)

    def inverse(self, z: np.ndarray) -> np.ndarray:
        return self.lo + (self.hi - self.lo) * special.expit(self.offset + self.scale * z)

    def describe(self, target: str) -> str:
        return f"logit({target})"


@dataclass(frozen=True, eq=False)
class Power(TargetMap):
    """A power transform g, which bends from `lo` to `hi` and runs straight beyond them.

    It has slope 1 where t = g(t) = offset. With its straight ends it maps the whole line onto itself at
    every exponent: no mass is lost, and the moments are finite.
    """

    name = "power"
    parameters = (EXPONENT,)

    lo: float
    hi: float
    exponent: Reals

    def forward(self, t: np.ndarray) -> tuple[np.ndarray, Reals]:
        inside = np.clip(t, self.lo, self.hi)
        bent, log_slope = self._bend(inside)
        if (inside != t).any():
            bent = bent + (t - inside) * np.exp(log_slope)
        return bent / self.scale, log_slope - np.log(self.scale)

    def inverse(self, z: np.ndarray) -> np.ndarray:
        lo, lo_slope = self._bend(np.array(self.lo))
        hi, hi_slope = self._bend(np.array(self.hi))
        bent = self.scale * z
        inside = np.clip(bent, lo, hi)
        beyond = (bent - inside) * np.where(bent < lo, np.exp(-lo_slope), np.exp(-hi_slope))
        with np.errstate(divide="ignore", over="ignore"):  # rounding can reach the bound of a strong bend
            return np.clip(self._unbend(inside), self.lo, self.hi) + beyond

    def describe(self, target: str) -> str:
        return f"transformed {target}"

    @abstractmethod
    def _bend(self, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """g(t) − offset, and ln g′(t)."""

    @abstractmethod
    def _unbend(self, bent: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class BoxCox(Power):
    """A power of t itself, which needs `lo` above 0."""

    def _bend(self, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        log = np.log(t / self.offset)
        return self.offset * _raised(log, self.exponent), (self.exponent - 1) * log

    def _unbend(self, bent: np.ndarray) -> np.ndarray:
        return self.offset * np.exp(_lowered(bent / self.offset, self.exponent))


@dataclass(frozen=True, eq=False)
class YeoJohnson(Power):
    """A power of 1 + |t − offset| / scale, for a target of either sign.

    The power is the exponent above the offset, and 2 − exponent below it.
    """

    def _bend(self, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        side = np.sign(t - self.offset)
        log = np.log1p(np.abs(t - self.offset) / self.scale)
        excess = side * (self.exponent - 1)
        return side * self.scale * _raised(log, 1 + excess), excess * log

    def _unbend(self, bent: np.ndarray) -> np.ndarray:
        side = np.sign(bent)
        log = _lowered(np.abs(bent) / self.scale, 1 + side * (self.exponent - 1))
        return self.offset + side * self.scale * np.expm1(log)


def _raised(log: np.ndarray, power: Reals) -> np.ndarray:
    """(x^power − 1) / power, from ln x."""
    power = _not_zero(power)
    return np.expm1(np.minimum(power * log, _LOG_LIMIT)) / power


def _lowered(raised: np.ndarray, power: Reals) -> np.ndarray:
    """The inverse of `_raised`."""
    power = _not_zero(power)
    return np.log1p(np.maximum(power * raised, -1)) / power


def _not_zero(power: Reals) -> Reals:
    return power + 1e-30 * (power == 0)
