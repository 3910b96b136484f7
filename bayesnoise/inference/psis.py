"""Pareto-smoothed importance sampling, by ArviZ."""

import numpy as np

GOOD_K = 0.7  # above this, an importance-sampling estimate is not to be trusted
_LEAST_DRAWS = 25


def smooth(log_ratios: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Turn (sets, draws) log ratios into normalised log weights, and each set's tail shape k̂.

    Equal ratios have no tail, and get k̂ = −∞. A set whose tail can't be fitted gets k̂ = ∞.
    """
    from arviz_stats.base import array_stats

    count, draws = log_ratios.shape
    log_weights, khat = np.full((count, draws), -np.log(draws)), np.full(count, np.inf)
    for i, each in enumerate(log_ratios):
        if np.ptp(each) < 1e-9:
            khat[i] = -np.inf
        elif draws >= _LEAST_DRAWS and np.isfinite(each).all():
            try:
                with np.errstate(all="ignore"):
                    log_weights[i], khat[i] = array_stats.psislw(-each)  # psislw negates what it is given
            except ValueError:  # the largest ratios are all tied
                continue
    return log_weights, np.nan_to_num(khat, nan=np.inf, posinf=np.inf, neginf=-np.inf)
