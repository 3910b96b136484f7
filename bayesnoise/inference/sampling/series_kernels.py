"""The compiled algebra of `inference.series`, for both samplers."""

from typing import NamedTuple

import numpy as np

from bayesnoise._util.jit import lean_kernel
from bayesnoise.inference.parameter import LOG_LIMIT
from bayesnoise.inference.series import Past

from .dense_kernels import dot
from .frame import Frame

Array = np.ndarray


class Series(NamedTuple):
    """It has no rows where they are independent."""

    before: Array  # each row's position of the one before it
    gap: Array
    theta_row: Array  # the logit of ρ is theta_centre + theta_row @ v
    theta_centre: float

    @classmethod
    def of(cls, past: Past | None, noise: Frame) -> "Series":
        before, gap = (past.position, past.gap) if past else (np.empty(0, int), np.empty(0))
        return cls(before, gap, noise.basis[-1].copy(), float(noise.centre[-1]))


@lean_kernel
def _log_rho(series: Series, v: Array) -> float:
    theta = series.theta_centre + dot(series.theta_row, v)
    return -np.log1p(np.exp(-min(max(theta, -LOG_LIMIT), LOG_LIMIT)))


@lean_kernel
def difference(
    series: Series,
    v: Array,
    beta: Array,
    rows: Array,
    residual: Array,
    out: Array,
    weight: Array,
    pull: Array,
) -> None:
    """Fill in the differenced rows, their precisions, and those times their differenced residuals."""
    log_rho, before = _log_rho(series, v), series.before
    for n in range(len(beta)):
        rest = -np.expm1(2 * series.gap[n] * log_rho)
        share = np.sqrt((1 - rest) * beta[before[n]] / beta[n])
        weight[n] = beta[n] / rest
        pull[n] = weight[n] * (residual[n] - share * residual[before[n]])
        for i in range(len(rows)):
            out[i, n] = rows[i, n] - share * rows[i, before[n]]


@lean_kernel
def misfit(
    series: Series, v: Array, beta: Array, residual: Array, by_y: Array, by_eta: Array
) -> tuple[float, float]:
    """What takes the place of ½ Σ β residual², and its slope in θ. Fills in `by_y`, and adds to `by_eta`."""
    log_rho, value, by_log_rho = _log_rho(series, v), 0.0, 0.0
    gap, r, rest, log_rest = -1.0, 0.0, 1.0, 0.0
    by_y.fill(0)
    for n in range(len(beta)):
        if series.gap[n] != gap:
            gap = series.gap[n]
            r, rest = np.exp(gap * log_rho), -np.expm1(2 * gap * log_rho)
            log_rest = np.log(rest)
        m = series.before[n]
        root, earlier_root = np.sqrt(beta[n]), r * np.sqrt(beta[m])
        own, carried = root * residual[n], earlier_root * residual[m]
        pull = (own - carried) / rest
        value += 0.5 * (pull * (own - carried) + log_rest)
        by_y[n] -= pull * root
        by_y[m] += pull * earlier_root
        by_eta[n] += 0.5 * pull * own
        by_eta[m] -= 0.5 * pull * carried
        if r > 0:
            by_log_rho += gap * (r * r * (pull * pull - 1 / rest) - pull * carried)
    return value, -by_log_rho * np.expm1(log_rho)
