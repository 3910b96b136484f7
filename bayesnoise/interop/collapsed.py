"""A run that integrated w out."""

import numpy as np
from scipy import linalg

from bayesnoise.design.layout.layout import Layout

from .evidence import close
from .run import Run


def is_collapsed(run: Run) -> bool:
    return "w" not in run.posterior and "w_prior_sd" in run.posterior


def draw_w(layout: Layout, run: Run) -> np.ndarray | None:
    """Draw w for each of the run's draws. Given u and the prior of w, it is Gaussian.

    Return None unless the marginal likelihood that comes with that Gaussian is the run's own.
    """
    if "total_log_likelihood" not in run.posterior:
        raise ValueError("A run without 'w' must keep 'total_log_likelihood', as models.collapsed does.")
    phi = layout.phi
    psi = layout.psi
    t = layout.raw.forward(layout.target)[0]
    weights = layout.weights
    centre, sd = (run.draws(name, phi.shape[1]) for name in ("w_prior_mean", "w_prior_sd"))
    u = run.draws("u", psi.shape[1])
    total = run.draws("total_log_likelihood", 1)[..., 0]
    w, rng = np.empty(sd.shape), np.random.default_rng(0)
    for at in np.ndindex(total.shape):
        eta = psi @ u[at]
        root = np.sqrt(weights * np.exp(eta))
        rows, residual = root[:, None] * phi * sd[at], root * (t - phi @ centre[at])
        factor = linalg.cholesky(rows.T @ rows + np.eye(phi.shape[1]))
        best = linalg.cho_solve((factor, False), rows.T @ residual)
        squares = np.sum((residual - rows @ best) ** 2) + best @ best
        constants = weights @ (eta - np.log(2 * np.pi * layout.scale**2))
        marginal = (constants - squares) / 2 - np.log(factor.diagonal()).sum()
        if not close(total[at], marginal, squares + abs(constants) + weights.sum(), layout):
            return None
        w[at] = centre[at] + sd[at] * (best + linalg.solve_triangular(factor, rng.standard_normal(len(best))))
    return w
