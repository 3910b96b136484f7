"""Geweke's test: with fresh data from the likelihood after each Gibbs sweep, a chain keeps to the prior."""

from dataclasses import replace

import numpy as np
import oracles
import pytest
from engine_models import model_called, visits

import bayesnoise as bn
from bayesnoise.fitting.assembly import problem_of
from bayesnoise.fitting.prior_draws import draw_prior
from bayesnoise.inference.mode import optimise
from bayesnoise.inference.rows.floor import Floor
from bayesnoise.inference.rows.readings import Readings
from bayesnoise.inference.sampling import gibbs, targets
from bayesnoise.inference.sampling.kernels.sweep import advance
from bayesnoise.inference.sampling.setup import Setup

pytestmark = pytest.mark.filterwarnings("ignore:. has only . levels")
STINT = (
    50  # sweeps. Data drawn in the prior's heavy tail would hold the chain there, so it often starts afresh
)


def tame_priors(model):
    """The scales of the mean's terms keep their default."""
    priors = {
        "mean.intercept": bn.Normal(4.0 if model.transform != "log" else 1.4, 0.5),
        "noise.intercept": bn.Normal(0, 0.5),
    }
    if model.errors:
        del priors["noise.intercept"]  # so that the default prior of the scatter is tested
    return priors | {
        name: bn.Normal(0.3, 0.3)
        for name in model.parameters
        if name.startswith(("noise", "skew.")) and name.endswith(".sd")
    }


def fresh_rows(problem, sides, phi, psi, w, extended, rng):
    u, law = problem.split(extended)
    law = (
        law.tilted(problem.xi.dense(problem.everything) @ u[: problem.xi.shared_width]) if problem.xi else law
    )
    e = law.shape.draw(rng, (len(problem),)) - law.shape.mean
    for n, (before, gap) in (
        enumerate(zip(problem.past.position, problem.past.gap, strict=True)) if problem.past else ()
    ):
        r = 0 if np.isinf(gap) else law.rho**gap
        e[n] = r * e[before] + np.sqrt(1 - r * r) * e[n]
    t = law.target_map.inverse(phi @ w + np.sqrt(np.exp(-psi @ u) + problem.stated) * (e + law.shape.mean))
    cut = sides * (sides * (t - problem.target) > 0)
    readings = Readings.marked(np.where(cut, problem.target, t), cut)
    if np.isfinite((problem.readings.upper - problem.readings.lower)[problem.readings.censored]).any():
        readings = Readings(np.floor(t) + 0.5, np.floor(t), np.floor(t) + 1)
    return replace(problem, readings=readings.within(law.bounds))


def geweke_scores(name, sweeps, spoil=lambda target: target):
    data, rng = visits(3, 3), np.random.default_rng(0)
    model = model_called(name, priors=tame_priors(model_called(name)))
    layout = replace(model.design(data)._layout, floor=Floor(0.0))
    problem, phi, psi = problem_of(layout), layout.phi, layout.psi
    setup, prior = Setup(optimise.type2(problem), given_w=True), draw_prior(layout, 100_000, rng)
    theta = prior.law.theta.reshape(1, 100_000, -1)
    expected = np.concatenate([prior.w, prior.u, theta, np.log(prior.w_sd), np.log(prior.u_sd)], axis=2)[0]
    ends = np.cumsum([phi.shape[1], len(problem.u_prior.mean), problem.w_prior.scale_count])
    (state, chain), target = gibbs.start_chain(setup, rng), setup.with_single_precision()
    sides, out = data.cut.to_numpy() * bool(model.censored), np.empty((sweeps, expected.shape[1] + 1))
    for i, draw in enumerate(out):
        if i % STINT == 0:
            w, u, state.w.log_sd[:], state.u.log_sd[:] = np.split(expected[i], ends)
            for walker, frame, values in (chain.w, setup.mean, w), (chain.u, setup.noise, u):
                walker.v[:] = (values - frame.centre)[frame.order]
                walker.v[: len(frame.basis)] = np.linalg.solve(frame.basis, walker.v[: len(frame.basis)])
        rows = fresh_rows(problem, sides, phi, psi, w, u, rng)
        target = target._replace(observed=targets.observed_in(rows, setup.noise))
        state = state._replace(rows=targets.new_row_state(rows))
        advance(spoil(target), state, chain, rng, 1, False, out[i : i + 1])
        draw[: ends[1]] = np.append(
            w := setup.mean.coefficients(chain.w.v), u := setup.noise.coefficients(chain.u.v)
        )
    below = out[None, :, None, :-1] < np.quantile(expected, [0.25, 0.75], axis=0)
    mean, error = oracles.mean_and_error(below.astype(float))
    return np.abs(mean - [[0.25], [0.75]]) / error


@pytest.mark.parametrize(
    "name",
    [
        "plain",
        "censored",
        "skewed",
        "groups",
        "noise groups",
        "uneven series",
        "grouped series",
        "series across groups",
        "everything",
        "errors",
        "measured",
    ],
)
def test_gibbs_passes(name):
    assert geweke_scores(name, 10_000).max() < 4.5


def heavier_rows(target):
    observed, working = target.observed, target.working
    return target._replace(
        observed=observed._replace(exact=1.5 * observed.exact),
        working=working._replace(weight=1.5 * working.weight),
    )


def wider_scales(target):
    populations = target.u_prior.populations
    return target._replace(
        u_prior=target.u_prior._replace(populations=populations._replace(sd_priors=populations.sd_priors / 2))
    )


def longer_gaps(target):
    return target._replace(observed=target.observed._replace(gap=2 * target.observed.gap))


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("plain", heavier_rows),
        ("plain", wider_scales),
        ("groups", heavier_rows),
        ("skewed", heavier_rows),
        ("everything", longer_gaps),
    ],
)
def test_a_wrong_sampler_fails(name, spoil):
    assert geweke_scores(name, 10_000, spoil).max() > 4.5
