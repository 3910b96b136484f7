"""What a Gaussian mean leaves of its rows, and how much the evidence would gain from further columns.

The rows are whitened, so that their noise is independent with variance 1. With H the loadings of the mean's
columns, Q = I − HHᵀ is the precision of the targets, and e = Qz are the residuals. Further columns C under
the prior Normal(0, s²) have the slopes b = Cᵀe and the curvature G = CᵀQC. They explain bᵀ(G + I/s²)⁻¹b of
the penalised sum of squares, at an Occam cost of ½ ln|I + s²G|.

Unlike a `Screen`, this lets the noise's overall level follow. A feature that was missing had inflated it.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayesnoise.inference.linalg.bordered import GroupedRows, Mixing, mixed
from bayesnoise.inference.linalg.factor import Factor

from .marginal import Marginal
from .quadratic import Solution

_VARIANCES = np.exp(np.arange(-6, 24, 0.5))  # the s² that are tried, in variances of the average row's noise
_LEAST_LEFT = 1e-6  # of the sum of squares, after further columns. Less than that is rounding error


class Addition(NamedTuple):
    """Further columns, under the prior sd that suits them best."""

    gain: float  # in log evidence
    coefficients: np.ndarray
    variance: float  # s²


@dataclass(frozen=True, eq=False)
class Leftover:
    mean: Solution
    root: np.ndarray  # of each row's precision
    mixing: Mixing  # in a series, the independent rows are combinations of those of the data
    loadings: np.ndarray
    residuals: np.ndarray
    squares: float
    occam: float
    rows: float

    @classmethod
    def at(cls, marginal: Marginal, u: np.ndarray, near: np.ndarray, log_sd: np.ndarray) -> "Leftover":
        """Solve for the mean under this noise and these scales. `near` is a guess at its coefficients."""
        problem, passes, prior = marginal.problem, marginal.passes, marginal.problem.w_prior
        mean = passes.quadratic(u, near).solve(prior, log_sd)
        at = passes.whole(u, mean.mean, None)
        phi, (weight, pull, mixing) = at.phi.matrix, at.as_linear()[0]
        root = np.sqrt(weight)
        loadings = mean.factor.loadings(phi.dense() if isinstance(phi, GroupedRows) else phi) * root[:, None]
        squares = np.sum(pull**2 / weight) + 2 * prior.penalty(mean.mean, log_sd)[0]
        occam = mean.factor.half_log_det + prior.scale_penalty(log_sd)
        return cls(mean, root, mixing, loadings, pull / root, float(squares), occam, problem.total)

    @property
    def evidence(self) -> float:
        """The log evidence, less a constant that depends on the u which it was made at."""
        return -self.occam - 0.5 * self.rows * float(np.log(self.squares))

    def support(self, column: np.ndarray) -> np.ndarray:
        """Return each row's share of the slope of this column, positive where it agrees with their sum."""
        white = self._whitened(column[:, None])[:, 0]
        shares = (white - self.loadings @ (white @ self.loadings)) * self.residuals
        return shares * np.sign(shares.sum())

    def adding(self, columns: np.ndarray) -> Addition:
        """Return what the evidence makes of these columns as one block."""
        white = self._whitened(columns)
        shared = self.loadings.T @ white
        curvatures, directions = np.linalg.eigh(white.T @ white - shared.T @ shared)
        slopes = self.residuals @ white @ directions
        variances = _VARIANCES * self.rows / (self.root @ self.root)
        shrink = variances[:, None] * np.maximum(curvatures, 0)
        explained = variances * np.sum(slopes**2 / (1 + shrink), axis=1)
        occam = 0.5 * np.log1p(shrink).sum(axis=1)
        gains = self._gain_from(explained) - occam
        best = gains.argmax()
        coefficients = directions @ (variances[best] * slopes / (1 + shrink[best]))
        return Addition(float(gains[best]), coefficients, float(variances[best]))

    def gains(self, columns: np.ndarray) -> np.ndarray:
        """Return the gain from each of these columns by itself."""
        white = self._whitened(columns)
        return self._single_gains(self.residuals @ white, np.sum(white**2, axis=0), self.loadings.T @ white)

    def binned_gains(self, bins: np.ndarray, factor: np.ndarray, shapes: np.ndarray) -> np.ndarray:
        """Return `gains` for the columns `factor[:, None] * shapes[bins]`, without making them."""
        spread = sparse.csr_array((factor, bins, np.arange(len(bins) + 1)), (len(bins), len(shapes)))
        if self.mixing is None:
            lengths = np.bincount(bins, (self.root * factor) ** 2, len(shapes)) @ shapes**2
        else:
            spread = self.mixing @ spread
            lengths = np.sum(shapes * ((spread.T * self.root**2 @ spread) @ shapes), axis=0)
        sums = spread.T @ (np.column_stack([self.residuals, self.loadings]) * self.root[:, None])
        products = sums.T @ shapes
        return self._single_gains(products[0], lengths, products[1:])

    def with_columns(self, columns: np.ndarray, variance: float | np.ndarray) -> "Leftover":
        """Return what is left once these columns are in the mean, with this prior variance."""
        white = self._whitened(columns * np.sqrt(variance))
        through = white - self.loadings @ (self.loadings.T @ white)
        curvatures, directions = np.linalg.eigh(white.T @ through)
        widened = 1 + np.maximum(curvatures, 0)
        directions = directions / np.sqrt(widened)
        taken, slopes = through @ directions, self.residuals @ white @ directions
        return replace(
            self,
            loadings=np.hstack([self.loadings, taken]),
            residuals=self.residuals - taken @ slopes,
            squares=max(self.squares - slopes @ slopes, _LEAST_LEFT * self.squares),
            occam=self.occam + 0.5 * np.log(widened).sum(),
        )

    def reweighted(self, variances: np.ndarray, counts: np.ndarray) -> "Leftover":
        """Return what is left where each row's noise has so many times its variance. The priors stay."""
        lost, loadings = 1 - 1 / variances, self.loadings
        factor = Factor.of(np.eye(loadings.shape[1]) - loadings.T * lost @ loadings)
        pull = factor.whiten((lost * self.residuals) @ loadings)
        root = variances**-0.5
        loadings = factor.loadings(loadings)
        return replace(
            self,
            root=self.root * root,
            loadings=loadings * root[:, None],
            residuals=(self.residuals + loadings @ pull) * root,
            squares=max(self.squares - lost @ self.residuals**2 - pull @ pull, _LEAST_LEFT * self.squares),
            occam=self.occam + factor.half_log_det + 0.5 * float(counts @ np.log(variances)),
        )

    def holding(self, count: int) -> "Leftover":
        """Return this leftover with the mean's first `count` columns held as they are from here on."""
        return replace(self, loadings=self.loadings[:, count:])

    def _whitened(self, columns: np.ndarray) -> np.ndarray:
        return self.root[:, None] * mixed(self.mixing, columns)

    def _gain_from(self, explained: np.ndarray) -> np.ndarray:
        return -0.5 * self.rows * np.log(np.maximum(1 - explained / self.squares, _LEAST_LEFT))

    def _single_gains(self, slopes: np.ndarray, lengths: np.ndarray, shared: np.ndarray) -> np.ndarray:
        """Return each column's gain by itself, which at its best prior sd is ½(z² − 1 − ln z²)."""
        curvatures = lengths - np.einsum("mc,mc->c", shared, shared) + 1e-9 * lengths + 1e-300
        z_squared = np.maximum(2 * self._gain_from(slopes**2 / curvatures), 1)
        return 0.5 * (z_squared - 1 - np.log(z_squared))
