"""A user's own PyMC run as an ordinary fit.

Names say nothing about a likelihood. Each one that a fit can predict with is therefore worked out again at
some of the draws, and the run is accepted under the one that gives the run's own numbers.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from bayesnoise._util.findings import Finding, as_warnings, texts
from bayesnoise._util.threads import one_blas_thread
from bayesnoise._util.warnings import warn
from bayesnoise.design.columns import Column
from bayesnoise.design.design import Design, layout_of
from bayesnoise.design.layout import Layout, with_raw_target
from bayesnoise.design.side import Side
from bayesnoise.fitting import health
from bayesnoise.fitting.assembly import learnt_blocks
from bayesnoise.fitting.methods import Options
from bayesnoise.inference.law import Law
from bayesnoise.inference.sampled_posterior import SampledPosterior
from bayesnoise.inference.shapes import StudentT
from bayesnoise.results.fit import Fit
from bayesnoise.results.fitted import Fitted

_CHECKED_DRAWS = 20
_MIN_DRAWS = 4  # of a chain, for R-hat
_STATS = ("diverging", "energy", "step_size", "n_steps", "acceptance_rate")
_SIGNS_OF_MCMC = {"diverging", "accept", "accepted", "accept_rate", "acceptance_rate", "nstep_in"}
_APPROXIMATION = (
    "These draws carry no sampler statistics, as from ADVI, so they are an unchecked approximation: "
    "intervals may be too narrow and means far off. Check them against the whole result of pm.sample."
)
_NO_EVIDENCE = (
    "The run does not show what its likelihood is. Pass its PyMC model as model=, or add a log_likelihood "
    "group with pm.compute_log_likelihood."
)
_NO_MATCH = (
    "The run's log likelihood is none of those that a fit can predict with, on this design's rows and "
    "weights: Gaussian, or Student-t with a variable 'nu', each of mean phi @ w and log precision psi @ u; "
    "or that of models.known_errors or models.collapsed. Pass the design that the model was built on, and "
    "undo any pm.set_data. For another likelihood, predict with pm.sample_posterior_predictive, and give "
    "compare_fits the run itself with its log_likelihood group."
)


def from_draws(design: Design, trace: Any, *, model: Any = None) -> Fit:
    """Turn a PyMC run into a `Fit`, to predict from, plot, save and compare.

    The run's likelihood is established by its numbers. It may be Gaussian or Student-t, with or without
    stated errors, or the Gaussian with w integrated out. Any other is refused, as are draws from another
    design. The models in `models/` record what this needs. For another model, give `model` or a run with a
    `log_likelihood` group.

    Args:
        design: The design that the model was built on.
        trace: The result of `pm.sample` or `pm.fit(...).sample()`. Its variables `w` and `u` go with
            `design.phi` and `design.psi`, and `nu` is a Student-t's degrees of freedom.
        model: The PyMC model that was sampled, still holding its training data.

    Returns:
        A fit whose method is "draws". One from ADVI is marked as not converged, because nothing checks it.
    """
    layout = with_raw_target(layout_of(design))
    run = _Run.of(trace)
    with one_blas_thread():
        if "w" not in run.posterior and "w_prior_sd" in run.posterior:
            posterior = _with_w_drawn_again(layout, run)
        else:
            layout, posterior = _match(layout, run, model)
        faults = _faults(run, posterior)
        findings = (*faults, *([] if layout.errors else health.collapse(layout, posterior)))
    warn(texts(findings))
    chains, draws, _ = posterior.u.shape
    options = Options("draws", 0, draws, int(run.posterior.attrs.get("tuning_steps", 0)), chains, "newton")
    return Fit(
        Fitted(layout, posterior, not faults, (*as_warnings("data", layout.notes), *findings), options)
    )


@dataclass(frozen=True)
class _Run:
    """The groups of an ArviZ result, as xarray datasets. One that it lacks is empty."""

    posterior: Any
    sample_stats: Any
    log_likelihood: Any
    constant_data: Any

    @classmethod
    def of(cls, trace: Any) -> "_Run":
        import arviz_base
        import xarray as xr

        is_dataset = isinstance(trace, xr.Dataset)
        if not is_dataset and not hasattr(trace, "posterior"):
            raise TypeError(
                f"trace is a {type(trace).__name__} with no posterior group; pass the result of pm.sample, "
                "or for ADVI of pm.fit(...).sample(1000)."
            )
        tree = arviz_base.convert_to_datatree(trace)
        groups = {name: node.to_dataset() for name, node in tree.children.items()}
        run = cls(*(groups.get(name, xr.Dataset()) for name in cls.__annotations__))
        if "chain" not in run.posterior.dims or run.posterior.sizes.get("draw", 0) < _MIN_DRAWS:
            raise ValueError(f"The run needs the dimensions chain and draw, and at least {_MIN_DRAWS} draws.")
        return run

    @property
    def checked(self) -> slice:
        """The draws of each chain at which the likelihood is worked out again."""
        sizes = self.posterior.sizes
        return slice(None, None, max(sizes["chain"] * sizes["draw"] // _CHECKED_DRAWS, 1))

    def draws(self, name: str, width: int) -> np.ndarray:
        """(chain, draw, width)."""
        if name not in self.posterior:
            raise ValueError(f"The run has no variable {name!r}; see from_draws for the names that it needs.")
        values = _values(self.posterior[name])
        if values.shape[2] != width:
            raise ValueError(
                f"The run's {name!r} has {values.shape[2]} entries, but this design needs {width}; pass the "
                "design that the model was built on."
            )
        if not np.isfinite(values).all():
            raise ValueError(f"The run's {name!r} has missing or infinite draws; sample again.")
        return values

    def scales(self, name: str, side: Side) -> np.ndarray:
        """The draws of the design's learnt sds, or none if the run has other scales or none."""
        names = [block.name for block in learnt_blocks(side)]
        if name in self.posterior and list(self.posterior[name].coords.get(f"{name[0]}_block", ())) == names:
            return _values(self.posterior[name])
        return np.empty((self.posterior.sizes["chain"], self.posterior.sizes["draw"], 0))

    def as_posterior(self, layout: Layout, w: np.ndarray) -> SampledPosterior:
        stats = {
            name: _values(self.sample_stats[name])[..., 0] for name in _STATS if name in self.sample_stats
        }
        if "diverging" in stats:  # a compound step has one for each of its samplers
            stats["diverging"] = np.any(_values(self.sample_stats["diverging"]), axis=2)
        u = self.draws("u", layout.noise.width)
        return SampledPosterior(
            w, u, self.scales("w_sd", layout.mean), self.scales("u_sd", layout.noise), layout.law, stats
        )


