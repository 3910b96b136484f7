"""Plots of parameters: prior against posterior, and the approximations against the draws."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy import stats

from bayesnoise._util.threads import one_blas_thread
from bayesnoise.design.data.columns import listing
from bayesnoise.design.formula.spec import Described
from bayesnoise.fitting.methods import Options
from bayesnoise.fitting.prior_draws import draw_prior
from bayesnoise.fitting.registry import OWN_DRAWS, method_of
from bayesnoise.results.fit import Fit
from bayesnoise.results.fitted import Fitted
from bayesnoise.results.group_effects import spreads
from bayesnoise.results.parameters import measures, named_draws, scale_names

from . import style
from .inputs import thin
from .panels import NotApplicable, Panel, arrange, named_fits, one_fit

MOST_PANELS = 12
_DRAWS = 4_000


def prior_posterior(
    fit: Fit, *, parameters: str | Sequence[str] | None = None, ax: Axes | None = None
) -> Figure:
    """Draw each parameter's prior and posterior, in the units of the data.

    An updated fit's prior is the earlier posterior. What a method only estimates is a vertical line.

    Args:
        fit: The fit.
        parameters: Up to 12 names from the index of `fit.summary()`. By default those with a prior of your
            own, then those of the shape and the transform, the single coefficients and the learnt scales.
        ax: Where to draw a single panel.
    """
    return arrange(prior_panels(one_fit(fit), parameters), ax, choose="choose it with parameters=")


def approximation(fit: Any, *, parameters: Sequence[str] | None = None, ax: Axes | None = None) -> Figure:
    """Draw the type-II point and the Laplace ellipses over the exact posterior's draws of two coefficients.

    Args:
        fit: A `"gibbs"` or `"nuts"` fit, or a comparison that has one.
        parameters: Two coefficients from the index of `fit.summary()`. By default, the two of the noise on
            which the approximation and the draws differ most.
        ax: Where to draw.
    """
    return arrange([approximation_panel(fit, parameters)], ax)


def main_parameters(fit: Fitted) -> list[str]:
    """Name the parameters most worth showing, in order.

    First come those with a user's prior, then the ones that mean something alone, then the rest.
    """
    blocks = fit.layout.mean.blocks + fit.layout.noise.blocks
    priors = fit.layout.spec.priors
    single = [block.labels[0] for block in blocks if len(block.labels) == 1]
    single_scales = {f"{block.name}.sd" for block in blocks if len(block.labels) == 1}
    names = [label for block in blocks if block.name in priors for label in block.labels]
    law = [each.name for each in fit.posterior.law.learnt]
    names += [name for name in (*scale_names(fit), *spreads(fit), "sigma", *law) if name in priors]
    names += law + single + list(spreads(fit))
    names += [name for name in scale_names(fit) if name not in single_scales]
    reported = measures(fit)  # an offset's coefficient is no parameter
    return [name for name in dict.fromkeys(names) if name in reported]


def chosen(parameters: str | Sequence[str], known: Sequence[str], most: int = MOST_PANELS) -> list[str]:
    names = [parameters] if isinstance(parameters, str) else list(dict.fromkeys(parameters))
    if unknown := [name for name in names if name not in known]:
        raise ValueError(
            f"There is no parameter {unknown[0]!r} to draw; use one of: {listing(known, most=60)}."
        )
    if not 0 < len(names) <= most:
        raise ValueError(f"parameters has {len(names)} names; give from 1 to {most}.")
    return names


def prior_panels(fit: Fitted, parameters: str | Sequence[str] | None = None) -> list[Panel]:
    if fit.method == OWN_DRAWS:
        raise NotApplicable(
            "Your own draws don't carry their prior; draw from it with pm.sample_prior_predictive."
        )
    if not fit.carried and any(isinstance(each, Described) for each in fit.layout.priors.values()):
        raise NotApplicable("A saved fit can't hold its PyMC priors; make the Model again and fit that.")
    posterior = named_draws(fit, fit.posterior)
    names = main_parameters(fit)[:MOST_PANELS] if parameters is None else chosen(parameters, list(posterior))
    if fit.posterior.law.held and (held := [name for name in names if name in fit.posterior.law.values]):
        raise NotApplicable(
            f"This fit holds {held[0]!r} fixed, so it has no prior; draw that of the first fit."
        )
    with one_blas_thread():
        prior = named_draws(fit, draw_prior(fit.layout, _DRAWS, np.random.default_rng(0), fit.carried))
    return [
        partial(_draw_densities, fit, name, prior[name].ravel(), posterior[name].ravel()) for name in names
    ]


def _draw_densities(fit: Fitted, name: str, prior: np.ndarray, posterior: np.ndarray, ax: Axes) -> None:
    """Draw one parameter's prior and posterior densities, each scaled to its peak.

    A prior that is far wider than the posterior runs off the sides.
    """
    # Degrees of freedom run from their bound over several decades, so it is the density of their log.
    least = next((each.least for each in fit.posterior.law.learnt if each.name == name), None)
    floor = 0 if name == "sigma" or name in scale_names(fit) else np.log(least) if least else -np.inf
    prior, posterior = (np.log(each) if least else each for each in (prior, posterior))
    colour = style.colour_of(fit.method)
    is_point = np.ptp(posterior) <= 1e-12 * np.abs(posterior).max()
    lo, hi = np.quantile(posterior, [0.002, 0.998])
    wide = np.quantile(prior, [0.05, 0.95] if is_point else [0.025, 0.975])  # its tails may be very heavy
    reach = np.inf if is_point else 4 * (hi - lo)
    ends = max(min(lo, wide[0]), lo - reach), min(max(hi, wide[1]), hi + reach)
    margin = 0.05 * (ends[1] - ends[0])
    grid = np.linspace(max(ends[0] - margin, floor), ends[1] + margin, 250)
    x, estimate = (np.exp(each) if least else each for each in (grid, posterior[0]))
    entries: style.Legend = {
        "prior": ax.fill_between(x, _density(prior, grid, floor), color=style.CHANCE, lw=0)
    }
    if is_point:
        entries["estimate"] = ax.vlines(estimate, 0, 1, colour, lw=2)
    else:
        entries["posterior"] = ax.fill_between(
            x, _density(posterior, grid, floor), color=colour, alpha=0.6, lw=0
        )
    ax.set(xlim=(x[0], x[-1]), ylim=(0, 1.02), yticks=[])
    ax.locator_params(axis="x", nbins=6)
    if least:
        ax.set_xscale("log")
        style.log_ticks(ax.xaxis)
    style.label(ax, title=name, x=_measure(fit, name), y="density, scaled to its peak")
    style.legend(ax, entries)


def _density(draws: np.ndarray, x: np.ndarray, floor: float) -> np.ndarray:
    """Return a kernel density of the draws at x, scaled to its peak and reflected at any finite floor.

    The quartiles set the bandwidth, since heavy tails don't inflate them.
    """
    draws = draws[thin(len(draws), _DRAWS)]
    width = (stats.iqr(draws) or np.std(draws)) * len(draws) ** -0.2
    centres = np.concatenate([draws, 2 * floor - draws]) if np.isfinite(floor) else draws
    points = np.concatenate([x, np.quantile(draws, np.linspace(0.02, 0.98, 25))])  # the peak may lie beyond x
    density = np.exp(-0.5 * np.clip((points[:, None] - centres) / width, -30, 30) ** 2).sum(axis=1)
    return density[: len(x)] / density.max()


def _measure(fit: Fitted, name: str) -> str:
    if name in (*fit.layout.mean.labels, *fit.layout.noise.labels):
        return f"coefficient of the {measures(fit)[name]}"
    return "prior sd of the block's coefficients" if name in scale_names(fit) else measures(fit)[name]


def approximation_panel(result: Any, parameters: Sequence[str] | None = None) -> Panel:
    fit = next((each for each in named_fits(result).values() if method_of(each.method).samples), None)
    if fit is None:
        raise NotApplicable("This plot needs draws of the model's exact posterior; fit with method='gibbs'.")
    if fit.layout.spec.pymc_priors and not fit.carried:
        raise NotApplicable(
            "The Laplace approximation can't use PyMC priors, so there is none to compare with."
        )
    labels = _coefficients(fit)
    draws, estimate = _coefficient_draws(fit), _type2_estimate(fit)
    approximate = _coefficient_draws(fit.refit(fit.layout.table, Options.checked("laplace")))
    centre = approximate.mean(axis=1)
    loading = (approximate - centre[:, None]) / np.sqrt(approximate.shape[1])  # L, with covariance LLᵀ
    if parameters is None:
        noise_width = sum(name in fit.layout.noise.labels for name in labels)
        pair = _worst_pair(draws, centre, np.linalg.norm(loading, axis=1), noise_width)
    else:
        pair = [labels.index(name) for name in chosen(parameters, labels)]
    if len(pair) != 2:
        raise ValueError(f"parameters is {parameters!r}; give the names of two coefficients.")
    angle = np.linspace(0, 2 * np.pi, 120)
    circle = np.linalg.qr(loading[pair].T).R.T @ np.array([np.cos(angle), np.sin(angle)])

    def draw(ax: Axes) -> None:
        x, y = draws[pair][:, thin(draws.shape[1])]
        style.dots(ax, x, y, colour := style.colour_of(fit.method)).set(alpha=0.5, markersize=2.5)
        entries = {f"{fit.method} draws": Line2D([], [], ls="", marker="o", ms=4, color=colour)}
        point: dict[str, Any] = {
            "color": style.colour_of("type2"),
            "ms": 10,
            "mec": style.INK,
            "zorder": 4,
        }
        (entries["type2"],) = ax.plot(*estimate[pair], "P", **point)
        for mass in (0.5, 0.9):
            ellipse = centre[pair, None] + np.sqrt(stats.chi2.ppf(mass, 2)) * circle
            (entries["laplace, 50% and 90%"],) = ax.plot(*ellipse, color=style.colour_of("laplace"), lw=1.8)
        style.label(ax, title="Approximation against exact draws", x=labels[pair[0]], y=labels[pair[1]])
        style.legend(ax, entries)

    return draw


def _coefficients(fit: Fitted) -> list[str]:
    """Name the coefficients that the summary has, which are all but those of offsets."""
    reported = measures(fit)
    return [name for name in (*fit.layout.mean.labels, *fit.layout.noise.labels) if name in reported]


def _coefficient_draws(fit: Fitted) -> np.ndarray:
    """Draw the summary's coefficients, as (coefficients, draws)."""
    named = named_draws(fit, fit.posterior)
    return np.array([named[name].ravel() for name in _coefficients(fit)])


def _type2_estimate(fit: Fitted) -> np.ndarray:
    w, u, _ = fit.refit(fit.layout.table, Options.checked("type2")).posterior.centre
    mean, noise = fit.layout.mean, fit.layout.noise
    values = np.concatenate([mean.in_user_units(w), noise.in_user_units(u)])
    return values[np.isin([*mean.labels, *noise.labels], _coefficients(fit))]


def _worst_pair(draws: np.ndarray, centre: np.ndarray, sd: np.ndarray, noise_width: int) -> list[int]:
    """Return the positions of the noise's two coefficients whose approximation is furthest from the draws.

    The distance is between their 5% and 95% points. Constant noise pairs with the mean's worst.
    """
    ends = centre + np.outer(stats.norm.ppf([0.05, 0.95]), sd)
    distance = np.abs(np.quantile(draws, [0.05, 0.95], axis=1) - ends).sum(axis=0) / draws.std(axis=1)
    is_noise = np.arange(len(centre)) >= len(centre) - noise_width
    return sorted(np.lexsort([distance, is_noise])[-2:])
