"""The evidence for a Gaussian process's length scales, with its gradient.

One side of the model is taken as a weighted linear model about the present fit, which is exact for the mean
under Gaussian noise. With τ the rows' weights and d the change in their predictor, and with m and S = A⁻¹ the
posterior of the coefficients, −ln evidence is

    ½ Σ τd² − Σ pull·d + ½ mᵀPm + ½ ln|A| + ½ s² Σ τ (1 − |f|²)

where f is a row of the process's columns F = K_xz R⁻¹, and s its sd. The last term makes it Titsias's bound
(2009) on the evidence of the whole process, and keeps lengths from being shorter than the points can follow.
The derivative in F is D = τ Φ (S + mmᵀ) − (τ·predictor + pull) mᵀ − s² τ F, in the process's columns.
Only FFᵀ matters, so the derivatives in K_xz and K_zz are D R⁻ᵀ and −½ R⁻¹ FᵀD R⁻ᵀ.

In a series the rows are differences, so the weights of the sites make a sparse matrix W, and the last term is
½ s² tr(W (K − FFᵀ)). The effects of groups are further coefficients. They take up what the columns leave out
wherever a level's rows share it, so in that term W is the precision with those effects integrated out.
Otherwise precise repeats would make the bound so loose that it gave the whole surface to the groups.
"""

import contextlib
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, sparse

from bayesnoise._util.work import spend
from bayesnoise.inference.linalg import matern
from bayesnoise.inference.linalg.bordered import (
    Bordered,
    GroupedRows,
    Mixing,
    Partition,
    mixed,
    shared_columns,
    transposed,
)
from bayesnoise.inference.linalg.factor import IllConditioned
from bayesnoise.inference.priors.prior import Prior

from .quadratic import Quadratic, Solution, scale_derivatives

_PRIOR_SD = 1.75  # of a ln length
_NARROWING = 1.0  # ln(prior sd / posterior sd) of one: near 2 if its input matters, and near 0 if not
_REACH = 2.0  # of one search, in each ln length and ln sd: the weights hold only near the present fit
_MAX_STEPS = 15
_SMALL_GAIN, _SMALL_GAIN_A_ROW = 0.05, 4e-4  # nats, of a step
_A_CORRELATION = 500  # operations
_MOST_SITES = 32  # of a level, in W, which has an entry for each pair of them


class Linearised(NamedTuple):
    """Each row's log likelihood, to second order in one side's predictor."""

    predictor: np.ndarray
    weight: np.ndarray
    pull: np.ndarray
    mixing: Mixing = None  # where these rows are combinations of those of the data

    def of_sites(self, site: np.ndarray) -> sparse.csr_array:
        """Return a (sites, rows) matrix of how much of each site's value a row holds."""
        by_site = sparse.csr_array((np.ones(len(site)), (site, np.arange(len(site)))))
        return by_site if self.mixing is None else by_site @ self.mixing.T

    def site_weights(self, site: np.ndarray) -> np.ndarray:
        return self.of_sites(site).power(2) @ self.weight


class Evaluation(NamedTuple):
    cost: float
    gradient: np.ndarray  # in the ln lengths, then in the side's ln sds
    lengths: np.ndarray
    solution: Solution


def typical_length(inputs: int) -> float:
    """Return the prior's median length, in sds of an input. It grows as the distance between rows does."""
    return 2 * float(np.sqrt(inputs))


def length_penalty(lengths: np.ndarray) -> tuple[float, np.ndarray]:
    """−ln of the log-normal prior, less a constant, and its gradient in the ln lengths."""
    z = np.log(lengths / typical_length(len(lengths))) / _PRIOR_SD
    return 0.5 * float(z @ z), z / _PRIOR_SD


def occam_penalty(lengths: np.ndarray) -> float:
    """About what the log evidence loses when these lengths are integrated out, and not held."""
    return length_penalty(lengths)[0] + _NARROWING * len(lengths)


class _Levels(NamedTuple):
    """The effects of the eliminated grouping, and their weighted sums over the rows."""

    columns: slice
    rows: sparse.csr_array
    at_sites: sparse.csr_array  # (effects of all the levels, sites)
    gram: Bordered
    moment: np.ndarray

    @classmethod
    def of(cls, matrix: GroupedRows, by_site: Any, weight: np.ndarray, moment: np.ndarray) -> "_Levels":
        rows, width = matrix.by_level(), matrix.shared.shape[1]
        weighted = rows.T * weight
        partition = Partition(matrix.levels, matrix.own.shape[1])
        border, blocks = (partition.split(weighted @ each)[1] for each in (matrix.shared, matrix.own))
        gram = Bordered.symmetric(np.zeros((width, width)), border, blocks)
        return cls(slice(width, None), rows, weighted @ by_site.T, gram, moment @ rows)

    def beside(self, corner: np.ndarray, own: slice, columns: np.ndarray) -> Any:
        """The whole Gram matrix, where the process has these columns at the sites."""
        border = self.gram.below.copy()
        border[:, :, own] = self.gram.partition.split(self.at_sites @ columns)[1]
        return Bordered.symmetric(corner, border, self.gram.blocks)


