"""The inducing points that serve the rows best, where a process may not have as many as it needs.

Points that only cover the inputs go to the outskirts, where few rows lie. Here each new point is the
candidate that raises Titsias's bound the most. With K the correlations among the candidates, C those of the
rows with them, τ the rows' weights for a process of variance 1 and t their working targets, that gain is

    ½ b²/d − ½ ln(d/k) + ½ g/k

Here k, d and g are the candidate's diagonal entries of K, of A = K + CᵀτC and of CᵀτC, and b is its entry of
Cᵀτt. Each is what remains once the earlier points are taken out. The first term is the better fit, the second
its Occam cost, and the third the variance that the points no longer leave out.
"""

from typing import NamedTuple

import numpy as np

from bayesnoise._util.threads import slices
from bayesnoise._util.work import spend
from bayesnoise.inference.linalg import matern
from bayesnoise.inference.linalg.factor import Factor

_SITES_A_CHUNK = 1_000
_RESOLVED, _LEAST_PIVOT = 1e-8, 1e-12  # less of k, or a smaller share of d, is rounding error


class SiteSums(NamedTuple):
    """What the rows say of a process of variance 1, summed over each of its sites."""

    sites: np.ndarray  # in length scales
    weight: np.ndarray  # τ
    moment: np.ndarray  # τt

    def sums(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return CᵀτC and Cᵀτt."""
        spend(len(self.sites) * len(points) ** 2)
        gram, moment = np.zeros((len(points), len(points))), np.zeros(len(points))
        for some in slices(len(self.sites), _SITES_A_CHUNK):
            columns = matern.Correlation.between(self.sites[some], points).value
            moment += self.moment[some] @ columns
            columns *= np.sqrt(self.weight[some])[:, None]
            gram += columns.T @ columns
        return gram, moment

    def bound(self, points: np.ndarray) -> float:
        """Return Titsias's bound on the log evidence under these points, less a constant."""
        whitening = matern.whitening(matern.Correlation.between(points, points).value)
        columns = whitening.loadings(matern.Correlation.between(self.sites, points).value)
        rooted = columns * np.sqrt(self.weight)[:, None]
        factor = Factor.of(np.eye(len(points)) + rooted.T @ rooted)
        explained = np.sum(factor.whiten(self.moment @ columns) ** 2)
        return float(0.5 * (explained - self.weight @ matern.left_out(columns)) - factor.half_log_det)


def best_points(found: SiteSums, candidates: np.ndarray, most: int) -> np.ndarray:
    """Return the positions of at most so many of the candidates, in the order in which they were chosen."""
    among = matern.Correlation.between(candidates, candidates).value
    gram, b = found.sums(candidates)
    k, g = np.ones(len(candidates)), gram.diagonal().copy()
    d, least_d = k + g, _LEAST_PIVOT * (k + g)
    # The rows of the Cholesky factors of K and of A, and those that take the earlier points out of CᵀτC.
    of_k, of_a, of_g = np.empty((3, most, len(candidates)))
    chosen: list[int] = []
    for j in range(most):
        usable = np.flatnonzero((k > _RESOLVED) & (d > least_d))
        if not len(usable):
            break
        gains = b[usable] ** 2 / d[usable] - np.log(d[usable] / k[usable]) + g[usable] / k[usable]
        chosen.append(best := int(usable[gains.argmax()]))
        root_k, root_d = np.sqrt(k[best]), np.sqrt(d[best])
        of_k[j] = (among[best] - of_k[:j, best] @ of_k[:j]) / root_k
        of_a[j] = (among[best] + gram[best] - of_a[:j, best] @ of_a[:j]) / root_d
        left = (gram[best] - of_k[:j, best] @ of_g[:j] - of_g[:j, best] @ of_k[:j]) / root_k
        of_g[j] = left - 0.5 * of_k[j] * left[best] / root_k
        b = b - of_a[j] * b[best] / root_d
        k, d, g = k - of_k[j] ** 2, d - of_a[j] ** 2, g - 2 * of_k[j] * of_g[j]
    return np.array(chosen)
