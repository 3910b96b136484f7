"""The overview of a fit, and ArviZ's plots of its chains."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.text import Text

from bayesnoise._util import checks
from bayesnoise.diagnostics.leave_one_out import leave_one_out
from bayesnoise.results.fit import Fit
from bayesnoise.results.fitted import Fitted

from .checks import check_panels
from .curves import noise_panel, predictive_panels
from .panels import NotApplicable, arrange, as_png, one_fit
from .parameters import chosen, main_parameters, named_draws

_KINDS = ("overview", "trace", "rank", "energy", "pair")
_DEFAULT_COUNTS = {"trace": 6, "rank": 6, "pair": 4}


def diagnostics(fit: Fit, *, kind: str = "overview", parameters: str | Sequence[str] | None = None) -> Figure:
    """Draw the checks of a fit on one sheet, or one of ArviZ's plots of its chains.

    Args:
        fit: The fit.
        kind: `"overview"`, for any method: the prediction, the noise, the residuals and the calibration. For
            draws, `"trace"`, `"rank"` or `"pair"`; and `"energy"` if they came from NUTS.
        parameters: For a trace, rank or pair plot, names from the index of `fit.summary()`. By default,
            the first few single coefficients and learnt scales.
    """
    fitted, kind = one_fit(fit), checks.one_of("kind", kind, _KINDS)
    if parameters is not None and kind not in _DEFAULT_COUNTS:
        raise ValueError(
            f"kind={kind!r} shows no parameters; use 'trace', 'rank' or 'pair' with parameters=."
        )
    if kind == "overview":
        on_rows = check_panels(fitted, leave_one_out(fitted), 1)
        return arrange([*predictive_panels(fit), noise_panel(fit), *on_rows])
    return _arviz_plot(kind, _chains(fitted, kind, parameters))


def _chains(fit: Fitted, kind: str, parameters: str | Sequence[str] | None) -> Any:
    import arviz
    import arviz_base

    posterior = fit.posterior
    if not posterior.chains:
        raise NotApplicable(f"A {fit.method!r} fit has no chains to show; fit with method='gibbs' or 'nuts'.")
    if kind == "energy" and "energy" not in posterior.sampler_stats:
        raise NotApplicable("These draws have no energy, which NUTS records; fit with method='nuts'.")
    draws = named_draws(fit, posterior)
    names = main_parameters(fit)[: _DEFAULT_COUNTS.get(kind)]
    if parameters is not None:
        names = chosen(parameters, list(draws), most=6 if kind == "pair" else 12)
    if kind == "pair" and len(names) < 2:
        raise ValueError("A pair plot needs at least two parameters; name another.")
    # A variable's name can't hold a slash, so a division sign that looks the same stands in.
    groups = {"posterior": {name.replace("/", "∕"): draws[name] for name in names}}
    groups |= {"sample_stats": dict(posterior.sampler_stats)} if posterior.sampler_stats else {}
    tree = arviz_base.from_dict(groups)
    return arviz.from_datatree(tree) if arviz.__version__.startswith("0.") else tree


def _arviz_plot(kind: str, chains: Any) -> Figure:
    """Draw one of ArviZ's plots, and take its figure out of pyplot.

    ArviZ draws through pyplot, and what it returns depends on its version.
    """
    import arviz
    from matplotlib import pyplot

    before = set(pyplot.get_fignums())
    with matplotlib.rc_context({"text.parse_math": False, "text.usetex": False}), pyplot.ioff():
        try:
            getattr(arviz, f"plot_{kind}")(chains, backend="matplotlib")
            figure = pyplot.gcf()
        finally:
            for number in set(pyplot.get_fignums()) - before:
                pyplot.close(number)
    for text in figure.findobj(Text):
        text.set_wrap(False)  # wrapping reads dollar signs as mathematics, whatever parse_math says
    if figure.get_layout_engine() is None:
        figure.set_layout_engine("tight")
    vars(figure)["_repr_png_"] = partial(as_png, figure)
    return figure
