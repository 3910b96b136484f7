"""The predictive band and the noise curves."""

from collections.abc import Mapping
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesnoise._util import checks
from bayesnoise.comparison.simulation import Study
from bayesnoise.results.fitted import Fitted

from . import style
from .panels import Panel, arrange, named_fits
from .sections import Section, section_of
from .studies import study_panels


def predictive(
    fit: Any,
    *,
    x: Any = None,
    at: Mapping[str, Any] | None = None,
    span: Any = None,
    level: float = 0.9,
    truth: Any = None,
    ax: Axes | None = None,
) -> Figure:
    """Draw the rows, the mean and the predictive band, split into model uncertainty and noise.

    Args:
        fit: A `Fit`; or a comparison or a mapping from names to fits, for one panel each.
        x: The input to draw along; by default the formula's first number, or else its first factor. For a
            model of `basis()` terms, an array with one value for each training row.
        at: Values for the other inputs. By default numbers are held at their median, factors at their
            most common level, and groups at their average. A group's level may be a new one.
        span: The lowest and highest x. By default, a little more than the training range.
        level: The probability that the bands hold.
        truth: An object with `.mean(x)` and `.sd(x)`, such as a generator. By default, a comparison's own.
        ax: Where to draw a single panel.
    """
    panels = predictive_panels(fit, x, at, span, level, truth)
    return arrange(panels, ax, choose="pass one of the fits")


def noise(
    fit: Any,
    *,
    x: Any = None,
    at: Mapping[str, Any] | None = None,
    span: Any = None,
    level: float = 0.9,
    truth: Any = None,
    ax: Axes | None = None,
) -> Figure:
    """Draw each fit's noise standard deviation: its posterior median, with an interval where it has one.

    Args:
        fit: A `Fit`, a comparison, or a mapping from names to fits. For a `Study`, the curves are medians
            over its runs, and `ax` is the only option.
        x: The input to draw along, as in `predictive`; by default one from the noise's formula.
        at: Values for the other inputs.
        span: The lowest and highest x.
        level: The probability that the intervals hold.
        truth: An object with `.sd(x)`, such as a generator. By default, a comparison's own.
        ax: Where to draw.
    """
    if isinstance(fit, Study):
        if any(each is not None for each in (x, at, span, truth)):
            raise ValueError("A study's curves are already traced; leave out x=, at=, span= and truth=.")
        return arrange([study_panels(fit)["noise"]], ax)
    return arrange([noise_panel(fit, x, at, span, level, truth)], ax)


def predictive_panels(
    result: Any, x: Any = None, at: Any = None, span: Any = None, level: float = 0.9, truth: Any = None
) -> list[Panel]:
    fits = named_fits(result)
    section = section_of(list(fits.values()), x, at, span, side="mean")
    true_mean = _true_curve(result, truth, section, "mean")
    level, colours = checks.probability("level", level), _colours(fits)
    bands = {name: section.predict(fit).interval(level) for name, fit in fits.items()}
    limits = _shared_limits(next(iter(fits.values())), np.array(list(bands.values())))

    def draw(name: str, ax: Axes) -> None:
        fit, colour = fits[name], colours[name]
        prediction, target = section.predict(fit), fit.layout.spec.target
        track = section.track.sorted_by(prediction.mean)
        outer = track.band(ax, bands[name], colour, 0.2)
        inner = track.band(ax, prediction.mean_interval(level), colour, 0.4)
        entries = {"mean": track.line(ax, prediction.mean, colour)}
        entries |= {"model uncertainty": inner} if inner else {}
        entries[f"{'with ' * bool(inner)}noise ({style.percent(level)})"] = outer
        if true_mean is not None:
            entries["truth"] = track.line(ax, true_mean, style.INK, dashes="--")
        if dots := section.dots(fit, track):
            entries |= dots.draw(ax)
        entries |= track.shade(ax, prediction.extrapolated)
        track.finish(ax)
        if len(fits) > 1:
            ax.set_ylim(limits)
        style.label(ax, title=f"Prediction: {name}", y=target)
        style.legend(ax, entries, least_rows=3 if true_mean is not None else 2)
        style.footnote(ax, [section.note, dots.note if dots else ""])

    return [partial(draw, name) for name in fits]


def noise_panel(
    result: Any, x: Any = None, at: Any = None, span: Any = None, level: float = 0.9, truth: Any = None
) -> Panel:
    fits = named_fits(result)
    section = section_of(list(fits.values()), x, at, span, side="noise")
    true_sd = _true_curve(result, truth, section, "sd")
    predictions = {name: section.predict(fit) for name, fit in fits.items()}
    tails = style.median_and_ends(level)
    curves = {name: np.sqrt(each.noise_quantile(tails)) for name, each in predictions.items()}
    medians = np.array([each[0] for each in curves.values()] + ([] if true_sd is None else [true_sd]))
    track = section.track.sorted_by(np.median(medians, axis=0))
    colours = _colours(fits)

    def draw(ax: Axes) -> None:
        entries, width, banded = {}, 0.6 / len(fits), False
        for position, (name, dashes) in enumerate(zip(fits, cycle(style.DASHES))):
            own, (median, *ends) = track.dodged(position, len(fits)), curves[name]
            banded |= bool(own.band(ax, ends, colours[name], 0.25 / len(fits) ** 0.4, width=width))
            entries[name] = own.line(ax, median, colours[name], width=width, dashes=dashes)
        if true_sd is not None:
            entries["truth"] = track.line(ax, true_sd, style.INK, dashes="--")
        entries |= track.shade(ax, np.any([each.extrapolated for each in predictions.values()], axis=0))
        track.finish(ax)
        style.noise_axis(ax, medians)
        title = f"Noise, with {style.percent(level)} interval{'s' * (len(fits) > 1)}" if banded else "Noise"
        spec = next(iter(fits.values())).layout.spec
        beyond = ", beyond its stated errors" * bool(spec.errors)
        style.label(ax, title=title, y=f"noise sd of {spec.target}{beyond}")
        style.legend(ax, entries)
        style.footnote(ax, [section.note])

    return draw


def _colours(fits: Mapping[str, Fitted]) -> dict[str, str]:
    return style.colours_of({name: fit.method for name, fit in fits.items()})


def _true_curve(result: Any, truth: Any, section: Section, curve: str) -> np.ndarray | None:
    if truth is not None and not callable(getattr(truth, curve, None)):
        raise TypeError(
            f"truth is a {type(truth).__name__}; give an object with .{curve}(x), such as a generator."
        )
    if truth is not None and section.x is None:
        raise ValueError(
            "A truth is a function of one number, which this model's inputs are not; leave it out."
        )
    truth = getattr(result, "truth", None) if truth is None else truth
    if truth is None or section.x is None:
        return None
    return np.broadcast_to(getattr(truth, curve)(section.x), section.x.shape)


def _shared_limits(fit: Fitted, bands: np.ndarray) -> tuple[float, float]:
    """Return y limits for all the panels, which a single wild band can't stretch."""
    lo, hi = fit.layout.target.min(), fit.layout.target.max()
    lows, highs = bands.min(axis=(1, 2)), bands.max(axis=(1, 2))
    lo, hi = min(lo, np.median(lows)), max(hi, np.median(highs))
    reach = (hi - lo) / 4
    lo = lows[lows > lo - reach].min(initial=lo)
    hi = highs[highs < hi + reach].max(initial=hi)
    return lo - 0.04 * (hi - lo), hi + 0.04 * (hi - lo)
