"""A fit in words, as it is printed, and as reports and the command line show it."""

import numpy as np

from bayesnoise.design.formula.spec import Spec, describe_prior
from bayesnoise.fitting import health
from bayesnoise.fitting.registry import OWN_DRAWS

from .fitted import Fitted
from .marginals import law_rows
from .parameters import median_gap
from .prediction import tails_of

_LEVEL = 0.9  # of the intervals, as in a summary by default


def describe_law(fit: Fitted) -> str:
    """Describe the noise by the summary's means. Gaussian noise on exact, raw targets needs no words."""
    layout, law = fit.layout, fit.posterior.law
    parts = [] if law.is_normal else [f"family {law.shape.name}"]
    parts += [] if law.is_affine else [f"transform {law.target_map.name}"]
    parts += [f"{layout.spec.correlation} with median gap {median_gap(layout)}"] if layout.history else []
    for name, (mean, _, lower, upper) in law_rows(fit, tails_of(_LEVEL)).items():
        interval = "" if np.isnan(lower) else f" ({_LEVEL:.0%}: {lower:.3g} to {upper:.3g})"
        parts.append(f"{name} {mean:.3g}{' (fixed)' if law.held else interval}")
    recorded, spec = layout.recorded, layout.spec
    parts += [f"skew ~ {spec.skew}"] if spec.skew else []
    parts += [f"stated errors in {spec.errors!r}"] if spec.errors else []
    counted = {
        "left-censored": recorded.sides < 0,
        "right-censored": recorded.sides > 0,
        "within intervals": ~recorded.is_exact & (recorded.sides == 0),
    }
    counted |= {f"at the bound {end:g}": layout.target == end for end in law.bounds}
    parts += [f"{layout.weights[rows].sum():,.10g} {name}" for name, rows in counted.items() if rows.any()]
    return ", ".join(parts)


def describe_lengths(fit: Fitted) -> str:
    """Describe each gp()'s length scales, starting with the input that matters most."""
    parts = []
    for placed in fit.layout.mean.processes + fit.layout.noise.processes:
        ranked = sorted(placed.lengths.values(), key=lambda pair: pair[1])
        listed = ", ".join(f"{axis.input.label} {length:.3g}" for axis, length in ranked)
        parts.append(f"{placed.block.side}: {listed}")
    return "; ".join(parts) + " (in sds of each input; a long one matters little)" if parts else ""


def describe_priors(spec: Spec) -> str:
    if spec.precision:
        rest = f"Normal with precision {spec.precision[0]:g} on w and {spec.precision[1]:g} on u"
    else:
        rest = "Normal in each block, with its sd learnt under a heavy-tailed prior"
    rest += ", on standardised data" if spec.standardize else ", in raw units"
    given = [f"{name} ~ {describe_prior(prior)}" for name, prior in spec.priors.items()]
    return "; ".join([*given, f"otherwise {rest}"]) if given else rest


def facts(fit: Fitted) -> dict[str, str]:
    """Return the facts that both the text and the HTML form of a fit show, by their headings."""
    layout, posterior = fit.layout, fit.posterior
    state = "yes" if fit.converged else "NO"
    if chains := posterior.chains:
        rhat, ess, divergences = health.mixing(posterior)
        draws = posterior.components // chains
        counted = "" if divergences is None else f", {divergences} divergences"
        state += f" ({chains} × {draws:,} draws, R-hat ≤ {rhat:.3f}, ESS ≥ {ess:,.0f}{counted})"
    priors = "those of your own PyMC model" if fit.method == OWN_DRAWS else describe_priors(layout.spec)
    if fit.carried:
        priors = f"the posterior of {fit.carried.rows:,.0f} earlier rows, taken as Gaussian: an approximation"
    return {
        "method": fit.method,
        "mean": f"{fit.formula}  ({layout.mean.width} columns)",
        "noise": f"log precision ~ {fit.noise}  ({layout.noise.width} columns)",
        **({"shape": law} if (law := describe_law(fit)) else {}),
        **({"lengths": lengths} if (lengths := describe_lengths(fit)) else {}),
        "priors": priors,
        "rows": f"{fit.rows:,.10g}",
        "converged": state,
    }


def as_text(fit: Fitted) -> str:
    lines = [*facts(fit).items(), *(("warning", sentence) for sentence in fit.warnings)]
    return "\n".join(["Fit", *(f"  {name:<10} {text}" for name, text in lines)])
