"""Estimates against a known mean and noise."""

from typing import Any, NamedTuple

import numpy as np

from bayesnoise.design.data.table import Table
from bayesnoise.results.fitted import Fitted


class TruthEstimate(NamedTuple):
    """A mean and a noise variance for each row. A fit's noise variance is its posterior median."""

    mean: np.ndarray
    noise_variance: np.ndarray

    @classmethod
    def of(cls, fit: Fitted, table: Table) -> "TruthEstimate":
        prediction = fit.predict(table)
        return cls(prediction.mean, prediction.noise_quantile(0.5))

    @classmethod
    def true(cls, truth: Any, x: np.ndarray) -> "TruthEstimate":
        mean, sd = (np.broadcast_to(np.asarray(f(x), float), x.shape) for f in (truth.mean, truth.sd))
        if not (np.isfinite(mean).all() and np.isfinite(sd).all() and (sd > 0).all()):
            raise ValueError("The true mean must be finite, and the true sd finite and positive, at every x.")
        return cls(mean, sd**2)


def errors(found: TruthEstimate, true: TruthEstimate, weights: np.ndarray | None = None) -> dict[str, float]:
    """Return the mean's root mean square error, and the noise variance's bias and error, against the truth.

    The noise is judged by ln(estimate / truth), so that half and double are equally wrong.
    """
    log_ratio = np.log(found.noise_variance / true.noise_variance)
    return {
        "mean_error": np.sqrt(np.average((found.mean - true.mean) ** 2, weights=weights)),
        "noise_bias": np.average(log_ratio, weights=weights),
        "noise_error": np.sqrt(np.average(log_ratio**2, weights=weights)),
    }
