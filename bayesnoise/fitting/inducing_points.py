"""The last step in learning the mean's gp() terms, once their lengths and any patches are known.

A process that has run out of inducing points, among many more rows than that, chooses them again by what the
rows' targets ask for. Every process then notes how much of it the fit will take for noise.
"""

from dataclasses import replace

import numpy as np

from bayesnoise.design.layout.layout import Layout
from bayesnoise.design.terms.process import Sites
from bayesnoise.inference.mode import optimise
from bayesnoise.inference.mode.best_points import SiteSums, best_points
from bayesnoise.inference.mode.screening import Screen
from bayesnoise.inference.mode.starts import Start, as_gaussian, gaussian_entries

from .assembly import problem_of
from .processes import most_points, thinned
from .repeats import condensed

_MOST_ROWS = 16_000
_SITES_A_POINT = 4  # with fewer, a choice by the targets would fit their noise
_CANDIDATES_A_POINT, _MOST_CANDIDATES = 4, 3_000
_SEARCH = optimise.Search(enough=5.0, steps=2)  # the rows' weights need only be roughly right


def with_final_points(layout: Layout, start: Start | None) -> Layout:
    """Return the layout with the final inducing points of the mean's gp() terms.

    `start` is near the layout's mode, if that is known.
    """
    sample = thinned(condensed(layout), _MOST_ROWS) if layout.mean.processes else layout
    for index, placed in enumerate(sample.mean.processes):
        process, sites = placed.process, placed.process.sites(sample.table)
        has_run_out = process.width == most_points(placed, "mean") <= len(sites.values) / _SITES_A_POINT
        if has_run_out and not (layout.mean.groups or layout.history):  # the choice takes rows as independent
            process = replace(
                process,
                points=_chosen_again(sample, index, sites, start if sample.width == layout.width else None),
            )
        layout = layout.with_process("mean", index, process.having_met(sample.table))
    return layout


def _chosen_again(layout: Layout, index: int, sites: Sites, start: Start | None) -> np.ndarray:
    """Return the points of one process. The other terms are held as a rough Gaussian fit has them."""
    (_, process, block), problem = layout.mean.processes[index], problem_of(layout)
    start = start and start._replace(u=start.u[gaussian_entries(problem)])
    screen = Screen.both(optimise.type2(as_gaussian(problem), _SEARCH, start))[0]
    own = screen.matrix[:, block.columns] @ screen.coefficients[block.columns]
    found = SiteSums(
        sites.values / process.lengths,
        process.sd**2 * sites.sums(screen.curvature),
        process.sd * sites.sums(screen.curvature * own + screen.slope),
    )
    count = min(_CANDIDATES_A_POINT * process.width, _MOST_CANDIDATES) - process.width
    others = sites.values[np.linspace(0, len(sites.values) - 1, count).astype(int)]
    candidates = Sites.of(np.vstack([process.points, others])).values
    points = candidates[best_points(found, candidates / process.lengths, process.width)]
    # Under very small noise, rounding error can spoil the choice.
    return max(process.points, points, key=lambda each: found.bound(each / process.lengths))
