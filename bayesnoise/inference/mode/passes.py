"""The two passes over the rows that one evaluation of M(u) needs. Neither holds more than a few chunks."""

import contextlib
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from bayesnoise._util.threads import in_threads, slices
from bayesnoise.inference.bordered import with_columns, with_tail
from bayesnoise.inference.bordered_factor import factorise
from bayesnoise.inference.factor import Factor, IllConditioned
from bayesnoise.inference.likelihood import LOG_PRECISION_LIMIT, GaussianRows, Observations, ShapedRows
from bayesnoise.inference.problem import Problem

from .columns import DenseView, SparseView
from .grouped_columns import GroupedView
from .quadratic import Quadratic
from .within_levels import pair_curvature, pair_sums

_CACHE_BYTES = 64e6  # rows that take more than this are rebuilt on every pass
_SMALL = 5e7  # N(M + K)² below which compiled code is not worth loading, for few rows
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
    observed: Any  # the curvature at a fixed w
    expected: Any  # a stand-in for it that is never negative
    cross: Any  # G: the derivative in u of the pull on w


class Chunk(NamedTuple):
    phi: Any
    psi: Any
    observations: Observations
    gaussian: GaussianRows | None  # kept where the law never changes


class Visit(NamedTuple):
    """A chunk at one point."""

    phi: Any
    psi: Any
    likelihood: GaussianRows | ShapedRows
    predictors: tuple[np.ndarray, np.ndarray, Any]  # y, η, and the variance of y


def log_precision(eta: np.ndarray) -> np.ndarray:
    return np.clip(eta, -LOG_PRECISION_LIMIT, LOG_PRECISION_LIMIT)


