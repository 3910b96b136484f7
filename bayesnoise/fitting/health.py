"""The checks that every fit gets. Each fault is a sentence that says what to do."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesnoise._util.findings import Finding, as_warnings
from bayesnoise.design.data.columns import listing
from bayesnoise.design.data.distribution import Distribution
from bayesnoise.design.layout.layout import Layout
from bayesnoise.inference.mode.descent import Mode
from bayesnoise.inference.posterior.base import Posterior
from bayesnoise.inference.posterior.convergence import rhat_and_ess, tail_ess
from bayesnoise.inference.rows.likelihood import with_errors

from .registry import method_of

MAX_RHAT, MIN_ESS = 1.01, 400
_AFTER_RERUNS = "Further runs did not mend it; use fewer terms, tighten the priors or try the other sampler."
_ROWS_CHECKED = 20_000
_NO_NOISE = 1e-10  # of the variance of the bulk of the targets
_HIGHEST_RHO = 1 - 1e-5  # the engines stop it just above this


class ChainHealth(NamedTuple):
    """The worst figures over all coefficients and scales.

    Attributes:
        rhat: The largest R-hat.
        ess: The smallest effective sample size, of the bulk or of a tail.
        divergences: How many draws diverged, or None if the sampler did not count them.
    """

    rhat: float
    ess: float
    divergences: int | None

    @property
    def has_mixed(self) -> bool:
        return self.rhat <= MAX_RHAT and self.ess >= MIN_ESS


def mixing(posterior: Posterior) -> ChainHealth:
    """Return the worst R-hat and ESS of a posterior that has chains, and its count of divergences.

    A parameter that is held has no R-hat, and is left out.
    """
    w, u, law = posterior.by_chain(0, np.random.default_rng(0))
    learnt = [law.values[each.name][..., None] for each in law.learnt]
    draws = np.concatenate([w, u, posterior.w_sd, posterior.u_sd, *learnt], axis=2)
    rhat, bulk_ess = rhat_and_ess(draws)
    diverging = posterior.sampler_stats.get("diverging")
    return ChainHealth(
        float(np.nan_to_num(rhat, nan=np.inf).max()),
        float(np.nan_to_num(np.fmin(bulk_ess, tail_ess(draws))).min()),
        None if diverging is None else int(np.sum(diverging)),
    )


def sampling_faults(posterior: Posterior, *, was_rerun: bool = False) -> list[Finding]:
    """Return a warning for each of a high R-hat, a low ESS and any divergences.

    `was_rerun` says that longer runs and shorter steps have been tried, so those are not the advice.
    """
    rhat, ess, divergences = mixing(posterior)
    faults = []
    if rhat > MAX_RHAT:
        faults.append(
            (f"The chains disagree: R-hat reaches {rhat:.3f}, above {MAX_RHAT}.", "Raise draws and tune.")
        )
    if ess < MIN_ESS:
        fault = f"The smallest effective sample size, of the bulk or a tail, is {int(ess)}, below {MIN_ESS}."
        faults.append((fault, "Raise draws."))
    if divergences:
        share = f"{divergences:,} of {posterior.components:,}"
        fault = f"{share} draws diverged, so part of the posterior may be missed."
        faults.append((fault, "Raise tune, tighten the priors or try the other sampler."))
    return as_warnings(
        "convergence", (f"{fault} {_AFTER_RERUNS if was_rerun else remedy}" for fault, remedy in faults)
    )


def search_faults(mode: Mode, method: str) -> list[Finding]:
    """Return a warning if the search stopped short, or if a learnt exponent has no clear peak.

    Maximum likelihood gives no intervals, so it needs no peak to measure them by.
    """
    if not mode.converged:
        text = (
            f"The {method!r} optimiser stopped short of the optimum after {mode.iterations} iterations. "
            "Use fewer terms or a smaller k, or method='gibbs'."
        )
    elif mode.marginal.integrate and mode.law.learns_map and not mode.is_peaked:
        text = (
            f"The {method!r} optimiser stopped where the posterior has no clear peak, so the exponent is "
            "less certain than it shows. Use method='gibbs', or set transform to 'log' or None."
        )
    else:
        return []
    return [Finding("convergence", "warning", text)]


def few_rows(layout: Layout, method: str) -> list[Finding]:
    rows = layout.table.total_weight
    if rows > method_of(method).few_rows or not layout.spec.standardize:
        return []
    text = f"With only {rows:g} rows the {method.capitalize()} intervals are too narrow. Use method='gibbs'."
    return [Finding("few_rows", "warning", text)]


def frozen_noise(layout: Layout, posterior: Posterior) -> list[Finding]:
    if not layout.history or abs(posterior.centre.law.rho) < _HIGHEST_RHO:
        return []
    text = (
        f"rho has reached 1: the noise of {layout.spec.target!r} barely changes from row to row of a series, "
        "so its size is not reliable. Keep fewer rows of each series, or model the changes between rows."
    )
    return [Finding("frozen_noise", "warning", text)]


def collapse(layout: Layout, posterior: Posterior) -> list[Finding]:
    """Say where the noise has sunk to its floor, because the mean passes through the rows there."""
    table = layout.table.take(slice(None, None, len(layout) // _ROWS_CHECKED + 1))
    _, u, law = posterior.centre
    log_precision = with_errors(layout.noise.times(table, u), layout.stated_variance(table))[0]
    z, log_slope = law.target_map.forward(table.values[layout.spec.target])
    least = 2 * layout.floor.at(log_slope) + _NO_NOISE * Distribution.of(z, None).bulk.sd ** 2
    collapsed = log_precision > -np.log(np.maximum(least, 1e-300))
    if not collapsed.any():
        return []
    where = "everywhere"
    if not collapsed.all():
        names = dict.fromkeys(each.column for term in layout.noise.terms for each in term.spec.all_inputs)
        names |= dict.fromkeys(name for group in layout.noise.groups if group.effects for name in group.by)
        places = [_place(layout, name, table.values[name][collapsed]) for name in list(names)[:3]]
        share = f"{collapsed.mean():.1%}" if collapsed.mean() >= 0.001 else "under 0.1%"
        where = f"in {share} of the rows, where " + " and ".join(places)
    text = (
        f"The noise collapsed to its floor {where}: the mean fits {layout.spec.target!r} there exactly, "
        "or to within its rounding. Intervals there are only as wide as that floor; if the target is "
        "capped, set bounds=, and if it has a detection limit, mark those rows with censored=."
    )
    return [Finding("collapse", "warning", text)]


def _place(layout: Layout, name: str, values: np.ndarray) -> str:
    column = layout.columns[name]
    if column.kind == "text":
        return f"{name!r} is {listing(column.decode(np.unique(values)), most=5)}"
    lo, hi = column.decode(np.array([values.min(), values.max()]))
    form = "%Y-%m-%d" if isinstance(lo, pd.Timestamp) else ".4g"
    first, last = f"{lo:{form}}", f"{hi:{form}}"
    return f"{name!r} is {first}" if first == last else f"{name!r} is from {first} to {last}"
