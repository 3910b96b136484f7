"""Leave-one-out scores from draws, by Pareto-smoothed importance sampling: of a fit or of a PyMC run."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from bayesnoise._util.threads import slices
from bayesnoise.fitting.health import MAX_RHAT
from bayesnoise.inference.posterior import psis
from bayesnoise.inference.posterior.convergence import rhat_and_ess
from bayesnoise.inference.rows.readings import Bounds
from bayesnoise.results.fitted import Fitted
from bayesnoise.results.rows import Rows

from .scores import Scores
from .window import Window

_CELLS_A_CHUNK = 250_000


class Smoothed(NamedTuple):
    scores: Scores
    khat: np.ndarray
    draws: int

    @property
    def limit(self) -> float:
        return psis.limit(self.draws)

    def doubtful_rows(self) -> np.ndarray:
        """Return the positions of the rows whose k̂ is above the limit, worst first."""
        high = np.flatnonzero(self.khat > self.limit)
        return high[np.argsort(-self.khat[high], kind="stable")]


def smooth_fit(fit: Fitted, bounds: Bounds) -> Smoothed:
    """Return a fit's leave-one-out scores and k̂, with no refits.

    A row of weight 3 is three rows, and one of them is left out. Memory holds one chunk of rows.
    A posterior that has no draws takes each row out by one step of a formula, and has no k̂.
    """
    window = Window.of(fit.layout)

    def work(rows: Rows) -> list[np.ndarray]:
        without, khat = rows.posterior.left_out(rows.predictors, rows.layout.observations.once())
        return [*Scores.under(without, rows, window, bounds), khat]

    *scores, khat = fit.map_rows(fit.layout.table, work, len(Scores._fields) + 1)
    return Smoothed(Scores(*scores), khat, fit.posterior.components)


@dataclass(frozen=True, eq=False)
class Trace:
    """A run of any PyMC model, known only by its pointwise log likelihood."""

    log_likelihood: np.ndarray  # (chain, draw, row)
    target: np.ndarray  # of whole numbers where the likelihood is discrete
    stats: Any  # the group sample_stats, or None

    @classmethod
    def of(cls, name: object, result: Any) -> "Trace":
        import arviz_base

        if not hasattr(result, "posterior"):
            raise TypeError(
                f"{name!r} is a {type(result).__name__}; pass a Fit, or the result of pm.sample with its "
                "log_likelihood group."
            )
        groups = {key: node.to_dataset() for key, node in arviz_base.convert_to_datatree(result).items()}
        variables = list(groups.get("log_likelihood", ()))
        if not variables:
            raise ValueError(
                f"{name!r} has no log_likelihood group; add it with pm.compute_log_likelihood, or pass the "
                "run through bn.from_draws."
            )
        if len(variables) > 1:
            raise ValueError(
                f"{name!r} has the log likelihoods of {', '.join(map(repr, variables))}; keep the target's "
                "alone, with pm.compute_log_likelihood(..., var_names=)."
            )
        values = groups["log_likelihood"][variables[0]].transpose("chain", "draw", ...).to_numpy()
        observed = groups.get("observed_data", {}).get(variables[0])
        if observed is None or observed.shape != values.shape[2:]:
            raise ValueError(
                f"{name!r} needs an observed_data group with one {variables[0]!r} for each log likelihood, "
                "to show which rows it was fitted on; pass the whole result of pm.sample."
            )
        if not (np.isfinite(values.min()) and np.isfinite(values.max())):
            raise ValueError(f"The log likelihood of {name!r} has missing or infinite values; sample again.")
        by_row = values.reshape(*values.shape[:2], -1)
        return cls(by_row, observed.to_numpy().ravel(), groups.get("sample_stats"))

    def smooth(self) -> Smoothed:
        chains, draws, n = self.log_likelihood.shape
        scores, khat = Scores.unknown(n), np.empty(n)
        for rows in slices(n, _CELLS_A_CHUNK // (chains * draws)):
            values = self.log_likelihood[:, :, rows].transpose(2, 0, 1).astype(float)
            log_weights, khat[rows] = psis.leave_one_out(values)
            scores.log_density[rows] = special.logsumexp(
                log_weights + values.reshape(len(values), -1), axis=1
            )
        return Smoothed(scores, khat, chains * draws)

    def faults(self) -> list[str]:
        if not self.stats:
            return [
                "its draws carry no sampler statistics, as from ADVI, so they are an unchecked approximation"
            ]
        found = ["some of its draws diverged"] if np.any(self.stats.get("diverging", False)) else []
        if rhat_and_ess(self.log_likelihood.sum(axis=2, keepdims=True))[0][0] > MAX_RHAT:
            found.append(f"its chains disagree, with an R-hat of the log likelihood above {MAX_RHAT}")
        return found