class Passes:
    """`factor` is that of w's posterior, or None where w is taken as known."""

    def __init__(self, problem: Problem, *, sparse: bool, by_qr: bool = False) -> None:
        self.problem, self.sparse, self.by_qr = problem, sparse, by_qr
        view = SparseView if sparse else DenseView
        self.phi: Any = view(problem.phi)
        self.psi: Any = view(problem.psi)
        if problem.is_grouped:
            self.phi, self.psi = GroupedView(self.phi), GroupedView(self.psi)
        if sparse:
            nonzeros = problem.phi.nonzeros + problem.psi.nonzeros
            sums = (len(problem.phi.transform) + len(problem.psi.transform)) ** 2
            sums += problem.phi.partition.levels * problem.shared_width
            self._parts = slices(len(problem), max(max(_NONZEROS_A_CHUNK, sums) // nonzeros, _LEAST_CHUNK))
            row_bytes = 12 * nonzeros
        else:
            self._parts, row_bytes = problem.slices(), 8 * problem.shared_width
        np.empty(_HEAP_BYTES, np.uint8)
        fits = row_bytes * len(problem) <= _CACHE_BYTES
        self._kept = list(in_threads(self._read, self._parts)) if fits else None

    @classmethod
    def fastest(cls, problem: Problem) -> "Passes":
        width = problem.shared_width
        if (len(problem) * width**2 < _SMALL and len(problem) < _LEAST_CHUNK) or len(problem) < 4 * width:
            return cls(problem, sparse=False)
        # Nanoseconds a row, as measured: BLAS multiplies some ten times faster than a scattered sum.
        nonzeros = problem.phi.nonzeros + problem.psi.nonzeros
        return cls(problem, sparse=0.6 * nonzeros**2 < width**2 / 12 + 8 * width)

    def quadratic(self, u: np.ndarray, centre: np.ndarray, factor: Factor | None = None) -> Quadratic:
        """The likelihood of w near `centre`, at this u."""
        if self.by_qr:
            return self._by_qr(u, centre)

        def work(at: Visit) -> tuple[Any, ...]:
            cost, weight, pull = at.likelihood.on_mean(*at.predictors)
            return cost, at.phi.gram(weight), at.phi.project(pull)

        cost, gram, moment = summed(self._visits(work, u, centre, factor))
        return Quadratic(centre, self.phi.gram(gram), self.phi.outward(moment), cost=cost)

    def gaussian_gram(self, u: np.ndarray) -> np.ndarray:
        """ΦᵀBΦ, which is never negative, whatever the law."""

        def work(chunk: Chunk) -> tuple[np.ndarray]:
            return (chunk.phi.gram(chunk.observations.counts * np.exp(log_precision(chunk.psi.times(raw)))),)

        raw = self.psi.inward(self.problem.split(u)[0])
        return self.phi.gram(summed(self._map(work))[0])

    def positive_grams(self, u: np.ndarray, w: np.ndarray, factor: Factor) -> tuple[Any, Any]:
        """The rows' curvature in w given u, and in u given w, with no row's negative."""

        def work(at: Visit) -> tuple[Any, Any]:
            weight = np.maximum(at.likelihood.on_mean(*at.predictors).weight, 0)
            return at.phi.gram(weight), at.psi.gram(at.likelihood.on_noise(*at.predictors[:2], 0.0).expected)

        of_w, of_u = summed(self._visits(work, u, w, factor))
        return self.phi.gram(of_w), self.psi.gram(of_u)

    def sums(self, u: np.ndarray, w: np.ndarray, factor: Any, w_precision: Any = None) -> Sums:
        """A learnt law needs `w_precision`, that of w's prior, along with a `factor`."""

        def work(at: Visit) -> tuple[Any, ...]:
            phi, psi, rows = at.phi, at.psi, at.likelihood.on_noise(*at.predictors)
            grams = psi.gram(rows.observed), psi.gram(rows.expected)
            found: tuple[Any, ...] = rows.cost, psi.project(rows.slope), *grams, phi.cross(psi, rows.cross)
            if paired:
                weight = at.likelihood.on_mean(*at.predictors).weight
                found += pair_sums(phi, psi, factor.own_roots, weight, rows.expected, at.likelihood.counts)
            if (law := rows.law) is None:
                return found
            scatter = law.slopes / at.likelihood.counts @ law.slopes.T
            mixed = (
                np.column_stack([*map(side.project, x)])
                for side, x in ((psi, law.with_eta), (phi, law.cross))
            )
            return *found, law.slopes.sum(axis=1), law.curvature, scatter, *mixed, phi.gram(law.stiffness)

        paired = factor is not None and self.problem.phi.partition.effects > 0
        cost, gradient, observed, expected, cross, *on_law = summed(self._visits(work, u, w, factor))
        observed, expected = self.psi.gram(observed), self.psi.gram(expected)
        if paired:
            shared, own, same_row, *on_law = on_law
            pairs = pair_curvature(self.psi.border(shared), own, self.psi.gram(same_row))
            observed, expected = observed - pairs, expected + pairs
        cross = self.phi.outward(self.psi.outward(cross.T).T)
        sums = Sums(cost, self.psi.outward(gradient), observed, expected, cross)
        return self._with_law(sums, factor, w_precision, *on_law) if on_law else sums

    def _with_law(self, sums: Sums, factor: Any, w_precision: Any, *on_law: Any) -> Sums:
        """The curvatures in θ are such that taking GᵀA⁻¹G from them leaves those of M.

        w can absorb 99% of a change of exponent, and how much follows from the rows' stiffness, which A only
        approximates. An error of 1% there would be the whole of what is left.
        """
        gradient, curvature, scatter, with_u, with_w, stiffness = on_law
        with_u, with_w = self.psi.outward(with_u), self.phi.outward(with_w)
        if factor:
            with contextlib.suppress(IllConditioned):  # w is not at a minimum yet
                follows = factorise(self.phi.gram(stiffness) + w_precision).solve(with_w)
                excess = factor.solve(with_w) - follows
                with_u, curvature = with_u + sums.cross.T @ excess, curvature + with_w.T @ excess
        apart = np.zeros((len(sums.gradient), len(gradient)))
        return Sums(
            sums.cost,
            np.concatenate([sums.gradient, gradient]),
            with_tail(sums.observed, with_u, curvature),
            with_tail(sums.expected, apart, scatter),
            with_columns(sums.cross, with_w),
        )

    def _by_qr(self, u: np.ndarray, centre: np.ndarray) -> Quadratic:
        def weighted(at: Visit) -> np.ndarray:
            _, weight, pull = at.likelihood.on_mean(*at.predictors)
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
        u, w, spread = self.psi.inward(u), self.phi.inward(w), factor and self.phi.spread(factor)

        def visit(chunk: Chunk) -> Any:
            phi, psi = chunk.phi, chunk.psi
            predictors = phi.times(w), log_precision(psi.times(u)), phi.variance(spread) if factor else 0.0
            return work(Visit(phi, psi, chunk.gaussian or chunk.observations.under(law), predictors))

        return self._map(visit)

    def _map(self, work: Callable[[Chunk], Any]) -> Iterator[Any]:
        if self._kept is None:
            return in_threads(lambda rows: work(self._read(rows)), self._parts)
        return in_threads(work, self._kept)

    def _read(self, rows: slice) -> Chunk:
        problem, phi, psi = self.problem, self.phi.read(rows), self.psi.read(rows)
        observations = problem.observations(rows)
        if self.sparse and not problem.is_grouped:
            if found := _in_cells(phi, psi):
                observations, (phi, psi) = observations.take(found[0]), found[1]
            else:
                phi, psi = phi.in_fours(), psi.in_fours()
        gaussian = observations.as_gaussian(problem.law) if problem.is_gaussian else None
        return Chunk(phi, psi, observations, gaussian)


def _in_cells(phi: Any, psi: Any) -> Any:
    from .cell_columns import in_cells  # small fits never pay for loading numba

    return in_cells(phi, psi)


def summed(parts: Iterator[tuple[Any, ...]]) -> tuple[Any, ...]:
    return reduce(lambda a, b: tuple(x + y for x, y in zip(a, b, strict=True)), parts)
