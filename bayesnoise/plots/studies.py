"""A simulation study's curves against the truth."""

from functools import partial
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes

from bayesnoise.comparison.simulation import Study

from . import style
from .inputs import Track
from .panels import Panel


def study_panels(study: Study) -> dict[str, Panel]:
    wide = study.curves.unstack("method")
    track = Track("x", wide.index.to_numpy())
    true_mean = wide["true_mean"].iloc[:, 0]
    true_sd = np.sqrt(wide["true_noise_variance"].iloc[:, 0])
    contents = {
        "mean": ("Fitted mean, averaged over the runs", "y", wide["mean"], true_mean),
        "noise": (
            "Noise, median of the runs",
            "noise sd of y",
            wide["median_noise_variance"] ** 0.5,
            true_sd,
        ),
        "coverage": ("Coverage of 90% intervals", "share of new rows inside", wide["coverage90"], 0.9),
    }

    def draw(kind: str, ax: Axes) -> None:
        title, measure, curves, truth = contents[kind]
        entries = {
            method: track.line(ax, curves[method].to_numpy(), style.colour_of(method), dashes=dashes)
            for method, dashes in zip(study.table.index, cycle(style.DASHES))
        }
        truth = np.broadcast_to(truth, track.places.shape)
        entries["aim" if kind == "coverage" else "truth"] = track.line(ax, truth, style.INK, dashes="--")
        track.finish(ax)
        if kind == "noise":
            style.noise_axis(ax, np.append(curves.to_numpy(), truth))
        if kind == "coverage":
            style.percent_ticks(ax.yaxis)
        style.label(ax, title=title, y=measure)
        style.legend(ax, entries)

    return {kind: partial(draw, kind) for kind in contents}
