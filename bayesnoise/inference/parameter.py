"""A single number of the noise's shape or of the target's transform."""

from typing import Any, NamedTuple

import numpy as np

LOG_LIMIT = 15.0  # keeps a bounded parameter distinct from its bound, and finite


class Parameter(NamedTuple):
    """The engines work on an unbounded θ. The value is θ itself, or `least + exp(θ)`."""

    name: str  # in the summary and in `priors=`, and of the field that holds the value
    measures: str
    prior: tuple[float, float]  # the mean and sd of the default Gaussian prior on θ
    least: float | None = None

    def value(self, theta: Any) -> Any:
        return theta if self.least is None else self.least + np.exp(np.clip(theta, -LOG_LIMIT, LOG_LIMIT))

    def theta(self, value: Any) -> Any:
        return value if self.least is None else np.log(value - self.least)
