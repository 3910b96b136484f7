"""The places from which a search for the mode sets out.

Signal and noise compete for the same wiggles, so the posterior can have two modes: a stiff mean under loud
noise, and a supple mean under quiet noise. A cold start tends to find the first. `supple_start` looks for the
second.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bayesnoise._util.threads import slices
from bayesnoise._util.work import spend
from bayesnoise.inference.priors import scale_prior
from bayesnoise.inference.priors.prior import Prior
from bayesnoise.inference.problem import Matrix, Problem
from bayesnoise.inference.rows.floor import Floor, log_precision
from bayesnoise.inference.rows.law import Law
from bayesnoise.inference.rows.likelihood import with_errors
from bayesnoise.inference.rows.readings import Readings
from bayesnoise.inference.rows.shapes import NormalShape
from bayesnoise.inference.rows.target_map import Affine

from .columns.grouped import GroupedView
from .columns.views import DenseView
from .passes import Passes, totalled
from .quadratic import Quadratic, Solution

_ROWS_A_CHUNK = 5_000
_QUIET_SD = 0.1  # of the noise's terms, as they set out from constant noise
_LIVELY_SD, _LIVELY_ROWS = 3.0, 100  # likewise, for a start from the other side on so few rows
_NO_CORRELATION = 0.01  # a ρ that is as good as none, and that every prior allows
_LEAPS = np.arange(-3, 9, 0.5)  # in ln sd: the scales that are scanned, about those of the cold start
_MORE_SUPPLE = 2.0  # degrees of freedom that a rival must have beyond those of the mode
_HOPELESS = 5.0  # nats below the best stiffer mean, at which a rival is not worth a search
_PINNED = 4.0  # in ln β, above that of nearly all the rows
_OUTLIER = 3.0  # scales of the noise
_SPARE_ROWS = 2.0  # degrees of freedom that a rival must leave to the noise


class Start(NamedTuple):
    u: np.ndarray
    w: np.ndarray
    u_log_sd: np.ndarray
    w_log_sd: np.ndarray


def cold_start(problem: Problem) -> Start:
    """Return the start at which the mean is flat, and all the target's spread is constant noise."""
    w_prior, u_prior = problem.w_prior, problem.u_prior
    u, w = u_prior.mean.copy(), w_prior.mean.copy()
    if u_prior.root is None:  # otherwise the prior is an earlier posterior, and already near
        z = problem.law.target_map.forward(problem.target)[0]
        centre = np.average(z, weights=problem.counts)
        u[problem.psi.width :] = problem.law.theta
        u[0] = -np.log(np.average((z - centre) ** 2, weights=problem.counts) or 1.0)
    return Start(u, w, u_prior.starting_log_sd(0.5), w_prior.starting_log_sd(0.5 * np.exp(-u[0] / 2)))


def closest_to(
    matrix: Matrix, predictor: np.ndarray, weights: np.ndarray, prior: Prior, log_sd: np.ndarray
) -> np.ndarray:
    """Return the coefficients that best give this predictor under a prior, by weighted least squares."""
    view: Any = GroupedView(DenseView(matrix)) if matrix.own else DenseView(matrix)

    def sums(rows: slice) -> tuple[Any, np.ndarray]:
        columns = view.read(rows)
        return columns.gram(weights[rows]), columns.project(weights[rows] * predictor[rows])

    spend(len(predictor) * matrix.shared_width**2)
    gram, moment = totalled(map(sums, slices(len(predictor), _ROWS_A_CHUNK)))
    return Quadratic(np.zeros(len(moment)), gram, moment, least_pivot=0).solve(prior, log_sd).mean


def unpinned(problem: Problem, start: Start) -> Start:
    """Return a start in which no row has almost no noise.

    A start from other rows or another law can give that to a row with a wild input. A search would spend
    hundreds of steps on that row alone.
    """
    u, law = problem.split(start.u)
    eta = problem.psi.times(u, len(problem))
    highest = np.quantile(eta, 0.99) + _PINNED
    if not (is_pinned := eta > highest).any():
        return start
    eta = np.where(is_pinned, np.median(eta), eta)
    prior = problem.u_prior.leading(len(u))
    u = closest_to(problem.psi, eta, np.where(is_pinned, len(problem), 0.5), prior, start.u_log_sd)
    y = np.where(
        is_pinned, law.target_map.forward(problem.target)[0], problem.phi.times(start.w, len(problem))
    )
    w = closest_to(problem.phi, y, np.exp(eta), problem.w_prior, start.w_log_sd)
    return start._replace(u=np.concatenate([u, start.u[len(u) :]]), w=w)