class LengthEvidence:
    """The evidence for one process's length scales and its side's sds, with its gradient.

    Rows enter by their sums over each site, so repeats cost next to nothing.

    Args:
        rows: The side's likelihood.
        matrix: Its columns, as an array or `GroupedRows`. Those of the process, `own`, are worked out anew.
        prior: The prior of all the side's coefficients.
        sites: The distinct values of the process's inputs.
        site: Each row's position among them.
        points: The inducing points.
        absorbed: What the effects of groups take from W, as `absorbed_by` gives it.
    """

    def __init__(
        self,
        rows: Linearised,
        matrix: Any,
        own: slice,
        prior: Prior,
        sites: np.ndarray,
        site: np.ndarray,
        points: np.ndarray,
        absorbed: Any = None,
    ) -> None:
        self.rows, self.own, self.prior = rows, own, prior
        self.sites, self.points, self.by_site = sites, points, rows.of_sites(site)
        matrix = mixed(rows.mixing, matrix)
        grouped = matrix if isinstance(matrix, GroupedRows) else None
        shared, by_site = grouped.shared if grouped else matrix, self.by_site
        self.rest = np.delete(np.arange(shared.shape[1]), own)
        self.others = shared[:, self.rest]
        weighted = self.others * rows.weight[:, None]
        moment = rows.weight * rows.predictor + rows.pull
        self.site_others, self.site_moment = by_site @ weighted, by_site @ moment
        self.site_weight = rows.site_weights(site)
        links = sparse.triu(by_site * rows.weight @ by_site.T, 1)
        self.links, self.absorbed = links + links.T, absorbed  # the first is W off its diagonal
        self.pairs = (self.links if absorbed is None else self.links - absorbed).tocoo()
        self.levels = _Levels.of(grouped, by_site, rows.weight, moment) if grouped else None
        self.units = grouped.levels if grouped else len(site)  # that are independent of each other
        self.others_gram = self.others.T @ weighted
        self.others_moment = moment @ self.others

    def at(self, lengths: np.ndarray, log_sd: np.ndarray) -> Evaluation:
        own, rest, prior = self.own, self.rest, self.prior
        x, z = self.sites / lengths, self.points / lengths
        spend((len(x) + len(z)) * len(z) * (3 * (len(z) + len(rest)) + _A_CORRELATION))
        across = matern.Correlation.between(x, z)
        among = matern.Correlation.between(z, z)
        whitening = matern.whitening(among.value)
        columns = whitening.loadings(across.value)
        linked = self.links @ columns if self.links.nnz else None
        quadratic = self._quadratic(columns, linked)
        solution = quadratic.solve(prior, log_sd)
        m = solution.mean
        penalty, by_length = length_penalty(lengths)
        variance = 1 / prior.precision(log_sd)[own.start]
        missed = variance * float(self.site_weight @ matern.left_out(columns))
        if self.pairs.nnz:
            trace, slopes = _trace(self.pairs, x, columns)
            missed = missed + variance * trace
            by_length = by_length + 0.5 * variance * slopes
        cost = self._misfit(columns, solution) + solution.factor.half_log_det + 0.5 * missed + penalty

        second = shared_columns(solution.factor.covariance, own) + np.outer(m, m[own])
        second[own] -= variance * np.eye(len(z))
        second, mean = second @ whitening.root.T, whitening.colour(m[own])
        by_across = self.site_weight[:, None] * (columns @ second[own])
        by_across += np.column_stack([self.site_others, -self.site_moment]) @ np.vstack([second[rest], mean])
        if linked is not None:
            by_across += linked @ second[own]
        if self.levels:
            by_across += self.levels.at_sites.T @ second[self.levels.columns]
        gram = np.ascontiguousarray(shared_columns(quadratic.gram, own).T)
        projected = gram @ second - np.outer(quadratic.moment[own], mean)
        if self.absorbed is not None:
            relief = variance * (self.absorbed @ columns) @ whitening.root.T
            by_across, projected = by_across + relief, projected + columns.T @ relief
        by_among = -0.5 * whitening.colour(projected)
        by_length += _along_inputs(by_across * across.slope, x, z) + _along_inputs(
            by_among * among.slope, z, z
        )
        by_sd = scale_derivatives(prior, solution)[0] + missed * prior.members[:, own.start]
        return Evaluation(cost, np.concatenate([by_length, by_sd]), lengths, solution)

    def improve(self, lengths: np.ndarray, log_sd: np.ndarray) -> tuple[Evaluation, float]:
        """Search the lengths and the side's scales together. Also return the gain, in nats."""
        start, count = np.concatenate([np.log(lengths), log_sd]), len(lengths)
        best = first = self.at(lengths, log_sd)
        reached = first.cost

        def cost(x: np.ndarray) -> tuple[float, np.ndarray]:
            nonlocal best
            found = first if (x == start).all() else self.at(np.exp(x[:count]), x[count:])
            best = found if found.cost < best.cost else best
            return (found.cost - first.cost) / unit, found.gradient / unit

        def stop_when_flat(_: np.ndarray) -> None:
            nonlocal reached
            if reached - best.cost < max(_SMALL_GAIN, _SMALL_GAIN_A_ROW * self.units):
                raise StopIteration
            reached = best.cost

        unit = max(1.0, 2 * float(np.linalg.norm(first.gradient)))  # the first step is the gradient itself
        with contextlib.suppress(IllConditioned):  # the noise is too small to go further
            optimize.minimize(
                cost,
                start,
                jac=True,
                method="L-BFGS-B",
                bounds=optimize.Bounds(start - _REACH, start + _REACH),
                callback=stop_when_flat,
                options={"maxiter": _MAX_STEPS, "maxfun": 2 * _MAX_STEPS},
            )
        return best, first.cost - best.cost

    def _quadratic(self, columns: np.ndarray, linked: np.ndarray | None) -> Quadratic:
        own, rest, width = self.own, self.rest, len(self.rest) + len(self.points)
        gram, moment = np.empty((width, width)), np.empty(width)
        rooted = columns * np.sqrt(self.site_weight)[:, None]
        gram[own, own], gram[np.ix_(rest, rest)] = rooted.T @ rooted, self.others_gram
        if linked is not None:
            gram[own, own] += columns.T @ linked
        gram[own, rest] = columns.T @ self.site_others
        gram[rest, own] = gram[own, rest].T
        moment[own], moment[rest] = self.site_moment @ columns, self.others_moment
        if self.levels:
            gram = self.levels.beside(gram, own, columns)
            moment = np.append(moment, self.levels.moment)
        return Quadratic(np.zeros(len(moment)), gram, moment, least_pivot=0)

    def _misfit(self, columns: np.ndarray, solution: Solution) -> float:
        """Return the cost of the rows and of the prior at this solution.

        It is summed from the rows themselves, since under small noise the quadratic's own terms would cancel.
        """
        m, rows, prior = solution.mean, self.rows, self.prior
        change = self.by_site.T @ (columns @ m[self.own]) + self.others @ m[self.rest] - rows.predictor
        if self.levels:
            change += self.levels.rows @ m[self.levels.columns]
        of_prior = prior.penalty(m, solution.log_sd)[0] + prior.scale_penalty(solution.log_sd)
        return float(change @ (0.5 * rows.weight * change - rows.pull)) + of_prior


