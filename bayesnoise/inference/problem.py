"""What every engine is given: rows, priors and the floor on the noise.

t ~ Normal(Φw, 1/β) with ln β = Ψu. Row n counts c_n times, and carries the prior factor exp(−½ β δ²).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import special

from bayesnoise._util.threads import slices

LOG_PRECISION_LIMIT = 200.0  # |ln β| is held below this, so that nothing overflows
_CELLS_A_CHUNK = 400_000


class Chunk(NamedTuple):
    phi: np.ndarray
    psi: np.ndarray
    t: np.ndarray
    counts: np.ndarray


@dataclass(frozen=True, eq=False)
class Matrix:
    """Φ or Ψ, produced a few rows at a time: `dense(rows)` equals `sparse(rows)` times `transform`.

    `sparse` gives the columns and the values of each row's non-zeros, both (non-zeros a row, rows).
    """

    dense: Callable[[slice], np.ndarray]
    sparse: Callable[[slice], tuple[np.ndarray, np.ndarray]]
    transform: np.ndarray

    @property
    def width(self) -> int:
        return self.transform.shape[1]

    @cached_property
    def nonzeros(self) -> int:
        return len(self.sparse(slice(0, 1))[0])

    def every(self, step: int) -> "Matrix":
        def spread(rows: slice) -> slice:
            return slice(rows.start * step, rows.stop * step, (rows.step or 1) * step)

        return Matrix(
            lambda rows: self.dense(spread(rows)), lambda rows: self.sparse(spread(rows)), self.transform
        )


@dataclass(frozen=True, eq=False)
class Prior:
    """Independent Gaussians on `root @ (coefficients − mean)`, whose sds are fixed or learnt by group."""

    mean: np.ndarray
    sd: np.ndarray  # ignored where the sd is learnt
    group: np.ndarray  # which learnt sd each coefficient has, or −1
    hyper: np.ndarray  # (groups, 3): ln p(sd) = −a·sd − ½ c (sd − b)² for each row (a, b, c)
    root: np.ndarray | None = None  # None is the identity
    sigma: tuple[float, float] | None = None  # mean and sd of a Normal on exp(−u₀/2), in place of u₀'s

    @property
    def groups(self) -> int:
        return len(self.hyper)

    @cached_property
    def members(self) -> np.ndarray:
        """(groups, coefficients), 1 where a coefficient is in a group."""
        return (self.group == np.arange(self.groups)[:, None]).astype(float)

    @cached_property
    def fixed_precision(self) -> np.ndarray:
        return np.where(self.group < 0, self.sd**-2.0, 0.0)

    def precision(self, log_sd: np.ndarray) -> np.ndarray:
        return self.fixed_precision + np.exp(-2 * log_sd) @ self.members

    def rooted(self, vectors: np.ndarray) -> np.ndarray:
        return vectors if self.root is None else self.root @ vectors

    def precision_matrix(self, log_sd: np.ndarray) -> np.ndarray:
        precision = self.precision(log_sd)
        return np.diag(precision) if self.root is None else self.root.T * precision @ self.root

    def penalty(self, coefficients: np.ndarray, log_sd: np.ndarray) -> tuple[float, np.ndarray]:
        """The quadratic part of −ln p(coefficients), and its gradient."""
        offset = self.rooted(coefficients - self.mean)
        pull = self.precision(log_sd) * offset
        return 0.5 * float(offset @ pull), pull if self.root is None else pull @ self.root

    def scale_penalty(self, log_sd: np.ndarray) -> float:
        """The rest of −ln p(coefficients, ln sd): normalisers, hyperpriors and the Jacobian."""
        sd, (rate, centre, precision) = np.exp(log_sd), self.hyper.T
        return float(
            (self.members.sum(axis=1) - 1) @ log_sd + rate @ sd + 0.5 * precision @ (sd - centre) ** 2
        )

    @property
    def log_normaliser(self) -> float:
        """The constants that the penalties leave out, but for the 2π, which an integral cancels."""
        rate, centre, precision = self.hyper.T
        normal, fixed = precision > 0, self.fixed_precision
        total = 0.5 * np.log(fixed[fixed > 0]).sum() + np.log(rate[~normal]).sum()
        total += _log_truncated(centre[normal], precision[normal] ** -0.5).sum()
        if self.sigma:
            total += _log_truncated(*np.array(self.sigma)) + 0.5 * np.log(np.pi / 2)
        return float(total + (0 if self.root is None else np.linalg.slogdet(self.root)[1]))

    def sigma_penalty(self, u: np.ndarray) -> tuple[float, float, float]:
        """−ln p(u₀) under `sigma`, its slope, and a curvature that is never negative."""
        if self.sigma is None:
            return 0.0, 0.0, 0.0
        (mean, sd), sigma = self.sigma, np.exp(-u[0] / 2)
        z, slope = (sigma - mean) / sd, -sigma / (2 * sd)
        return 0.5 * z**2 + u[0] / 2, z * slope + 0.5, slope**2 + max(-z * slope / 2, 0)

    def starting_log_sd(self, default: float) -> np.ndarray:
        _, centre, precision = self.hyper.T
        stated = np.maximum(centre, np.where(precision > 0, precision, 1) ** -0.5)
        return np.log(np.where(precision > 0, stated, default))


@dataclass(frozen=True, eq=False)
class Custom:
    """A PyMC distribution in place of one of the Gaussian or Exponential priors."""

    name: str
    side: Literal["mean", "noise"]
    target: Literal["coefficients", "sd", "sigma"]
    positions: np.ndarray  # columns, or the one group
    distribution: Any
    unit: float = 1.0
    offset: float = 0.0

    def to_engine(self, value: np.ndarray) -> tuple[np.ndarray, Any]:
        """A value in the user's units as a coefficient or ln sd, and the slope of that map."""
        if self.target == "coefficients":
            return (value - self.offset) / self.unit, 1 / self.unit
        power = 1 if self.target == "sd" else -2
        return power * np.log(value / self.unit), power / value

    def to_user(self, value: np.ndarray) -> np.ndarray:
        if self.target == "coefficients":
            return self.offset + self.unit * value
        return self.unit * np.exp(value if self.target == "sd" else -value / 2)


