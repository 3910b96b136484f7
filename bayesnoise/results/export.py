"""A fit as ArviZ data. Nothing is invented: a method exports only what it averages over."""

from typing import Any

import arviz_base
import numpy as np

from bayesnoise._util.threads import one_blas_thread
from bayesnoise._version import __version__
from bayesnoise.inference import psis
from bayesnoise.inference.gaussian_posterior import GaussianPosterior
from bayesnoise.inference.mode import laplace

from .fitted import Fitted
from .rows import Rows
from .summary import scale_names

_MAX_LOG_LIKELIHOODS = 50_000_000
_ROW_VISITS = 100_000_000  # over all the draws at which w is solved again


def laplace_draws(fit: Fitted, posterior: GaussianPosterior) -> laplace.WeightedDraws:
    """Each draw costs a pass over the rows, so a large fit gets fewer."""
    n = min(fit.options.draws, max(_ROW_VISITS // len(fit.layout), 100))
    with one_blas_thread():
        return laplace.solved_draws(fit.problem(), posterior, n, np.random.default_rng(fit.options.seed))


def to_arviz(fit: Fitted, log_likelihood: bool | None) -> Any:
    import arviz

    layout, posterior = fit.layout, fit.posterior
    groups: dict[str, dict[str, np.ndarray]] = {"observed_data": {"t": layout.target}}
    attrs: dict[str, Any] = {"inference_library": "bayesnoise", "inference_library_version": __version__}
    attrs |= {"method": fit.method, "target": layout.spec.target}
    if log_likelihood and not posterior.chains:
        raise ValueError(
            f"A {fit.method!r} fit has no pointwise log likelihood to export; use method='gibbs'."
        )
    if isinstance(posterior, GaussianPosterior) and posterior.averages_u:
        w, u, law, log_ratio = laplace_draws(fit, posterior)
        w, u, law = w[None], u[None], law.arranged(lambda values: values[None])
        groups["sample_stats"] = {"log_importance_ratio": log_ratio[None]}
        attrs["khat"] = float(psis.smooth(log_ratio[None])[1][0])
    else:
        n = fit.options.draws if posterior.averages_w else 1
        w, u, law = posterior.by_chain(n, np.random.default_rng(fit.options.seed))
    if posterior.sampler_stats:
        groups["sample_stats"] = dict(posterior.sampler_stats)
    affordable = posterior.chains and posterior.components * len(layout) <= _MAX_LOG_LIKELIHOODS
    if log_likelihood or (log_likelihood is None and affordable):
        groups["log_likelihood"] = {"t": _log_likelihood(fit)}
    draws = {"w": w, "u": u} | {name: np.full(w.shape[:2], value) for name, value in law.values.items()}
    in_units = layout.mean.in_user_units(draws["w"]), layout.noise.in_user_units(draws["u"])
    draws["coefficient"] = np.concatenate(in_units, axis=2)
    if names := scale_names(fit):
        scales = np.concatenate([posterior.w_sd, posterior.u_sd], axis=-1)
        draws["sd"] = np.broadcast_to(scales, (*draws["w"].shape[:2], len(names))).copy()
    mean, noise = layout.mean.labels, layout.noise.labels
    tree = arviz_base.from_dict(
        groups | {"posterior": draws},
        dims={"w": ["w_dim"], "u": ["u_dim"], "coefficient": ["parameter"], "sd": ["block"], "t": ["row"]},
        coords={"w_dim": mean, "u_dim": noise, "parameter": mean + noise, "block": names},
    )
    tree["posterior"].attrs.update(attrs)
    return arviz.from_datatree(tree) if arviz.__version__.startswith("0.") else tree


def _log_likelihood(fit: Fitted) -> np.ndarray:
    """In the units of the target. A row of weight 2 has twice the log likelihood."""

    def work(rows: Rows) -> np.ndarray:
        return rows.mixture.components.log_likelihood(rows.layout.target, rows.layout.censored).T

    values = fit.map_rows(fit.layout.table, work, fit.posterior.components)
    values *= fit.layout.weights
    return values.reshape(fit.posterior.chains, -1, len(fit.layout))
