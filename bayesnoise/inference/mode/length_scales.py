"""The evidence for a Gaussian process's length scales, with its gradient.

One side of the model is taken as a weighted linear model about the present fit, which is exact for the mean
under Gaussian noise. With τ the rows' weights and d the change in their predictor, and with m and S = A⁻¹ the
posterior of the coefficients, −ln evidence is

    ½ Σ τd² − Σ pull·d + ½ mᵀPm + ½ ln|A| + ½ s² Σ τ (1 − |f|²)

where f is a row of the process's columns F = K_xz R⁻¹, and s its sd. The last term makes it Titsias's bound
(2009) on the evidence of the whole process, and keeps lengths from being shorter than the points can follow.
The derivative in F is D = τ Φ (S + mmᵀ) − (τ·predictor + pull) mᵀ − s² τ F, in the process's columns.
Only FFᵀ matters, so the derivatives in K_xz and K_zz are D R⁻ᵀ and −½ R⁻¹ FᵀD R⁻ᵀ.
"""

import contextlib
from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse

from bayesnoise.inference import matern
from bayesnoise.inference.factor import IllConditioned
from bayesnoise.inference.problem import Prior

from .quadratic import Quadratic, Solution, scale_derivatives

_PRIOR_SD = 1.75  # of a ln length
_NARROWING = 1.0  # ln(prior sd / posterior sd) of one: near 2 if its input matters, and near 0 if not
_REACH = 2.0  # of one search, in each ln length and ln sd: the weights hold only near the present fit
_MAX_STEPS = 15
_SMALL_GAIN = 0.05  # nats, of a step


class Linearised(NamedTuple):
    """Each row's log likelihood, to second order in one side's predictor."""

    predictor: np.ndarray
    weight: np.ndarray
    pull: np.ndarray


class Evaluation(NamedTuple):
    cost: float
    gradient: np.ndarray  # in the ln lengths, then in the side's ln sds
    lengths: np.ndarray
    solution: Solution


def typical_length(inputs: int) -> float:
    """The prior's median, in sds of an input. It grows as the distance between two rows does."""
    return 2 * float(np.sqrt(inputs))


def length_penalty(lengths: np.ndarray) -> tuple[float, np.ndarray]:
    """−ln of the log-normal prior, less a constant, and its gradient in the ln lengths."""
    z = np.log(lengths / typical_length(len(lengths))) / _PRIOR_SD
    return 0.5 * float(z @ z), z / _PRIOR_SD


def occam_penalty(lengths: np.ndarray) -> float:
    """About what the log evidence loses when these lengths are integrated out, and not held."""
    return length_penalty(lengths)[0] + _NARROWING * len(lengths)


