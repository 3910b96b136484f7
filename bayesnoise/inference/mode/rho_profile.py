"""How the evidence changes along ρ, with the noise following it and the scales held still.

A short series can't tell ρ = 0.9 from a random walk. So the posterior of ρ's θ has a long shelf toward 1, on
which the noise grows without bound, and its curvature at the mode says nothing of that.
"""

import contextlib

import numpy as np

from bayesnoise.inference.posterior.scale_spread import SCORES
from bayesnoise.inference.posterior.tether import Tether

from .descent import Mode
from .scale_profiles import quantiles_of
from .tethered import RhoBend, columns_of_covariance, settle, tethered_places

_WALK = (1.5, 3.0, 5.0, 8.0, 12.0, 18.0)  # in posterior sds
_LONGEST_STRIDE = 0.6  # in θ, for one such sd
_SLACK = 0.05  # of the tether that holds θ, in strides
_NEGLIGIBLE = 7.0  # nats below the mode, where a walk ends
_GAUSSIAN = 0.1  # a posterior sd below which θ has no shelf
_POINTS = 200


def bend_along_rho(mode: Mode) -> RhoBend | None:
    """Return the map from the Gaussian at the mode to this profile, or None where none is needed."""
    if not (law := mode.marginal.problem.law).is_series or law.held:
        return None
    places = tethered_places(mode)
    covariance = columns_of_covariance(mode.u_factor(), places[-1:], len(mode.point.u))[places, 0]
    if (sd := np.sqrt(covariance[-1])) < _GAUSSIAN:
        return None
    offsets, losses = _walk(mode, min(sd, _LONGEST_STRIDE))
    if len(losses) < 3:
        return None
    # The signed root of the loss is nearly straight between the points of the walk.
    steps = np.linspace(offsets[-1, 0], offsets[-1, -1], _POINTS)
    roots = np.sign(offsets[-1] - offsets[-1, losses.argmin()]) * np.sqrt(losses - losses.min())
    straight = np.linspace(SCORES[0], SCORES[-1], _POINTS) * sd
    bent = np.interp(straight, SCORES * sd, quantiles_of(steps, -(np.interp(steps, offsets[-1], roots) ** 2)))
    followed = np.array([np.interp(bent, offsets[-1], each) for each in offsets])
    shifts = followed - np.outer(covariance / sd**2, straight)
    return RhoBend(straight, shifts, np.maximum(np.gradient(bent, straight), _SLACK))


def _walk(mode: Mode, stride: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the offsets of the tethered entries, (entries, points) in order of ρ, and the cost at each."""
    marginal, places, found = mode.marginal, tethered_places(mode), {}
    for steps in (0.0, *_WALK), np.negative(_WALK):
        point = mode.point
        with contextlib.suppress(np.linalg.LinAlgError):
            for step in steps:
                centre = mode.point.u[places[-1:]] + step * stride
                tether = Tether(places[-1:], centre, np.array([_SLACK * stride]))
                fit = settle(marginal, point, mode.u_log_sd, tether)
                if not (fit.mode.converged and np.isfinite(fit.log_density)):
                    break
                found[step] = *(fit.mode.point.u - mode.point.u)[places], -fit.log_density
                if -fit.log_density > min(each[-1] for each in found.values()) + _NEGLIGIBLE:
                    break
                point = marginal.moved(point, fit.mode.point.u - point.u)
    table = np.reshape([found[step] for step in sorted(found)], (-1, len(places) + 1)).T
    return table[:-1], table[-1]
