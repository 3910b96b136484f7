"""A quadratic log likelihood under a Gaussian prior: its posterior, and the prior scales that it favours."""

from dataclasses import dataclass

import numpy as np

from bayesnoise.inference.linalg.bordered_factor import factorise
from bayesnoise.inference.linalg.factor import Factor
from bayesnoise.inference.priors import scale_prior
from bayesnoise.inference.priors.prior import Prior

from .population_scales import population_derivatives

_LEAST_PIVOT = 1e-9  # a Cholesky pivot this far below its diagonal entry has lost too many digits
LEAST_CURVATURE = 0.25  # in a ln sd, whose prior alone has an sd of about 2
_LONGEST_STEP = 1.5  # in ln sd
_ROWS_A_STEP, _MOST_STEPS = 2_500, 100  # a step on a small side takes as long as a pass over so many rows
_SETTLED = 1e-8  # twice the gain that a step promises
_LEAPS = np.arange(0, 9, 0.5)  # in ln sd


@dataclass(frozen=True, eq=False)
class Solution:
    mean: np.ndarray
    factor: Factor
    log_sd: np.ndarray
    cost: float  # −ln of evidence × hyperprior, less the Quadratic's own cost


@dataclass(frozen=True, eq=False)
class Quadratic:
    """−ln likelihood = ½ dᵀ gram d − momentᵀ d + cost, in d = coefficients − centre.

    A centre near the answer keeps large terms from cancelling. With `root`, the R of a QR factorisation
    of the weighted rows beside their residuals, the normal equations are never formed.
    """

    centre: np.ndarray
    gram: np.ndarray
    moment: np.ndarray
    root: np.ndarray | None = None
    least_pivot: float = _LEAST_PIVOT
    cost: float = np.nan

    def solve(self, prior: Prior, log_sd: np.ndarray) -> Solution:
        penalty, pull = prior.penalty(self.centre, log_sd)
        if self.root is None:
            factor = factorise(self.gram + prior.precision_matrix(log_sd), self.least_pivot)
            whitened = factor.whiten(self.moment - pull)
            misfit = penalty - 0.5 * whitened @ whitened
        else:
            rows = prior.rooted(np.column_stack([np.eye(len(pull)), prior.mean - self.centre]))
            rows = np.vstack([self.root, rows * np.sqrt(prior.precision(log_sd))[:, None]])
            root = np.asarray(np.linalg.qr(rows, mode="r"))
            factor, whitened = Factor.of_triangle(root[:-1, :-1]), root[:-1, -1]
            misfit = 0.5 * root[-1, -1] ** 2
        cost = misfit + factor.half_log_det + prior.scale_penalty(log_sd)
        return Solution(self.centre + factor.colour(whitened), factor, log_sd, float(cost))

    def improve_scales(self, prior: Prior, log_sd: np.ndarray, rows: int) -> tuple[Solution, float]:
        """Take Newton steps in ln sd. Also return twice the gain that the last promised: 0 at the mode.

        One step is taken, or for many `rows` as many as cost less than a pass over those.
        """
        current, promised = self.solve(prior, log_sd), 0.0
        affordable = rows // max(_ROWS_A_STEP, len(prior.mean) ** 2 // 4)
        for _ in range(min(max(affordable, 1), _MOST_STEPS) if prior.scale_count else 0):
            before, (current, promised) = current, self._step_scales(prior, current)
            if current is before or promised < _SETTLED:
                break
        return current, promised

    def _step_scales(self, prior: Prior, current: Solution) -> tuple[Solution, float]:
        gradient, hessian = scale_derivatives(prior, current)
        curvatures, directions = np.linalg.eigh(hessian)
        step = -directions @ (gradient @ directions / np.maximum(np.abs(curvatures), LEAST_CURVATURE))
        promised = -float(gradient @ step)
        step *= min(1, _LONGEST_STEP / max(np.abs(step).max(), 1e-300))
        for _ in range(8):
            trial = self.solve(prior, current.log_sd + step)
            if promised < 1e-3 or trial.cost <= current.cost:  # rounding would hide so small a gain
                return trial, promised
            step /= 2
        return current, promised


def scale_derivatives(prior: Prior, at: Solution) -> tuple[np.ndarray, np.ndarray]:
    """Gradient and Hessian of `at.cost` in ln sd.

    With z the coefficients and S their posterior covariance, both in prior sds, a group's gradient is
    Σ(1 − z² − S_ii) plus the hyperprior's. Its zero is the fixed point of MacKay's update.
    """
    if prior.eliminated or prior.correlated:  # otherwise there is this shortcut
        return population_derivatives(prior, at.mean, at.factor, at.log_sd)
    members, inverse_sd = prior.members, np.sqrt(prior.precision(at.log_sd))
    z = inverse_sd * (at.mean - prior.mean)
    covariance = at.factor.covariance * np.outer(inverse_sd, inverse_sd)
    squares = members @ (z**2 + covariance.diagonal())
    slope, curvature = prior.scale_derivatives(at.log_sd)
    gradient, hessian = slope - squares, np.diag(2 * squares + curvature)
    return gradient, hessian - members @ (covariance * (4 * np.outer(z, z) + 2 * covariance)) @ members.T


def evidence_by_scale(slopes: np.ndarray, curvatures: np.ndarray, log_sds: np.ndarray) -> np.ndarray:
    """The log Bayes factor of a block at each prior sd s, against s = 0.

    It is ½ Σ s²b²/(1 + s²λ) − ln(1 + s²λ) over the directions in which the likelihood has slope b and
    curvature λ, once the other coefficients have adjusted.
    """
    variance = np.exp(2 * log_sds)[:, None]
    shrink = variance * np.maximum(curvatures, 0)
    return 0.5 * np.sum(variance * slopes**2 / (1 + shrink) - np.log1p(shrink), axis=1)


def block_gains(prior: Prior, at: Solution, j: int, steps: np.ndarray) -> np.ndarray:
    """Return the log posterior, up to a constant, at these steps in the ln sd of one term's block."""
    members, sd = np.flatnonzero(prior.scale_of == j), np.exp(at.log_sd[j])
    factor = at.factor.root[members] / sd
    variances, directions = np.linalg.eigh(factor @ factor.T)
    variances = np.maximum(variances, 1e-12)
    slopes = (at.mean - prior.mean)[members] / sd @ directions / variances
    gains = evidence_by_scale(slopes, 1 / variances - 1, steps)
    return gains - scale_prior.penalty(prior.hyper[j], at.log_sd[j] + steps)


def rougher_mode(prior: Prior, at: Solution) -> np.ndarray | None:
    """Scales with higher evidence than this local mode has, or None.

    A fast wave passes for noise under a small sd and is signal under a large one, with a valley between.
    """
    best, found = 1.0, None  # a gain of under a nat is not worth the leap
    for j in prior.term_scales:
        if np.sum(prior.scale_of == j) > 1:
            gains = block_gains(prior, at, j, _LEAPS)
            if gains.max() - gains[0] > best:
                best, found = gains.max() - gains[0], at.log_sd.copy()
                found[j] += _LEAPS[gains.argmax()]
    return found
