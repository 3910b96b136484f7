"""One side of a model with groups, as both samplers see it: from standard normal z to the rows."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from bayesnoise.inference.bordered import Bordered
from bayesnoise.inference.mode.quadratic import Solution, scale_derivatives
from bayesnoise.inference.problem import Matrix

from . import bordered_kernels as kernels
from .population_kernels import Populations

Array = np.ndarray
_SMALL = 40_000  # entries, up to which one dense product is quicker than two sparse ones


class GroupedSide:
    """z holds the coefficients' coordinates, and then the scales', about `log_sd` and in steps of `unit`."""

    def __init__(self, matrix: Matrix, rows: slice, prior: Any, at: Solution, gram: Bordered) -> None:
        """`gram` is the rows' curvature at the fit `at`. That and `prior` may go on to θ."""
        self.matrix, self.rows, self.width, self.log_sd = matrix, rows, matrix.width, at.log_sd
        self.size = self.width + len(at.log_sd)
        self.unit = np.maximum(scale_derivatives(prior, at)[1].diagonal(), 1.0) ** -0.5
        self.prior = prior = prior.leading(self.width)
        self.centre, self.gram = at.mean[: self.width], gram
        self.moment = prior.penalty(self.centre, at.log_sd)[1]  # which puts the stand-in's mode at the centre
        raw, transform = _sparse(matrix, rows)
        self.factors = (
            [(raw @ transform).toarray()] if raw.shape[0] * self.width <= _SMALL else [raw, transform]
        )
        self.transposes = [each.T for each in self.factors]
        self.state = self._state()

    def weigh(self, weights: Array) -> None:
        """Make ΦᵀBΦ the stand-in's gram, with these weights in B."""
        (levels, effects, shared), (columns, by_level) = self.state.border.shape, self._by_level
        weighted = columns * weights[:, None]
        sums = (by_level @ weighted).reshape(effects, levels, shared + effects).swapaxes(0, 1)
        self.state.corner[:] = columns[:, :shared].T @ weighted[:, :shared]
        self.state.border[:], self.state.blocks[:] = sums[..., :shared], sums[..., shared:]

    @cached_property
    def _by_level(self) -> tuple[Array, Any]:
        """Each row's shared values and its own, and the transpose of the levels' columns."""
        rows = self.matrix.rows(self.rows)
        own = _sparse(self.matrix, self.rows)[0][:, len(self.matrix.transform) :]
        return np.hstack([rows.shared, rows.own]), own.T.tocsr()

    def condition(self, log_sd: Array, moment: Array) -> tuple[float, float]:
        return kernels.condition(self.state, log_sd, moment)

    def coefficients(self, z: Array) -> Array:
        """At the scales that it was last conditioned on."""
        kernels.place(self.state, z)
        return self.prior.mean + self.state.offsets

    def forward(self, z: Array, pull: Array) -> tuple[Array, Array, float]:
        """The coefficients, the log scales, and the cost of the scales and the Jacobian.

        `pull` adds to the stand-in's moment.
        """
        log_sd = self.log_sd + self.unit * z[self.width :]
        value, _ = self.condition(log_sd, self.moment + pull)
        return self.coefficients(z[: self.width]), log_sd, value

    def backward(self, z: Array, log_sd: Array, slope: Array, out: Array) -> float:
        """After `forward`. Fills `out` with the gradient in z, and returns the rest of the prior's cost.

        `slope` comes as the rows' in the coefficients, and leaves as the slope in the pull.
        """
        value = kernels.back(self.state, log_sd, z, slope, out[: self.width], out[self.width :])
        out[self.width :] *= self.unit
        return value

    def times(self, coefficients: Array) -> Array:
        for each in reversed(self.factors):
            coefficients = each @ coefficients
        return coefficients

    def project(self, by_row: Array) -> Array:
        for each in self.transposes:
            by_row = each @ by_row
        return by_row

    def _state(self) -> kernels.Side:
        gram, (_, effects, shared) = self.gram, self.gram.below.shape
        parts = gram.corner, gram.below, gram.blocks
        work: tuple[Any, ...] = self.width, self.width, (shared, shared), (effects, effects), shared, effects
        arrays = (np.array(each, float, order="C") for each in (*parts, self.centre - self.prior.mean))
        spaces = map(np.zeros, (*(each.shape for each in parts), *work))
        return kernels.Side._make([*arrays, _populations(self.prior), *spaces])


def _sparse(matrix: Matrix, rows: slice) -> tuple[Any, Any]:
    """Two sparse matrices whose product is Φ or Ψ."""
    assert matrix.own
    (columns, values), (level, own), (levels, effects, _) = (
        matrix.sparse(rows),
        matrix.own(rows),
        matrix.partition,
    )
    columns = np.vstack([columns, len(matrix.transform) + level + levels * np.arange(effects)[:, None]])
    transform = sparse.block_diag(
        [sparse.csr_array(matrix.transform), sparse.identity(levels * effects)], "csr"
    )
    starts = len(columns) * np.arange(len(level) + 1)
    entries = np.vstack([values, own]).T.ravel(), columns.T.ravel(), starts
    return sparse.csr_array(entries, (len(level), transform.shape[0])), sparse.csr_array(transform)


def _populations(prior: Any) -> Populations:
    every = prior.every_population
    shape = len(every), *[max((each.effects for each in every), default=0)] * 2
    places, shapes = np.full(shape, -1), np.zeros(shape)
    for p, each in enumerate(every):
        rows, columns = np.array([*((i, i) for i in range(each.effects)), *each.pairs]).T
        places[p, rows, columns], shapes[p, rows, columns] = (
            each.scales,
            np.pad(each.shapes, (each.effects, 0)),
        )
    sizes = np.array([(each.start, each.levels, each.effects) for each in every], int).reshape(-1, 3)
    return Populations(prior.fixed_precision, prior.hyper, sizes, places, shapes, *np.zeros((4, *shape)))