@dataclass(frozen=True, eq=False)
class Problem:
    phi: Matrix
    psi: Matrix
    t: np.ndarray
    counts: np.ndarray | None  # None is 1 for every row
    floor: float  # δ²
    w_prior: Prior
    u_prior: Prior

    def __len__(self) -> int:
        return len(self.t)

    @cached_property
    def total(self) -> float:
        return float(len(self) if self.counts is None else self.counts.sum())

    def counts_of(self, rows: slice) -> np.ndarray:
        return np.ones(rows.stop - rows.start) if self.counts is None else self.counts[rows]

    def chunk(self, rows: slice) -> Chunk:
        return Chunk(self.phi.dense(rows), self.psi.dense(rows), self.t[rows], self.counts_of(rows))

    def whole(self) -> Chunk:
        return self.chunk(slice(0, len(self)))

    def slices(self) -> list[slice]:
        width = self.phi.width + self.psi.width
        return slices(len(self), max(_CELLS_A_CHUNK // width, width))

    def every(self, step: int) -> "Problem":
        counts = None if self.counts is None else self.counts[::step].copy()
        return replace(
            self, phi=self.phi.every(step), psi=self.psi.every(step), t=self.t[::step].copy(), counts=counts
        )


def _log_truncated(mean: np.ndarray, sd: np.ndarray) -> np.ndarray:
    """The log normaliser of a Normal that is cut off at zero."""
    return -np.log(sd * np.sqrt(2 * np.pi)) - special.log_ndtr(mean / sd)