def released(problem: Problem, still: Start) -> Start:
    """Return a start near a fit under still noise. Noise that is free from the outset takes the peaks."""
    return still._replace(u_log_sd=problem.u_prior.starting_log_sd(_QUIET_SD))


def lively_start(problem: Problem, found: Start) -> Start | None:
    """Return a start whose noise may vary widely, if few rows have left it near constant.

    The prior has a peak of its own at constant noise, and few rows don't pull the search off it.
    """
    sds = len(problem.u_prior.hyper)
    if problem.total > _LIVELY_ROWS or not sds or found.u_log_sd[:sds].min() > 0:
        return None
    return found._replace(u_log_sd=problem.u_prior.starting_log_sd(_LIVELY_SD))


def as_gaussian(problem: Problem, target: np.ndarray | None = None) -> Problem:
    """Return the problem with Gaussian noise, no censoring, and the transform as it starts.

    `target` is on the scale of z. By default it is the problem's own, with wild values pulled in.
    """
    z, log_slope = problem.law.target_map.forward(problem.target)
    lo, hi = _tame_range(z)
    law = Law(NormalShape(), Affine(0.0, 1.0), problem.law.held, problem.law.rho, problem.law.least_rho)
    past = problem.past
    if past:
        earlier = problem.law.target_map.forward(past.target)[0]
        past = past._replace(target=pulled_in(earlier) if target is None else target[past.position])
    return replace(
        problem,
        readings=Readings.exact(pulled_in(z) if target is None else target),
        past=past,
        xi=None,
        floor=Floor(max(float(np.median(problem.floor.at(log_slope))), 1e-6 * np.var(np.clip(z, lo, hi)))),
        law=law,
        u_prior=problem.u_prior.of_entries(gaussian_entries(problem)),
    )


def gaussian_entries(problem: Problem) -> np.ndarray:
    """Return the entries of u and θ that `as_gaussian` keeps: all of u, and ρ if it is learnt."""
    width = problem.psi.width
    rho = [width + i for i, each in enumerate(problem.law.learnt) if each.name == "rho"]
    return np.array([*range(width), *rho], int)


def under_law(problem: Problem, gaussian: Start) -> Start:
    """Extend a start for `as_gaussian` of the problem, which has ρ but no other entry of θ."""
    u, of_series = np.split(gaussian.u, [problem.psi.width])
    theta = problem.law.theta
    return gaussian._replace(u=np.concatenate([u, theta[: len(theta) - len(of_series)], of_series]))


def pulled_in(z: np.ndarray) -> np.ndarray:
    """Return the targets, with none further from the bulk than three times its width."""
    lo, hi = _tame_range(z)
    reach = 3 * (hi - lo) or np.inf
    return np.clip(z, lo - reach, hi + reach)


def without_outliers(problem: Problem, w: np.ndarray, extended: np.ndarray) -> np.ndarray:
    """Return z, with each row that this fit takes for an outlier moved onto its mean."""
    (phi, psi, _), (u, law) = problem.whole(), problem.split(extended)
    z, mean = problem.law.target_map.forward(problem.target)[0], phi @ w
    residual = law.target_map.forward(problem.target)[0] - mean
    scaled = np.abs(residual) * np.exp(with_errors(log_precision(psi @ u), problem.stated)[0] / 2)
    return np.where(scaled > _OUTLIER, z - residual, z)


def _tame_range(z: np.ndarray) -> tuple[float, float]:
    return float(np.quantile(z, 0.01, method="higher")), float(np.quantile(z, 0.99, method="lower"))


def freedom(prior: Prior, at: Solution, columns: np.ndarray) -> float:
    """Return the degrees of freedom that the rows give to these shared columns: 1 for each that they fix."""
    variances = np.sum(at.factor.root[columns] ** 2, axis=1)
    return float(len(columns) - variances @ prior.precision(at.log_sd)[columns])


