"""The method `laplace`: a mixture of Laplace fits over the scales, the noise's level and the law.

The fits stand at fixed, evenly spread points of a proposal, and are weighed by their evidence over its
density. So the result is importance sampling, but with no random numbers. The proposal is Gaussian in normal
scores: those of each scale's profile, and those of the tether of `tethered`.
"""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from bayesnoise.inference.linalg.even_points import even_points
from bayesnoise.inference.posterior.averaged import AveragedPosterior
from bayesnoise.inference.posterior.base import Posterior
from bayesnoise.inference.posterior.gaussian import GaussianPosterior
from bayesnoise.inference.posterior.scale_spread import SCORES, ScaleSpread
from bayesnoise.inference.problem import Problem

from .descent import Mode
from .evidence import log_evidence
from .laplace import gaussian_at
from .rho_profile import bend_along_rho
from .scale_profiles import ScaleProfiles, profile_scales
from .tethered import RhoBend, TetheredFit, columns_of_covariance, fit_tethered, tethered_places

_MOST_FITS, _FEWEST_FITS = 32, 12  # fewer points would stray further from the posterior than its mode does
_WORK, _LEAST_WIDTH = 3e9, 40  # rows × columns² for all the fits; a row costs as much as so many columns
_WIDE = 100  # columns
# One fit is enough with so many rows a column, if the noise's level and each group's scale are known so well.
_ROWS_A_COLUMN, _NARROW_LEVEL, _NARROW_SCALE = 20, 0.05, 0.1
_WIDENING = 0.3  # of the proposal, shared among its directions, so that it reaches the posterior's tails
_ROUNDS, _EVEN_ENOUGH = 3, 0.5  # the proposal moves until the effective share of its points is this
_LEAST_EVEN = 0.25  # weights that stay less even than this are flattened
_KEPT_SCORE = 0.93  # a fit's scales spread about its own point by what this leaves of their variance
_HOPELESS = 5.0  # nats below the best, at which a mode is left out
_NEGLIGIBLE = 1e-4  # a share of the weight


class _Sample(NamedTuple):
    fits: list[TetheredFit]
    scores: np.ndarray  # (fits, scales + tethered entries)
    log_weights: np.ndarray  # they sum to the evidence, up to a constant


