"""The precision profile: how well a reading fixes an input, along that input's range."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesnoise.results.fit import Fit, fitted_of
from bayesnoise.results.inversion import Sweep

from . import style
from .inputs import Track, variables_of
from .panels import arrange

_EVERY = 4  # the stride through the even grid's points


def precision_profile(
    fit: Fit,
    *,
    x: str | None = None,
    at: Mapping[str, Any] | None = None,
    level: float = 0.9,
    ax: Axes | None = None,
) -> Figure:
    """Draw half the width of the interval that `Fit.invert` gives, for the typical reading at each input.

    For an input whose log the formula takes, it is a percentage of the input.

    Args:
        fit: The fit.
        x: The input to find, as in `Fit.invert`.
        at: One value for each of the other inputs.
        level: The probability that the intervals hold.
        ax: Where to draw.
    """
    sweep = Sweep.of(fitted_of(fit), x, at)
    places, name = sweep.even_places()[::_EVERY], sweep.x.column
    _, lower, upper, ambiguous = sweep.solve(sweep.fit.predict(sweep.table(places)).median, level)
    values = sweep.stored(places)
    half_width = (sweep.stored(upper) - sweep.stored(lower)) / 2
    is_relative = sweep.is_logged and values.min() > 0
    variable = variables_of([sweep.fit.layout])[name]
    track, colour = Track.along(variable, values), style.colour_of(fit.method)
    heights = half_width / values if is_relative else half_width

    def draw(ax: Axes) -> None:
        entries = {"ambiguous": track.line(ax, heights, style.GREY, dashes=":")} if ambiguous.any() else {}
        entries["one answer"] = track.line(ax, np.where(ambiguous, np.nan, heights), colour)
        track.finish(ax)
        ax.set_ylim(0, 1.03 * np.nanmax(heights))
        if is_relative:
            style.percent_ticks(ax.yaxis)
        unit = " (days)" if variable.column.kind == "date" else ""
        style.label(ax, title="Precision profile", y=f"± on {name}{unit}, at {style.percent(level)}")
        style.legend(ax, entries if ambiguous.any() else {})
        style.footnote(
            ax, ["Near an end, the range itself cuts the interval short." * bool(ambiguous[[0, -1]].any())]
        )

    return arrange([draw], ax)
