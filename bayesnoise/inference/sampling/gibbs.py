"""The Gibbs sampler's driver: starting points, warm-up, and chains on threads."""

import math

import numpy as np

from bayesnoise._util.progress import Report
from bayesnoise._util.threads import in_threads, slices
from bayesnoise.inference.mode.descent import Mode
from bayesnoise.inference.posterior.convergence import rhat_and_ess
from bayesnoise.inference.posterior.sampled import SampledPosterior
from bayesnoise.inference.problem import Problem

from .effort import FIRST_RUN, Effort
from .kernels.records import SidePrior, SideState, State
from .kernels.sweep import FLIGHT_TURN, Chain, Walker, advance
from .setup import Setup
from .targets import is_compiled

_WORK_A_CALL = 1e9  # multiplications between two chances for Ctrl-C and the progress bar
# Slower chains make several sweeps for each draw that they keep. Warm-up can miss a learnt law's tails.
_DRAWS_AN_EFFECTIVE_DRAW, _WITH_A_LEARNT_LAW = 3.5, 2.5
_MAX_SWEEPS = 16
_LEAST_TO_JUDGE = 50  # draws of warm-up, for an estimate of how slow the chains are
_JUDGED_EFFECTS = 200  # of the levels, whose mixing is judged along with all else
# The multiplications that a row, and a sweep itself, are worth.
_GAUSSIAN_ROW, _SHAPED_ROW, _SWEEP = (100, 5000, 5e4)
_SCATTER, _LOG_SD_SCATTER = 1.5, 0.5  # of starting points


def sample(
    mode: Mode,
    draws: int,
    tune: int,
    rngs: list[np.random.Generator],
    report: Report,
    effort: Effort = FIRST_RUN,
) -> SampledPosterior:
    """Run one chain for each generator. `report` hears of every batch of finished draws."""
    problem = mode.marginal.problem
    if not is_compiled(problem.law):
        raise ValueError(
            f"'gibbs' has no compiled code for family={problem.law.shape.name!r}; "
            "use method='nuts' or 'laplace'."
        )
    setup = Setup(mode, given_w=True)
    target = setup.with_single_precision()
    chains = [start_chain(setup, rng) for rng in rngs]
    width = sum(len(side.v) + len(side.log_sd) for side in (chains[0][0].w, chains[0][0].u))

    def run(count: int, sweeps: int, *, adapt: bool) -> np.ndarray:
        out = np.empty((len(chains), count, width + 1))

        def batch(job: tuple[int, slice]) -> int:
            i, rows = job
            advance(target, *chains[i], rngs[i], sweeps, adapt, out[i, rows])
            return rows.stop - rows.start

        for rows in slices(count, int(_WORK_A_CALL / (_work_of_a_sweep(problem) * sweeps))):
            finished = sum(in_threads(batch, [(i, rows) for i in range(len(chains))]))
            report(finished if adapt else finished * effort.length)
        return out

    warm_up = run(tune * effort.length, 1, adapt=True)
    sweeps = effort.length * _sweeps_needed(setup, warm_up[:, warm_up.shape[1] // 4 :, :-1])
    for _, chain in chains if effort.caution > 1 else ():
        for walker in (chain.w, chain.u):  # no step was longer than a whole flight, whatever warm-up allowed
            walker.log_step[0] = min(walker.log_step[0], np.log(FLIGHT_TURN)) - np.log(effort.caution)
    drawn = run(draws, sweeps, adapt=False)
    chance = drawn[..., -1]  # NaN marks a divergence
    return setup.posterior(
        drawn[..., :-1], {"acceptance_rate": np.nan_to_num(chance), "diverging": np.isnan(chance)}
    )


def start_chain(setup: Setup, rng: np.random.Generator) -> tuple[State, Chain]:
    """Start at scattered scales, and with the shared entries of u scattered about the mode."""
    state = setup.new_state()

    def walker(prior: SidePrior, side: SideState, v: np.ndarray) -> Walker:
        side.log_sd[:] += rng.uniform(-_LOG_SD_SCATTER, _LOG_SD_SCATTER, len(side.log_sd))
        places = prior.populations.places[prior.populations.levels > 1]
        return Walker(v, places[places >= 0], np.log(prior.log_sd_unit), np.zeros(1), *np.zeros((2, len(v))))

    v_w = np.full(len(state.w.v), np.nan)
    v_u = rng.uniform(-_SCATTER, _SCATTER, len(state.u.v))
    v_u[len(setup.noise.basis) :] = 0
    walkers = walker(setup.target.w_prior, state.w, v_w), walker(setup.target.u_prior, state.u, v_u)
    return state, Chain(*walkers, np.zeros(len(v_w)), np.zeros(1))


def _work_of_a_sweep(problem: Problem) -> float:
    """Return about how many multiplications a sweep takes."""
    a_row = problem.phi.shared_width**2 / 2 + 10 * problem.psi.shared_width
    work = len(problem) * (a_row + (_GAUSSIAN_ROW if problem.is_gaussian else _SHAPED_ROW)) + _SWEEP
    for matrix, prior in (problem.phi, problem.w_prior), (problem.psi, problem.u_prior):
        work += (1 + prior.scale_count) * matrix.width * matrix.shared_width**2
    return work


def _sweeps_needed(setup: Setup, warm_up: np.ndarray) -> int:
    """Return how many sweeps each kept draw needs, by how slowly the chains mixed in warm-up."""
    chains, draws, width = warm_up.shape
    if draws < _LEAST_TO_JUDGE:
        return 1
    judged, start = np.ones(width, bool), 0
    for frame in (setup.mean, setup.noise):
        effects = np.arange(len(frame.centre) - len(frame.basis))
        judged[start + len(frame.basis) + effects] = effects % (1 + len(effects) // _JUDGED_EFFECTS) == 0
        start += len(frame.centre)
    ess = max(float(np.nan_to_num(rhat_and_ess(warm_up[..., judged])[1]).min()), 1.0)
    slowest = _WITH_A_LEARNT_LAW if setup.problem.law.learnt else _DRAWS_AN_EFFECTIVE_DRAW
    return min(math.ceil(chains * draws / ess / slowest), _MAX_SWEEPS)
