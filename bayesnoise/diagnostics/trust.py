"""Whether a fit's predictions are those of the exact posterior.

The importance-sampling k̂ can't settle that alone. It holds the learnt scales fixed, where the exact posterior
averages over them, and it grows with the number of noise weights whether or not predictions differ. So unless
the posterior is too narrow for its shape to matter, a short run of the exact sampler decides.

Under another shape, a learnt transform or censoring, the optimisers also integrate w out only approximately.
The sampler does not, and the importance weights use the exact density, so both judge that step too.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesnoise._util.findings import Finding, texts
from bayesnoise.design.table import Table
from bayesnoise.fitting import health
from bayesnoise.fitting.methods import Options
from bayesnoise.fitting.registry import method_of
from bayesnoise.inference import psis
from bayesnoise.inference.gaussian_posterior import GaussianPosterior
from bayesnoise.inference.mode import laplace
from bayesnoise.results.fitted import Fitted, fit_layout

from .leave_one_out import sample_of

MAX_GAP = 0.045  # a difference of 5% is material; the rest allows for Monte Carlo error and for new inputs
_CHECK_DRAWS, _TOO_CLOSE = (300, 1_500), 0.015  # a chain's; the longer run settles a gap this near the limit
# The gap is of second order in the uncertainty: about twice its square for Laplace, and five times for ml.
_NARROW = 0.07  # an uncertainty at which Laplace is not worth checking by the sampler
_LEVEL, _ROWS_COMPARED = 0.9, 300
_SLOW_ROWS = 60  # where each quantile takes a Student-t's cdf for every draw
_KHAT_ROWS, _KHAT_ROWS_A_COLUMN, _KHAT_DRAWS, _KHAT_WORK = 5_000, 50, (100, 1_000), 3e10
_SWEEP_WORK, _CHECK_RHAT = 3e7, 1.1
_GROUPED_WIDTH = 60  # a sweep with groups takes at least as long as one on this many columns
_GROUPED_ROWS, _FEWEST_LEVELS = 1_000, 10  # of a fit that stands in for a larger one


class Trust(NamedTuple):
    sentence: str
    reasons: tuple[str, ...]  # why the fit is not trusted
    khat: float = math.nan

    @property
    def finding(self) -> Finding:
        return Finding.of_check("convergence", self.sentence, failed=bool(self.reasons))


def assess(fit: Fitted, progress: bool | None = False) -> Trust:
    posterior = fit.posterior
    if not isinstance(posterior, GaussianPosterior):
        return _of_draws(fit)
    if not fit.converged:
        reason = (
            "The optimiser stopped short of the optimum. Use fewer terms or a smaller k, or method='gibbs'."
        )
        return Trust(f"The {fit.method!r} fit can't be trusted. {reason}", (reason,))
    khat, on_khat = (
        _importance(fit, posterior) if posterior.averages_u and not fit.layout.is_grouped else (math.nan, "")
    )
    trusted, grounds = _judge(fit, posterior, khat, progress)
    verdict = f"The {fit.method!r} predictions " + ("can be trusted." if trusted else "can't be trusted.")
    remedy = f"Fit with method={_exact_method(fit)!r}."
    reasons = () if trusted else (f"{grounds} {remedy}",)
    if trusted and khat > psis.GOOD_K:
        on_khat += " So for joint draws or far tails of the noise weights, use method='gibbs'."
    elif not trusted and khat <= psis.GOOD_K and len(posterior.w_sd) + len(posterior.u_sd):
        on_khat += " But k̂ can't see the uncertainty of the learnt scales."
    sentence = f"{verdict} {grounds}{on_khat}"
    if ignored := method_of(fit.method).ignores:
        sentence += f" {fit.method!r} ignores {ignored}."
    return Trust(sentence if trusted else f"{sentence} {remedy}", reasons, khat)


def _exact_method(fit: Fitted) -> str:
    from bayesnoise.inference.sampling import twins

    return "nuts" if twins.lacking(fit.layout.law) else "gibbs"


def _interval_gap(fit: Fitted, exact: Fitted, table: Table) -> float:
    """The root mean square distance between the ends of two 90% intervals, over the exact one's width."""
    ours, theirs = (np.array(each.predict(table).interval(_LEVEL)) for each in (fit, exact))
    squares = np.mean(((ours - theirs) / (theirs[1] - theirs[0])) ** 2, axis=0)
    return float(np.sqrt(np.average(squares, weights=table.weights)))


