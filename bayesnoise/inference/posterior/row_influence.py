"""What a training row did to its own prediction, so that a formula can take it out again.

For Gaussian noise at a fixed u the formula is exact: with leverage h, the residual r and the variance of y
both grow by 1/(1 − h). The row's share of M(u) has slope ½(z² − 1) and curvature ½z² in its ln β, where
z² = βr²/(1 − h). The other rows' share is taken to have a gamma's shape, so that if P is the precision of
ln β, its mode moves by ln((P − ½)/(P − ½z²)) and its precision falls to P − ½. For constant noise that is
exact too. Another shape lends its own pull, leverage and slope. The law and the scales stay as they are.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayesnoise.inference.rows.likelihood import GaussianRows
from bayesnoise.inference.rows.shaped import ShapedRows

from .base import Predictors
from .mixture import Mixture

_LEAST_SHARE = 0.05  # of the information on a row's noise that the other rows are taken to hold


class RowInfluence(NamedTuple):
    """The effect of each training row on its own y and η. Each array is (rows, 1)."""

    pulled: np.ndarray  # how far the row moved y
    variance: np.ndarray  # of y, with the row in
    rest: np.ndarray  # 1 − h
    eta: np.ndarray  # of the whole noise, with any stated error
    shift: np.ndarray  # of η, without the row
    widening: np.ndarray  # of the sd of η

    @classmethod
    def of(
        cls,
        likelihood: GaussianRows | ShapedRows,
        y: np.ndarray,
        eta: np.ndarray,
        y_variance: np.ndarray,
        eta_variance: np.ndarray,
    ) -> "RowInfluence":
        _, weight, pull = likelihood.on_mean(y, eta, y_variance)
        rest = np.maximum(1 - weight * y_variance, 1e-9)
        slope = likelihood.on_noise(y - pull * y_variance / (rest + np.sqrt(rest)), eta, 0.0).slope
        half, precision = likelihood.counts / 2, 1 / eta_variance
        before, after = (np.maximum(precision - x, _LEAST_SHARE * precision) for x in (half + slope, half))
        found = (
            pull * y_variance / rest,
            y_variance,
            rest,
            eta,
            np.log(after / before),
            np.sqrt(precision / after),
        )
        return cls(*(each[:, None] for each in found))

    def removed_from(self, full: Mixture, rows: Predictors) -> Mixture:
        noise = rows._replace(stated=0.0).noise(
            self.eta + self.shift - self.widening * (self.eta + np.log(full.noise))
        )
        spread = np.maximum(full.spread + self.variance * (np.exp(-self.shift) / self.rest - 1), 0)
        return replace(full, means=full.means - self.pulled, spread=spread, noise=noise)