def _values(variable: Any) -> np.ndarray:
    """(chain, draw, all other dimensions as one)."""
    values = variable.transpose("chain", "draw", ...).to_numpy().astype(float)
    return values.reshape(*values.shape[:2], -1)


class _Evidence(NamedTuple):
    """The run's own log likelihood at the checked draws: (draws,) in total, and (draws, rows) by variable."""

    total: np.ndarray | None
    pointwise: list[np.ndarray]

    @classmethod
    def of(cls, run: _Run, model: Any) -> "_Evidence":
        draws, total = run.posterior.isel(draw=run.checked), None
        if "total_log_likelihood" in draws:
            total = _values(draws["total_log_likelihood"]).ravel()
        if model is not None:
            group = _log_likelihood_under(model, draws)
        elif run.log_likelihood:
            group = run.log_likelihood.sel(chain=draws["chain"], draw=draws["draw"])
        else:
            group = {}
        if total is None and not group:
            raise ValueError(_NO_EVIDENCE)
        return cls(total, [np.concatenate(_values(each)) for each in group.values()])

    def agrees(self, layout: Layout, ours: np.ndarray) -> bool:
        """A run may be written in the units of `design.t` or in those of the data."""
        return any(self._equals(ours + shift, layout) for shift in (0.0, np.log(layout.scale)))

    def _equals(self, ours: np.ndarray, layout: Layout) -> bool:
        weights, slack = layout.weights, _tolerance(layout) * (1 + np.abs(ours))
        if self.total is not None and not _close(self.total, ours @ weights, slack @ weights):
            return False
        counts = [weights] if self.total is None else [weights, 1]  # a total has shown that weights were used
        return not self.pointwise or any(
            _close(theirs, ours * count, slack * count) for theirs in self.pointwise for count in counts
        )


def _tolerance(layout: Layout) -> float:
    """Relative. Rounding grows when the target lies far from zero."""
    return 1e-7 + 1e-13 * abs(layout.raw.offset) / layout.scale


