"""A posterior as draws."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from bayesnoise.inference.linalg.bordered import RowMatrix
from bayesnoise.inference.rows.floor import wall
from bayesnoise.inference.rows.law import Law
from bayesnoise.inference.rows.likelihood import Observations

from . import psis
from .base import Coefficients, Gaussian, LeftOut, Moment, Posterior, Predictors, scattered, times_leading
from .mixture import Mixture

_QUADRATURES = 500  # draws whose moments are worked out, where each needs a quadrature


@dataclass(frozen=True, eq=False)
class SampledPosterior(Posterior):
    """A posterior held as draws. Each array is (chain, draw, ...), and so is each learnt value of the law."""

    w: np.ndarray
    u: np.ndarray
    w_sd: np.ndarray
    u_sd: np.ndarray
    law: Law
    stats: Mapping[str, np.ndarray] = field(default_factory=dict)

    averages_w = averages_u = True

    @property
    def chains(self) -> int:
        return len(self.w)

    @property
    def components(self) -> int:
        return self.w.shape[0] * self.w.shape[1]

    @property
    def sampler_stats(self) -> Mapping[str, np.ndarray]:
        return self.stats

    @property
    def flat(self) -> Coefficients:
        w = self.w.reshape(self.components, -1)
        u = self.u.reshape(self.components, -1)
        return Coefficients(w, u, self.law.arranged(np.ravel))

    @property
    def centre(self) -> Coefficients:
        w, u, law = self.flat
        return Coefficients(w.mean(axis=0), u.mean(axis=0), law.arranged(np.median))

    def every(self, step: int) -> "SampledPosterior":
        """Return the posterior with each chain thinned to one draw in `step`."""
        w, u, w_sd, u_sd = (each[:, ::step] for each in (self.w, self.u, self.w_sd, self.u_sd))
        law = self.law.arranged(lambda x: x[:, ::step])
        stats = {k: x[:, ::step] for k, x in self.stats.items()}
        return replace(self, w=w, u=u, w_sd=w_sd, u_sd=u_sd, law=law, stats=stats)

    def mixture(self, rows: Predictors) -> Mixture:
        return rows.mixture_of(self.flat)

    def moment_quantile(self, rows: Predictors, moment: Moment, q: float) -> np.ndarray:
        step = 1 if self.law.is_linear else max(self.components // _QUADRATURES, 1)
        w, u, law = self.flat
        y, eta = (each[:, ::step] for each in (rows.y_variance, rows.eta_variance))
        fewer = Coefficients(w[::step], u[::step], law.arranged(lambda values: values[::step]))
        mixture = rows._replace(y_variance=y, eta_variance=eta).mixture_of(fewer)
        mixture = replace(
            mixture, means=scattered(mixture.means, mixture.spread, "y"), spread=np.zeros((1, 1))
        )
        values = getattr(mixture.by_component, moment)
        return np.quantile(values, q, axis=1, method="linear" if np.isfinite(values).all() else "nearest")

    def linear_quantile(self, side: str, matrix: RowMatrix, q: float) -> np.ndarray:
        return np.quantile(self._linear(side, matrix), q, axis=1)

    def linear_moments(self, side: str, matrix: RowMatrix) -> tuple[np.ndarray, np.ndarray]:
        draws = self._linear(side, matrix)
        return draws.mean(axis=1), draws.std(axis=1, ddof=1)

    def _linear(self, side: str, matrix: RowMatrix) -> np.ndarray:
        return times_leading(matrix, (self.flat.w if side == "mean" else self.flat.u).T)

    def draw(self, n: int, rng: np.random.Generator) -> Coefficients:
        picks = self._picks(n, rng)
        w, u, law = self.flat
        return Coefficients(w[picks], u[picks], law.arranged(lambda values: values[picks]))

    def scales(self, n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        picks = np.unravel_index(self._picks(n, rng), self.w.shape[:2])
        return self.w_sd[picks], self.u_sd[picks]

    def _picks(self, n: int, rng: np.random.Generator) -> np.ndarray:
        return rng.choice(self.components, n, replace=n > self.components)

    def by_chain(self, n: int, rng: np.random.Generator) -> Coefficients:
        return Coefficients(self.w, self.u, self.law)

    def moments(self, *, given_law: bool = False) -> tuple[Gaussian, Gaussian]:
        w, u, law = self.flat
        if given_law and law.learnt:
            offsets = law.theta - self.centre.law.theta
            centred = offsets - offsets.mean(axis=0)
            w, u = (each - offsets @ np.linalg.lstsq(centred, each)[0] for each in (w, u))
        of_w, of_u = (Gaussian(each.mean(axis=0), np.atleast_2d(np.cov(each.T))) for each in (w, u))
        return of_w, of_u

    def left_out(self, rows: Predictors, observed: Observations) -> LeftOut:
        full = self.mixture(rows)
        own = full.components.log_likelihood(observed.readings)
        own -= wall(1 / full.noise, rows.floor)  # the floor's cost leaves with its row
        by_chain = (observed.counts[:, None] * own).reshape(len(own), self.chains, -1)
        log_weights, khat = psis.leave_one_out(by_chain)
        return LeftOut(replace(full, weights=np.exp(log_weights), drawn=False), khat)
