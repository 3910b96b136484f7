"""Whether a fit's predictions and parameters are those of the exact posterior.

The importance-sampling k̂ can't settle that alone. It judges each Laplace fit at its own scales, so it can't
see a mode that they all miss, and it grows with the number of noise weights whether or not predictions
differ. So unless the posterior is too narrow for its shape to matter, a short run of the exact sampler
decides.

Under another shape, a learnt transform or censoring, the optimisers also integrate w out only approximately.
The sampler does not, and the importance weights use the exact density, so both judge that step too.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesnoise._util.findings import Finding, texts
from bayesnoise.design.data.table import Table
from bayesnoise.design.layout.layout import Layout
from bayesnoise.fitting import health
from bayesnoise.fitting.methods import Options
from bayesnoise.fitting.registry import method_of
from bayesnoise.inference.mode import laplace
from bayesnoise.inference.posterior import psis
from bayesnoise.inference.posterior.averaged import Approximation
from bayesnoise.inference.posterior.gaussian import GaussianPosterior
from bayesnoise.results.fitted import Fitted, fit_layout

from .gaps import LEVEL, gaps_between
from .leave_one_out import sample_of

# The chains of a short run, the warm-up of each, and its draws; and those of a second run, which settles a
# gap that is near its limit. A sweep with groups takes many times as long, so they get fewer, and a second
# run only if the first did not mix.
_RUN, _GROUPED_RUN = (4, 150, (300, 1_500)), (2, 100, (400, 800))
# The gap is of second order in the uncertainty: about twice its square for Laplace, and five times for ml.
_NARROW = 0.07  # an uncertainty at which Laplace is not worth checking by the sampler
# The shape and ρ are checked by the sampler if, on the engines' scale, an sd is above this. With many rows a
# wide one is a large ν, whose value no longer matters.
_NARROW_LAW, _LAW_ROWS, _LAW_DRAWS = 0.25, 2_000, 200
_MANY_LEVELS = 100  # from which the spread between levels is narrow
_KHAT_ROWS, _KHAT_ROWS_A_COLUMN, _KHAT_DRAWS, _KHAT_WORK = 5_000, 50, (100, 1_000), 3e10
_NO_KHAT = math.nan, math.nan, ""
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
    if not isinstance(posterior, Approximation):
        return _of_draws(fit)
    if not fit.converged:
        reason = (
            "The optimiser stopped short of the optimum. Use fewer terms or a smaller k, or method='gibbs'."
        )
        return Trust(f"The {fit.method!r} fit can't be trusted. {reason}", (reason,))
    has_khat = posterior.averages_u and not fit.layout.is_grouped
    khat, limit, on_khat = _importance(fit, posterior) if has_khat else _NO_KHAT
    trusted, grounds = _judge(fit, posterior.at_mode, khat <= limit, progress)
    verdict = f"The {fit.method!r} " + ("predictions can be trusted." if trusted else "fit can't be trusted.")
    remedy = f"Fit with method={_exact_method(fit)!r}."
    reasons = () if trusted else (f"{grounds} {remedy}",)
    if trusted and khat > limit:
        on_khat += " So for joint draws or far tails of the noise weights, use method='gibbs'."
    elif not trusted and khat <= limit and posterior.w_sd.size + posterior.u_sd.size:
        on_khat += " But k̂ judges each fit at its own scales, and can't see whether others are missing."
    sentence = f"{verdict} {grounds}{on_khat}"
    if ignored := method_of(fit.method).ignores:
        sentence += f" {fit.method!r} ignores {ignored}."
    return Trust(sentence if trusted else f"{sentence} {remedy}", reasons, khat)


def _exact_method(fit: Fitted) -> str:
    from bayesnoise.inference.sampling.targets import is_compiled

    return "gibbs" if is_compiled(fit.layout.law) else "nuts"


def _uncertainty(fit: Fitted, posterior: GaussianPosterior, table: Table) -> float:
    """The posterior sd of the ends of the 90% interval for the noise, as a share of its width."""
    phi, psi = fit.layout.mean.rows(table), fit.layout.noise.rows(table)
    of_mean = posterior.w_factor.row_variance(phi) * np.exp(psi @ posterior.u)
    of_log_sd = posterior.u_factor.row_variance(psi) / 4
    squares = (of_mean / special.ndtri((1 + LEVEL) / 2) ** 2 + of_log_sd) / 4
    return float(np.sqrt(np.average(squares, weights=table.weights)))


def _judge(
    fit: Fitted, posterior: GaussianPosterior, good_khat: bool, progress: bool | None
) -> tuple[bool, str]:
    layout = fit.layout
    if not fit.carried and health.few_rows(layout, fit.method):
        return False, "With so few rows, the intervals are too narrow."
    loose = _uncertainty(fit, posterior, layout.table.take(sample_of(len(layout), _KHAT_ROWS)))
    is_narrow = loose < method_of(fit.method).narrow
    well_fixed = "The rows fix the model so well that an exact sampler would predict much the same."
    if posterior.averages_u and loose < _NARROW and good_khat and not _has_loose_parameter(fit):
        return True, well_fixed
    if _is_affordable(layout):
        return _against_sampler(fit, progress)
    if is_narrow and not _has_loose_parameter(fit):
        return True, well_fixed
    if smaller := _stand_in(layout):
        trusted, grounds = _against_sampler(fit_layout(smaller[0], fit.options), progress)
        return trusted, f"{grounds} That is for a fit to {smaller[1]}."
    if is_narrow:
        return True, f"{well_fixed} The model is too large for a check of its parameters' own intervals."
    return False, "The posterior is wide, and the model is too large to check by a short exact run."


def _is_affordable(layout: Layout) -> bool:
    width = max(layout.shared_width, _GROUPED_WIDTH * layout.is_grouped)
    return (len(layout) + 10 * width) * width**2 <= _SWEEP_WORK


def _has_loose_parameter(fit: Fitted) -> bool:
    """Whether a group's spread, the shape or ρ can be far from Gaussian, however narrow the predictions."""
    layout = fit.layout
    if any(len(group.keys) < _MANY_LEVELS for group in (*layout.mean.groups, *layout.noise.groups)):
        return True
    if len(layout) > _LAW_ROWS or not layout.law.learnt:
        return False
    theta = fit.posterior.draw(_LAW_DRAWS, np.random.default_rng(0)).law.theta
    return bool(theta.std(axis=0).max() > _NARROW_LAW)