def averaged(modes: Sequence[Mode]) -> Posterior:
    """Return the posterior about these modes, the best first. It is one Gaussian where that is enough."""
    best, problem = modes[0], modes[0].marginal.problem
    central = gaussian_at(best, averages_w=True, averages_u=True)
    has_scales = problem.w_prior.scale_count or problem.u_prior.scale_count
    if not (has_scales or problem.law.learnt or np.any(problem.stated)):
        return central
    profiles = profile_scales(best)
    central = replace(central, scale_spread=profiles.spread)
    width = max(problem.shared_width, _LEAST_WIDTH)
    rows = max(len(problem), problem.total)  # so that weights and repeated rows give the same fit
    affordable = _WORK / ((rows + width) * width**2) / _slowness(problem)
    count = min(int(affordable), _MOST_FITS)
    rounds = int(np.clip(affordable // _MOST_FITS, 1, _ROUNDS))
    if count < _FEWEST_FITS or not best.converged or not _is_uncertain(best, profiles.spread):
        return central
    parts, log_weights = list[GaussianPosterior](), list[float]()
    least = log_evidence(best) - _HOPELESS if len(modes) > 1 else -np.inf
    for mode in (best, *(each for each in modes[1:] if log_evidence(each) > least)):
        own = profiles if mode is best else profile_scales(mode)
        with contextlib.suppress(np.linalg.LinAlgError):  # the noise has collapsed, or no fit could be made
            sample = _sample(mode, own, count, rounds)
            parts += _gaussians(sample, own.spread)
            log_weights += list(
                special.logsumexp(sample.log_weights) + np.log(_flattened(sample.log_weights))
            )
    if not parts:
        return central
    weights = special.softmax(log_weights)
    kept = np.flatnonzero(weights > _NEGLIGIBLE)
    return AveragedPosterior(tuple(parts[k] for k in kept), weights[kept] / weights[kept].sum(), central)


def _slowness(problem: Problem) -> int:
    """Return how many Gaussian fits one fit costs. Under another law, most of it is the search for w."""
    if problem.xi:
        return 30
    return 1 if problem.is_gaussian or problem.shared_width < _WIDE else 3


def _is_uncertain(mode: Mode, spread: ScaleSpread) -> bool:
    """Whether averaging would change what a user sees."""
    problem = mode.marginal.problem
    level_sd = np.sqrt(columns_of_covariance(mode.u_factor(), np.zeros(1, int), len(mode.point.u))[0, 0])
    scale_sds = np.diff(spread.at(np.outer([-0.5, 0.5], np.ones(len(spread.root)))), axis=0)[0]
    of_terms = [
        *problem.w_prior.term_scales,
        *(problem.w_prior.scale_count + j for j in problem.u_prior.term_scales),
    ]
    return bool(
        problem.total < _ROWS_A_COLUMN * problem.shared_width
        or level_sd > _NARROW_LEVEL
        or np.delete(scale_sds, of_terms).max(initial=0) > _NARROW_SCALE
    )


def _sample(mode: Mode, profiles: ScaleProfiles, count: int, rounds: int) -> _Sample:
    """Fit at the points of a proposal, which moves toward the posterior while their weights are uneven."""
    scales, tethered = len(profiles.spread.root), len(tethered_places(mode))
    # The scales take their axes in the order of their sizes, so that the order of the terms doesn't matter.
    rank = np.argsort(np.argsort(np.concatenate([mode.point.w.log_sd, mode.u_log_sd])))
    points = even_points(count, scales + tethered)[:, np.r_[tethered + rank, :tethered]]
    centre = np.zeros(scales + tethered)
    root = linalg.block_diag(profiles.spread.root, np.eye(tethered))
    samples, bend = [], bend_along_rho(mode)
    for _ in range(rounds):
        wider = root * (1 + _WIDENING / np.sqrt(len(root)))
        log_proposal = -0.5 * np.sum(points**2, axis=1) - np.linalg.slogdet(wider)[1]
        samples.append(_fitted(mode, profiles, bend, centre + points @ wider, log_proposal))
        if _evenness(special.softmax(samples[-1].log_weights)) >= _EVEN_ENOUGH:
            break
        centre, root = _moved(samples[-1], wider)
    return max(samples, key=lambda each: _evenness(special.softmax(each.log_weights)))


def _fitted(
    mode: Mode, profiles: ScaleProfiles, bend: RhoBend | None, scores: np.ndarray, log_proposal: np.ndarray
) -> _Sample:
    of_scales, of_tether = np.split(scores, [len(profiles.spread.root)], axis=1)
    fits = {}
    for k, log_sds in enumerate(profiles.spread.at(of_scales)):
        with contextlib.suppress(np.linalg.LinAlgError):  # a point so far out has no weight
            if np.isfinite((fit := fit_tethered(mode, log_sds, of_tether[k], bend)).log_density):
                fits[k] = fit
    if len(fits) < _FEWEST_FITS / 2:
        raise np.linalg.LinAlgError
    kept = list(fits)
    log_weights = (profiles.log_jacobian(of_scales) - log_proposal)[kept]
    return _Sample(
        list(fits.values()), scores[kept], log_weights + [fit.log_density for fit in fits.values()]
    )


def _moved(sample: _Sample, root: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the centre and root of the next proposal. Few points tell little of a covariance."""
    weights = _flattened(sample.log_weights)
    centre = weights @ sample.scores
    offsets, effective = sample.scores - centre, 1 / np.sum(weights**2)
    share = effective / (effective + 2 * len(root))
    variances, axes = np.linalg.eigh(share * offsets.T * weights @ offsets + (1 - share) * root @ root)
    return centre, axes * np.sqrt(variances) @ axes.T


def _evenness(weights: np.ndarray) -> float:
    """Return the effective sample size, as a share of the points."""
    return float(1 / np.sum(weights**2) / len(weights))


def _flattened(log_weights: np.ndarray) -> np.ndarray:
    """Return normalised weights, raised to the highest power that leaves no few points with them all."""
    tried = (special.softmax(power * log_weights) for power in (*0.9 ** np.arange(50), 0))
    return np.maximum(next(each for each in tried if _evenness(each) >= _LEAST_EVEN), 1e-300)


def _gaussians(sample: _Sample, spread: ScaleSpread) -> list[GaussianPosterior]:
    """Return the Gaussian posterior of each fit in the sample.

    Each fit's scales get a little spread, so that those of the mixture have a smooth distribution.
    """
    scores = sample.scores[:, : len(spread.root)]
    centre = _flattened(sample.log_weights) @ scores
    around = np.sqrt(1 - _KEPT_SCORE**2) * SCORES[:, None]
    return [
        replace(
            gaussian_at(fit.mode, averages_w=True, averages_u=True, factor=fit.factor),
            tether=fit.tether,
            scale_spread=spread._replace(quantiles=spread.at(centre + _KEPT_SCORE * (own - centre) + around)),
        )
        for fit, own in zip(sample.fits, scores, strict=True)
    ]
