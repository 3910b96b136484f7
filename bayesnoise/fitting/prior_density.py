"""The log density of the prior at some draws."""

import numpy as np
from scipy import stats

from bayesnoise.design.layout.layout import Layout
from bayesnoise.inference.posterior.sampled import SampledPosterior
from bayesnoise.inference.priors.custom import Custom
from bayesnoise.inference.priors.prior import Prior

from .assembly import Carried, custom_priors, problem_of, sd_priors
from .prior_draws import prior_of_excess, priors_of_sds


def log_prior(
    layout: Layout, drawn: SampledPosterior, carried: Carried | None = None
) -> dict[str, np.ndarray]:
    """Return the log prior at each draw, by entry of "w", "u", "w_sd" and "u_sd" and by learnt parameter.

    Each is the density of what the prior was stated for, such as σ or ν, since power-scaling depends on
    that. An earlier posterior ties the entries together, and then only their sum has a meaning.
    """
    problem = problem_of(layout, carried)
    width = layout.noise.width
    learnt = drawn.law.learnt
    priors = {"mean": problem.w_prior, "noise": problem.u_prior}
    values = {"mean": drawn.w, "noise": np.concatenate([drawn.u, drawn.law.theta], 2) if learnt else drawn.u}
    scales = {"mean": drawn.w_sd, "noise": drawn.u_sd}
    logs = {side: _of_coefficients(prior, values[side], scales[side]) for side, prior in priors.items()}
    of_scales = {side: _of_scales(prior, scales[side]) for side, prior in priors.items()}
    for position, parameter in enumerate(learnt, width):
        logs["noise"][..., position] -= parameter.log_slope(values["noise"][..., position])
    for link in problem.u_prior.linked:
        logs["noise"][..., link.position] = prior_of_excess(link).logpdf(
            link.excess(values["noise"][..., link.position])
        )
    for each in () if carried else custom_priors(layout):
        into, x = (of_scales, np.log(scales[each.side])) if each.on_scale else (logs, values[each.side])
        into[each.side][..., each.positions] = _of_custom(each, x[..., each.positions])
    found = {"w": logs["mean"], "u": logs["noise"][..., :width]}
    found |= {each.name: logs["noise"][..., i] for i, each in enumerate(learnt, width)}
    return found | {"w_sd": of_scales["mean"], "u_sd": of_scales["noise"]}


def by_name(layout: Layout, logs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return the (chain, draw) sums of `log_prior`, by the names that `priors=` takes."""
    found = {each.name: logs[each.name] for each in layout.law.learnt} | {"sigma": logs["u"][..., 0]}
    for name, side in ("w", layout.mean), ("u", layout.noise):
        found |= {block.name: logs[name][..., block.columns].sum(axis=2) for block in side.blocks}
        for j, (label, _) in enumerate(sd_priors(side)):
            found[label] = found.get(label, 0) + logs[f"{name}_sd"][..., j]
    return found


def _of_coefficients(prior: Prior, values: np.ndarray, scales: np.ndarray) -> np.ndarray:
    offsets = values - prior.mean
    sd = np.where(prior.scale_of < 0, prior.sd, scales @ prior.members)
    if prior.root is None:
        logs = stats.norm.logpdf(offsets, scale=sd)
        for each in prior.correlated:  # each effect given the earlier ones of its level
            root = each.root(np.log(scales[..., each.scales]))
            given = stats.norm.logpdf(np.linalg.solve(root, each.of(offsets)))
            given -= np.log(root.diagonal(axis1=-2, axis2=-1))[..., None]
            logs[..., each.columns] = given.reshape(*logs.shape[:-1], -1)
        return logs
    log_det = np.linalg.slogdet(prior.root)[1]
    return stats.norm.logpdf(offsets @ prior.root.T, scale=sd) + log_det / len(prior.mean)


def _of_scales(prior: Prior, scales: np.ndarray) -> np.ndarray:
    logs = np.empty(scales.shape)
    for j, each in enumerate(priors_of_sds(prior)):
        logs[..., j] = each.logpdf(scales[..., j])
    for each in prior.correlated:
        pairs = each.scales[each.effects :]
        rho = np.tanh(np.log(scales[..., pairs]))
        logs[..., pairs] = stats.beta.logpdf(rho, each.shapes, each.shapes, loc=-1, scale=2)
    return logs


def _of_custom(custom: Custom, x: np.ndarray) -> np.ndarray:
    import pymc as pm

    return np.asarray(pm.logp(custom.distribution, custom.to_user(x)).eval(mode="FAST_COMPILE"))
