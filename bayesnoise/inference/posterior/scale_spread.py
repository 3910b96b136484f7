"""The uncertainty of the learnt scales: a skewed marginal for each, joined by a Gaussian copula."""

from typing import NamedTuple

import numpy as np

SCORES = np.linspace(-4, 4, 33)  # the normal scores at which a marginal's quantiles are kept


class ScaleSpread(NamedTuple):
    """The joint distribution of the learnt ln sds. The mean's scales come first, and then the noise's."""

    quantiles: np.ndarray  # (scores, scales): each ln sd at each of `SCORES`
    root: np.ndarray  # the symmetric square root of the correlation matrix of their normal scores

    def at(self, scores: np.ndarray) -> np.ndarray:
        """Return the ln sds, (points, scales), that have these normal scores."""
        found = np.empty(scores.shape)
        for j, quantiles in enumerate(self.quantiles.T):
            found[:, j] = np.interp(scores[:, j], SCORES, quantiles)
        return found

    def draw(self, n: int, rng: np.random.Generator) -> np.ndarray:
        return self.at(rng.standard_normal((n, len(self.root))) @ self.root)