def _uncertainty(fit: Fitted, posterior: GaussianPosterior, table: Table) -> float:
    """The posterior sd of the ends of the 90% interval for the noise, on the scale of `_interval_gap`."""
    phi, psi = fit.layout.mean.rows(table), fit.layout.noise.rows(table)
    of_mean = posterior.w_factor.row_variance(phi) * np.exp(psi @ posterior.u)
    of_log_sd = posterior.u_factor.row_variance(psi) / 4
    squares = (of_mean / special.ndtri((1 + _LEVEL) / 2) ** 2 + of_log_sd) / 4
    return float(np.sqrt(np.average(squares, weights=table.weights)))


def _judge(fit: Fitted, posterior: GaussianPosterior, khat: float, progress: bool | None) -> tuple[bool, str]:
    layout = fit.layout
    if not fit.carried and health.few_rows(layout, fit.method):
        return False, "With so few rows, the intervals are too narrow."
    loose = _uncertainty(fit, posterior, layout.table.take(sample_of(len(layout), _KHAT_ROWS)))
    width = max(layout.shared_width, _GROUPED_WIDTH * layout.is_grouped)
    affordable = (len(layout) + 10 * width) * width**2 <= _SWEEP_WORK
    plainly_narrow = posterior.averages_u and loose < _NARROW and khat <= psis.GOOD_K
    if plainly_narrow or (not affordable and loose < method_of(fit.method).narrow):
        return True, "The posterior is too narrow for its exact shape to matter to them."
    if not affordable and (part := _on_fewer_levels(fit)):
        assert isinstance(part.posterior, GaussianPosterior)
        trusted, grounds = _judge(part, part.posterior, khat, progress)
        return trusted, f"{grounds} That is for a fit to {part.layout.mean.partition.levels:,} of the levels."
    if not affordable:
        return False, "The posterior is wide, and the model is too large to check by a short exact run."
    table = layout.table.take(sample_of(len(layout), _ROWS_COMPARED if layout.law.is_normal else _SLOW_ROWS))
    for draws in _CHECK_DRAWS:
        options = Options.checked(_exact_method(fit), fit.options.seed, draws, 150)
        exact = fit_layout(layout, options, fit.carried, progress)
        gap = round(_interval_gap(fit, exact, table), 3)  # as it is printed
        mixed = health.mixing(exact.posterior).rhat <= _CHECK_RHAT
        if gap > MAX_GAP + _TOO_CLOSE or (mixed and gap < MAX_GAP - _TOO_CLOSE):
            break
    if gap <= MAX_GAP and not mixed:
        return False, "A run of the exact sampler did not converge, so nothing confirms them."
    return gap <= MAX_GAP, (
        f"The 90% intervals differ from the exact sampler's by {gap:.1%} of their width, and the limit is "
        f"{MAX_GAP:.1%}."
    )


def _on_fewer_levels(fit: Fitted) -> Fitted | None:
    """More levels leave each as uncertain as it was. So a fit to some of them is no easier a case."""
    layout, step = fit.layout, math.ceil(len(fit.layout) / _GROUPED_ROWS)
    if step == 1 or layout.mean.partition.levels < step * _FEWEST_LEVELS:
        return None
    kept = layout.mean.groups[-1].rows(layout.table)[0] % step == 0
    return fit_layout(layout.with_levels_of(layout.table.take(np.flatnonzero(kept))), fit.options)


def _importance(fit: Fitted, posterior: GaussianPosterior) -> tuple[float, str]:
    """Each draw costs a pass over the rows, so a large fit is judged by one on fewer: a harder case."""
    layout, where = fit.layout, ""
    width = layout.width
    rows = sample_of(len(layout), max(_KHAT_ROWS, _KHAT_ROWS_A_COLUMN * width))
    draws = min(int(_KHAT_WORK / ((len(rows) + width) * width**2)), _KHAT_DRAWS[1])
    if draws < _KHAT_DRAWS[0]:
        return math.nan, ""
    if len(rows) < len(layout):
        fit, where = fit.refit(layout.table.take(rows)), f" on a fit to {len(rows):,} of the rows"
        assert isinstance(fit.posterior, GaussianPosterior)
        posterior = fit.posterior
    rng = np.random.default_rng(fit.options.seed)
    khat = float(
        psis.smooth(laplace.solved_draws(fit.problem(), posterior, draws, rng).log_ratio[None])[1][0]
    )
    side = "above" if khat > psis.GOOD_K else "within"
    return khat, f" Importance sampling{where} gives k̂ = {khat:.2f}, {side} the limit of {psis.GOOD_K}."


def _of_draws(fit: Fitted) -> Trust:
    if not fit.converged:
        reasons = texts(each for each in fit.findings if each.code == "convergence")
        return Trust(" ".join(["The draws can't be trusted.", *reasons]), reasons)
    rhat, ess, _ = health.mixing(fit.posterior)
    return Trust(
        f"The draws can be trusted: R-hat is at most {rhat:.3f}, the smallest effective sample size is "
        f"{ess:,.0f}, and none diverged.",
        (),
    )
