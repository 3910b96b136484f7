"""The groups of an export that hold parameters, both as the summary and as the PyMC models have them."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayesnoise.design.layout.side import Side
from bayesnoise.fitting import prior_density
from bayesnoise.fitting.assembly import learnt_blocks, pair_labels, problem_of, sd_priors
from bayesnoise.fitting.registry import METHODS
from bayesnoise.inference.posterior.sampled import SampledPosterior
from bayesnoise.inference.priors import scale_prior
from bayesnoise.inference.priors.prior import Prior
from bayesnoise.results.fitted import Fitted
from bayesnoise.results.group_effects import effects_by_level, spreads
from bayesnoise.results.parameters import held_values, sigma_of, term_scales

from .naming import Variable, dataset

_SCALE_STEPS = 100  # of Metropolis, in one dimension at a time


def posterior(fit: Fitted, drawn: SampledPosterior, rng: np.random.Generator) -> Any:
    own, layout = fit.posterior, fit.layout
    values, scales = _variables(fit, drawn), _scales(fit, drawn)
    engine_scales = _engine_scales(fit, drawn)
    held = {name: Variable(np.full(drawn.w.shape[:2], each)) for name, each in held_values(fit).items()}
    if not own.averages_w:  # a single draw, which nothing takes for a chain
        single = dataset(values | scales | engine_scales | held, [])
        return single.assign_attrs(fixed=", ".join(single))

    fixed = [name for name, each in scales.items() if not own.chains and _is_constant(each)]
    if fit.method in METHODS and not layout.is_grouped and (fit.carried or "sd" in fixed):
        engine_scales = _engine_scales(fit, _with_drawn_scales(fit, drawn, rng))
    fixed += [name for name, each in engine_scales.items() if not own.chains and _is_constant(each)]
    fixed += list(own.law.values) if own.law.held or not own.averages_u else []
    if not own.averages_u:
        fixed += [name for name in values if name in ("u", "sigma") or name.startswith("noise.")]
        dim = "mean_parameter" if layout.is_grouped else "w_dim"
        values["mean_coefficient"] = Variable(layout.mean.in_user_units(drawn.w), dim, layout.mean.labels)
    found = dataset(values | scales | engine_scales | held, [*fixed, *held])
    return found if own.averages_u else found.set_coords("coefficient")


def prior(fit: Fitted, drawn: SampledPosterior) -> Any:
    values = _variables(fit, drawn) | _scales(fit, drawn) | _engine_scales(fit, drawn)
    return dataset(values, list(drawn.law.values) if drawn.law.held else [])


def log_prior(fit: Fitted, drawn: SampledPosterior) -> Any:
    """Return the densities of the top-level priors alone, which are those that power-scaling should change.

    A coefficient's density given a learnt sd is left out, as is that of a group's effects. Raising those to
    a power would resize the sd, so that every parameter would seem to hang on its prior.

    A default prior on an sd is given as a density of ln sd, in which it is symmetric about its median. A
    power then changes its width, where a power of the density of the sd would also move it.
    """
    layout, logs = fit.layout, prior_density.log_prior(fit.layout, drawn, fit.carried)
    found = {each.name: Variable(logs[each.name]) for each in drawn.law.learnt}
    for letter, side in ("w", layout.mean), ("u", layout.noise):
        top = _top_level(fit, side)
        labels = np.take(side.all_labels, top).tolist()
        found[letter] = Variable(logs[letter][..., top], f"{letter}_dim", labels)
        scales = drawn.w_sd if letter == "w" else drawn.u_sd
        if scales.size and np.ptp(scales, axis=(0, 1)).any():  # a scale that is held is taken as given
            of_sds, of_pairs = np.split(logs[f"{letter}_sd"], [len(learnt_blocks(side))], axis=2)
            is_stated = np.array([name in layout.priors for name, _ in sd_priors(side)])
            jacobian = np.where(is_stated, 0.0, np.log(scales[..., : len(is_stated)]))
            found |= _by_scale(letter, side, of_sds + jacobian, of_pairs)
    return dataset(found, [])


def _top_level(fit: Fitted, side: Side) -> np.ndarray:
    """Return the positions of the coefficients whose prior has no learnt sd."""
    shared, columns = held_values(fit), np.arange(side.width)
    blocks = [
        each for each in side.all_blocks if fit.carried or (each.sd and f"{each.name}.sd" not in shared)
    ]
    return np.concatenate([columns[:0], *(columns[each.columns] for each in blocks)])


def _variables(fit: Fitted, drawn: SampledPosterior) -> dict[str, Variable]:
    """Return all the parameters but the learnt scales."""
    layout = fit.layout
    of_w = layout.mean.in_user_units(drawn.w)
    of_u = layout.noise.in_user_units(drawn.u)
    values = {
        "w": Variable(drawn.w, "w_dim", layout.mean.all_labels),
        "u": Variable(drawn.u, "u_dim", layout.noise.all_labels),
    }
    values |= {name: Variable(np.full(drawn.w.shape[:2], each)) for name, each in drawn.law.values.items()}
    labels = layout.mean.labels + layout.noise.labels
    values["coefficient"] = Variable(np.concatenate([of_w, of_u], axis=2), "parameter", labels)
    if layout.noise.is_constant:
        values["sigma"] = Variable(sigma_of(of_u[..., 0]))
    if "sigma" in layout.priors and layout.spec.errors:  # the PyMC models make u of these two
        values.setdefault("sigma", Variable(layout.scale * sigma_of(drawn.u[..., 0])))
        if layout.noise.width > 1:
            values["u_rest"] = Variable(drawn.u[..., 1:], "u_dim_rest", layout.noise.all_labels[1:])
    for name, (group, effects) in effects_by_level(fit, drawn.w, drawn.u).items():
        values[name] = Variable(effects, ":".join(group.by), list(group.labels), is_grouping=True)
    return values


def _scales(fit: Fitted, drawn: SampledPosterior) -> dict[str, Variable]:
    """Return the learnt scales as the summary has them."""
    of_terms = term_scales(fit, drawn)
    of_groups = spreads(fit, (drawn.w_sd, drawn.u_sd))
    found = (
        {"sd": Variable(np.stack(list(of_terms.values()), axis=2), "block", list(of_terms))}
        if of_terms
        else {}
    )
    return found | {name: Variable(each.values) for name, each in of_groups.items()}


def _engine_scales(fit: Fitted, drawn: SampledPosterior) -> dict[str, Variable]:
    """Return the learnt scales as the PyMC models have them."""
    found: dict[str, Variable] = {}
    sides = ("w", fit.layout.mean, drawn.w_sd), ("u", fit.layout.noise, drawn.u_sd)
    for letter, side, scales in sides:
        sds, of_pairs = np.split(scales, [len(learnt_blocks(side))], axis=2)
        found |= _by_scale(letter, side, sds, np.tanh(np.log(of_pairs)))
    return found


def _by_scale(letter: str, side: Side, of_sds: np.ndarray, of_pairs: np.ndarray) -> dict[str, Variable]:
    found = {
        f"{letter}_sd": Variable(of_sds, f"{letter}_block", [each.name for each in learnt_blocks(side)]),
        f"{letter}_corr": Variable(of_pairs, f"{letter}_pair", pair_labels(side)),
    }
    return {name: each for name, each in found.items() if each.values.size}


def _is_constant(variable: Variable) -> bool:
    return not np.ptp(variable.values, axis=(0, 1)).any()


def _with_drawn_scales(fit: Fitted, drawn: SampledPosterior, rng: np.random.Generator) -> SampledPosterior:
    """Return the draws with each learnt sd drawn given the coefficients, so that it is a variable.

    PyMC 5 draws w and u again from the prior unless their scales are variables too.
    """
    problem = problem_of(fit.layout)
    w_sd = _scales_given(problem.w_prior, drawn.w, drawn.w_sd, rng)
    u_sd = _scales_given(problem.u_prior.leading(drawn.u.shape[2]), drawn.u, drawn.u_sd, rng)
    return replace(drawn, w_sd=w_sd, u_sd=u_sd)


def _scales_given(
    prior: Prior, coefficients: np.ndarray, start: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draw each learnt sd from its conditional, once for each draw of the coefficients."""
    squares = (coefficients - prior.mean) ** 2 @ prior.members.T
    sizes = prior.members.sum(axis=1)
    *_, centre, precision = prior.hyper.T

    def cost(sd: np.ndarray) -> np.ndarray:
        return sizes * np.log(sd) + squares / sd**2 / 2 + scale_prior.penalty(prior.hyper.T, np.log(sd))

    sd = start if start.size else np.sqrt(squares / sizes)
    for _ in range(_SCALE_STEPS):
        step = rng.standard_normal(sd.shape) / np.sqrt(sizes + precision * centre**2)
        sd = np.where(
            cost(sd * np.exp(step)) - cost(sd) < rng.exponential(size=sd.shape), sd * np.exp(step), sd
        )
    return sd
