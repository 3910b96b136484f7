"""The levels of a grouping, ranked by their effect."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayesnoise.results.fitted import Fitted
from bayesnoise.results.group_effects import group_effects

from . import style
from .panels import Panel

_MOST_NAMED, _MOST_DRAWN = 24, 150


def group_panels(fit: Fitted, sides: tuple[str, ...], level: float) -> list[tuple[str, Panel]]:
    """Return a label and a panel for each group effect on these sides."""
    found: list[tuple[str, Panel]] = []
    groupings = (group.label for side in sides for group in fit.layout.side(side).groups if group.effects)
    for grouping in dict.fromkeys(groupings):
        effects = group_effects(fit, grouping, level)
        for (side, effect), rows in effects.groupby(["side", "effect"], sort=False):
            if side in sides:
                label = f"({'1' if effect == 'intercept' else effect} | {grouping})"
                found.append((label, partial(_draw, rows.sort_values("mean"), side, label)))
    return found


def _draw(ranked: pd.DataFrame, side: str, label: str, ax: Axes) -> None:
    n = len(ranked)
    ranks = np.unique(np.linspace(0, n - 1, _MOST_DRAWN).round().astype(int))
    centre, lower, upper = ranked[["mean", "lower", "upper"]].to_numpy()[ranks].T
    ax.axhline(0, color=style.GREY, linewidth=0.8)
    ax.vlines(ranks + 1, lower, upper, color=style.GREY, linewidth=1.5 if n <= _MOST_NAMED else 0.6)
    ax.plot(ranks + 1, centre, "o", color=style.INK, markersize=4 if n <= _MOST_NAMED else 1.5)
    if n <= _MOST_NAMED:
        names = [style.short(name, 18) for name in ranked.index]
        ax.set_xticks(ranks + 1, names, rotation=90, fontsize="small", **style.LITERAL)
    shown = "" if len(ranks) == n else f": {len(ranks)} of {n:,} levels"
    x = f"{ranked.index.name}, ranked{shown}"
    style.label(ax, title=f"{label} in the {side}", x=x, y=ranked["unit"].iloc[0])