def _against_sampler(fit: Fitted, progress: bool | None) -> tuple[bool, str]:
    chains, tune, lengths = _GROUPED_RUN if fit.layout.is_grouped else _RUN
    for draws in lengths:
        options = Options.checked(_exact_method(fit), fit.options.seed, draws, tune, chains)
        exact = fit_layout(fit.layout, options, fit.carried, progress)
        gaps = gaps_between(fit, exact)
        mixed = health.mixing(exact.posterior).rhat <= _CHECK_RHAT
        faults = [each for each in gaps if each.is_too_large]
        is_settled = mixed and (fit.layout.is_grouped or all(each.is_clear for each in gaps))
        if is_settled or any(each.is_clear for each in faults):
            break
    if not faults and not mixed:
        return False, "A run of the exact sampler did not converge, so nothing confirms it."
    sentences = [each.sentence for each in gaps if each.is_too_large or not each.is_parameter]
    if not faults and any(each.is_parameter for each in gaps):
        sentences.append("The parameters of the noise and of any groups agree too.")
    return not faults, " ".join(sentences)


def _stand_in(layout: Layout) -> tuple[Layout, str] | None:
    """A part of a large model with groups that is no easier a case, and its description.

    More levels leave each as uncertain as it was, and more rows leave the spread between levels so.
    """
    step = math.ceil(len(layout) / _GROUPED_ROWS)
    if step == 1 or not layout.is_grouped:
        return None
    if layout.mean.partition.levels >= step * _FEWEST_LEVELS:
        kept = np.flatnonzero(layout.mean.groups[-1].rows(layout.table)[0] % step == 0)
        part = layout.with_levels_of(layout.table.take(kept))
        described = f"{part.mean.partition.levels:,} of the levels"
    else:
        part = layout.with_levels_of(layout.table.take(sample_of(len(layout), _GROUPED_ROWS)))
        described = f"{len(part):,} of the rows"
    return (part, described) if _is_affordable(part) else None


def _importance(fit: Fitted, posterior: Approximation) -> tuple[float, float, str]:
    """Return k̂, its limit for the number of draws made, and a sentence on both.

    Each draw costs a pass over the rows, so a large fit is judged by one on fewer: a harder case.
    """
    layout, where = fit.layout, ""
    width = layout.width
    rows = sample_of(len(layout), max(_KHAT_ROWS, _KHAT_ROWS_A_COLUMN * width))
    draws = min(int(_KHAT_WORK / ((len(rows) + width) * width**2)), _KHAT_DRAWS[1])
    if draws < _KHAT_DRAWS[0]:
        return _NO_KHAT
    if len(rows) < len(layout):
        fit = fit.refit(layout.table.take(rows))
        where = f" on a fit to {len(rows):,} of the rows"
        assert isinstance(fit.posterior, Approximation)
        posterior = fit.posterior
    rng = np.random.default_rng(fit.options.seed)
    khat = float(
        psis.smooth(laplace.solved_draws(fit.problem(), posterior, draws, rng).log_ratio[None])[1][0]
    )
    limit = psis.limit(draws)
    side = "within" if khat <= limit else "above" if khat > limit + 0.01 else "just above"
    verdict = f"{side} the limit of {limit:.2f} for {draws:,} draws"
    return khat, limit, f" Importance sampling{where} gives k̂ = {khat:.2f}, {verdict}."


def _of_draws(fit: Fitted) -> Trust:
    if not fit.converged:
        reasons = texts(each for each in fit.findings if each.code == "convergence")
        return Trust(" ".join(["The draws can't be trusted.", *reasons]), reasons)
    rhat, ess, divergences = health.mixing(fit.posterior)
    diverged = "divergences were not counted" if divergences is None else "none diverged"
    return Trust(
        f"The draws can be trusted: R-hat is at most {rhat:.3f}, the smallest effective sample size is "
        f"{ess:,.0f} in the bulk or a tail, and {diverged}.",
        (),
    )
