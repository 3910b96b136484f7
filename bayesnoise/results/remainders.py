"""What the columns of a gp() term leave out: a process of covariance k − q, which no coefficient holds.

If f is a draw of the whole process, f(x) − k(x, Z) K⁻¹ f(Z) is one of that remainder. Here f is a sum of
waves from the Matérn spectrum, so a draw is a function of x, and no row's values depend on the other rows.

A fit takes the remainder at its own rows for noise. So a new target gets only what its row has beyond that.
"""

import itertools
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bayesnoise.design.data.table import Table
from bayesnoise.design.layout.layout import Layout
from bayesnoise.design.layout.level_sites import LevelSites
from bayesnoise.design.layout.side import Placed
from bayesnoise.design.terms.process import Process
from bayesnoise.inference.linalg import matern
from bayesnoise.inference.posterior.base import Posterior, Predictors
from bayesnoise.inference.rows.series import Carry

_FREQUENCIES = 256  # correlations between rows are then good to about 0.04; variances are exact
_FREEDOM = 5  # the spectrum of Matérn 5/2 is a multivariate Student-t


class _Part(NamedTuple):
    """`weights` times the remainder at some rows. What a prediction adds is a sum of such parts."""

    weights: np.ndarray
    table: Table
    columns: np.ndarray  # the process's, at those rows


def with_whole_remainders(layout: Layout) -> Layout:
    """Return the layout for questions on the mean alone, in which the noise accounts for nothing."""
    terms = list(layout.mean.terms)
    for term, process, _ in layout.mean.processes:
        terms[terms.index(term)] = replace(term, bases=(replace(process, in_noise=0.0),))
    return replace(layout, mean=replace(layout.mean, terms=tuple(terms))) if layout.mean.processes else layout


def _beyond(held: float, columns: np.ndarray) -> np.ndarray:
    """Return the weight on each row's remainder that leaves its variance less by `held`, or nothing."""
    return np.sqrt(1 - held / np.maximum(matern.left_out(columns), held)) if held else np.ones(len(columns))


def _parts(process: Process, sites: LevelSites | None, table: Table, columns: np.ndarray) -> list[_Part]:
    """Take from the rows' own remainder whatever the noise or the effects of their levels account for."""
    if sites is None:
        return [_Part(_beyond(process.in_noise, columns), table, columns)]
    if not set(sites.by).isdisjoint(table.excluded):
        return [_Part(np.ones(len(table)), table, columns)]
    level, known = sites.find(table)
    central = sites.central.take(level)
    return [
        # A new level is drawn from a spread that was learnt with the remainder in it.
        _Part(np.where(known, 1, _beyond(sites.held, columns)), table, columns),
        _Part(-sites.shares[level] * known, central, process.rows(central).values.T),
    ]


def _sites_of(layout: Layout, placed: Placed) -> LevelSites | None:
    return next((each for each in layout.level_sites if each.block == placed.block.name), None)


def _parts_at(layout: Layout, placed: Placed, table: Table, matrix: Any) -> list[_Part]:
    """Return the parts of a gp()'s remainder at these rows, where `matrix` holds the side's columns."""
    columns = getattr(matrix, "shared", matrix)[:, placed.block.columns]
    return _parts(placed.process, _sites_of(layout, placed), table, columns)


def _variance(process: Process, parts: list[_Part]) -> np.ndarray:
    """Find the variance of the sum of these parts, as (rows, 1)."""
    found = np.zeros(len(parts[0].weights))
    for a, b in itertools.product(parts, parts):
        whole = 1 if a is b else process.correlation(a.table, b.table)
        found += a.weights * b.weights * (whole - np.einsum("nm,nm->n", a.columns, b.columns))
    return process.sd**2 * np.maximum(found, 0)[:, None]


def with_remainders(rows: Predictors, layout: Layout, posterior: Posterior) -> Predictors:
    """Add the variance of the gp() remainders to `rows`, on each side that the method averages over."""
    of_y: Any = 0.0
    of_eta: Any = 0.0
    for placed in layout.mean.processes if posterior.averages_w else ():
        parts = _parts_at(layout, placed, layout.table, rows.phi)
        parts += _of_past(rows, layout, posterior, placed) if rows.past else []
        of_y += _variance(placed.process, parts)
    for placed in layout.noise.processes if posterior.averages_u else ():
        parts = _parts_at(layout, placed, layout.table, rows.psi)
        of_eta += _variance(placed.process, parts)
    return rows.widened(of_y, of_eta)


def _of_past(rows: Predictors, layout: Layout, posterior: Posterior, placed: Placed) -> list[_Part]:
    """Return the parts of the remainder that each row of a series takes from the row before it.

    A row has its own remainder less k times that of the row before it.
    """
    assert rows.past
    assert layout.history
    past, (_, u, law) = rows.past, posterior.centre
    k = Carry.of(law.rho, past.gap, rows.psi @ u, past.psi @ u).share
    parts = _parts_at(layout, placed, layout.history.table.take(past.position), past.phi)
    return [part._replace(weights=-k * part.weights) for part in parts]


class Remainder(NamedTuple):
    """Some draws of one process's remainder, which can be evaluated at any rows."""

    side: int  # 0 for the mean, and 1 for the noise
    process: Process
    sites: LevelSites | None
    frequencies: np.ndarray  # (inputs, waves), on the process's axes
    held: np.ndarray  # (points, 2 × waves): the waves as the columns hold them
    amplitudes: np.ndarray  # (2 × waves, draws)

    @classmethod
    def of(
        cls, side: int, process: Process, sites: LevelSites | None, n: int, rng: np.random.Generator
    ) -> "Remainder":
        normal = rng.standard_normal((len(process.axes), _FREQUENCIES)) / process.lengths[:, None]
        frequencies = normal * np.sqrt(_FREEDOM / rng.chisquare(_FREEDOM, _FREQUENCIES))
        points = process.points / process.lengths
        whitening = matern.whitening(matern.Correlation.between(points, points).value)
        held = whitening.whiten(_waves(process.points @ frequencies))
        return cls(side, process, sites, frequencies, held, rng.standard_normal((2 * _FREQUENCIES, n)))

    def at(self, table: Table) -> np.ndarray:
        """Evaluate the draws at these rows, as (rows, draws)."""
        parts = _parts(self.process, self.sites, table, self.process.rows(table).values.T)
        waves = np.sum([part.weights[:, None] * self._waves_left_out(part) for part in parts], axis=0)
        size = np.maximum(np.linalg.norm(waves, axis=1, keepdims=True), 1e-300)
        return np.sqrt(_variance(self.process, parts)) / size * waves @ self.amplitudes

    def _waves_left_out(self, part: _Part) -> np.ndarray:
        sites = self.process.sites(part.table)
        return _waves(sites.values @ self.frequencies)[sites.of_row] - part.columns @ self.held


def draw_remainders(layout: Layout, posterior: Posterior, n: int, seed: int) -> list[Remainder]:
    """Draw each gp()'s remainder n times, on each side that the method averages over."""
    sides = (layout.mean, posterior.averages_w), (layout.noise, posterior.averages_u)
    rng = np.random.default_rng(seed).spawn(1)[0]  # apart from the streams of new levels
    return [
        Remainder.of(number, placed.process, _sites_of(layout, placed), n, rng)
        for number, (side, averaged) in enumerate(sides)
        for placed in side.processes
        if averaged
    ]


def _waves(phases: np.ndarray) -> np.ndarray:
    return np.hstack([np.cos(phases), np.sin(phases)])
