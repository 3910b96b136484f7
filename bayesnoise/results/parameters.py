"""A fit's parameters as users see them: their names, what each measures, and their draws."""

from dataclasses import replace

import numpy as np

from bayesnoise.design.data.times import DURATION
from bayesnoise.design.layout.layout import Layout
from bayesnoise.design.terms.crowding import has_own_scales
from bayesnoise.design.terms.level_effects import Baseline
from bayesnoise.fitting.registry import OWN_DRAWS
from bayesnoise.inference.posterior.base import Posterior
from bayesnoise.inference.rows.series import RHO

from .fitted import Fitted
from .group_effects import spreads
from .new_levels import Scales

DRAWS = 4_000  # from a posterior that has none of its own


def term_scales(fit: Fitted, posterior: Posterior) -> dict[str, np.ndarray]:
    """Return the terms' learnt scales, by name. An updated or imported fit has none."""
    return _of_terms(fit.layout, (posterior.w_sd, posterior.u_sd))


def scale_names(fit: Fitted) -> list[str]:
    return list(term_scales(fit, fit.posterior))


def shared_scales(fit: Fitted) -> dict[str, float]:
    """Return the sds that the inputs of a crowded mean share, by name. A user's own model has its own."""
    layout = fit.layout
    is_given = layout.spec.precision or fit.carried or fit.method == OWN_DRAWS
    blocks = [block for term, _, block in layout.mean.placed_parts if has_own_scales(term) and not is_given]
    return {f"{each.name}.sd": each.sd for each in blocks if each.sd and each.name not in layout.priors}


def held_values(fit: Fitted) -> dict[str, float]:
    """Return the summary's values that every method holds at their mode, by name."""
    return shared_scales(fit) | fit.layout.length_scales


def _of_terms(layout: Layout, scales: Scales) -> dict[str, np.ndarray]:
    found: dict[str, np.ndarray] = {}
    for side, sd in zip((layout.mean, layout.noise), scales, strict=True):
        names = [f"{block.name}.sd" for block in side.blocks if block.sd is None]
        found |= dict(zip(names, np.moveaxis(sd, -1, 0), strict=False))
    return found


def scale_draws(fit: Fitted, posterior: Posterior) -> dict[str, np.ndarray]:
    """Draw the scales of the terms and of the groups, as (chain, draw). A held one has one draw."""
    if posterior.chains:
        scales = posterior.w_sd, posterior.u_sd
    else:
        w_sd, u_sd = posterior.scales(DRAWS, np.random.default_rng(0))
        scales = w_sd[None], u_sd[None]
    return _of_terms(fit.layout, scales) | {name: each.values for name, each in spreads(fit, scales).items()}


def named_draws(fit: Fitted, posterior: Posterior, baseline: Baseline | None = None) -> dict[str, np.ndarray]:
    """Draw each parameter as (chain, draw), in the units of the data and in the order of the summary."""
    layout, (w, u, law) = fit.layout, posterior.by_chain(DRAWS, np.random.default_rng(0))
    draws = scale_draws(fit, posterior) | law.values
    for side, coefficients in ((layout.mean, w), (layout.noise, u)):
        values = side.in_user_units(coefficients, baseline=baseline)
        draws |= dict(zip(side.labels, np.moveaxis(values, -1, 0), strict=True))
    if layout.noise.is_constant:
        draws["sigma"] = sigma_of(draws[layout.noise.labels[0]])
    names = measures(replace(fit, posterior=posterior))
    return {name: np.broadcast_to(draws[name], w.shape[:2]) for name in names}


def sigma_of(log_precision: np.ndarray) -> np.ndarray:
    """Convert a log precision to the scale of the noise, which stays finite even under a vague prior."""
    return np.exp(-np.clip(log_precision, -1400, 1400) / 2)


def measures(fit: Fitted) -> dict[str, str]:
    """Say what each row of the summary is, in its order."""
    layout, law = fit.layout, fit.posterior.law
    centre = "mode" if np.any(law.shape.mean) else "mean"
    found = dict.fromkeys(layout.mean.labels, f"{centre} of {layout.subject}")
    of_subject = "" if law.is_affine else f" of {layout.subject}"
    found |= dict.fromkeys(layout.noise.labels, f"log precision{of_subject}")
    found |= dict.fromkeys(layout.noise.labels[layout.noise.skew_columns], "skew, less its average")
    for name, side in ("mean", layout.mean), ("noise", layout.noise):
        for term in side.offsets:
            del found[f"{name}.{term.spec.label}"]
    found |= dict.fromkeys(scale_names(fit), "prior sd")
    if layout.noise.is_constant:
        found["sigma"] = f"noise scale of {layout.subject}" + ", beyond the stated errors" * bool(
            layout.spec.errors
        )
    found |= {each.name: each.measures + " (fixed)" * law.held for each in law.parameters}
    if layout.history:
        found[RHO.name] += f", {median_gap(layout)}"
    return found | {name: each.measures for name, each in spreads(fit).items()}


def median_gap(layout: Layout) -> str:
    """Describe the step in time at which a series' rho applies."""
    assert layout.history
    time, step = layout.columns[layout.history.correlation.time], layout.history.step
    in_days = time.kind == "date" or time.clock == DURATION
    return f"{step:.4g}{(' day' if step == 1 else ' days') * in_days} in {time.name}"