def absorbed_by(
    groupings: Iterable[tuple[GroupedRows, np.ndarray]],
    weight: np.ndarray,
    site: np.ndarray,
    x: np.ndarray,
    z: np.ndarray,
) -> Any:
    """Return what integrating out a grouping takes from W, as (sites, sites), or None with no grouping.

    Of several groupings, the one that takes most is used. Each comes with the prior precision of a level's
    effects. x and z are the sites and points, in lengths.
    """
    found = []
    for whole, precision in groupings:
        rows, share = _in_parts(whole, site)
        blocks = Partition(rows.levels, len(precision)).split(rows.by_level().T * weight @ rows.own)[1]
        roots = np.linalg.inv(np.linalg.cholesky(blocks + share[:, None, None] * precision))
        whitened = replace(rows, own=rows.at_level(transposed(roots))).by_level()
        at_sites = sparse.csr_array((weight, (site, np.arange(len(site))))) @ whitened
        found.append(at_sites @ at_sites.T)
    if len(found) < 2:
        return found[0] if found else None
    columns = matern.whitening(matern.Correlation.between(z, z).value).loadings(
        matern.Correlation.between(x, z).value
    )
    return max(found, key=lambda each: _trace(each.tocoo(), x, columns)[0])


def _in_parts(rows: GroupedRows, site: np.ndarray) -> tuple[GroupedRows, np.ndarray]:
    """Deal a large level's sites out to several parts, each of which becomes a level.

    Return the rows in those levels, and each part's share of the prior precision. The split keeps the cost
    linear in the rows, and errs by about one site's share of a part's trace.
    """
    cells, cell = np.unique([rows.level, site], axis=1, return_inverse=True)
    parts = -(-np.bincount(cells[0]) // _MOST_SITES)
    level = (np.cumsum(parts) - parts)[rows.level] + cell.ravel() % parts[rows.level]
    return replace(rows, level=level, levels=int(parts.sum())), 1 / parts.repeat(parts)


def _trace(pairs: sparse.coo_array, x: np.ndarray, columns: np.ndarray) -> tuple[float, np.ndarray]:
    """tr(pairs (K − FFᵀ)), and the gradient of its first part in the ln lengths."""
    apart = np.square(x[pairs.row] - x[pairs.col])
    between = matern.Correlation.at(np.sqrt(apart.sum(axis=1)))
    trace = pairs.data @ between.value - np.sum(pairs @ columns * columns)
    return float(trace), pairs.data * between.slope @ apart


def _along_inputs(weights: np.ndarray, x: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Σ weights[i, j] (x_i − z_j)², for each input."""
    return weights.sum(axis=1) @ x**2 + weights.sum(axis=0) @ z**2 - 2 * np.sum(x * (weights @ z), axis=0)
