"""Compiled linear algebra for the samplers, whose matrices are too small for BLAS calls to pay."""

from typing import Any

import numpy as np

from bayesnoise._util.jit import inner_kernel, kernel

Array = np.ndarray
_TILE = 512  # observations at a time, so that a tile stays in the processor's cache


@inner_kernel
def dot(a: Array, b: Array) -> float:
    total = 0.0
    for n in range(len(a)):
        total += a[n] * b[n]
    return total


@inner_kernel
def copy(source: Array, out: Array) -> None:
    for i in range(len(out)):
        out[i] = source[i]


@inner_kernel
def combine(start: Array, rows: Array, v: Array, out: Array) -> None:
    """Set out = start + rows.T @ v. Any entries of v beyond `len(rows)` are ignored."""
    last = len(rows) - 1
    for n in range(len(out)):
        out[n] = start[n]
    for i in range(0, len(rows), 3):
        j, k = min(i + 1, last), min(i + 2, last)
        a, b, c = v[i], v[j] * (j > i), v[k] * (k > j)
        for n in range(rows.shape[1]):
            out[n] += a * rows[i, n] + b * rows[j, n] + c * rows[k, n]


@inner_kernel
def project(rows: Array, x: Array, out: Array) -> None:
    """Set out = rows @ x. Both out and x may be longer than that needs."""
    last = len(rows) - 1
    for i in range(0, len(rows), 3):
        j, k = min(i + 1, last), min(i + 2, last)
        a = b = c = 0.0
        for n in range(rows.shape[1]):
            a += rows[i, n] * x[n]
            b += rows[j, n] * x[n]
            c += rows[k, n] * x[n]
        out[i], out[j], out[k] = a, b, c


@kernel
def add_gram(rows: Array, weights: Array, out: Array, number: Any) -> None:
    """Add rows @ diag(weights) @ rows.T to the lower triangle of out, four by two entries at a time.

    The sums within a tile are of the type `number`.
    """
    size = len(rows)
    first, second = np.empty(_TILE, number), np.empty(_TILE, number)
    for start in range(0, len(weights), _TILE):
        count, at = np.uint64(min(_TILE, len(weights) - start)), np.uint64(start)
        for i in range(0, size, 2):
            i1 = min(i + 1, size - 1)
            for n in range(count):
                first[n], second[n] = rows[i, at + n] * weights[at + n], rows[i1, at + n] * weights[at + n]
            for j in range(0, i1 + 1, 4):
                j1, j2, j3 = min(j + 1, i1), min(j + 2, i1), min(j + 3, i1)
                a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = number(0)
                for n in range(count):
                    x0 = rows[j, at + n]
                    x1 = rows[j1, at + n]
                    x2 = rows[j2, at + n]
                    x3 = rows[j3, at + n]
                    a, b = first[n], second[n]
                    a0, a1, a2, a3 = a0 + a * x0, a1 + a * x1, a2 + a * x2, a3 + a * x3
                    b0, b1, b2, b3 = b0 + b * x0, b1 + b * x1, b2 + b * x2, b3 + b * x3
                upper, lower = (a0, a1, a2, a3), (b0, b1, b2, b3)
                for k in range(min(4, i + 1 - j)):
                    out[i, j + k] += upper[k]
                for k in range(min(4, i1 + 1 - j) * (i1 > i)):
                    out[i1, j + k] += lower[k]


@inner_kernel
def cholesky(matrix: Array) -> float:
    """Overwrite the lower triangle with its Cholesky factor L. Return Σ ln L_ii, or NaN if there is none."""
    log_det, product = 0.0, 1.0
    for j in range(len(matrix)):
        inverse = 1.0
        for i in range(j, len(matrix)):  # by columns: the entries of one column don't wait for each other
            total = matrix[i, j]
            for k in range(j):
                total -= matrix[i, k] * matrix[j, k]
            if i == j:
                inverse = 1 / np.sqrt(total)
            matrix[i, j] = total * inverse
        product *= matrix[j, j]
        if not 1e-100 < product < 1e100:
            log_det, product = log_det + np.log(product), 1.0
    return log_det + np.log(product)


@inner_kernel
def solve_lower(factor: Array, x: Array) -> None:
    """Overwrite the leading entries of x with L⁻¹x, where L is the lower triangle of `factor`."""
    for i in range(len(factor)):
        total = x[i]
        for k in range(i):
            total -= factor[i, k] * x[k]
        x[i] = total / factor[i, i]


@inner_kernel
def solve_upper(factor: Array, x: Array) -> None:
    """Overwrite the leading entries of x with L⁻ᵀx, where L is the lower triangle of `factor`."""
    for i in range(len(factor) - 1, -1, -1):
        x[i] = value = x[i] / factor[i, i]
        for k in range(i):
            x[k] -= factor[i, k] * value


@inner_kernel
def between_inverses(factor: Array, matrix: Array) -> None:
    """Overwrite a symmetric matrix with L⁻ᵀ·matrix·L⁻¹, where L is the lower triangle of `factor`."""
    for _ in range(2):
        for i in range(len(matrix)):
            solve_upper(factor, matrix[i])
        for i in range(len(matrix)):
            for j in range(i):
                matrix[i, j], matrix[j, i] = matrix[j, i], matrix[i, j]
