"""A comparison's scores, as differences from the best."""

import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesnoise.comparison.names import written

from . import style
from .panels import NotApplicable, Panel, arrange

_LINEAR_RATIO = 30  # differences that span more than this get an axis that is logarithmic away from zero


def scores(result: Any, *, ax: Axes | None = None) -> Figure:
    """Draw each held-out score's difference from the best, with a bar for what chance could explain.

    The bar is two paired standard errors either side, or more where those count only a few folds.

    Args:
        result: What `compare` or `compare_fits` returned.
        ax: Where to draw.
    """
    return arrange([score_panel(result)], ax)


def score_panel(result: Any) -> Panel:
    if not (hasattr(result, "table") and hasattr(result, "scores")):
        raise TypeError(
            f"A {type(result).__name__} has no scores; pass the result of compare or compare_fits."
        )
    table = result.table.sort_values("log_density", ascending=False, kind="stable")
    scored = np.isfinite(table["log_density"].to_numpy(float))
    if scored.sum() < 2:
        raise NotApplicable("Fewer than two fits have a score, so there is no difference to draw.")
    difference = (table["log_density"] - table["log_density"].max()).to_numpy(float)
    error = result._reach * np.nan_to_num(table["diff_se"].to_numpy(float))
    colours = style.colours_of({written(name): fit.method for name, fit in result.fits.items()})

    def draw(ax: Axes) -> None:
        ax.axvline(0, color=style.GREY, lw=0.8)
        for row, name in enumerate(table.index):
            if scored[row]:
                colour = colours.get(written(name), style.GREY)
                ax.errorbar(difference[row], row, xerr=error[row], fmt="o", color=colour, capsize=4, lw=2)
            text = (
                "no score"
                if not scored[row]
                else f"{difference[row]:.2g}".replace("-", "−")
                if row
                else "best"
            )
            ax.text(1.02, row, text, va="center", color=style.GREY, transform=ax.get_yaxis_transform())
        ax.set_yticks(range(len(table)), [_label(name) for name in table.index], **style.LITERAL)
        ax.set_ylim(len(table) - 0.4, -0.6)
        _difference_axis(ax, (np.abs(difference) + error)[scored][1:])
        style.label(
            ax, title="Held-out score", x=f"log density per row, less the best (± {result._reach:.2g} se)"
        )

    return draw


def _label(name: object) -> str:
    """Return an entry's name as a tick label, wrapped over lines before it is cut.

    A cut takes out the middle, which is often the only place where formulas differ.
    """
    return textwrap.fill(style.short(written(name), 40), 22)


def _difference_axis(ax: Axes, reaches: np.ndarray) -> None:
    """Make the x axis logarithmic away from zero, if a fit far behind would hide how the others differ."""
    near = max(reaches.min(), 0.01)
    if reaches.max() <= _LINEAR_RATIO * near:
        ax.locator_params(axis="x", nbins=5)
        return
    linear = 10 ** np.ceil(np.log10(near))
    ax.set_xscale("symlog", linthresh=linear, linscale=max(1, np.log10(reaches.max() / linear) / 2))
    ax.locator_params(axis="x", numticks=7)
    ax.xaxis.set_major_formatter(lambda value, _: f"{value:g}".replace("-", "−"))
    ax.autoscale_view(scaley=False)
    style.footnote(ax, [f"The axis is logarithmic beyond ±{linear:g}."])
