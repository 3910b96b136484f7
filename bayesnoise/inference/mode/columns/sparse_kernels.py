"""Compiled sums over rows that have few non-zeros. `views.DenseColumns` states what they compute.

`at` holds the columns of each row's non-zeros and `values` their values, both (non-zeros, rows). Indices are
made unsigned, which saves a test for negative ones.

The first `packed` non-zeros come in fours of adjacent columns, as those of a cubic spline do. Taking such
fours against each other, with no index to look up, is twice as fast as taking their entries one by one.
"""

import numpy as np

from bayesnoise._util.jit import kernel, lean_kernel

Array = np.ndarray
Four = tuple[float, float, float, float]
_ONE, _TWO, _THREE = np.arange(1, 4, dtype=np.uint64)


@kernel
def _row(at: Array, values: Array, n: int, row_at: Array, row: Array) -> None:
    for j in range(len(row)):
        row_at[j], row[j] = at[j, n], values[j, n]


@kernel
def times(at: Array, values: Array, coefficients: Array) -> Array:
    result = np.zeros(values.shape[1])
    for j in range(len(values)):
        for n in range(len(result)):
            result[n] += values[j, n] * coefficients[np.uint32(at[j, n])]
    return result


@kernel
def project(at: Array, values: Array, width: int, x: Array) -> Array:
    result = np.zeros(width)
    for n in range(len(x)):
        for j in range(len(values)):
            result[np.uint32(at[j, n])] += values[j, n] * x[n]
    return result


@kernel
def add_by_fours(
    at: Array, values: Array, packed: int, other_at: Array, others: Array, weights: Array, out: Array
) -> Array:
    """As `add_cross`, where all of the other matrix's non-zeros are packed. Returns `out`."""
    for j in range(0, len(others), 4):
        for i in range(0, packed, 4):
            for n in range(len(weights)):
                column, four = np.uint64(other_at[j, n]), _four(others, j, n, weights[n])
                for k in range(4):
                    _add_four(out, np.uint64(at[i, n] + k), column, values[i + k, n], four)
        for i in range(packed, len(values)):
            for n in range(len(weights)):
                column, four = np.uint64(other_at[j, n]), _four(others, j, n, weights[n])
                _add_four(out, np.uint64(at[i, n]), column, values[i, n], four)
    return out


@lean_kernel
def _four(values: Array, j: int, n: int, scale: float) -> Four:
    return scale * values[j, n], scale * values[j + 1, n], scale * values[j + 2, n], scale * values[j + 3, n]


@lean_kernel
def _add_four(out: Array, row: int, column: int, scale: float, four: Four) -> None:
    out[row, column] += scale * four[0]
    out[row, column + _ONE] += scale * four[1]
    out[row, column + _TWO] += scale * four[2]
    out[row, column + _THREE] += scale * four[3]


@kernel
def half_gram(at: Array, values: Array, width: int, packed: int, weights: Array) -> Array:
    """Return half of the weighted Gram matrix, which `SparseView.gram` completes.

    An entry off the diagonal is shared between its two places, in any proportion.
    """
    result, halves = np.zeros((width, width)), weights / 2
    for j in range(0, packed, 4):
        own_at, own, end = at[j : j + 4], values[j : j + 4], j + 4
        add_by_fours(own_at, own, 4, own_at, own, halves, result)
        add_by_fours(at[end:], values[end:], packed - end, own_at, own, weights, result)
    for i in range(width):
        result[i, i] *= 2
    at, values = at[packed:], values[packed:]
    row_at, row = np.empty(len(values), np.uint32), np.empty(len(values))
    for n in range(len(weights)):
        _row(at, values, n, row_at, row)
        for i in range(len(row)):
            column, scaled = row_at[i], weights[n] * row[i]
            for j in range(i + 1):
                result[column, row_at[j]] += scaled * row[j]
    return result


@kernel
def add_cross(at: Array, values: Array, other_at: Array, others: Array, weights: Array, out: Array) -> None:
    """Add the first matrix's transpose times the weighted other to `out`."""
    row_at, row = np.empty(len(others), np.uint32), np.empty(len(others))
    for n in range(len(weights)):
        _row(other_at, others, n, row_at, row)
        for i in range(len(values)):
            column, scaled = np.uint32(at[i, n]), weights[n] * values[i, n]
            for j in range(len(row)):
                out[column, row_at[j]] += scaled * row[j]


@kernel
def variance(at: Array, values: Array, packed: int, covariance: Array) -> Array:
    result = np.zeros(values.shape[1])
    for i in range(0, packed, 4):
        for j in range(0, i + 1, 4):
            for n in range(len(result)):
                column, total = np.uint64(at[j, n]), 0.0
                a, b, c, d = _four(values, j, n, 1.0)
                for k in range(4):
                    line = np.uint64(at[i, n] + k)
                    first = covariance[line, column] * a + covariance[line, column + _ONE] * b
                    second = covariance[line, column + _TWO] * c + covariance[line, column + _THREE] * d
                    total += values[i + k, n] * (first + second)
                result[n] += total if i == j else 2 * total
    row_at, row = np.empty(len(values), np.uint32), np.empty(len(values))
    for n in range(len(result)):
        _row(at, values, n, row_at, row)
        total = 0.0
        for i in range(packed, len(row)):
            column = row_at[i]
            partial = 0.5 * covariance[column, column] * row[i]
            for j in range(i):
                partial += covariance[column, row_at[j]] * row[j]
            total += partial * row[i]
        result[n] += 2 * total
    return result
