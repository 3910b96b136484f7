"""A single number of the noise's shape or of the target's transform."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

LOG_LIMIT = 15.0  # keeps a bounded parameter distinct from its bound, and finite


class Parameter(NamedTuple):
    """The engines work on an unbounded θ. The value is θ itself, `least + exp(θ)`, or `expit(θ)`."""

    name: str  # in the summary and in `priors=`, and of the field that holds the value
    measures: str
    prior: tuple[float, float]  # the mean and sd of the default Gaussian prior on θ
    least: float | None = None
    bounded: bool = False  # from 0, which is `least`, to 1

    def value(self, theta: Any) -> Any:
        if self.bounded:
            return special.expit(np.clip(theta, -LOG_LIMIT, LOG_LIMIT))
        return theta if self.least is None else self.least + np.exp(np.clip(theta, -LOG_LIMIT, LOG_LIMIT))

    def theta(self, value: Any) -> Any:
        if self.bounded:
            return special.logit(value)
        return value if self.least is None else np.log(value - self.least)
