"""Each parameter's posterior in four numbers: its mean, its sd and the ends of an interval.

They come from a sampler's own draws. Otherwise they are exact wherever the posterior can give them so.
What a method holds at one value has NaN for all but the mean.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from bayesnoise.design.layout.side import Side
from bayesnoise.design.terms.level_effects import Baseline
from bayesnoise.inference.posterior.averaged import AveragedPosterior
from bayesnoise.inference.posterior.base import Posterior
from bayesnoise.inference.posterior.gaussian import GaussianPosterior
from bayesnoise.inference.rows.parameter import Parameter

from .fitted import Fitted
from .parameters import DRAWS, scale_draws, sigma_of

_NODES = 31  # of a quadrature
_MOST_DRAWN, _FEWEST_DRAWS = 4_000_000, 100  # coefficients come with each draw of the law, and fill memory


class Row(NamedTuple):
    mean: float
    sd: float = np.nan
    lower: float = np.nan
    upper: float = np.nan

    @classmethod
    def of_draws(cls, draws: np.ndarray, tails: np.ndarray) -> "Row":
        if not np.ptp(draws):
            return cls(float(np.ravel(draws)[0]))
        return cls(draws.mean(), draws.std(ddof=1), *np.quantile(draws, tails))


def approximate_rows(fit: Fitted, tails: np.ndarray, baseline: Baseline) -> dict[str, Row]:
    """Summarise each parameter of a posterior that has no draws of its own."""
    layout, posterior = fit.layout, fit.posterior
    rows = {name: Row.of_draws(draws, tails) for name, draws in scale_draws(fit, posterior).items()}
    for side in (layout.mean, layout.noise):
        rows |= _coefficient_rows(side, posterior, tails, baseline)
    if layout.noise.is_constant:
        rows["sigma"] = _sigma_row(layout.noise, posterior, rows[layout.noise.labels[0]])
    return rows | law_rows(fit, tails)


def law_rows(fit: Fitted, tails: np.ndarray) -> dict[str, Row]:
    """Summarise the parameters of the noise's shape, of the transform and of a series."""
    posterior, law = fit.posterior, fit.posterior.law
    if law.learnt and isinstance(posterior, GaussianPosterior):
        sds = np.linalg.norm(posterior.law_spread.theta, axis=1) * (1 if posterior.averages_u else np.nan)
        return {
            each.name: _of_gaussian_theta(each, centre, sd, tails)
            for each, centre, sd in zip(law.learnt, law.theta, sds, strict=True)
        }
    if law.learnt:
        n = int(np.clip(_MOST_DRAWN // fit.layout.width, _FEWEST_DRAWS, DRAWS))
        law = posterior.by_chain(n, np.random.default_rng(0)).law
    return {name: Row.of_draws(np.asarray(draws), tails) for name, draws in law.values.items()}


def _coefficient_rows(
    side: Side, posterior: Posterior, tails: np.ndarray, baseline: Baseline
) -> dict[str, Row]:
    name, offset = side.blocks[0].side, side.blocks[0].offset
    matrix = side.in_user_units(np.eye(side.terms_width), offset=False, baseline=baseline).T
    varies, found = matrix.any(axis=1), np.zeros((len(matrix), 4))  # a baseline's own row is exactly 0
    ends = [posterior.linear_quantile(name, matrix[varies], q) for q in tails]
    found[varies] = np.column_stack([*posterior.linear_moments(name, matrix[varies]), *ends])
    found[0] += [offset, 0, offset, offset]
    if not (posterior.averages_w if name == "mean" else posterior.averages_u):
        found[:, 1:] = np.nan
    return {label: Row(*row) for label, row in zip(side.labels, found, strict=True)}


def _sigma_row(noise: Side, posterior: Posterior, log_precision: Row) -> Row:
    """Summarise a constant noise's scale σ.

    It is log-normal within each fit of a mixture, though the whole may be far from that.
    """
    ends = sigma_of(np.array([log_precision.upper, log_precision.lower]))
    if not isinstance(posterior, AveragedPosterior):
        return Row(*_log_normal_moments(-log_precision.mean / 2, log_precision.sd / 2), *ends)
    intercept = noise.in_user_units(np.eye(noise.terms_width), offset=False).T[:1]
    centres, sds = np.hstack([part.linear_moments("noise", intercept) for part in posterior.parts])
    means, spreads = _log_normal_moments(-(centres + noise.blocks[0].offset) / 2, sds / 2)
    mean = posterior.weights @ means
    return Row(mean, np.sqrt(posterior.weights @ (spreads**2 + (means - mean) ** 2)), *ends)


def _of_gaussian_theta(parameter: Parameter, centre: float, sd: float, tails: np.ndarray) -> Row:
    """Summarise a parameter whose θ is Gaussian. An sd of NaN holds θ at its centre."""
    ends = centre + sd * special.ndtri(tails)
    if parameter.bounded:
        return Row(*_bounded_moments(parameter, centre, sd), *np.ravel(parameter.value(ends)))
    if parameter.least is None:
        return Row(centre, sd, *ends)
    mean, spread = _log_normal_moments(centre, sd)
    return Row(parameter.least + mean, spread, *(parameter.least + np.exp(ends)))


def _log_normal_moments(centre: Any, sd: Any) -> tuple[Any, Any]:
    """Find the mean and the sd of exp(x), for a Gaussian x."""
    mean = np.exp(centre + np.nan_to_num(sd) ** 2 / 2)
    return mean, mean * np.sqrt(np.expm1(sd**2))


def _bounded_moments(parameter: Parameter, centre: float, sd: float) -> tuple[float, float]:
    """Find the mean and the sd of a bounded parameter whose θ is Gaussian."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(_NODES)
    values = parameter.value(centre + np.nan_to_num(sd) * nodes)
    mean = np.average(values, weights=weights)
    return mean, np.nan if np.isnan(sd) else np.sqrt(np.average((values - mean) ** 2, weights=weights))
