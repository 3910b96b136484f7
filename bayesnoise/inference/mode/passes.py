"""The two passes over the rows that one evaluation of M(u) needs. Neither holds more than a few chunks."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np

from bayesnoise._util.threads import in_threads, slices
from bayesnoise._util.work import spend
from bayesnoise.inference.linalg.bordered import Symmetric, with_columns, with_tail
from bayesnoise.inference.linalg.bordered_factor import factorise
from bayesnoise.inference.linalg.factor import Factor, IllConditioned
from bayesnoise.inference.problem import Matrix, Problem
from bayesnoise.inference.rows.series import Past

from .chunks import Chunk, LawSums, Visit, added
from .columns.grouped import GroupedView
from .columns.views import DenseView, SparseView
from .quadratic import Quadratic
from .series_chunks import SeriesChunk
from .skew_chunks import SkewChunk
from .within_levels import pair_curvature

_CACHE_BYTES = 300e6  # rows that take more than this are rebuilt on every pass
_SMALL = 5e7  # N(M + K)² below which compiled code is not worth loading, for few rows
_SHAPED_ROW, _A_CHUNK = 3e3, 1e7  # operations: for the shape of one row, and for Python's share of a chunk
_NONZEROS_A_CHUNK, _LEAST_CHUNK = 150_000, 5_000
# Once a block this large has been freed, glibc keeps each chunk's arrays for the next. Otherwise it hands
# them back to the system, and a fifth of a pass goes on page faults.
_HEAP_BYTES = 16_000_000


class Sums(NamedTuple):
    """The data's share of M(u) and of its derivatives, over u followed by θ.

    In a model with groups the matrices are `Bordered`.
    """

    cost: float
    gradient: np.ndarray
    observed: Symmetric  # the curvature at a fixed w
    expected: Symmetric  # a stand-in for it that is never negative
    cross: Any  # G: the derivative in u of the pull on w


class Passes:
    """The passes over one problem's rows, a chunk at a time.

    In each method, `factor` is that of w's posterior, or None where w is taken as known.
    """

    def __init__(self, problem: Problem, *, sparse: bool, by_qr: bool = False) -> None:
        self.problem, self.sparse, self.by_qr = problem, sparse, by_qr
        self.phi, self.psi = self._view(problem.phi), self._view(problem.psi)
        if sparse:
            nonzeros = problem.phi.nonzeros + problem.psi.nonzeros
            sums = (len(problem.phi.transform) + len(problem.psi.transform)) ** 2
            sums += problem.phi.partition.levels * problem.shared_width
            self._parts = slices(len(problem), max(max(_NONZEROS_A_CHUNK, sums) // nonzeros, _LEAST_CHUNK))
            row_bytes = 12 * nonzeros
        else:
            self._parts, row_bytes = problem.slices(), 8 * problem.shared_width
        self._last_spread: tuple[Any, Any] = None, None  # both passes at one point ask for the same
        np.empty(_HEAP_BYTES, np.uint8)
        fits = row_bytes * len(problem) <= _CACHE_BYTES
        self._kept = list(in_threads(self._read, self._parts)) if fits else None

    @classmethod
    def fastest(cls, problem: Problem) -> "Passes":
        width = problem.shared_width
        if (len(problem) * width**2 < _SMALL and len(problem) < _LEAST_CHUNK) or len(problem) < 4 * width:
            return cls(problem, sparse=False)
        # Their chunks add products of two sets of columns, which need all entries.
        if problem.past or problem.xi:
            return cls(problem, sparse=False)
        return cls(problem, sparse=_row_cost(problem, sparse=True) < _row_cost(problem, sparse=False))

    @property
    def cost(self) -> float:
        """About how many operations a pass takes."""
        problem = self.problem
        a_row = _row_cost(problem, sparse=self.sparse) + (0 if problem.is_gaussian else _SHAPED_ROW)
        return len(problem) * a_row + _A_CHUNK * len(self._parts)

    def quadratic(self, u: np.ndarray, centre: np.ndarray, factor: Factor | None = None) -> Quadratic:
        """The likelihood of w near `centre`, at this u."""
        if self.by_qr:
            return self._by_qr(u, centre)

        def work(at: Visit) -> tuple[Any, ...]:
            cost, weight, pull = at.on_mean
            return cost, at.phi.gram(weight), at.phi.project(pull)

        cost, gram, moment = totalled(self._visits(work, u, centre, factor))
        return Quadratic(centre, self.phi.gram(gram), self.phi.outward(moment), cost=cost)

    def gaussian_gram(self, u: np.ndarray) -> Symmetric:
        """Return ΦᵀBΦ, which is never negative, whatever the law."""

        def work(at: Visit) -> Symmetric:
            return at.phi.gram(at.likelihood.counts * np.exp(at.eta))

        return self.phi.gram(totalled(self._visits(work, u, np.zeros(self.problem.phi.width), None)))

    def sums(self, u: np.ndarray, w: np.ndarray, factor: Any, w_precision: Symmetric = None) -> Sums:
        """Return the rows' share of M(u) and of its derivatives at this point.

        A learnt shape or map needs `w_precision`, that of w's prior, along with a `factor`.
        """
        own_roots = factor.own_roots if factor and self.problem.phi.partition.effects else None
        found = totalled(self._visits(lambda at: at.sums(own_roots), u, w, factor))
        observed = self.psi.gram(found.observed)
        expected = self.psi.gram(found.expected)
        if found.pairs:
            shared, own, same_row = found.pairs
            pairs = pair_curvature(self.psi.border(shared), own, self.psi.gram(same_row))
            observed, expected = observed - pairs, expected + pairs
        cross = self.phi.outward(self.psi.outward(found.cross.T).T)
        sums = Sums(found.cost, self.psi.outward(found.gradient), observed, expected, cross)
        return self._with_law(sums, found.law, factor, w_precision) if found.law else sums

    def whole(self, u: np.ndarray, w: np.ndarray, factor: Factor | None, *, held: bool = True) -> Visit:
        """Return all the rows as one visit, in dense columns. If the law is `held`, it has no derivatives."""
        passes = self._dense
        u, law = self.problem.split(u)
        spread = factor and passes.phi.spread(factor)
        return passes._whole.visit(w, u, replace(law, held=held or law.held), spread)

    def dense_visits(self, u: np.ndarray, w: np.ndarray, factor: Factor) -> Iterator[Visit]:
        """Yield the rows a chunk at a time, as visits in dense columns with the law held."""
        passes, (u, law) = self._dense, self.problem.split(u)
        spread = passes.phi.spread(factor)
        return passes._map(lambda chunk: chunk.visit(w, u, replace(law, held=True), spread))

    @property
    def _dense(self) -> "Passes":
        """The same passes over dense columns. To cache itself would keep the rows alive after a fit."""
        return self._dense_twin if self.sparse else self

    @cached_property
    def _dense_twin(self) -> "Passes":
        return Passes(self.problem, sparse=False)

    @cached_property
    def _whole(self) -> Chunk:
        return self._kept[0] if self._kept and len(self._kept) == 1 else self._read(self.problem.everything)

    def _with_law(self, sums: Sums, law: LawSums, factor: Factor | None, w_precision: Symmetric) -> Sums:
        """Append θ to the sums, with curvatures such that taking GᵀA⁻¹G from them leaves those of M.

        w can absorb 99% of a change of exponent, and how much follows from the rows' stiffness, which A only
        approximates. An error of 1% there would be the whole of what is left.
        """
        with_u = self.psi.outward(law.with_u)
        with_w = self.phi.outward(law.with_w)
        curvature = law.curvature
        if factor and law.stiffness is not None:
            with contextlib.suppress(IllConditioned):  # w is not at a minimum yet
                follows = factorise(self.phi.gram(law.stiffness) + w_precision).solve(with_w)
                excess = factor.solve(with_w) - follows
                with_u = with_u + sums.cross.T @ excess
                curvature = curvature + with_w.T @ excess
        return Sums(
            sums.cost,
            np.concatenate([sums.gradient, law.gradient]),
            with_tail(sums.observed, with_u, curvature),
            with_tail(sums.expected, self.psi.outward(law.expected_with_u), law.information),
            with_columns(sums.cross, with_w),
        )

    def _by_qr(self, u: np.ndarray, centre: np.ndarray) -> Quadratic:
        def weighted(at: Visit) -> np.ndarray:
            _, weight, pull = at.on_mean
            return np.column_stack([at.phi.matrix, pull / weight]) * np.sqrt(weight)[:, None]

        root = np.zeros((1, len(centre) + 1))
        for rows in self._visits(weighted, u, centre, None):
            rows = np.vstack([root, rows])
            largest_first = np.argsort(-np.abs(rows).max(axis=1))  # keeps the factorisation stable
            root = np.asarray(np.linalg.qr(rows[largest_first], mode="r"))
        gram = root.T @ root
        return Quadratic(centre, gram[:-1, :-1], gram[-1, :-1], root)

    def _visits(
        self, work: Callable[[Visit], Any], u: np.ndarray, w: np.ndarray, factor: Factor | None
    ) -> Iterator[Any]:
        u, law = self.problem.split(u)
        spend(self.cost)
        if factor and factor is not self._last_spread[0]:
            self._last_spread = factor, self.phi.spread(factor)
        u = self.psi.inward(u)
        w = self.phi.inward(w)
        spread = factor and self._last_spread[1]
        return self._map(lambda chunk: work(chunk.visit(w, u, law, spread)))

    def _map(self, work: Callable[[Chunk], Any]) -> Iterator[Any]:
        if self._kept is None:
            return in_threads(lambda rows: work(self._read(rows)), self._parts)
        return in_threads(work, self._kept)

    def _read(self, rows: slice) -> Chunk:
        problem, phi, psi = self.problem, self.phi.read(rows), self.psi.read(rows)
        observations = problem.observations(rows)
        if self.sparse and not problem.is_bordered:
            if found := _in_cells(phi, psi):
                observations, (phi, psi) = observations.take(found[0]), found[1]
            else:
                phi, psi = phi.in_fours(), psi.in_fours()
        if past := problem.past:
            columns = self._view(past.phi).read(rows), self._view(past.psi).read(rows)
            earlier = Past(*columns, past.target[rows], past.gap[rows], past.position[rows])
            return SeriesChunk(phi, psi, observations, None, earlier)
        if problem.xi:
            return SkewChunk(phi, psi, observations, None, self._view(problem.xi).read(rows))
        gaussian = observations.as_gaussian(problem.law) if problem.is_gaussian else None
        return Chunk(phi, psi, observations, gaussian)

    def _view(self, matrix: Matrix) -> Any:
        view = SparseView(matrix) if self.sparse else DenseView(matrix)
        return GroupedView(view) if self.problem.is_bordered else view


def _row_cost(problem: Problem, *, sparse: bool) -> float:
    """Return the operations that a row takes. BLAS is some 15 times as fast as a scattered sum."""
    if sparse:
        return 12.0 * (problem.phi.nonzeros + problem.psi.nonzeros) ** 2
    return 0.9 * problem.shared_width**2 + 160 * problem.shared_width


def _in_cells(phi: Any, psi: Any) -> Any:
    from .columns.cells import in_cells  # small fits never pay for loading numba

    return in_cells(phi, psi)


def totalled(parts: Iterator[Any]) -> Any:
    return reduce(added, parts)
