"""Compiled sums over rows that have few non-zeros. `passes.DensePasses` states what they compute."""

import numpy as np

from bayesnoise._util.jit import kernel

Array = np.ndarray


@kernel
def _times(columns: Array, values: Array, coefficients: Array) -> Array:
    result = np.zeros(values.shape[1])
    for j in range(len(values)):
        for n in range(len(result)):
            result[n] += values[j, n] * coefficients[np.uint32(columns[j, n])]
    return result


@kernel
def _row(columns: Array, values: Array, n: int, at: Array, value: Array) -> None:
    for j in range(len(value)):
        at[j], value[j] = columns[j, n], values[j, n]


@kernel
def normal_equations(
    phi_columns: Array, phi: Array, psi_columns: Array, psi: Array, t: Array, counts: Array,
    u: Array, centre: Array, limit: float,
) -> tuple[Array, Array]:  # fmt: skip
    gram, moment = np.zeros((len(centre), len(centre))), np.zeros(len(centre))
    eta, y = _times(psi_columns, psi, u), _times(phi_columns, phi, centre)
    at, value = np.empty(len(phi), np.uint32), np.empty(len(phi))  # unsigned: no test for negative indices
    for n in range(len(t)):
        _row(phi_columns, phi, n, at, value)
        weight = counts[n] * np.exp(min(max(eta[n], -limit), limit))
        for i in range(len(value)):
            row, scaled = at[i], weight * value[i]
            moment[row] += scaled * (t[n] - y[n])
            for j in range(i + 1):
                gram[row, at[j]] += scaled * value[j]
    return gram, moment


@kernel
def noise_sums(
    phi_columns: Array, phi: Array, psi_columns: Array, psi: Array, t: Array, counts: Array,
    u: Array, w: Array, covariance: Array, floor: float, limit: float,
) -> tuple[float, Array, Array, Array, Array]:  # fmt: skip
    misfit, gradient, cross = 0.0, np.zeros(len(u)), np.zeros((len(w), len(u)))
    observed, expected = np.zeros((len(u), len(u))), np.zeros((len(u), len(u)))
    etas, y = _times(psi_columns, psi, u), _times(phi_columns, phi, w)
    phi_at, phi_row = np.empty(len(phi), np.uint32), np.empty(len(phi))
    psi_at, psi_row = np.empty(len(psi), np.uint32), np.empty(len(psi))
    for n in range(len(t)):
        _row(phi_columns, phi, n, phi_at, phi_row)
        _row(psi_columns, psi, n, psi_at, psi_row)
        eta = min(max(etas[n], -limit), limit)
        beta, r, variance = np.exp(eta), t[n] - y[n], 0.0
        for i in range(len(phi_row)):
            row, pull = phi_at[i], counts[n] * beta * r * phi_row[i]
            partial = 0.5 * covariance[row, row] * phi_row[i]
            for j in range(i):
                partial += covariance[row, phi_at[j]] * phi_row[j]
            variance += 2 * partial * phi_row[i]
            for j in range(len(psi_row)):
                cross[row, psi_at[j]] += pull * psi_row[j]
        s, h, half = beta * (r * r + floor), beta * variance, 0.5 * counts[n]
        misfit += half * (s - eta)
        for i in range(len(psi_row)):
            row, scaled = psi_at[i], half * psi_row[i]
            gradient[row] += scaled * (s + h - 1)
            seen, foreseen = scaled * (s + h - h * h), scaled * (1 - h) ** 2
            for j in range(i + 1):
                observed[row, psi_at[j]] += seen * psi_row[j]
                expected[row, psi_at[j]] += foreseen * psi_row[j]
    return misfit, gradient, observed, expected, cross