class _Rival(NamedTuple):
    lead: float  # in log evidence, over the best mean that is no more supple than the mode's
    leap: float  # in ln sd
    unexplained: float  # the noise's variance, as a share of that of the cold start


def supple_start(passes: Passes, found: Solution) -> Start | None:
    """Return a start with constant noise and a more supple mean than `found`, if the evidence peaks there.

    Under constant Gaussian noise the evidence is known in closed form along any one scale, with the noise at
    its best. That is scanned for each block of the mean, and for all of them together.
    """
    problem, prior = passes.problem, passes.problem.w_prior
    shared = prior.populations[0].start if prior.populations else len(prior.mean)
    sizes = np.bincount(prior.scale_of[:shared] + 1)[1:]
    blocks = np.flatnonzero(sizes > _MORE_SUPPLE)
    if not len(blocks) or problem.u_prior.root is not None:
        return None
    cold = cold_start(problem)
    cold.u[problem.psi.width :] = problem.law.with_values({"rho": _NO_CORRELATION}).theta
    plain = passes.quadratic(cold.u, cold.w).solve(prior, cold.w_log_sd)
    # Twice the cost is the sum of βr² − ln β over the rows.
    squares = 2 * passes.sums(cold.u, plain.mean, None).cost + problem.total * cold.u[0]
    squares += 2 * prior.penalty(plain.mean, plain.log_sd)[0]
    if not squares > 0:
        return None
    choices = [*blocks[:, None], blocks] if len(blocks) > 1 else [blocks]
    rivals = [(rival, each) for each in choices if (rival := _rival(problem, plain, squares, each, found))]
    if not rivals:
        return None
    rival, moved = max(rivals, key=lambda pair: pair[0].lead)
    u, log_sd = cold.u.copy(), cold.w_log_sd.copy()
    u[0] -= np.log(rival.unexplained)
    log_sd[moved] += rival.leap
    log_sd[: len(prior.hyper)] += np.log(rival.unexplained) / 2
    return released(problem, cold._replace(u=u, w=plain.mean, w_log_sd=log_sd))


def _rival(
    problem: Problem, plain: Solution, squares: float, blocks: np.ndarray, found: Solution
) -> _Rival | None:
    """Scan the evidence as the sds of these blocks grow together, in proportion to the noise's.

    `plain` is the mean under the cold start, and `squares` its penalised sum of squared residuals.
    """
    prior, rows = problem.w_prior, problem.total
    columns = np.flatnonzero(np.isin(prior.scale_of, blocks))
    inverse_sd = np.sqrt(prior.precision(plain.log_sd)[columns])
    root = plain.factor.root[columns] * inverse_sd[:, None]
    variances, directions = np.linalg.eigh(root @ root.T)
    variances = np.clip(variances, 1e-12, 1)
    slopes = (plain.mean - prior.mean)[columns] * inverse_sd @ directions / variances
    growth = np.exp(2 * _LEAPS)[:, None]
    shrink = growth * (1 / variances - 1)
    left = squares + slopes**2 @ variances - np.sum(growth * slopes**2 / (1 + shrink), axis=1)
    unexplained = np.maximum(left / rows, 1e-10)
    evidence = -0.5 * (rows * np.log(unexplained) + np.log1p(shrink).sum(axis=1))
    for j in blocks:
        evidence -= scale_prior.penalty(prior.hyper[j], plain.log_sd[j] + _LEAPS + np.log(unexplained) / 2)
    supple = np.sum(shrink / (1 + shrink), axis=1)
    is_more = supple > freedom(prior, found, columns) + _MORE_SUPPLE
    is_peak = np.r_[False, (np.diff(evidence)[:-1] > 0) & (np.diff(evidence)[1:] <= 0), False]
    if not len(peaks := np.flatnonzero(is_peak & is_more & (supple < rows - _SPARE_ROWS))):
        return None
    best = peaks[evidence[peaks].argmax()]
    lead = evidence[best] - evidence[~is_more].max(initial=evidence[0])
    return _Rival(lead, _LEAPS[best], unexplained[best]) if lead > -_HOPELESS else None
