"""The groups of an export that run along the rows, in the units of the target."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesnoise.design.layout.layout import Layout
from bayesnoise.fitting.prior_draws import without_past
from bayesnoise.inference.posterior.sampled import SampledPosterior
from bayesnoise.inference.rows.series import joined
from bayesnoise.results.fitted import Fitted
from bayesnoise.results.rows import Rows, map_rows

from .draws import pointwise_log_likelihood

_MAX_CELLS = 50_000_000  # 400 MB, in one group
_MAX_PREDICTIVE_CELLS = 20_000_000  # where no log likelihood needs a target for every draw


def groups(
    fit: Fitted,
    posterior: SampledPosterior,
    log_likelihood: bool | None,
    sources: Mapping[str, SampledPosterior],
    rng: np.random.Generator,
) -> tuple[dict[str, Any], list[str]]:
    """Return the ArviZ groups that run along the rows, and warnings of what ArviZ will misread.

    There is a predictive group for each of `sources`.
    """
    layout, draws = fit.layout, posterior.components
    if log_likelihood is None:
        log_likelihood = fit.posterior.averages_u and draws * len(layout) <= _MAX_CELLS
    if log_likelihood or sources:
        layout = _repeated(layout, _MAX_CELLS // max(draws, fit.options.draws))
    labels = {"row": _labels(layout.index)}
    found = {"observed_data": xr.Dataset({"t": ("row", layout.target)}, labels)}
    recorded = layout.recorded
    facts = {"weight": layout.table.weights, "censored": recorded.sides if recorded.sides.any() else None}
    facts |= {"lower": recorded.lower, "upper": recorded.upper} if layout.spec.upper else {}
    if given := {name: ("row", each) for name, each in facts.items() if each is not None}:
        found["constant_data"] = xr.Dataset(given, labels)

    def add(group: str, values: np.ndarray, chains: int, step: int = 1) -> None:
        values = values.reshape(chains, -1, len(layout))
        coords = {"chain": np.arange(chains), "draw": step * np.arange(values.shape[1])}
        found[group] = xr.Dataset({"t": (("chain", "draw", "row"), values)}, coords | labels)

    warnings = _cautions(layout, log_likelihood, bool(sources))
    if log_likelihood:
        add("log_likelihood", _log_likelihood(layout, posterior), posterior.chains)
    for group, drawn in sources.items():
        step = 1 if log_likelihood else math.ceil(drawn.components * len(layout) / _MAX_PREDICTIVE_CELLS)
        new_targets = _new_paths if layout.history and group == "prior_predictive" else _new_targets
        add(group, new_targets(layout, drawn.every(step), int(rng.integers(2**63))), drawn.chains, step)
        if step > 1:
            warnings.append(f"With {len(layout):,} rows, {group} keeps one draw in {step:,}, to save memory.")
    return found, warnings


def _repeated(layout: Layout, most: int) -> Layout:
    """Repeat each row as many times as its weight, if that can be done, since ArviZ knows no weights."""
    weights = layout.table.weights
    if weights is None or (weights % 1).any() or weights.sum() > max(most, len(layout)):
        return layout
    return layout.on(
        replace(layout.table.take(np.repeat(np.arange(len(layout)), weights.astype(int))), weights=None)
    )


def _cautions(layout: Layout, log_likelihood: bool, predictive: bool) -> list[str]:
    found = []
    if layout.table.weights is not None and (log_likelihood or predictive):
        found.append(
            "These weights are fractions, or too large to export as repeated rows. So ArviZ's leave-one-out "
            "drops a row's whole weight at once, and its predictive checks count each row once. "
            "bn.compare_fits and bn.diagnose allow for weights."
        )
    if not layout.recorded.are_exact and predictive:
        found.append(
            f"{len(layout.recorded.censored):,} observed targets are only bounds, as constant_data "
            "marks, while the predictive draws are never censored. ArviZ's predictive checks take bounds for "
            "exact; bn.diagnose allows for them."
        )
    return found


def _labels(index: pd.Index) -> Any:
    """Return the row labels as text, unless they are numbers or times of a kind that netCDF holds."""
    if isinstance(index.dtype, np.dtype) and index.dtype.kind in "iufM":
        return index.to_numpy()
    return np.array([str(label) for label in index], object)


def _log_likelihood(layout: Layout, drawn: SampledPosterior) -> np.ndarray:
    return map_rows(layout, drawn, lambda rows: pointwise_log_likelihood(rows, drawn), drawn.components)


def _new_targets(layout: Layout, drawn: SampledPosterior, seed: int) -> np.ndarray:
    def work(rows: Rows) -> np.ndarray:
        own, rng = rows.mixture.components, np.random.default_rng([seed, rows.positions[0]])
        return own.law.target(own.location + own.scale * own.law.shape.draw(rng, own.location.shape)).T

    return map_rows(layout, drawn, work, drawn.components)


def _new_paths(layout: Layout, drawn: SampledPosterior, seed: int) -> np.ndarray:
    """Draw whole new series, whereas `_new_targets` looks one step ahead from the observed ones."""

    def work(rows: Rows) -> list[np.ndarray]:
        return [rows.mixture.components.location.T, rows.mixture.components.scale.T]

    layout = without_past(layout, layout.table)
    assert layout.history
    y, scale = map_rows(layout, drawn, work, 2, drawn.components)
    law = drawn.flat.law.arranged(lambda values: values[:, None])
    noise = joined(
        law.shape.draw(np.random.default_rng(seed), y.shape), law, layout.history.links(layout.table)
    )
    return law.target_map.inverse(y + scale * noise)
