"""The compiled twin of `Prior`: each population's precision, the prior's cost, and their gradients."""

import numpy as np

from bayesnoise._util.jit import inner_kernel
from bayesnoise.inference.priors import scale_prior

from .dense import combine, dot
from .records import Array, Covariances, LinkedPriors, Populations, SidePrior, SideState

_sd_penalty, _sd_penalty_slope = inner_kernel(scale_prior.penalty), inner_kernel(scale_prior.penalty_slope)


@inner_kernel
def set_covariance(populations: Populations, p: int, log_sd: Array, out: Covariances) -> float:
    """Work out one population's matrices. Return the cost of its scales' priors and of its normaliser."""
    q, places, root, inverse = populations.effects[p], populations.places[p], out.root[p], out.inverse[p]
    value = 0.0
    for i in range(q):
        log_left = log_sd[places[i, i]]  # of the sd that earlier effects leave
        value += _sd_penalty(populations.sd_priors[places[i, i]], log_left)
        for j in range(i):
            angle = log_sd[places[i, j]] if places[i, j] >= 0 else 0.0
            root[i, j] = np.exp(log_left) * np.tanh(angle)
            log_cosh = np.log(np.cosh(angle))
            value = value + 2 * populations.pair_shapes[p, i, j] * log_cosh
            log_left = log_left - log_cosh
        root[i, i] = np.exp(log_left)
        value += populations.levels[p] * log_left
        for j in range(i + 1):
            total = 1.0 * (i == j)
            for k in range(j, i):
                total -= root[i, k] * inverse[k, j]
            inverse[i, j] = total / root[i, i]
    for i in range(q):
        for j in range(q):
            total = 0.0
            for k in range(max(i, j), q):
                total += inverse[k, i] * inverse[k, j]
            out.precision[p, i, j] = total
    return value


@inner_kernel
def scale_slopes(populations: Populations, log_sd: Array, at: Covariances, out: Array) -> None:
    """Fill `out` with the gradient of `set_covariance`, plus that of a cost whose slope is `by_precision`."""
    for p in range(len(populations.start)):
        q, places, root, inverse = populations.effects[p], populations.places[p], at.root[p], at.inverse[p]
        for i in range(q):
            later, left = 0.0, root[i, i]  # the slope in the log of a factor of the entries to the right
            for j in range(i, -1, -1):
                slope = populations.levels[p] / left if j == i else 0.0  # in L_ij: −2 P·by_precision·L⁻ᵀ
                for a in range(q):
                    for b in range(j + 1):
                        slope -= 2 * at.precision[p, i, a] * at.by_precision[p, a, b] * inverse[j, b]
                if j < i and places[i, j] >= 0:
                    cosh, rho = np.cosh(log_sd[places[i, j]]), np.tanh(log_sd[places[i, j]])
                    out[places[i, j]] = slope * left / cosh + rho * (
                        2 * populations.pair_shapes[p, i, j] - later
                    )
                    left *= cosh
                later += slope * root[i, j]
            out[places[i, i]] = later + _sd_penalty_slope(
                populations.sd_priors[places[i, i]], log_sd[places[i, i]]
            )


@inner_kernel
def add_products(populations: Populations, x: Array, y: Array, factor: float, out: Array) -> None:
    """Add to each population's matrix the symmetric part of `factor` × Σ x yᵀ over its levels."""
    for p in range(len(populations.start)):
        start, levels = populations.start[p], populations.levels[p]
        for a in range(populations.effects[p]):
            for b in range(populations.effects[p]):
                of_x = x[start + a * levels :][:levels]
                of_y = y[start + b * levels :][:levels]
                half = 0.5 * factor * dot(of_x, of_y)
                out[p, a, b] += half
                out[p, b, a] += half


@inner_kernel
def to_offsets(prior: SidePrior, v: Array, centre_share: float, out: Array) -> None:
    """Fill `out` with the coefficients less their prior means. At a share of 0, v is only a direction."""
    for i in range(len(out)):
        out[i] = centre_share * prior.offsets[i] + (v[i] if i >= len(prior.rows) else 0.0)
    combine(out, prior.rows, v, out)


@inner_kernel
def prior_cost(prior: SidePrior, side: SideState) -> float:
    """Return the cost of the coefficients at `side.v`, given the scales. Add its gradient to `side.slope`."""
    offsets = side.offsets
    pull = side.work
    populations = prior.populations
    shared = len(prior.rows)
    to_offsets(prior, side.v, 1.0, offsets)
    for i in range(len(pull)):
        pull[i] = prior.fixed_precision[i] * offsets[i] if i < shared else 0.0
    for p in range(len(populations.start)):
        start, levels = populations.start[p], populations.levels[p]
        for a in range(populations.effects[p]):
            for b in range(populations.effects[p]):
                for i in range(start, start + levels):
                    pull[i + a * levels] += side.covariances.precision[p, a, b] * offsets[i + b * levels]
    for i in range(len(pull)):
        side.slope[i] += dot(prior.rows[i], pull) if i < shared else pull[i]
    return 0.5 * dot(offsets, pull) + _linked_cost(prior.links, side.v, side.slope)


@inner_kernel
def _linked_cost(links: LinkedPriors, v: Array, slope: Array) -> float:
    """The twin of `Linked.penalty`, whose gradient is added to `slope`."""
    value = 0.0
    for j in range(len(links.centre)):
        x, power = links.centre[j] + dot(links.rows[j], v), links.power[j]
        rest, span = (1 / (1 + np.exp(x)), 1 - links.least[j]) if links.bounded[j] else (1.0, 1.0)
        excess = span * np.exp(power * x) * rest
        z = (links.least[j] + excess - links.mean[j]) / links.sd[j]
        value += 0.5 * z * z - power * x - 2 * np.log(rest)
        for i in range(links.rows.shape[1]):
            slope[i] += power * (z * excess * rest / links.sd[j] + 1 - 2 * rest) * links.rows[j, i]
    return value
