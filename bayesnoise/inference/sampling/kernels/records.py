"""The arrays that the kernels take. `Target` never changes, and `State` is one chain's own.

Each side has coordinates v, in which its shared coefficients are `centre + basis @ v` and near standard
normal. The effects of the eliminated grouping follow them in v, one effect for all the levels and then the
next, and are only centred. A model without groups has no levels, and the loops over them are empty.
"""

from typing import NamedTuple

import numpy as np

Array = np.ndarray
NU, SKEW, EXPONENT, RHO = range(4)  # places in the arrays of the law's parameters


class Columns(NamedTuple):
    """Φ or Ψ in the coordinates v, transposed."""

    shared: Array  # (shared, rows)
    level: Array  # of each row
    own: Array  # (effects, rows)
    at_centre: Array  # each row's predictor at v = 0


class Gram(NamedTuple):
    """A symmetric matrix that is zero between two levels, or its Cholesky factor, levels first."""

    corner: Array  # (shared, shared), of which the lower triangle counts
    border: Array  # (levels, effects, shared)
    blocks: Array  # (levels, effects, effects)


class Populations(NamedTuple):
    """The blocks of coefficients whose scales are learnt. A term's block is a population of one effect."""

    start: Array  # of each one's coefficients, in the order of v
    levels: Array
    effects: Array
    places: Array  # (populations, effects, effects) among the scales: each sd, and below it each pair or −1
    pair_shapes: Array  # likewise, of each pair's prior
    sd_priors: Array  # a row for each sd, with the numbers of its `ScalePrior`


class LinkedPriors(NamedTuple):
    """The `Linked` priors, with an entry for each. A prior's own coordinate is `centre + rows @ v`."""

    rows: Array
    centre: Array
    least: Array
    power: Array
    mean: Array
    sd: Array
    bounded: Array


class SidePrior(NamedTuple):
    """One side's prior, in the coordinates v.

    The coefficients less their prior means are `offsets + rows.T @ v`, with the levels' own added.

    The precision of the shared entries of v is a sum of `grams`. The first is that of the fixed sds. Each
    other is weighed by one entry of a population's precision, whose population, row and column are in
    `entries`.
    """

    rows: Array
    offsets: Array
    fixed_precision: Array  # of each shared offset, or 0 where it is learnt
    populations: Populations
    entries: Array
    grams: Array
    pulls: Array  # for each gram, the gradient at v = 0 of its share of the cost
    links: LinkedPriors
    log_sd: Array  # the log scales at the mode
    log_sd_unit: Array  # about their posterior sd


class Bend(NamedTuple):
    """The parts of a power transform of some targets that do not depend on the exponent.

    With p = 1 + side × (exponent − 1), z = size × (base^p − 1) / p + beyond × base^(p − 1).
    """

    base: Array
    log_base: Array
    side: Array
    size: Array
    beyond: Array
    log_scale: float
    least: float  # the two numbers of a `Floor`
    rounding: float


class Cuts(NamedTuple):
    """The censored rows. An array of their ends has all the lower ends, and then all the upper ones."""

    rows: Array
    counts: Array
    signs: Array  # 1 at a lower end, −1 at an upper one, and 0 at one that is open
    bend: Bend  # of the ends


class Observed(NamedTuple):
    """The targets, and what of their law is learnt."""

    exact: Array  # each row's count, or 0 if it is censored
    cuts: Cuts
    stated: Array  # the variance of each row's stated error; empty where there are none
    tilt_centre: Array  # each row adds `tilt_centre + tilt_rows.T @ v` to the skew; empty where none does
    tilt_rows: Array
    before: Array  # in a series, each row's position of the one before it, and then its gap; else empty
    gap: Array
    bend: Bend  # with no rows unless the exponent is learnt
    place: Array  # of ν, the skew, the exponent and ρ in θ, or −1 for one that is not learnt
    least_nu: float
    least_rho: float
    theta_centre: Array  # θ is `theta_centre + theta_rows.T @ v`
    theta_rows: Array


class Working(NamedTuple):
    """Gaussian rows that stand in for the likelihood of w. Under Gaussian noise they are that likelihood.

    A row has the precision `weight` × β, and its target lies `excess` beyond its own. Their moment gains
    `coupling.T @ v_u`, so that their mean follows u and θ as that of the Laplace fit does. The fields that
    begin with `held` are for the same rows under the precisions of the mode, which need no new gram.
    """

    weight: Array
    excess: Array
    coupling: Array
    single: Array  # the shared columns of Φ in single precision, or empty where that would not do
    held_z: Array
    held_weight: Array
    held_share: Array  # in a series, k
    held_gram: Gram
    held_moment: Array
    held_coupling: Array


class Target(NamedTuple):
    phi: Columns
    psi: Columns
    w_prior: SidePrior
    u_prior: SidePrior  # of u with θ
    observed: Observed
    working: Working
    u_gram: Gram  # the Gaussian that stands in for the likelihood of u and θ
    u_moment: Array
    is_gaussian: bool  # w is exactly Gaussian given u and θ


class Covariances(NamedTuple):
    """For each population, matrices between one level's effects, padded to one size."""

    root: Array  # the lower Cholesky factor of their covariance
    inverse: Array  # of that root
    precision: Array
    by_precision: Array  # a cost's slope in the precision


class SideState(NamedTuple):
    """One side's coordinates, scales and scratch arrays, in one chain.

    With LLᵀ the stand-in's gram plus the prior's precision, v = L⁻ᵀ(shift + z).
    """

    z: Array
    v: Array
    log_sd: Array
    covariances: Covariances
    factor: Gram
    shift: Array
    offsets: Array
    slope: Array  # of a cost, in v and then in z
    pin: Array  # a precision that holds an entry of v at `pin_at`, or 0
    pin_at: Array
    work: Array


class RowState(NamedTuple):
    """One chain's arrays for the rows, each with a number for each row unless stated.

    Where rows are independent, e is `scaled` itself.
    """

    law: Array  # ν, the skew, the exponent and ρ
    theta: Array  # an entry for each learnt parameter, as has the next
    by_theta: Array
    z: Array
    log_slope: Array
    floor: Array
    z_slope: Array  # in the exponent
    y: Array
    eta: Array
    root: Array  # √β
    scatter_share: Array  # with stated errors, the slope of η in Ψu
    tilt: Array  # what the row adds to the skew, and then the factor that this puts on its innovation
    shrink: Array
    by_tilt: Array
    ends_z: Array  # for each end of a censored row, as are the next three
    ends_z_slope: Array
    ends_e: Array
    by_ends: Array
    scaled: Array  # (z − y)√β
    r: Array  # in a series, the correlation with the row before; then its slope in ρ, and 1/√(1 − r²)
    r_slope: Array
    widening: Array
    centring: Array  # the share of the shape's mean that an innovation gains
    e: Array  # the innovation, before it gains that
    by_e: Array
    by_scaled: Array
    by_y: Array
    by_eta: Array
    work: Array
    other_work: Array


class State(NamedTuple):
    w: SideState
    u: SideState
    rows: RowState
    differenced: Columns  # in a series, Φ̃ at the present u and ρ; else Φ itself
    w_gram: Gram
    w_moment: Array
