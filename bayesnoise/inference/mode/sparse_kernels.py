"""Compiled sums over rows that have few non-zeros. `columns.DenseColumns` states what they compute.

`at` holds the columns of each row's non-zeros and `values` their values, both (non-zeros, rows). Indices are
made unsigned, which saves a test for negative ones.
"""

import numpy as np

from bayesnoise._util.jit import kernel

Array = np.ndarray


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
def half_gram(at: Array, values: Array, width: int, weights: Array) -> Array:
    """Each pair of columns is added once, on either side of the diagonal."""
    result = np.zeros((width, width))
    row_at, row = np.empty(len(values), np.uint32), np.empty(len(values))
    for n in range(len(weights)):
        _row(at, values, n, row_at, row)
        for i in range(len(row)):
            column, scaled = row_at[i], weights[n] * row[i]
            for j in range(i + 1):
                result[column, row_at[j]] += scaled * row[j]
    return result


@kernel
def cross(
    at: Array, values: Array, width: int, other_at: Array, others: Array, other_width: int, weights: Array
) -> Array:
    result = np.zeros((width, other_width))
    row_at, row = np.empty(len(others), np.uint32), np.empty(len(others))
    for n in range(len(weights)):
        _row(other_at, others, n, row_at, row)
        for i in range(len(values)):
            column, scaled = np.uint32(at[i, n]), weights[n] * values[i, n]
            for j in range(len(row)):
                result[column, row_at[j]] += scaled * row[j]
    return result


@kernel
def variance(at: Array, values: Array, covariance: Array) -> Array:
    result = np.zeros(values.shape[1])
    row_at, row = np.empty(len(values), np.uint32), np.empty(len(values))
    for n in range(len(result)):
        _row(at, values, n, row_at, row)
        total = 0.0
        for i in range(len(row)):
            column = row_at[i]
            partial = 0.5 * covariance[column, column] * row[i]
            for j in range(i):
                partial += covariance[column, row_at[j]] * row[j]
            total += partial * row[i]
        result[n] = 2 * total
    return result
