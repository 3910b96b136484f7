"""A fit in words and in a table."""

import numpy as np
import pandas as pd
from scipy import special

from bayesnoise._util import checks
from bayesnoise.design.side import Side
from bayesnoise.design.spec import Spec, describe_prior
from bayesnoise.fitting import health
from bayesnoise.fitting.assembly import learnt_blocks
from bayesnoise.inference.posterior import GaussianPosterior, SampledPosterior

from .fitted import Fitted


def scale_names(fit: Fitted) -> list[str]:
    """The names of the learnt scales, in the posterior's order. An updated or imported fit has none."""
    sides = (fit.layout.mean, fit.posterior.w_sd), (fit.layout.noise, fit.posterior.u_sd)
    return [f"{block.name}.sd" for side, sd in sides if sd.shape[-1] for block in learnt_blocks(side)]


def summarise(fit: Fitted, level: float) -> pd.DataFrame:
    layout, posterior, target = fit.layout, fit.posterior, fit.layout.spec.target
    tails = 0.5 + np.array([-0.5, 0.5]) * checks.probability("level", level)
    measures = dict.fromkeys(layout.mean.labels, f"mean of {target}")
    measures |= dict.fromkeys(layout.noise.labels, "log precision") | dict.fromkeys(
        scale_names(fit), "prior sd"
    )
    names = [*layout.mean.labels, *layout.noise.labels, *scale_names(fit)]
    if layout.noise.width == 1:
        names.append("sigma")
    if isinstance(posterior, SampledPosterior):
        table = _from_draws(fit, posterior, tails)
        names += [] if posterior.nu is None else ["nu"]
    else:
        table = _from_gaussian(fit, posterior, tails)
    measures |= {"sigma": f"noise scale of {target}", "nu": "degrees of freedom"}
    return table.set_axis(pd.Index(names, name="parameter")).assign(
        measures=[measures[name] for name in names]
    )


def _from_draws(fit: Fitted, posterior: SampledPosterior, tails: np.ndarray) -> pd.DataFrame:
    from arviz_stats.base import array_stats

    layout = fit.layout
    u = layout.noise.in_user_units(posterior.u)
    parts = [layout.mean.in_user_units(posterior.w), u, posterior.w_sd, posterior.u_sd]
    parts += [np.exp(-u / 2)] if layout.noise.width == 1 else []
    parts += [] if posterior.nu is None else [posterior.nu[..., None]]
    draws = np.concatenate(parts, axis=2).transpose(2, 0, 1)
    lower, upper = np.quantile(draws, tails, axis=(1, 2))
    mean, sd = draws.mean(axis=(1, 2)), draws.std(axis=(1, 2), ddof=1)
    scores = (draws - mean[:, None, None]) / np.where(sd > 0, sd, 1)[
        :, None, None
    ]  # ArviZ takes a tiny range for a constant
    checks = {"r_hat": array_stats.rhat(scores), "ess_bulk": array_stats.ess(scores)}
    return pd.DataFrame({"mean": mean, "sd": sd, "lower": lower, "upper": upper} | checks)


def _from_gaussian(fit: Fitted, posterior: GaussianPosterior, tails: np.ndarray) -> pd.DataFrame:
    def converted(side: Side, mean: np.ndarray, covariance: np.ndarray, averaged: bool) -> np.ndarray:
        slopes = side.in_user_units(np.eye(side.width), offset=False)
        sd = (
            np.sqrt(np.sum(slopes * (covariance @ slopes), axis=0))
            if averaged
            else np.full(side.width, np.nan)
        )
        centre = side.in_user_units(mean)
        return np.column_stack([centre, sd, centre[:, None] + sd[:, None] * special.ndtri(tails)])

    w, u = posterior.moments()
    noise = converted(fit.layout.noise, *u, posterior.averages_u)
    rows = [*converted(fit.layout.mean, *w, posterior.averages_w), *noise]
    rows += [[sd, np.nan, np.nan, np.nan] for sd in (*posterior.w_sd, *posterior.u_sd)]
    if len(noise) == 1:  # σ = exp(−u₀/2) is log-normal
        centre, sd, lower, upper = -noise[0] / 2
        mean = np.exp(centre + np.nan_to_num(sd) ** 2 / 2)
        rows.append([mean, mean * np.sqrt(np.expm1(sd**2)), np.exp(upper), np.exp(lower)])
    return pd.DataFrame(rows, columns=["mean", "sd", "lower", "upper"])


def describe_priors(spec: Spec) -> str:
    if spec.precision:
        rest = f"Normal with precision {spec.precision[0]:g} on w and {spec.precision[1]:g} on u"
    else:
        rest = "Normal in each block, with its sd learnt under an Exponential prior"
    rest += ", on standardised data" if spec.standardize else ", in raw units"
    given = [f"{name} ~ {describe_prior(prior)}" for name, prior in spec.priors.items()]
    return "; ".join([*given, f"otherwise {rest}"]) if given else rest


def facts(fit: Fitted) -> dict[str, str]:
    """What the text and the HTML form of a fit both show."""
    layout, posterior = fit.layout, fit.posterior
    state = "yes" if fit.converged else "NO"
    if isinstance(posterior, SampledPosterior):
        rhat, ess, divergences = health.mixing(posterior)
        chains, draws, _ = posterior.w.shape
        state += (
            f" ({chains} × {draws:,} draws, R-hat ≤ {rhat:.3f}, ESS ≥ {ess:,.0f}, {divergences} divergences)"
        )
    priors = "those of your own PyMC model" if fit.method == "draws" else describe_priors(layout.spec)
    if fit.carried:
        priors = f"the posterior of {fit.carried.rows:,.0f} earlier rows, taken as Gaussian: an approximation"
    return {
        "method": fit.method,
        "mean": f"{fit.formula}  ({layout.mean.width} columns)",
        "noise": f"log precision ~ {fit.noise}  ({layout.noise.width} columns)",
        "priors": priors,
        "rows": f"{fit.rows:,.10g}",
        "converged": state,
    }


def as_text(fit: Fitted) -> str:
    lines = [*facts(fit).items(), *(("warning", sentence) for sentence in fit.warnings)]
    return "\n".join(["Fit", *(f"  {name:<10} {text}" for name, text in lines)])
