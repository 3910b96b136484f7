"""Whether each tail of the predictions holds its share of the rows in every region of every input.

A tail that is too full among the young and too empty among the old looks right when the rows are pooled. So
does a 90% interval whose one tail is as full as its other is empty.
"""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from bayesnoise._util.findings import Finding
from bayesnoise.design.formula.syntax import quote
from bayesnoise.results.fitted import Fitted

from .leave_one_out import LeaveOneOut, effective_rows, regions_of
from .residuals import FALSE_ALARM
from .shape import heavy_tail_remedy, skew_remedy

_TAILS = (0.023, 0.004)  # beyond two sds, and beyond a growth chart's outermost centile
_OFF = 4 / 3  # a tail matters if it holds this many times its share, or one over that
_LEAST_ROWS = 100  # in the whole fit; with fewer, a region expects less than one row in a tail


class Tails(NamedTuple):
    """The two tails of one region."""

    column: str | None  # None for all the rows
    region: str
    expected: float  # the share of rows that each tail should hold
    shares: np.ndarray  # that the lower and the upper tail do hold
    chance: float  # of shares so far from the expected one

    @property
    def excess(self) -> np.ndarray:
        """For each tail: 1 if it is too full, −1 if it is too empty, and 0 if it is near enough."""
        return 1 * (self.shares > _OFF * self.expected) - 1 * (self.shares < self.expected / _OFF)


def assess(fit: Fitted, loo: LeaveOneOut, first: str) -> list[Finding]:
    """Name the region whose tails are most plainly wrong. `first` says what to mend before them."""
    weights = fit.layout.weights[loo.positions]
    if effective_rows(weights) < _LEAST_ROWS:
        return []
    counted = [
        Tails(column, region, tail, *_count(loo.residual[members], weights[members], tail))
        for column, region, members in _regions(fit, loo)
        for tail in _TAILS
    ]
    faults = [each for each in counted if each.chance * len(counted) < FALSE_ALARM and each.excess.any()]
    if not faults:
        return [Finding("tails", "ok", "Each tail holds its share of the rows, in all and in each region.")]
    worst = min(faults, key=lambda each: (each.column is not None, each.chance))
    where = f" where {worst.column!r} is {worst.region}" if worst.column else ""
    text = (
        f"The tails are off{where}: {worst.shares[0]:.1%} of the rows lie "
        f"below the {_centile(worst.expected)} centile and {worst.shares[1]:.1%} above the "
        f"{_centile(1 - worst.expected)}, where {worst.expected:.1%} should. {first or _remedy(fit, worst)}"
    )
    return [Finding("tails", "problem", text)]


def _regions(fit: Fitted, loo: LeaveOneOut) -> Iterator[tuple[str | None, str, np.ndarray]]:
    """All the rows, each input's levels or ranges, and each run of ranges, where a weak fault adds up."""
    layout, weights = fit.layout, fit.layout.weights[loo.positions]
    yield None, "", np.ones(len(weights), bool)
    for column in layout.inputs:
        if column.kind == "matrix":
            continue
        regions = list(regions_of(column, layout.table.values[column.name][loo.positions], weights))
        yield from ((column.name, name, members) for name, members in regions)
        if column.kind != "text":
            for start, end in combinations(range(len(regions)), 2):
                names, members = zip(*regions[start : end + 1], strict=True)
                ends = names[0].split(" to ")[0], names[-1].split(" to ")[-1]
                yield column.name, " to ".join(ends), np.any(members, axis=0)


def _count(residuals: np.ndarray, weights: np.ndarray, tail: float) -> tuple[np.ndarray, float]:
    """The share of rows in each tail, and the likelihood-ratio test of both against `tail`."""
    edge = -special.ndtri(tail)
    shares = np.array([weights @ (residuals < -edge), weights @ (residuals > edge)]) / weights.sum()
    divergence = special.rel_entr([*shares, max(1 - shares.sum(), 0)], [tail, tail, 1 - 2 * tail]).sum()
    return shares, float(stats.chi2.sf(2 * effective_rows(weights) * divergence, 2))


def _centile(probability: float) -> str:
    number = f"{100 * probability:g}"
    return number + ("rd" if number.endswith("3") else "th")


def _remedy(fit: Fitted, tails: Tails) -> str:
    lower, upper = tails.excess
    if tails.column is None and lower == upper == -1:
        return "No family has tails so light, so quote the outer centiles of the rows themselves."
    if tails.column is None:
        return heavy_tail_remedy(fit) if min(lower, upper) >= 0 else skew_remedy(fit)
    if lower == upper:
        return (
            f"Give the noise a term in {tails.column!r}, or a larger k if it has one. If that does not help, "
            "the weight of the tails changes, so fit those rows apart."
        )
    spec, column = fit.layout.spec, fit.layout.columns[tails.column]
    if any(each.column == column.name for term in spec.terms["skew"] for each in term.inputs):
        return f"The skew changes with {column.name!r} faster than its term can follow; give that a larger k."
    term = quote(column.name) if column.kind == "text" else f"s({quote(column.name)})"
    terms = f"{spec.skew} + {term}" if spec.skew else term
    how = (
        "fit those rows apart, with family='skew_t'"
        if spec.correlation
        else f"fit with family='skew_t' and skew={terms!r}"
    )
    return f"The skew changes with {column.name!r}, and the model's does not. For outer centiles, {how}."
