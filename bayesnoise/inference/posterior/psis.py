"""Pareto-smoothed importance sampling, by ArviZ."""

import numpy as np

from .convergence import relative_efficiency

_GOOD_K = 0.7  # above this, no practical number of draws makes an estimate sound
_LEAST_DRAWS = 25


def limit(draws: int) -> float:
    """The highest k̂ to trust from so many draws. It is lower below 2,200 draws (Vehtari et al. 2024)."""
    return float(min(1 - 1 / np.log10(max(draws, 2)), _GOOD_K))


def leave_one_out(log_likelihood: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the smoothed log weights that take each row out of the posterior, and their k̂.

    `log_likelihood` is (row, chain, draw).
    """
    likelihood = np.exp(log_likelihood - log_likelihood.max(axis=(1, 2), keepdims=True))
    return smooth(-log_likelihood.reshape(len(log_likelihood), -1), relative_efficiency(likelihood))


def smooth(log_ratios: np.ndarray, efficiency: np.ndarray | float = 1.0) -> tuple[np.ndarray, np.ndarray]:
    """Turn (sets, draws) log ratios into normalised log weights, and each set's tail shape k̂.

    Equal ratios have no tail, and get k̂ = −∞. A set whose tail can't be fitted gets k̂ = ∞.
    """
    from arviz_stats.base import array_stats

    count, draws = log_ratios.shape
    log_weights = np.full((count, draws), -np.log(draws))
    khat = np.full(count, np.inf)
    for i, (each, r_eff) in enumerate(zip(log_ratios, np.broadcast_to(efficiency, count), strict=True)):
        if np.ptp(each) < 1e-9:
            khat[i] = -np.inf
        elif draws >= _LEAST_DRAWS and np.isfinite(each).all():
            try:
                with np.errstate(all="ignore"):
                    log_weights[i], khat[i] = array_stats.psislw(-each, r_eff)  # it negates what it is given
            except ValueError:  # the largest ratios are all tied
                continue
    return log_weights, np.nan_to_num(khat, nan=np.inf, posinf=np.inf, neginf=-np.inf)
