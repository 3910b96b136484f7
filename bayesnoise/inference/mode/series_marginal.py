"""M(u, θ) for a series, where w is still exactly Gaussian given u and ρ."""

import numpy as np

from .marginal import Marginal, Point
from .series_passes import SeriesPasses

_STEP = 1e-4  # of finite differences, in standard errors
_ROWS_A_COLUMN = 500  # with more than this, the passes' own curvature is right to within about 1%


class SeriesMarginal(Marginal):
    kind_of_passes = SeriesPasses

    def curvature(self, point: Point, budget: float) -> np.ndarray:
        """Where the budget allows, by differences of the exact gradient."""
        n, m, k = len(self.problem), self.problem.phi.width, len(point.u)
        if not self.integrate or n > _ROWS_A_COLUMN * m or 10 * n * (m + k) ** 2 * k > budget:
            return super().curvature(point, budget=0)
        steps = _STEP / np.sqrt(1 + point.sums.expected.diagonal())
        gradients = np.array([self.moved(point, step).sums.gradient for step in np.diag(steps)])
        found = (gradients - point.sums.gradient) / steps[:, None]
        return (found + found.T) / 2
