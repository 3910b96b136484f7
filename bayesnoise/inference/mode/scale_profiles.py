"""How the evidence changes along each learnt scale, with the other scales and the rows' weights held still.

The posterior of a ln sd is skewed, with a long tail toward zero, so its curvature says too little.
These profiles need no pass over the rows.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from bayesnoise.inference.linalg.factor import IllConditioned
from bayesnoise.inference.posterior.scale_spread import SCORES, ScaleSpread
from bayesnoise.inference.priors.prior import Prior

from .descent import Mode, noise_quadratic
from .quadratic import LEAST_CURVATURE, Quadratic, Solution, block_gains, scale_derivatives

_GRID, _REACH = np.linspace(-1, 1, 161), 12.0  # a profile reaches this far each way, in ln sd
_WALK = (1.0, 2.0, 3.5, 6.0, 10.0, 16.0)  # in posterior sds: where a group's scale is tried
_LONGEST_STRIDE = 0.6  # in ln sd, for one such sd
_NEGLIGIBLE = 5.0  # nats below the mode, where a walk ends
_GAUSSIAN = 0.05  # a posterior sd below which a ln sd has no skew to speak of


class ScaleProfiles(NamedTuple):
    spread: ScaleSpread
    log_stretch: np.ndarray  # (scores, scales): ln of the slope of each ln sd in its normal score

    def log_jacobian(self, scores: np.ndarray) -> np.ndarray:
        """Return ln |∂(ln sds)/∂(scores)| at each of some points."""
        return self.spread._replace(quantiles=self.log_stretch).at(scores).sum(axis=1)


def profile_scales(mode: Mode) -> ScaleProfiles:
    problem, point = mode.marginal.problem, mode.point
    of_mean = Quadratic(
        point.w.mean, point.gram, problem.w_prior.penalty(point.w.mean, point.w.log_sd)[1], least_pivot=0
    )
    of_noise = noise_quadratic(point)
    sides = (
        _side_profiles(problem.w_prior, of_mean, point.w),
        _side_profiles(problem.u_prior, of_noise, of_noise.solve(problem.u_prior, mode.u_log_sd)),
    )
    quantiles = np.hstack([each.quantiles for each in sides])
    spread = ScaleSpread(quantiles, linalg.block_diag(*(each.root for each in sides)))
    return ScaleProfiles(spread, np.log(np.gradient(quantiles, SCORES, axis=0)))


def _side_profiles(prior: Prior, likelihood: Quadratic, at: Solution) -> ScaleSpread:
    quantiles = np.empty((len(SCORES), prior.scale_count))
    if not prior.scale_count:
        return ScaleSpread(quantiles, np.empty((0, 0)))
    curvatures, directions = np.linalg.eigh(scale_derivatives(prior, at)[1])
    curvatures = np.maximum(curvatures, LEAST_CURVATURE)
    covariance = directions / curvatures @ directions.T
    marginal_sd = np.sqrt(covariance.diagonal())
    held_sd = (directions**2 @ curvatures) ** -0.5
    of_terms = prior.term_scales
    for j, sd in enumerate(held_sd):
        steps = sd * np.sinh(_GRID * np.arcsinh(_REACH / sd))
        if sd < _GAUSSIAN:
            offsets = sd * SCORES
        elif j in of_terms:
            offsets = quantiles_of(steps, block_gains(prior, at, j, steps))
        else:
            offsets = quantiles_of(steps, _walked_gains(prior, likelihood, at.log_sd, j, sd, steps))
        quantiles[:, j] = at.log_sd[j] + offsets * marginal_sd[j] / sd  # wider, as the others are not still
    variances, axes = np.linalg.eigh(covariance / np.outer(marginal_sd, marginal_sd))
    return ScaleSpread(quantiles, axes * np.sqrt(np.maximum(variances, 0)) @ axes.T)


def _walked_gains(
    prior: Prior, likelihood: Quadratic, log_sd: np.ndarray, j: int, sd: float, steps: np.ndarray
) -> np.ndarray:
    """Return the gain in log evidence at `steps` along a group's scale, which has no closed form.

    The signed root of the loss is nearly straight, so a few solutions on each side are enough.
    """
    axis, least = np.eye(len(log_sd))[j], likelihood.solve(prior, log_sd).cost
    roots = {0.0: 0.0}
    for sign in (-1, 1):
        for step in sign * min(sd, _LONGEST_STRIDE) * np.array(_WALK):
            try:
                loss = max(likelihood.solve(prior, log_sd + step * axis).cost - least, 0)
            except IllConditioned:
                loss = np.inf
            roots[step] = sign * np.sqrt(min(loss, 100 * _NEGLIGIBLE))
            if loss > _NEGLIGIBLE:
                break
        roots[2 * step] = 2 * roots[step]
    places = sorted(roots)
    return -(np.interp(steps, places, [roots[each] for each in places], left=np.inf, right=np.inf) ** 2)


def quantiles_of(steps: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Return the quantiles at `SCORES` of the density exp(gains)."""
    density = np.exp(gains - gains.max())
    below = np.concatenate([[0], np.cumsum(np.diff(steps) * (density[1:] + density[:-1]))])
    return np.interp(SCORES, special.ndtri(np.clip(below / below[-1], 1e-12, 1 - 1e-12)), steps)
