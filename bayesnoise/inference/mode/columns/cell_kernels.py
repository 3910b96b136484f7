"""The sums of `sparse_kernels`, for rows sorted into cells, whose rows have the same columns as non-zeros.

With one input, a cell is the stretch between two knots. Its rows are a small dense matrix, and loops along
them vectorise. `at` is (non-zeros, cells), and cell c is the rows from `ends[c]` to `ends[c + 1]`.
"""

import numpy as np

from bayesnoise._util.jit import kernel

Array = np.ndarray


@kernel
def times(at: Array, values: Array, ends: Array, coefficients: Array) -> Array:
    result = np.zeros(values.shape[1])
    for j in range(len(values)):
        for c in range(len(ends) - 1):
            coefficient = coefficients[at[j, c]]
            for n in range(ends[c], ends[c + 1]):
                result[n] += coefficient * values[j, n]
    return result


@kernel
def project(at: Array, values: Array, ends: Array, width: int, x: Array) -> Array:
    result = np.zeros(width)
    for c in range(len(ends) - 1):
        for j in range(len(values)):
            total = 0.0
            for n in range(ends[c], ends[c + 1]):
                total += values[j, n] * x[n]
            result[at[j, c]] += total
    return result


@kernel
def cross(
    at: Array,
    values: Array,
    ends: Array,
    other_at: Array,
    others: Array,
    weights: Array,
    half: bool,
    out: Array,
) -> None:
    """Add the first matrix's transpose times the weighted other to `out`.

    With `half` the two matrices are the same, and each pair of columns is added once.
    """
    for c in range(len(ends) - 1):
        for i in range(len(values)):
            for j in range(i + 1 if half else len(others)):
                total = 0.0
                for n in range(ends[c], ends[c + 1]):
                    total += values[i, n] * others[j, n] * weights[n]
                out[at[i, c], other_at[j, c]] += total


@kernel
def variance(at: Array, values: Array, ends: Array, covariance: Array) -> Array:
    result = np.zeros(values.shape[1])
    for c in range(len(ends) - 1):
        for i in range(len(values)):
            for j in range(i + 1):
                entry = covariance[at[i, c], at[j, c]] * (1 if i == j else 2)
                for n in range(ends[c], ends[c + 1]):
                    result[n] += entry * values[i, n] * values[j, n]
    return result


@kernel
def keys(at: Array, key: Array) -> None:
    """Mix each row's columns into its `key`. Rows of one cell get the same key, and others seldom do."""
    for j in range(len(at)):
        for n in range(len(key)):
            key[n] = key[n] * 421 + at[j, n]


@kernel
def mark_changes(at: Array, order: Array, starts_cell: Array) -> None:
    for j in range(len(at)):
        for n in range(1, len(order)):
            starts_cell[n] |= at[j, order[n]] != at[j, order[n - 1]]
