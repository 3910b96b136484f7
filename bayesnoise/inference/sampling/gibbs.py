"""The Gibbs sampler's driver: starting points, warm-up, and chains on threads."""

import math
from collections.abc import Callable

import numpy as np

from bayesnoise._util.threads import in_threads, slices
from bayesnoise.inference.convergence import rhat_and_ess
from bayesnoise.inference.mode.optimise import Mode
from bayesnoise.inference.sampled_posterior import SampledPosterior

from .frame import Frame, noise_reference, sigma_prior
from .gibbs_kernels import Chain, Side, Target, advance

_WORK_A_CALL = 1e9  # multiplications between two chances for Ctrl-C and the progress bar
_DRAWS_AN_EFFECTIVE_DRAW = 3.5  # slower chains make several sweeps for each draw that they keep
_MAX_SWEEPS = 16


def sample(
    mode: Mode, draws: int, tune: int, rngs: list[np.random.Generator], report: Callable[[int], object]
) -> SampledPosterior:
    """One chain for each generator. `report` hears of every batch of finished draws."""
    target = build_target(mode)
    chains = [start_chain(mode, rng) for rng in rngs]
    m, k = len(target.mean.centre), len(target.noise.centre)
    scales = len(mode.point.w.log_sd), len(mode.u_log_sd)
    work = (
        len(target.residual) * (m * m / 2 + 10 * k + 100)
        + (1 + scales[0]) * m**3
        + (1 + scales[1]) * k**3
        + 5e4
    )

    def run(count: int, sweeps: int, adapt: bool) -> np.ndarray:
        out = np.empty((len(chains), count, m + k + sum(scales) + 1))

        def batch(job: tuple[int, slice]) -> int:
            i, rows = job
            advance(target, chains[i], rngs[i], sweeps, adapt, out[i, rows])
            return rows.stop - rows.start

        for rows in slices(count, int(_WORK_A_CALL / (work * sweeps))):
            report(sum(in_threads(batch, [(i, rows) for i in range(len(chains))])))
        return out

    sweeps = _sweeps_needed(run(tune, 1, adapt=True)[:, tune // 4 :, :-1])
    w, u, w_log_sd, u_log_sd, chance = np.split(
        run(draws, sweeps, adapt=False), np.cumsum([m, k, *scales]), axis=2
    )
    stats = {"acceptance_rate": chance[..., 0].copy(), "diverging": np.isnan(chance[..., 0])}
    return SampledPosterior(
        target.mean.coefficients(w),
        target.noise.coefficients(u),
        np.exp(w_log_sd),
        np.exp(u_log_sd),
        mode.law,
        stats,
    )


def build_target(mode: Mode) -> Target:
    problem, point = mode.marginal.problem, mode.point
    phi, psi, observations = problem.whole()
    rows = observations.as_gaussian(problem.law)
    t, counts = rows.z, rows.counts
    mean = Frame.of(phi, problem.w_prior, point.w.mean, point.w.factor.root)
    noise = Frame.of(psi, problem.u_prior, point.u, mode.u_factor(budget=0).root)
    fisher = psi.T * rows.on_noise(mean.at_centre, noise.at_centre, 0.0).expected @ psi  # of u given w
    fisher += np.diag(problem.u_prior.linked_penalty(point.u)[2])
    return Target(
        # Rows multiply only the distance from the mode, so this rounding is 1e-7 of a posterior sd.
        mean._replace(rows=mean.rows.astype(np.float32)),
        noise._replace(rows=noise.rows.astype(np.float32)),
        t - mean.at_centre,
        counts.copy(),
        np.full(len(t), rows.floor),
        *noise_reference(mode, fisher, noise.basis),
        sigma_prior(problem.u_prior),
    )


def start_chain(mode: Mode, rng: np.random.Generator) -> Chain:
    """Start at a draw of u from near the Laplace fit, and at scattered scales."""

    def side(size: int, log_sd: np.ndarray) -> Side:
        v, scattered = rng.uniform(-1.5, 1.5, size), log_sd + rng.uniform(-0.5, 0.5, len(log_sd))
        gaussian = np.zeros((size, size)), np.zeros(size), np.zeros((size, size)), np.zeros(size)
        scratch = np.empty((size, size)), np.empty((7, size))
        unbuilt = np.full(len(log_sd) + 1, np.nan)
        return Side(v, scattered, np.zeros(len(log_sd)), *gaussian, unbuilt, *scratch)

    point = mode.point
    sides = side(len(point.w.mean), point.w.log_sd), side(len(point.u), mode.u_log_sd)
    return Chain(*sides, np.zeros(1), np.zeros(1), np.empty((6, len(mode.marginal.problem))))


def _sweeps_needed(warm_up: np.ndarray) -> int:
    chains, draws, _ = warm_up.shape
    if draws < 50:
        return 1
    ess = max(float(np.nan_to_num(rhat_and_ess(warm_up)[1]).min()), 1.0)
    return min(math.ceil(chains * draws / ess / _DRAWS_AN_EFFECTIVE_DRAW), _MAX_SWEEPS)
