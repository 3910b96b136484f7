"""One side's columns, and its coefficients whitened given its scales.

A Gaussian with a gram G and a moment h stands in for the side's likelihood. With the prior's precision P,
A = G + P = LLᵀ and m the mean under both, the coordinates are v = m + L⁻ᵀz. So z stays near standard normal
whether the rows or the prior decide a coefficient, and no sd makes a funnel.
"""

from bayesnoise._util.jit import inner_kernel

from . import priors
from .dense import between_inverses, cholesky, combine, copy, dot, project, solve_lower, solve_upper
from .records import Array, Columns, Gram, SidePrior, SideState

_ROUNDING = 1e-13  # as in `bordered_factor`


@inner_kernel
def times(columns: Columns, v: Array, out: Array) -> None:
    """Fill `out` with each row's predictor."""
    combine(columns.at_centre, columns.shared, v, out)
    for a in range(len(columns.own)):
        first = len(columns.shared) + a * ((len(v) - len(columns.shared)) // len(columns.own))
        for n in range(len(out)):
            out[n] += columns.own[a, n] * v[first + columns.level[n]]


@inner_kernel
def gather(columns: Columns, by_row: Array, out: Array) -> None:
    """Fill `out` with the gradient in v of a cost that has these slopes in the predictors."""
    out.fill(0)
    project(columns.shared, by_row, out)
    for a in range(len(columns.own)):
        first = len(columns.shared) + a * ((len(out) - len(columns.shared)) // len(columns.own))
        for n in range(len(by_row)):
            out[first + columns.level[n]] += columns.own[a, n] * by_row[n]


@inner_kernel
def condition(prior: SidePrior, gram: Gram, moment: Array, side: SideState) -> tuple[float, float]:
    """Set the side's factor and shift for its present scales.

    Return the cost of the scales with ½ ln|A|, and what integrating the coefficients out would add to it.
    """
    factor = side.factor
    shift = side.shift
    precision = side.covariances.precision
    shared = len(prior.rows)
    value = 0.0
    for p in range(len(precision)):
        value += priors.set_covariance(prior.populations, p, side.log_sd, side.covariances)
    for i in range(len(shift)):
        shift[i] = moment[i] + side.pin[i] * side.pin_at[i]
    for i in range(shared):
        copy(gram.corner[i], factor.corner[i])
        factor.corner[i, i] += side.pin[i] + _ROUNDING * gram.corner[i, i] * (len(gram.blocks) > 0)
    misfit = 0.0
    for e in range(len(prior.grams)):
        weight = precision[prior.entries[e, 0], prior.entries[e, 1], prior.entries[e, 2]] if e else 1.0
        misfit += weight * prior.pulls[e, shared]
        for i in range(shared):
            shift[i] -= weight * prior.pulls[e, i]
            for j in range(i + 1):
                factor.corner[i, j] += weight * prior.grams[e, i, j]
    log_det, of_levels = _eliminate_levels(prior.offsets, gram, side)
    log_det += cholesky(factor.corner)
    whiten(factor, shift)
    return value + log_det, misfit + of_levels - 0.5 * dot(shift, shift)


@inner_kernel
def _eliminate_levels(offsets: Array, gram: Gram, side: SideState) -> tuple[float, float]:
    """Factorise each level's block, and take it out of the corner.

    Return the blocks' share of ½ ln|A|, and the cost of their prior at v = 0.
    """
    (levels, q, shared), factor, precision = gram.border.shape, side.factor, side.covariances.precision
    log_det = cost = 0.0
    for level in range(levels):
        own, through = factor.blocks[level], factor.border[level]
        for a in range(q):
            i = shared + a * levels + level
            for b in range(q):
                own[a, b] = gram.blocks[level, a, b] + precision[-1, a, b] + side.pin[i] * (a == b)
                pull = precision[-1, a, b] * offsets[shared + b * levels + level]
                side.shift[i], cost = side.shift[i] - pull, cost + 0.5 * pull * offsets[i]
        log_det += cholesky(own)
        for a in range(q):
            for i in range(shared):
                total = gram.border[level, a, i]
                for b in range(a):
                    total -= own[a, b] * through[b, i]
                through[a, i] = total = total / own[a, a]
                for j in range(i + 1):
                    factor.corner[i, j] -= total * through[a, j]
    return log_det, cost


@inner_kernel
def whiten(factor: Gram, x: Array) -> None:
    """Overwrite x with L⁻¹x, where L is this bordered Cholesky factor."""
    levels, q, shared = factor.border.shape
    for a in range(q):
        for level in range(levels):
            total = x[shared + a * levels + level]
            for b in range(a):
                total -= factor.blocks[level, a, b] * x[shared + b * levels + level]
            x[shared + a * levels + level] = total = total / factor.blocks[level, a, a]
            for i in range(shared):
                x[i] -= total * factor.border[level, a, i]
    solve_lower(factor.corner, x)


@inner_kernel
def colour(factor: Gram, x: Array) -> None:
    """Overwrite x with L⁻ᵀx, where L is this bordered Cholesky factor."""
    levels, q, shared = factor.border.shape
    solve_upper(factor.corner, x)
    for a in range(q - 1, -1, -1):
        for level in range(levels):
            total = x[shared + a * levels + level] - dot(factor.border[level, a], x)
            for b in range(a + 1, q):
                total -= factor.blocks[level, b, a] * x[shared + b * levels + level]
            x[shared + a * levels + level] = total / factor.blocks[level, a, a]


@inner_kernel
def place(side: SideState) -> None:
    """Set v from z."""
    for i in range(len(side.v)):
        side.v[i] = side.shift[i] + side.z[i]
    colour(side.factor, side.v)


@inner_kernel
def locate(side: SideState, v: Array) -> None:
    """Set the z that `place` would turn into this v."""
    (levels, q, shared), factor, z = side.factor.border.shape, side.factor, side.z
    for i in range(len(z)):
        z[i] = -side.shift[i]
    for i in range(shared):
        for k in range(i + 1):
            z[k] += factor.corner[i, k] * v[i]
    for a in range(q):
        for level in range(levels):
            z[shared + a * levels + level] += dot(factor.border[level, a], v)
            for b in range(a, q):
                z[shared + a * levels + level] += factor.blocks[level, b, a] * v[shared + b * levels + level]


@inner_kernel
def pass_back(prior: SidePrior, side: SideState, by_gram: Gram, by_z: Array, by_scales: Array) -> None:
    """Carry the whole cost's `side.slope` in v back to z and to the scales. `priors.prior_cost` comes first.

    Afterwards `side.slope` is s, the slope in the moment, and `side.shift` is m. With a the slope in z, that
    in A is −smᵀ + L⁻ᵀKL⁻¹, where K_ij = K_ji = ½(δ_ij − z_i a_j) for i ≥ j.
    `by_gram.corner` gets the corner of its last term.
    """
    populations, by_precision, square = prior.populations, side.covariances.by_precision, by_gram.corner
    whiten(side.factor, side.slope)
    copy(side.slope, by_z)
    colour(side.factor, side.slope)
    colour(side.factor, side.shift)
    for i in range(len(square)):
        for j in range(i + 1):
            square[i, j] = square[j, i] = 0.5 * ((i == j) - side.z[i] * by_z[j])
    between_inverses(side.factor.corner, square)

    by_precision.fill(0)
    priors.add_products(populations, side.offsets, side.offsets, 0.5, by_precision)
    priors.to_offsets(prior, side.shift, 1.0, side.offsets)
    priors.to_offsets(prior, side.slope, 0.0, side.work)
    priors.add_products(populations, side.work, side.offsets, -1.0, by_precision)
    for e in range(1, len(prior.grams)):
        p, a, b, half = prior.entries[e, 0], prior.entries[e, 1], prior.entries[e, 2], 0.0
        for i in range(len(square)):
            half += 0.5 * dot(prior.grams[e, i], square[i])
        by_precision[p, a, b] += half
        by_precision[p, b, a] += half
    _add_levels(side, by_z, by_gram)
    priors.scale_slopes(populations, side.log_sd, side.covariances, by_scales)


@inner_kernel
def _add_levels(side: SideState, by_z: Array, by_gram: Gram) -> None:
    """Add the levels' blocks of L⁻ᵀKL⁻¹ to the slope in their population's precision."""
    (levels, q, shared), through, square = side.factor.border.shape, side.factor.border, by_gram.corner
    for level in range(levels):
        block, product, carried = by_gram.blocks[level], by_gram.border[level], side.work
        for a in range(q):
            i, carried[a] = shared + a * levels + level, 0.0
            for k in range(shared):
                carried[a] += through[level, a, k] * (side.v[k] - side.shift[k])
                product[a, k] = dot(square[k], through[level, a])
            for b in range(a + 1):
                j = shared + b * levels + level
                direct = (a == b) - side.z[i] * by_z[j] + by_z[i] * carried[b] + by_z[j] * carried[a]
                block[a, b] = block[b, a] = 0.5 * direct + dot(product[a], through[level, b])
        between_inverses(side.factor.blocks[level], block)
        for a in range(q):
            for b in range(q):
                side.covariances.by_precision[-1, a, b] += block[a, b]
