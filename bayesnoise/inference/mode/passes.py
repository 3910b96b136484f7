"""The two passes over the rows that one evaluation of M(u) needs. Neither holds more than a few chunks.

`DensePasses` is the plain reference. `SparsePasses` gives the same sums from each row's non-zeros.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from bayesnoise._util.threads import in_threads, slices
from bayesnoise.inference.problem import LOG_PRECISION_LIMIT, Chunk, Problem

from .quadratic import Quadratic

_CACHE_BYTES = 64e6  # rows that take more than this are rebuilt on every pass
_SMALL = 5e7  # N(M + K)² below which compiled code is not worth loading


class Sums(NamedTuple):
    """The data's share of M(u) and of its derivatives. r is the residual, h the leverage, s = β(r² + δ²)."""

    misfit: float  # ½ Σ c (s − ln β)
    gradient: np.ndarray  # ½ Ψᵀ c (s + h − 1)
    observed: np.ndarray  # ½ Ψᵀ diag(c (s + h − h²)) Ψ
    expected: np.ndarray  # ½ Ψᵀ diag(c (1 − h)²) Ψ
    cross: np.ndarray  # G = Φᵀ diag(c β r) Ψ


def log_precision(psi: np.ndarray, u: np.ndarray) -> np.ndarray:
    return np.clip(psi @ u, -LOG_PRECISION_LIMIT, LOG_PRECISION_LIMIT)


class _Chunks:
    def __init__(self, read: Callable[[slice], Any], parts: Sequence[slice], size: float) -> None:
        keep = size <= _CACHE_BYTES
        self._items = list(in_threads(read, parts)) if keep else parts
        self._read = (lambda chunk: chunk) if keep else read

    def map(self, work: Callable[[Any], Any]) -> Any:
        return in_threads(lambda item: work(self._read(item)), self._items)

    def sum(self, work: Callable[[Any], tuple[Any, ...]]) -> tuple[Any, ...]:
        return reduce(lambda a, b: tuple(x + y for x, y in zip(a, b, strict=True)), self.map(work))


class DensePasses:
    def __init__(self, problem: Problem, *, by_qr: bool = False) -> None:
        self.floor, self.by_qr = problem.floor, by_qr
        size = 8 * len(problem) * (problem.phi.width + problem.psi.width)
        self.chunks = _Chunks(problem.chunk, problem.slices(), size)

    def quadratic(self, u: np.ndarray, centre: np.ndarray) -> Quadratic:
        """The likelihood of w at this u."""

        def weighted(chunk: Chunk) -> np.ndarray:
            rows = np.column_stack([chunk.phi, chunk.t - chunk.phi @ centre])
            rows *= np.sqrt(chunk.counts * np.exp(log_precision(chunk.psi, u)))[:, None]
            return rows

        root = None
        if self.by_qr:
            root = np.zeros((1, len(centre) + 1))
            for rows in self.chunks.map(weighted):
                rows = np.vstack([root, rows])
                largest_first = np.argsort(-np.abs(rows).max(axis=1))  # keeps the factorisation stable
                root = np.asarray(np.linalg.qr(rows[largest_first], mode="r"))
            gram = root.T @ root
        else:
            (gram,) = self.chunks.sum(lambda chunk: ((rows := weighted(chunk)).T @ rows,))
        return Quadratic(centre, gram[:-1, :-1], gram[-1, :-1], root)

    def sums(self, u: np.ndarray, w: np.ndarray, factor: np.ndarray) -> Sums:
        """`factor @ factor.T` is A⁻¹, or 0 for maximum likelihood."""

        def work(chunk: Chunk) -> Sums:
            phi, psi, t, counts = chunk
            eta = log_precision(psi, u)
            beta, r, spread = np.exp(eta), t - phi @ w, phi @ factor
            s, h = beta * (r * r + self.floor), beta * np.einsum("nm,nm->n", spread, spread)
            half = 0.5 * counts
            return Sums(
                half @ (s - eta),
                half * (s + h - 1) @ psi,
                psi.T * (half * (s + h - h * h)) @ psi,
                psi.T * (half * (1 - h) ** 2) @ psi,
                phi.T @ (psi * (counts * beta * r)[:, None]),
            )

        return Sums(*self.chunks.sum(work))


class SparsePasses:
    def __init__(self, problem: Problem) -> None:
        self.floor, self.phi, self.psi = problem.floor, problem.phi.transform, problem.psi.transform
        nonzeros = problem.phi.nonzeros + problem.psi.nonzeros

        def read(rows: slice) -> tuple[np.ndarray, ...]:
            return (
                *problem.phi.sparse(rows),
                *problem.psi.sparse(rows),
                problem.t[rows],
                problem.counts_of(rows),
            )

        size = max(250_000 // nonzeros, 5_000, (len(self.phi) + len(self.psi)) ** 2 // nonzeros)
        self.chunks = _Chunks(read, slices(len(problem), size), 12 * nonzeros * len(problem))

    def quadratic(self, u: np.ndarray, centre: np.ndarray) -> Quadratic:
        from .sparse_kernels import normal_equations

        raw_u, raw_centre = self.psi @ u, self.phi @ centre
        gram, moment = self.chunks.sum(
            lambda rows: normal_equations(*rows, raw_u, raw_centre, LOG_PRECISION_LIMIT)
        )
        return Quadratic(centre, _whitened(gram, self.phi), moment @ self.phi)

    def sums(self, u: np.ndarray, w: np.ndarray, factor: np.ndarray) -> Sums:
        from .sparse_kernels import noise_sums

        raw_factor = self.phi @ factor
        given = self.psi @ u, self.phi @ w, raw_factor @ raw_factor.T, self.floor, LOG_PRECISION_LIMIT
        misfit, gradient, observed, expected, cross = self.chunks.sum(lambda rows: noise_sums(*rows, *given))
        curvatures = _whitened(observed, self.psi), _whitened(expected, self.psi)
        return Sums(misfit, gradient @ self.psi, *curvatures, self.phi.T @ cross @ self.psi)


def _whitened(half: np.ndarray, transform: np.ndarray) -> np.ndarray:
    """The kernels add each pair of columns once, on either side of the diagonal."""
    return transform.T @ (half + half.T - np.diag(half.diagonal())) @ transform


def choose_passes(problem: Problem) -> DensePasses | SparsePasses:
    width = problem.phi.width + problem.psi.width
    if len(problem) * width**2 < _SMALL or len(problem) < 4 * width:
        return DensePasses(problem)
    # Nanoseconds a row, as measured: BLAS does a multiplication some ten times faster than a scattered sum.
    nonzeros = problem.phi.nonzeros + problem.psi.nonzeros
    return SparsePasses(problem) if 0.6 * nonzeros**2 < width**2 / 12 + 8 * width else DensePasses(problem)