class LengthEvidence:
    """Rows enter by their sums over each site, so repeats cost next to nothing.

    Args:
        rows: The side's likelihood.
        matrix: Its columns. Those of the process, `own`, are worked out anew.
        prior: Of all their coefficients.
        sites: The distinct values of the process's inputs.
        site: Each row's position among them.
        points: The inducing points.
    """

    def __init__(
        self,
        rows: Linearised,
        matrix: np.ndarray,
        own: slice,
        prior: Prior,
        sites: np.ndarray,
        site: np.ndarray,
        points: np.ndarray,
    ) -> None:
        self.rows, self.own, self.prior = rows, own, prior
        self.sites, self.site, self.points = sites, site, points
        self.rest = np.delete(np.arange(matrix.shape[1]), own)
        self.others = matrix[:, self.rest]
        by_site = sparse.csr_array((np.ones(len(site)), (site, np.arange(len(site)))))
        weighted, moment = self.others * rows.weight[:, None], rows.weight * rows.predictor + rows.pull
        self.site_weight, self.site_others, self.site_moment = (
            by_site @ each for each in (rows.weight, weighted, moment)
        )
        self.others_gram, self.others_moment = self.others.T @ weighted, moment @ self.others

    def at(self, lengths: np.ndarray, log_sd: np.ndarray) -> Evaluation:
        own, rest, prior = self.own, self.rest, self.prior
        x, z = self.sites / lengths, self.points / lengths
        across, among = matern.Correlation.between(x, z), matern.Correlation.between(z, z)
        whitening = matern.whitening(among.value)
        columns = whitening.loadings(across.value)
        quadratic = self._quadratic(columns)
        solution = quadratic.solve(prior, log_sd)
        m = solution.mean
        penalty, by_length = length_penalty(lengths)
        variance = 1 / prior.precision(log_sd)[own.start]
        missed = variance * float(self.site_weight @ matern.left_out(columns))
        cost = self._misfit(columns, solution) + solution.factor.half_log_det + 0.5 * missed + penalty

        second = solution.factor.covariance[:, own] + np.outer(m, m[own])
        second[own] -= variance * np.eye(len(z))
        second, mean = second @ whitening.root.T, whitening.colour(m[own])
        by_across = self.site_weight[:, None] * (columns @ second[own])
        by_across += np.column_stack([self.site_others, -self.site_moment]) @ np.vstack([second[rest], mean])
        by_among = -0.5 * whitening.colour(
            quadratic.gram[own] @ second - np.outer(quadratic.moment[own], mean)
        )
        by_length += _along_inputs(by_across * across.slope, x, z) + _along_inputs(
            by_among * among.slope, z, z
        )
        by_sd = scale_derivatives(prior, solution)[0] + missed * prior.members[:, own.start]
        return Evaluation(cost, np.concatenate([by_length, by_sd]), lengths, solution)

    def improve(self, lengths: np.ndarray, log_sd: np.ndarray) -> tuple[Evaluation, float]:
        """Search the lengths and the side's scales together. Also return the gain, in nats."""
        start, count = np.concatenate([np.log(lengths), log_sd]), len(lengths)
        best = first = self.at(lengths, log_sd)
        reached = first.cost

        def cost(x: np.ndarray) -> tuple[float, np.ndarray]:
            nonlocal best
            found = first if (x == start).all() else self.at(np.exp(x[:count]), x[count:])
            best = found if found.cost < best.cost else best
            return (found.cost - first.cost) / unit, found.gradient / unit

        def stop_when_flat(_: np.ndarray) -> None:
            nonlocal reached
            if reached - best.cost < _SMALL_GAIN:
                raise StopIteration
            reached = best.cost

        unit = max(1.0, 2 * float(np.linalg.norm(first.gradient)))  # the first step is the gradient itself
        with contextlib.suppress(IllConditioned):  # the noise is too small to go further
            optimize.minimize(
                cost,
                start,
                jac=True,
                method="L-BFGS-B",
                bounds=optimize.Bounds(start - _REACH, start + _REACH),
                callback=stop_when_flat,
                options={"maxiter": _MAX_STEPS, "maxfun": 2 * _MAX_STEPS},
            )
        return best, first.cost - best.cost

    def _quadratic(self, columns: np.ndarray) -> Quadratic:
        own, rest, width = self.own, self.rest, len(self.prior.mean)
        gram, moment = np.empty((width, width)), np.empty(width)
        rooted = columns * np.sqrt(self.site_weight)[:, None]
        gram[own, own], gram[np.ix_(rest, rest)] = rooted.T @ rooted, self.others_gram
        gram[own, rest] = columns.T @ self.site_others
        gram[rest, own] = gram[own, rest].T
        moment[own], moment[rest] = self.site_moment @ columns, self.others_moment
        return Quadratic(np.zeros(width), gram, moment, least_pivot=0)

    def _misfit(self, columns: np.ndarray, solution: Solution) -> float:
        """From the rows themselves: under small noise the quadratic's own terms would cancel."""
        m, rows, prior = solution.mean, self.rows, self.prior
        change = (columns @ m[self.own])[self.site] + self.others @ m[self.rest] - rows.predictor
        of_prior = prior.penalty(m, solution.log_sd)[0] + prior.scale_penalty(solution.log_sd)
        return float(change @ (0.5 * rows.weight * change - rows.pull)) + of_prior


def _along_inputs(weights: np.ndarray, x: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Σ weights[i, j] (x_i − z_j)², for each input."""
    return weights.sum(axis=1) @ x**2 + weights.sum(axis=0) @ z**2 - 2 * np.sum(x * (weights @ z), axis=0)
