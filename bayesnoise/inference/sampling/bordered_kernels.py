"""One side of a model with groups, whitened given its scales, level by level.

A Gaussian with a bordered gram G and a moment h stands in for the likelihood near `centre`. With the prior's
precision P, A = G + P = LLᵀ and m the mean under both, the coefficients are m + L⁻ᵀz. So z stays near
standard normal whether the data or the prior decide a level's effects, and no sd makes a funnel.

The levels come first in L. All vectors are offsets from the prior's mean, in the order of a `Partition`.
"""

from typing import NamedTuple

import numpy as np

from bayesnoise._util.jit import lean_kernel

from .dense_kernels import cholesky, copy, dot, solve_lower, solve_upper
from .population_kernels import EFFECTS, LEVELS, START, Populations, add_pull, prepare, scale_slopes

Array = np.ndarray
_ROUNDING = 1e-13  # as in `bordered_factor`


class Side(NamedTuple):
    corner: Array  # the three parts of G
    border: Array
    blocks: Array
    centre: Array
    prior: Populations
    lower: Array  # the three parts of L, which `condition` fills in
    through: Array
    own_lower: Array
    mean: Array  # m, likewise
    offsets: Array  # which `place` fills in
    square: Array  # work space, like the corner, a block, and a vector of each size
    block: Array
    shared: Array
    own: Array


@lean_kernel
def condition(side: Side, log_scales: Array, moment: Array) -> tuple[float, float]:
    """Return ½ ln|A| with the scales' penalty, and what integrating the coefficients out adds to it."""
    value = prepare(side.prior, log_scales) + _factorise(side)
    for n in range(len(moment)):
        side.mean[n] = -moment[n]
    misfit = add_pull(side.prior, side.centre, side.mean)
    _whiten(side, side.mean)
    misfit -= 0.5 * dot(side.mean, side.mean)
    _colour(side, side.mean)
    for n in range(len(moment)):
        side.mean[n] = side.centre[n] - side.mean[n]
    return value, misfit


@lean_kernel
def place(side: Side, z: Array) -> None:
    copy(z, side.offsets)
    _colour(side, side.offsets)
    for n in range(len(z)):
        side.offsets[n] += side.mean[n]


@lean_kernel
def back(side: Side, log_scales: Array, z: Array, slope: Array, by_z: Array, by_scales: Array) -> float:
    """From the rows' `slope` in the coefficients to the whole cost's in z and in the scales.

    `slope` becomes the slope in the moment, s. Returns the prior's quadratic cost at the offsets o.
    With a the slope in z, that in P is ½ooᵀ − smᵀ + L⁻ᵀKL⁻¹, where K_ij = K_ji = ½(δ_ij − z_i a_j) for i ≥ j.
    """
    prior, offsets, square = side.prior, side.offsets, side.square
    value = add_pull(prior, offsets, slope)
    _whiten(side, slope)
    copy(slope, by_z)
    _colour(side, slope)
    for i in range(len(square)):
        for j in range(i + 1):
            square[i, j] = square[j, i] = 0.5 * ((i == j) - z[i] * by_z[j])
    _between_inverses(side.lower, square)
    for p in range(len(prior.sizes)):
        start, levels, q = prior.sizes[p, START], prior.sizes[p, LEVELS], prior.sizes[p, EFFECTS]
        for a in range(q):
            for b in range(q):
                total = 0.0
                for level in range(levels):
                    i, j = start + a * levels + level, start + b * levels + level
                    total += 0.5 * (
                        offsets[i] * offsets[j] - slope[i] * side.mean[j] - slope[j] * side.mean[i]
                    )
                    total += square[i, j] if start < len(square) else 0.0
                prior.by_precision[p, a, b] = total
    if len(side.block):
        _add_levels(side, z, by_z, prior.by_precision[-1])
    scale_slopes(prior, log_scales, by_scales)
    return value


@lean_kernel
def _add_levels(side: Side, z: Array, by_z: Array, out: Array) -> None:
    """The sum of the levels' blocks of L⁻ᵀKL⁻¹, whose corner is in `square`."""
    (levels, q, size), block, through = side.through.shape, side.block, side.through
    for level in range(levels):
        for a in range(q):
            i, side.own[a] = size + a * levels + level, 0.0
            for k in range(size):
                side.own[a] += through[level, a, k] * (side.offsets[k] - side.mean[k])
                side.shared[k] = dot(side.square[k], through[level, a])
            for b in range(a + 1):
                j = size + b * levels + level
                direct = (a == b) - z[i] * by_z[j] + by_z[i] * side.own[b] + by_z[j] * side.own[a]
                block[a, b] = block[b, a] = 0.5 * direct + dot(side.shared, through[level, b])
        _between_inverses(side.own_lower[level], block)
        for a in range(q):
            for b in range(q):
                out[a, b] += block[a, b]


@lean_kernel
def _between_inverses(lower: Array, matrix: Array) -> None:
    """matrix = L⁻ᵀ·matrix·L⁻¹, for a symmetric one."""
    for _ in range(2):
        for i in range(len(matrix)):
            solve_upper(lower, matrix[i])
        for i in range(len(matrix)):
            for j in range(i):
                matrix[i, j], matrix[j, i] = matrix[j, i], matrix[i, j]


@lean_kernel
def _factorise(side: Side) -> float:
    (levels, q, size), prior, lower, through = side.through.shape, side.prior, side.lower, side.through
    for i in range(size):
        copy(side.corner[i], lower[i])
        lower[i, i] += prior.fixed_precision[i] + _ROUNDING * lower[i, i]
    for p in range(len(prior.sizes) - (q > 0)):
        start, count = prior.sizes[p, START], prior.sizes[p, LEVELS]
        for a in range(prior.sizes[p, EFFECTS]):
            for b in range(a + 1):
                for m in range(start, start + count):
                    lower[m + a * count, m + b * count] += prior.precision[p, a, b]
    log_det = 0.0
    for level in range(levels * (q > 0)):
        own = side.own_lower[level]
        for a in range(q):
            for b in range(a + 1):
                own[a, b] = side.blocks[level, a, b] + prior.precision[-1, a, b]
        log_det += cholesky(own)
        for a in range(q):
            for i in range(size):
                total = side.border[level, a, i]
                for b in range(a):
                    total -= own[a, b] * through[level, b, i]
                through[level, a, i] = total = total / own[a, a]
                for j in range(i + 1):
                    lower[i, j] -= total * through[level, a, j]
    return log_det + cholesky(lower)


@lean_kernel
def _whiten(side: Side, x: Array) -> None:
    """x = L⁻¹x."""
    levels, q, size = side.through.shape
    for a in range(q):
        for level in range(levels):
            total = x[size + a * levels + level]
            for b in range(a):
                total -= side.own_lower[level, a, b] * x[size + b * levels + level]
            x[size + a * levels + level] = total = total / side.own_lower[level, a, a]
            for i in range(size):
                x[i] -= total * side.through[level, a, i]
    solve_lower(side.lower, x[:size])


@lean_kernel
def _colour(side: Side, x: Array) -> None:
    """x = L⁻ᵀx."""
    levels, q, size = side.through.shape
    solve_upper(side.lower, x[:size])
    for a in range(q - 1, -1, -1):
        for level in range(levels):
            total = x[size + a * levels + level]
            for i in range(size):
                total -= side.through[level, a, i] * x[i]
            for b in range(a + 1, q):
                total -= side.own_lower[level, b, a] * x[size + b * levels + level]
            x[size + a * levels + level] = total / side.own_lower[level, a, a]
