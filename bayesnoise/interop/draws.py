"""A user's own PyMC run as an ordinary fit.

Its model declares a likelihood, which is worked out again at some of the draws and must give the run's own
numbers. For a run that declares none, each likelihood that a fit can predict with is tried.
"""

from dataclasses import replace
from typing import Any

from bayesnoise._util.findings import Finding, as_warnings, texts
from bayesnoise._util.threads import one_blas_thread
from bayesnoise._util.warnings import warn
from bayesnoise.design.layout.design import Design, layout_of
from bayesnoise.design.layout.layout import Layout
from bayesnoise.design.layout.untransformed import with_raw_target
from bayesnoise.fitting import health
from bayesnoise.fitting.methods import Options
from bayesnoise.fitting.processes import with_sds_of
from bayesnoise.fitting.registry import OWN_DRAWS
from bayesnoise.inference.posterior.sampled import SampledPosterior
from bayesnoise.results.fit import Fit
from bayesnoise.results.fitted import Fitted

from . import collapsed, declaration
from .evidence import Evidence
from .run import Run

_APPROXIMATION = (
    "These draws carry no sampler statistics, as from ADVI, so they are an unchecked approximation: "
    "intervals may be too narrow and means far off. Check them against the whole result of pm.sample."
)
_NONE_OF_OURS = (
    "none of those that a fit can predict with: Gaussian, or Student-t with a variable 'nu', each of mean "
    "phi @ w and log precision psi @ u; or that of models.shaped, known_errors or collapsed."
)
_SAME_DESIGN = "Pass the design that the model was built on, and undo any pm.set_data."
_OTHERWISE = (
    "For another likelihood, predict with pm.sample_posterior_predictive, and give compare_fits the run "
    "itself with its log_likelihood group."
)


def from_draws(design: Design, trace: Any, *, model: Any = None) -> Fit:
    """Turn a PyMC run into a `Fit`, to predict from, plot, save and compare.

    The run's likelihood may be the design's own; Gaussian or Student-t, with or without stated errors; or the
    Gaussian with w integrated out. Group terms and `AR1` come from the design, and the fit predicts new
    levels and forecasts. `pymc_target` declares the likelihood, and the run's own numbers must confirm it.
    Any other is refused, as are draws from another design. For a model that does not use `pymc_target`, give
    `model` or a run with a `log_likelihood` group.

    Args:
        design: The design that the model was built on.
        trace: The result of `pm.sample` or `pm.fit(...).sample()`. Its variables `w` and `u` go with
            `design.phi` and `design.psi`, and `nu`, `skew`, `exponent` and `rho` are those of the summary.
        model: The PyMC model that was sampled, still holding its training data.

    Returns:
        A fit whose method is "draws". One from ADVI is marked as not converged, because nothing checks it.
    """
    layout, run = layout_of(design), Run.of(trace)
    with one_blas_thread():
        layout, posterior = (
            _collapsed(layout, run) if collapsed.is_collapsed(run) else _verified(layout, run, model)
        )
        layout = with_sds_of(layout, posterior)
        faults = (
            health.sampling_faults(posterior)
            if run.is_mcmc
            else [Finding("convergence", "warning", _APPROXIMATION)]
        )
        findings = (*faults, *health.collapse(layout, posterior))
    warn(texts(findings))
    chains, draws, _ = posterior.u.shape
    tune = int(run.posterior.attrs.get("tuning_steps", 0))
    options = Options(OWN_DRAWS, 0, draws, tune, chains, "newton")
    return Fit(
        Fitted(layout, posterior, not faults, (*as_warnings("data", layout.notes), *findings), options)
    )


def _verified(layout: Layout, run: Run, model: Any) -> tuple[Layout, SampledPosterior]:
    noise = declaration.declared(run, model)
    if noise not in (None, *declaration.KNOWN):
        raise ValueError(f"The model declares {noise} noise, which is {_NONE_OF_OURS} {_OTHERWISE}")
    drawn = run.as_posterior(layout, run.draws("w", layout.mean.width))
    evidence = Evidence.of(run, model)
    for each in [noise] if noise else declaration.KNOWN:
        for reading, law in declaration.readings(layout, run, each):
            if evidence.confirms(reading, posterior := replace(drawn, law=law)):
                return _with_scales(reading, posterior, run)
    raise _unconfirmed(layout, noise)


def _collapsed(layout: Layout, run: Run) -> tuple[Layout, SampledPosterior]:
    layout = with_raw_target(layout)
    if not layout.readings.are_exact or layout.history or (w := collapsed.draw_w(layout, run)) is None:
        raise _unconfirmed(layout, None)
    return _with_scales(layout, run.as_posterior(layout, w), run)


def _with_scales(layout: Layout, drawn: SampledPosterior, run: Run) -> tuple[Layout, SampledPosterior]:
    mean, w_sd = run.with_scales("w", layout.mean, drawn.w)
    noise, u_sd = run.with_scales("u", layout.noise, drawn.u)
    return replace(layout, mean=mean, noise=noise), replace(drawn, w_sd=w_sd, u_sd=u_sd)


def _unconfirmed(layout: Layout, noise: str | None) -> ValueError:
    found = (
        f"is {_NONE_OF_OURS}" if noise is None else f"is not that of {noise} noise, as its model declares."
    )
    problem = f"On this design's rows and weights, the run's log likelihood {found}"
    if not layout.readings.are_exact:
        marker = layout.spec.censored or layout.spec.upper or "bounds"
        problem += f" The rows that {marker!r} marks must count as censored, as in models.shaped."
    if layout.history:
        problem += " Each row must be taken given the one before it, as in models.series."
    return ValueError(f"{problem} {_SAME_DESIGN} {_OTHERWISE}")
