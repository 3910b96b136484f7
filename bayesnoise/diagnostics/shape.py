"""Whether the noise has the shape that the model gives it, and which shape to try next."""

import numpy as np
from scipy import special, stats

from bayesnoise._util.findings import Finding
from bayesnoise.design.data.heaps import bounds_at, heaps
from bayesnoise.fitting.registry import OWN_DRAWS
from bayesnoise.results.fitted import Fitted

from .leave_one_out import LeaveOneOut, effective_rows
from .residuals import FALSE_ALARM

_LEAST_ROWS = 20  # to say anything of a shape
_SKEW, _KURTOSIS = 0.4, 0.8  # the least that matter
FAR = 0.004  # a growth chart's outermost centile
_FAR_EXCESS = 1.5  # the least excess beyond it that matters
_MANY_LEVELS, _THIN_LEVEL = 200, 6  # the second is in rows; with fewer levels, chance hides the thin tails
_NO_FREER = "No shape here is freer; look for a missing input, or for two kinds of row mixed together."


def assess(fit: Fitted, loo: LeaveOneOut) -> list[Finding]:
    """Return the findings on the noise's shape: on its bulk and its far tails, or on a heap at a limit.

    A heap distorts the shape, so it is then the only fault named.
    """
    if heap := _heap(fit):
        return [heap]
    weights = fit.layout.weights[loo.positions]
    if min(len(weights), effective_rows(weights)) <= _LEAST_ROWS:
        return [Finding("shape", "ok", "There are too few rows to judge the shape of the noise.")]
    return [_body(fit, loo.residual, weights), *_far_tails(fit, loo.residual, weights)]


def _body(fit: Fitted, z: np.ndarray, weights: np.ndarray) -> Finding:
    """Judge the skew and the kurtosis of the residuals `z`.

    The worst row is left out, and far ones pulled in, so that no few rows decide.
    """
    kept = np.argsort(np.abs(z))[:-1]
    z, weights, rows = z[kept], weights[kept], effective_rows(weights[kept])
    skew = _moment(np.clip(z, -3, 3), weights, 3)
    kurtosis = _moment(np.clip(z, -6, 6), weights, 4) - 3
    if abs(skew) > max(_SKEW, 3 * np.sqrt(6 / rows)):
        text = (
            f"The residuals are skewed to the {'right' if skew > 0 else 'left'} (skewness {skew:.1f}), so "
            f"the intervals sit off centre. {skew_remedy(fit)}"
        )
        return Finding("shape", "problem", text)
    if kurtosis > max(_KURTOSIS, 4 * np.sqrt(24 / rows)):
        text = (
            f"The residuals have heavier tails than the model's (excess kurtosis {kurtosis:.1f}). "
            f"{heavy_tail_remedy(fit)}"
        )
        return Finding("shape", "problem", text)
    beyond = "" if fit.posterior.law.is_plain else " beyond the model's"
    return Finding("shape", "ok", f"The bulk of the residuals shows neither skew nor heavy tails{beyond}.")


def _moment(z: np.ndarray, weights: np.ndarray, order: int) -> float:
    z = z - np.average(z, weights=weights)
    variance = max(np.average(z**2, weights=weights), 1e-12)
    return float(np.average(z**order, weights=weights) / variance ** (order / 2))


