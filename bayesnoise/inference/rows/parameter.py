"""A single number of the noise's shape or of the target's transform."""

from typing import NamedTuple

import numpy as np
from scipy import special

from bayesnoise.inference.reals import Reals

LOG_LIMIT = 15.0  # keeps a bounded parameter distinct from its bound, and finite


class Parameter(NamedTuple):
    """One parameter of a law, with its default prior and its map from the engines' unbounded θ.

    The value is θ itself, `least + exp(θ)`, or if it is `bounded` a logistic curve of θ from `least` to 1.
    """

    name: str  # in the summary and in `priors=`, and of the field that holds the value
    measures: str
    prior: tuple[float, float]  # the mean and sd of the default Gaussian prior on θ
    least: float | None = None
    bounded: bool = False

    def value(self, theta: Reals) -> Reals:
        if self.least is None:
            return theta
        theta = np.clip(theta, -LOG_LIMIT, LOG_LIMIT)
        return self.least + (self.span * special.expit(theta) if self.bounded else np.exp(theta))

    def theta(self, value: Reals) -> Reals:
        if self.least is None:
            return value
        return special.logit((value - self.least) / self.span) if self.bounded else np.log(value - self.least)

    def log_slope(self, theta: np.ndarray) -> Reals:
        """Return ln of the value's slope in θ."""
        if self.bounded:
            return np.log(self.span) + special.log_expit(theta) + special.log_expit(-theta)
        return 0.0 if self.least is None else theta

    @property
    def span(self) -> float:
        """The width of a bounded parameter's range, and 1 for any other."""
        return 1 - (self.least or 0.0) * self.bounded
