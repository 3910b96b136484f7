"""Calibration and residuals, all from leave-one-out predictions."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import special, stats

from bayesnoise._util import checks
from bayesnoise.diagnostics.leave_one_out import (
    CHANCE_LEVEL,
    LeaveOneOut,
    coverage_by_region,
    effective_rows,
    leave_one_out,
)
from bayesnoise.results.fit import Fit
from bayesnoise.results.fitted import Fitted

from . import style
from .inputs import Track, axis_called, thin, thinning_note, variables_of
from .panels import NotApplicable, Panel, arrange, one_fit
from .sections import row_values

_BY_CHANCE = f"range by chance ({style.percent(CHANCE_LEVEL)})"
_MOST_INPUTS = 8


def calibration(
    fit: Fit, *, kind: str | None = None, x: str | None = None, level: float = 0.9, ax: Axes | None = None
) -> Figure:
    """Draw whether the intervals cover, by leave-one-out: the PIT histogram, and coverage region by region.

    Args:
        fit: The fit.
        kind: Only `"pit"` or only `"coverage"`.
        x: The input whose regions to show. By default each has a panel, or the eight that cover worst.
        level: The probability of the intervals whose coverage is counted.
        ax: Where to draw a single panel.
    """
    kinds = ("pit", "coverage") if kind is None else (checks.one_of("kind", kind, ("pit", "coverage")),)
    fitted = one_fit(fit)
    loo, level = leave_one_out(fitted), checks.probability("level", level)
    panels = [pit_panel(fitted, loo)] if "pit" in kinds else []
    panels += coverage_panels(fitted, loo, x, level) if "coverage" in kinds else []
    if not panels:
        raise NotApplicable("This model has no input to divide into regions; use kind='pit'.")
    return arrange(panels, ax, choose="choose it with kind= and x=")


def residuals(fit: Fit, *, kind: str = "scatter", x: Any = None, ax: Axes | None = None) -> Figure:
    """Draw the leave-one-out residuals as normal scores, which are standard normal if the model is right.

    Args:
        fit: The fit.
        kind: `"scatter"` along x, or `"qq"` against the quantiles of a Gaussian.
        x: An input's name, or an array with one value for each training row. By default the only input, and
            with several the fitted mean.
        ax: Where to draw.
    """
    kind, fitted = checks.one_of("kind", kind, ("scatter", "qq")), one_fit(fit)
    loo = leave_one_out(fitted)
    return arrange([quantile_panel(fitted, loo) if kind == "qq" else residual_panel(fitted, loo, x)], ax)


def check_panels(fit: Fitted, loo: LeaveOneOut, regions: int) -> list[Panel]:
    coverage = coverage_panels(fit, loo, most=regions)
    return [residual_panel(fit, loo), quantile_panel(fit, loo), pit_panel(fit, loo), *coverage]


def pit_panel(fit: Fitted, loo: LeaveOneOut) -> Panel:
    weights = fit.layout.weights[loo.positions]
    rows = effective_rows(weights)
    bins = 5 if rows < 60 else 10 if rows < 1000 else 20
    heights, edges = np.histogram(loo.pit, bins, (0, 1), weights=weights)
    lower, upper = stats.binom.interval(CHANCE_LEVEL, rows, 1 / bins)

    def draw(ax: Axes) -> None:
        band = ax.axhspan(lower / rows, upper / rows, color=style.CHANCE, lw=0)
        look: dict[str, Any] = {"color": style.colour_of(fit.method), "alpha": 0.6, "align": "edge"}
        ax.bar(edges[:-1] + 0.04 / bins, heights / weights.sum(), 0.92 / bins, **look)
        even = ax.axhline(1 / bins, color=style.INK, lw=1)
        ax.set(xlim=(0, 1), ylim=(0, None))
        style.percent_ticks(ax.yaxis)
        x = f"predicted probability of a lower {fit.layout.spec.target}"
        style.label(ax, title="Calibration (LOO-PIT)", x=x, y="share of rows")
        style.legend(ax, {"calibrated": even, _BY_CHANCE: band})

    return draw


def coverage_panels(
    fit: Fitted, loo: LeaveOneOut, x: str | None = None, level: float = 0.9, most: int = _MOST_INPUTS
) -> list[Panel]:
    groups = dict(list(coverage_by_region(fit, loo, level).groupby("input", sort=False)))
    if x is not None:
        groups = {x: groups[checks.one_of("x", x, groups)]}
    excess = {
        name: np.maximum(g.lower - g.coverage, g.coverage - g.upper).max() for name, g in groups.items()
    }
    worst = sorted(groups, key=lambda name: -excess[name])[:most]
    colour = style.colour_of(fit.method)
    return [partial(_draw_coverage, name, groups[name], level, colour) for name in groups if name in worst]


def _draw_coverage(name: str, regions: pd.DataFrame, level: float, colour: str, ax: Axes) -> None:
    track = Track(name, np.arange(len(regions)), tuple(map(str, regions.region)))
    entries = {
        _BY_CHANCE: track.band(ax, regions[["lower", "upper"]].to_numpy().T, style.CHANCE, 1, width=0.8)
    }
    ax.axhline(level, color=style.INK, lw=1)
    within = regions.coverage.between(regions.lower, regions.upper).to_numpy()
    ax.plot(track.places[within], regions.coverage[within], "o", color=colour)
    if not within.all():
        entries["beyond it"] = ax.plot(
            track.places[~within], regions.coverage[~within], "X", color=style.INK, ms=9
        )[0]
    track.finish(ax)
    bottom = ax.get_ylim()[0]
    ax.set_ylim(bottom, 1 + 0.03 * (1 - bottom))
    ax.set_yticks([each for each in ax.get_yticks() if bottom <= each < 1 + 1e-9])
    style.percent_ticks(ax.yaxis)
    style.label(ax, title=f"Coverage of {style.percent(level)} intervals", y="share of rows inside")
    style.legend(ax, entries)


def residual_panel(fit: Fitted, loo: LeaveOneOut, x: Any = None) -> Panel:
    # Thinning must not hide the rows that fit worst.
    shown = np.union1d(thin(len(loo.positions)), np.argsort(-np.abs(loo.residual))[:20])
    track, places = _places_of_rows(fit, loo.positions[shown], x)
    sides = fit.layout.readings.sides[loo.positions[shown]]
    on_bounds = (
        ""
        if fit.layout.readings.are_exact
        else "A censored row's residual is drawn at random from within its range."
    )

    def draw(ax: Axes) -> None:
        edge = special.ndtri((1 + CHANCE_LEVEL) / 2)
        band = ax.axhspan(-edge, edge, color=style.CHANCE, alpha=0.6, lw=0)
        ax.axhline(0, color=style.INK, lw=1)
        bounds = style.rows(ax, places, loo.residual[shown], sides, style.colour_of(fit.method), alpha=0.7)
        track.finish(ax)
        ax.autoscale(axis="x")
        style.label(
            ax, title="Leave-one-out residuals", y=f"standardised residual of {fit.layout.spec.target}"
        )
        style.legend(ax, {f"where {style.percent(CHANCE_LEVEL)} should lie": band} | bounds)
        style.footnote(ax, [thinning_note(len(shown), len(fit.layout)), on_bounds])

    return draw


def quantile_panel(fit: Fitted, loo: LeaveOneOut) -> Panel:
    """Return the residuals' Q–Q plot, with the band of each order statistic of independent Gaussians."""
    weights = fit.layout.weights[loo.positions]
    n = effective_rows(weights)
    even = special.ndtr(np.linspace(-4.5, 4.5, 600)) * n  # every row in the tails, and fewer in between
    ranks = np.arange(n) if n <= 600 else np.unique(np.append(even.astype(int), [0, n - 1]))
    order = stats.beta(ranks + 1, n - ranks)
    expected = special.ndtri(order.median())
    lower, upper = special.ndtri(order.interval(CHANCE_LEVEL))
    found = np.quantile(loo.residual, order.median(), weights=weights, method="inverted_cdf")

    def draw(ax: Axes) -> None:
        band = ax.fill_between(expected, lower, upper, color=style.CHANCE, lw=0)
        (line,) = ax.plot(expected, expected, color=style.INK, lw=1)
        style.dots(ax, expected, found, style.colour_of(fit.method)).set(alpha=0.8)
        y = f"standardised residual of {fit.layout.spec.target}"
        style.label(ax, title="Tails of the residuals", x="Gaussian quantile", y=y)
        style.legend(
            ax, {"Gaussian" if fit.posterior.law.is_plain else "as modelled": line, _BY_CHANCE: band}
        )

    return draw


def _places_of_rows(fit: Fitted, positions: np.ndarray, x: Any) -> tuple[Track, np.ndarray]:
    layout, variables = fit.layout, variables_of([fit.layout])
    if x is None and len(variables) == 1 and layout.inputs[0].kind != "matrix":
        x = layout.inputs[0].name
    if x is None:
        if not layout.mean.terms:
            return Track("row", positions), positions
        mean = fit.predict(layout.table.take(positions)).mean
        return Track(f"fitted mean of {layout.spec.target}", mean), mean
    if isinstance(x, str):
        variable, values = axis_called(variables, x), layout.table.values[x]
    else:
        variable, values = row_values(fit, x)
    track = Track.along(variable, grid := variable.grid())
    return track, track.place(values[positions], grid)