def _far_tails(fit: Fitted, z: np.ndarray, weights: np.ndarray) -> list[Finding]:
    """Judge whether either far tail is too full. Count each alone, as an empty one can hide a full one."""
    rows, edge = effective_rows(weights), -special.ndtri(FAR)
    counts = np.array([weights @ (z < -edge), weights @ (z > edge)])
    shares = counts / weights.sum()
    chance = stats.binom.sf(np.round(shares * rows) - 1, rows, FAR)
    full = (2 * chance < FALSE_ALARM) & (shares > _FAR_EXCESS * FAR)
    if rows * FAR < 1 and not full.any():
        return []
    text = (
        f"Of the rows, {counts[0]:,.0f} lie{'s' * (round(counts[0]) == 1)} below the {100 * FAR:g}th "
        f"centile and {counts[1]:,.0f} above the {100 - 100 * FAR:g}th, where "
        f"{FAR * weights.sum():,.1f} are expected in each far tail."
    )
    if not full.any():
        return [Finding("far_tails", "ok", f"{text} Neither is too full.")]
    which = "Both are" if full.all() else f"The {'lower' if full[0] else 'upper'} one is"
    one_sided = not full.all() and shares.min() < FAR
    remedy = skew_remedy(fit) if one_sided else heavy_tail_remedy(fit)
    return [Finding("far_tails", "problem", f"{text} {which} too full, so far centiles are wrong. {remedy}")]


def _heap(fit: Fitted) -> Finding | None:
    """Report any heap: many exact targets at the lowest or the highest value, and few next to it."""
    layout = fit.layout
    spec = layout.spec
    if not (found := heaps(layout.readings, layout.weights)):
        return None
    shares = " and ".join(
        f"{heap.rows:,.10g} rows ({heap.rows / layout.table.total_weight:.0%}) share the "
        f"{'lowest' if heap.is_lowest else 'highest'} value of {spec.target!r}, {heap.value:g},"
        for heap in found
    )
    ends = (
        old if new is None else new
        for new, old in zip(bounds_at(found), spec.bounds or (None, None), strict=True)
    )
    bounds = ", ".join("None" if end is None else f"{end:.15g}" for end in ends)
    side = "left" if found[0].is_lowest else "right"
    how = f"in {spec.censored!r}" if spec.censored else "in a column, and name it in censored="
    text = (
        f"{shares} which no shape of the noise can explain. If the target can't pass it, fit with "
        f"bounds=({bounds}){' and without AR1' * bool(spec.correlation)}. If it is only a limit of "
        f"measurement, mark them {side!r} {how}."
    )
    return Finding("heap", "problem", text)


def skew_remedy(fit: Fitted) -> str:
    spec, law = fit.layout.spec, fit.posterior.law
    steps = []
    if spec.transform is None and spec.standardize and not (spec.errors or fit.layout.mean.offsets):
        steps += ["transform='power'"]
    if "skew" not in law.values:
        steps += ["family='skew_t'"]
    if spec.transform == "log" and spec.standardize:
        steps += ["transform='power' in place of the log"]
    return _fit_with(fit, steps) if steps else _loosen(fit, "skew")


def heavy_tail_remedy(fit: Fitted) -> str:
    law = fit.posterior.law
    if fit.method == OWN_DRAWS:
        return "Use models.student_t." if law.is_normal else "Let the prior allow fewer degrees of freedom."
    remedy = _fit_with(fit, ["family='student_t'"]) if law.is_normal else _loosen(fit, "nu")
    if _has_many_thin_levels(fit):
        return (
            "With so many levels of so few rows, each with its own noise, the far tails of "
            f"{fit.method!r} are too thin; try method='gibbs' first. {remedy}"
        )
    return remedy


def _has_many_thin_levels(fit: Fitted) -> bool:
    """Whether an optimiser has to take the noise of many levels, each of a few rows, for Gaussian."""
    levels = max((len(each.keys) for each in fit.layout.noise.groups if each.effects), default=0)
    return not fit.posterior.chains and levels >= max(_MANY_LEVELS, fit.rows / _THIN_LEVEL)


def _fit_with(fit: Fitted, steps: list[str]) -> str:
    return f"Fit {'all the rows anew ' if fit.carried else ''}with {' or '.join(steps)}."


def _loosen(fit: Fitted, parameter: str) -> str:
    """Return the remedy for a misfit of the shape, where the model's family already has `parameter`."""
    if fit.carried:
        return "An update holds the shape fixed; fit all the rows anew."
    return f"Widen the prior on {parameter!r}." if parameter in fit.layout.priors else _NO_FREER
