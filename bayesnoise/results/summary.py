"""The table of a fit's parameters."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesnoise.design.layout.units import units_of

from .baseline import notes_on_levels, read_baseline
from .fitted import Fitted
from .group_effects import spreads
from .marginals import approximate_rows
from .parameters import measures, named_draws, shared_scales
from .prediction import tails_of


def summarise(fit: Fitted, level: float, baseline: Mapping[str, Any] | None = None) -> pd.DataFrame:
    """Build the table that `Fit.summary` returns."""
    posterior, described = fit.posterior, measures(fit)
    tails, levels = tails_of(level), read_baseline(fit.layout, baseline)
    if posterior.chains:
        table = _from_draws(np.array(list(named_draws(fit, posterior, levels).values())), tails)
    else:
        rows = approximate_rows(fit, tails, levels)
        table = pd.DataFrame([rows[name] for name in described], dtype=float)
    table = table.set_axis(pd.Index(list(described), name="parameter"))
    if posterior.law.held:
        table.loc[list(posterior.law.values), table.columns[1:]] = np.nan
    for name, note in notes_on_levels(fit.layout, levels).items():
        described[name] += f" ({note})"
    units = units_of(fit.layout) | dict.fromkeys(posterior.law.values, "pure number")
    for held, what in ((shared_scales(fit), "shared prior sd"), (fit.layout.length_scales, "length scale")):
        if held:
            table = pd.concat([table, pd.DataFrame({"mean": held}).rename_axis("parameter")])
            described |= dict.fromkeys(held, f"{what} (held at its mode)")
    units |= {name: each.unit for name, each in spreads(fit).items()}
    return table.assign(measures=list(described.values()), unit=[units[name] for name in described])


def _from_draws(draws: np.ndarray, tails: np.ndarray) -> pd.DataFrame:
    """Summarise (parameter, chain, draw) draws in a table, with R-hat and bulk ESS."""
    from arviz_stats.base import array_stats

    lower, upper = np.quantile(draws, tails, axis=(1, 2))
    mean, sd = draws.mean(axis=(1, 2)), draws.std(axis=(1, 2), ddof=1)
    # ArviZ takes a tiny range for a constant.
    scores = (draws - mean[:, None, None]) / np.where(sd > 0, sd, 1)[:, None, None]
    with np.errstate(divide="ignore", invalid="ignore"):
        mixing = {"r_hat": array_stats.rhat(scores), "ess_bulk": array_stats.ess(scores)}
    return pd.DataFrame({"mean": mean, "sd": sd, "lower": lower, "upper": upper} | mixing)