def _close(theirs: np.ndarray, ours: np.ndarray, slack: np.ndarray) -> bool:
    return theirs.shape == ours.shape and bool(np.all(np.abs(theirs - ours) <= slack))


def _log_likelihood_under(model: Any, draws: Any) -> Any:
    import pymc as pm

    if not isinstance(model, pm.Model):
        raise TypeError(f"model is a {type(model).__name__}; pass the PyMC model that was sampled.")
    if lacking := [each.name for each in model.free_RVs if each.name not in draws]:
        raise ValueError(f"The run has no draws of {lacking[0]!r}; pass the model that was sampled.")
    if not model.observed_RVs:
        raise ValueError("The model has no observed variable; write its likelihood with observed=.")
    try:
        return pm.compute_log_likelihood(
            {"posterior": draws},
            model=model,
            extend_inferencedata=False,
            progressbar=False,
            compile_kwargs={"mode": "FAST_COMPILE"},
        )
    except (ValueError, TypeError, AssertionError) as error:
        raise ValueError(
            "The model can't be evaluated at these draws; pass the one that was sampled, and undo any "
            "pm.set_data."
        ) from error


def _match(layout: Layout, run: _Run, model: Any) -> tuple[Layout, SampledPosterior]:
    posterior = run.as_posterior(layout, run.draws("w", layout.mean.width))
    evidence, few = _Evidence.of(run, model), (slice(None), run.checked)
    for candidate in _layouts(layout, run):
        rows = candidate.predictors(candidate.table)._replace(floor=0.0)
        for law in _laws(layout, run):
            some = replace(
                posterior, w=posterior.w[few], u=posterior.u[few], law=law.arranged(lambda x: x[few])
            )
            if evidence.agrees(layout, some.mixture(rows).components.log_likelihood(layout.target).T):
                return candidate, replace(posterior, law=law)
    raise ValueError(_NO_MATCH)


def _laws(layout: Layout, run: _Run) -> Iterator[Law]:
    yield layout.law
    if "nu" in run.posterior and (nu := _values(run.posterior["nu"])).shape[2] == 1 and (nu > 0).all():
        held = not np.ptp(nu)
        yield Law(StudentT(nu.item(0) if held else nu[..., 0]), layout.raw, held)


def _layouts(layout: Layout, run: _Run) -> Iterator[Layout]:
    """The design as it is, and then with the errors that the run states, as a column of its own."""
    yield layout
    errors = run.constant_data.get("errors")
    if errors is None or errors.size != len(layout):
        return
    name = str(errors["error_column"].item()) if "error_column" in errors.coords else "error"
    values, table = errors.to_numpy().astype(float).ravel(), layout.table
    if not np.array_equal(table.values.get(name, values), values):
        raise ValueError(f"The stated errors are called {name!r}, as is another column; rename them.")
    yield replace(
        layout,
        errors=name,
        columns={**layout.columns, name: Column(name, "number")},
        table=replace(table, values={**table.values, name: values}),
    )


def _with_w_drawn_again(layout: Layout, run: _Run) -> SampledPosterior:
    """Given u and its prior, w is Gaussian. The marginal likelihood comes with it, and must be the run's."""
    if "total_log_likelihood" not in run.posterior:
        raise ValueError("A run without 'w' must keep 'total_log_likelihood', as models.collapsed does.")
    phi, psi, t, weights = layout.phi, layout.psi, layout.raw.forward(layout.target)[0], layout.weights
    centre, sd = (run.draws(name, phi.shape[1]) for name in ("w_prior_mean", "w_prior_sd"))
    u, total = run.draws("u", psi.shape[1]), run.draws("total_log_likelihood", 1)[..., 0]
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
        if not _close(total[at], marginal, _tolerance(layout) * (squares + abs(constants) + weights.sum())):
            raise ValueError(_NO_MATCH)
        w[at] = centre[at] + sd[at] * (best + linalg.solve_triangular(factor, rng.standard_normal(len(best))))
    return run.as_posterior(layout, w)


def _faults(run: _Run, posterior: SampledPosterior) -> list[Finding]:
    if not _SIGNS_OF_MCMC & set(run.sample_stats):
        return [Finding("convergence", "warning", _APPROXIMATION)]
    return health.sampling_faults(posterior)
