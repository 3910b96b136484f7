"""How far a fast fit lies from an exact one: in its predictions, those for new levels, and its parameters.

Predictions at the training rows can agree while the rest does not. A known level's effect hardly depends on
the spread between levels, and a forecast from one step back hardly depends on how the wiggles are shared
between a curve and correlated noise.
"""

from typing import NamedTuple

import numpy as np

from bayesnoise.design.data.columns import NEW_LEVEL
from bayesnoise.design.data.table import Table
from bayesnoise.results.fitted import Fitted
from bayesnoise.results.group_effects import spreads
from bayesnoise.results.parameters import named_draws
from bayesnoise.results.prediction import tails_of

from .leave_one_out import sample_of

LEVEL = 0.9
_ROWS, _SLOW_ROWS = 300, 60  # rows compared; fewer where each quantile needs a t's cdf for every draw


class Limit(NamedTuple):
    most: float
    margin: float  # Monte Carlo error can move the gap of a short run by about this much


# A difference of 5% of an interval's width is material; the rest allows for new inputs.
_KNOWN_ROWS = Limit(0.045, 0.015)
# A new level rests on the far tail of one or two scales, which a short run finds less well.
_NEW_LEVELS = Limit(0.07, 0.02)
# Beyond an end of a parameter's interval, for 5%: it is 1.6 times too narrow or wide, or 0.6 sds off.
_TAIL = Limit(0.15, 0.03)
# Mass can pile up at a bound, as for ρ near 0. Ends within this share of the width still read the same.
_SAME_END = 0.15
# On one side of a value that the method holds fixed: it must lie inside the exact interval.
_HELD = Limit(0.95, 0.02)


class GapToExact(NamedTuple):
    size: float
    limit: Limit
    sentence: str
    is_parameter: bool = False

    @property
    def is_too_large(self) -> bool:
        return self.size > self.limit.most

    @property
    def is_clear(self) -> bool:
        """Whether a longer run would leave the gap on the same side of its limit."""
        return abs(self.size - self.limit.most) > self.limit.margin


def gaps_between(fit: Fitted, exact: Fitted) -> list[GapToExact]:
    """Return the gaps between a fast fit and an exact one. That at the training rows comes first."""
    layout = fit.layout
    table = layout.table.take(sample_of(len(layout), _ROWS if layout.law.is_normal else _SLOW_ROWS))
    size = _interval_gap(fit, exact, table)
    sentence = (
        f"The {LEVEL:.0%} intervals differ from the exact sampler's by {size:.1%} of their width, and the "
        f"limit is {_KNOWN_ROWS.most:.1%}."
    )
    found = [GapToExact(size, _KNOWN_ROWS, sentence)]
    unknown = {each.name: np.full(len(table), NEW_LEVEL) for each in layout.inputs if each.is_optional}
    if unknown or layout.history:
        size = _interval_gap(fit.unconditional, exact.unconditional, table.having(unknown))
        case = "For a new level" if layout.is_grouped else "Far ahead, or in a new series,"
        sentence = f"{case} they differ by {size:.1%}, and the limit is {_NEW_LEVELS.most:.0%}."
        found.append(GapToExact(size, _NEW_LEVELS, sentence))
    ours, theirs = _parameters(fit), _parameters(exact)
    return found + [_parameter_gap(name, ours[name], each) for name, each in theirs.items() if np.ptp(each)]


def _interval_gap(fit: Fitted, exact: Fitted, table: Table) -> float:
    """The root mean square distance between the ends of two intervals, over the exact one's width."""
    ours, theirs = (np.array(each.predict(table).interval(LEVEL)) for each in (fit, exact))
    squares = np.mean(((ours - theirs) / (theirs[1] - theirs[0])) ** 2, axis=0)
    return round(float(np.sqrt(np.average(squares, weights=table.weights))), 3)  # as it is printed


def _parameters(fit: Fitted) -> dict[str, np.ndarray]:
    """Draws of σ, of the groups' sds and correlations, and of ρ and the shape, by their summary's names."""
    draws = named_draws(fit, fit.posterior)
    names = ["sigma", *fit.posterior.law.values, *spreads(fit)]
    return {name: draws[name].ravel() for name in names if name in draws}


def _parameter_gap(name: str, ours: np.ndarray, exact: np.ndarray) -> GapToExact:
    """Return the gap between two sets of draws of a parameter.

    It is measured in probability, since a long tail makes the end of an interval hard to find.
    """
    own_ends, exact_ends = (np.quantile(each, tails_of(LEVEL)) for each in (ours, exact))
    theirs = "the exact sampler's is {:.3g} to {:.3g}".format(*exact_ends)
    if not np.ptp(ours):
        below = float(np.mean(exact < ours[0]))
        sentence = f"It holds {name!r} at {ours[0]:.3g}, outside the {LEVEL:.0%} interval: {theirs}."
        return GapToExact(max(below, 1 - below), _HELD, sentence, is_parameter=True)
    matters = np.abs(own_ends - exact_ends) > _SAME_END * min(np.ptp(own_ends), np.ptp(exact_ends))
    beyond = [
        matters * [np.mean(draws < lower), np.mean(draws > upper)]
        for draws, (lower, upper) in ((exact, own_ends), (ours, exact_ends))
    ]
    sentence = f"Its {LEVEL:.0%} interval for {name!r} is {own_ends[0]:.3g} to {own_ends[1]:.3g}; {theirs}."
    return GapToExact(float(np.max(beyond)), _TAIL, sentence, is_parameter=True)
