"""What is left in the residuals: rows that belong together, a surface that is too stiff, or a missed curve.

One fault can pass for another, and a larger basis would only chase dependent noise. So they are judged in
order, and dependence silences the patterns.
"""

from dataclasses import replace

from bayesnoise._util.findings import Finding
from bayesnoise.design.data.columns import listing
from bayesnoise.design.data.series import AR1
from bayesnoise.design.formula.syntax import quote
from bayesnoise.design.layout.layout import Layout
from bayesnoise.results.fitted import Fitted

from .leave_one_out import LeaveOneOut
from .repeats import Repeats, find_repeats
from .residuals import find_patterns, numeric_inputs, pattern_findings
from .serial import Series, find_drift, find_series, inputs_in_row_order
from .spells import Spells, find_spells
from .surface import MissedSurface, find_surface, surface_inputs

_GROUPING = "name it in a column such as id, and add (1 | id) to the formula"
_OVERSURE = "The fit takes them as independent, so it is too sure of the mean."


def assess(fit: Fitted, loo: LeaveOneOut, first: str) -> list[Finding]:
    """Return the findings on dependence, spells, a stiff surface and patterns in the residuals.

    `first` says what to mend before the noise's terms, if anything.
    """
    layout = fit.layout
    patterns = find_patterns(fit, loo)
    curved = [each.column for each in patterns if each.side == "mean"]
    repeats = find_repeats(fit, loo)
    if series := find_series(fit, loo):
        return [_of_series(layout, series)]
    surface = find_surface(fit, loo, curved)
    if repeats and not surface and not (repeats.follows_a_curve and curved):
        return [_of_repeats(layout, repeats)]
    order_is_explained = repeats or (surface and inputs_in_row_order(layout))  # as on a grid
    if not order_is_explained and (drift := find_drift(fit, loo)):
        return [_of_drift(layout, drift)]
    if not curved and not surface and (spells := find_spells(fit, loo)):
        others = [each for each in patterns if each.column != spells.time]
        return [_of_spells(spells), *pattern_findings(layout, others, first)]
    return [*pattern_findings(layout, patterns, first), *([_of_surface(layout, surface)] if surface else [])]


def _before_ar1(layout: Layout) -> str:
    """Return sentences on what this model has that AR1 would refuse, or "" if it has nothing."""
    try:
        replace(layout.spec, correlation=AR1(f"time of {layout.spec.target}"))
    except ValueError as refusal:
        return f" {refusal} Without AR1, the prediction of one new row stays about right."
    return ""


def _of_repeats(layout: Layout, repeats: Repeats) -> Finding:
    """Return the finding on repeated rows that miss the mean together.

    Residuals can't tell a shared error from a mean that is rough between the sites, so both are named.
    """
    seen = (
        f"{repeats.rows:,} rows repeat {repeats.sites:,} values of {listing(repeats.inputs, most=5)}, "
        f"and repeats miss the mean together, by {repeats.ratio:,.1f} times what their spread allows."
    )
    shared = f"If repeats come from one sample, subject or batch, {_GROUPING}."
    if len(repeats.inputs) > 1 and len(surface_inputs(layout)) > 1:
        stiff = f"If they are independent runs, the surface is too stiff. {_supple(layout)}"
        return Finding(
            "dependence", "problem", f"{seen} So the fit is too sure of the mean. {shared} {stiff}"
        )
    text = f"{seen} {_OVERSURE} {shared}"
    if term := _lacking_term(layout, repeats.inputs):
        text += f" If they are independent, give the mean the term {term}."
    else:
        text += " If they are independent, the mean changes abruptly between some of those values."
    return Finding("dependence", "problem", text)


def _lacking_term(layout: Layout, names: tuple[str, ...]) -> str | None:
    """Return a term that would let the mean differ freely among the sites, or None if it lacks none.

    The sites have at most one input of many values.
    """
    numbers = [name for name in surface_inputs(layout) if name in names]
    others = [quote(name) for name in names if name not in numbers]
    if not numbers:
        return ":".join(others) if len(others) > 1 else None
    curves = [each.spec for each in layout.mean.terms if each.spec.kind in ("s", "rbf")]
    own = [each for each in curves if each.inputs[0].column == numbers[0]]
    if not own:
        return f"s({quote(numbers[0])})"
    factors = [name for name in names if name not in numeric_inputs(layout)]
    if factors and layout.columns[factors[0]].kind == "text" and not any(each.by for each in own):
        by = quote(factors[0])  # a grouping's labels may be numbers, which by= would take for a slope
        return (
            f"s({own[0].inputs[0].text}, by={f'factor({by})' if layout.columns[factors[0]].is_open else by})"
        )
    return None


def _of_series(layout: Layout, series: Series) -> Finding:
    time, by = series.time, series.by
    if series.period:
        unit = " days" if layout.columns[time].kind == "date" else ""
        text = (
            f"The mean misses a cycle along {time!r}, about {series.period:.3g}{unit} long. Give it the term "
            f"s({quote(time)}, period=...), with the exact period."
        )
        return Finding("pattern", "problem", text)
    where, correlation = f" within each {by!r}" if by else "", AR1(time, by)
    if correlation == layout.spec.correlation:
        text = (
            f"The noise is correlated along {time!r}{where}, more than {correlation} allows: neighbouring "
            f"residuals still have a correlation of {series.correlation:.2f}. Give the mean a term for "
            "any trend or cycle, or fit rows that are further apart."
        )
        return Finding("dependence", "problem", text)
    text = (
        f"The noise is correlated along {time!r}{where}: neighbouring residuals have a correlation of "
        f"{series.correlation:.2f}, which no smooth curve explains. {_OVERSURE} Fit with "
        f"correlation=bn.{correlation}.{_before_ar1(layout)}"
    )
    if not by and layout.columns[time].kind != "date":
        text += f" If the neighbours are instead repeats of one sample, {_GROUPING}."
    return Finding("dependence", "problem", text)


def _of_drift(layout: Layout, correlation: float) -> Finding:
    text = (
        f"Residuals of rows that are near each other in the data have a correlation of {correlation:.2f}. "
        f"{_OVERSURE} If runs of rows share a subject or batch, {_GROUPING}. If the rows are in "
        "order of time, give it a column such as t, and fit with correlation=bn.AR1('t'), or with s(t) for "
        "a slow drift."
    )
    return Finding("dependence", "problem", text + _before_ar1(layout))


def _of_spells(spells: Spells) -> Finding:
    where = f"along {spells.time!r}" if spells.time else "down the rows"
    where += f" within each {spells.by!r}" if spells.by else ""
    before = "that of the row" if spells.rows == 1 else f"the mean size in the {spells.rows} rows"
    if spells.time:
        remedy = f"To follow long spells, give the noise the term s({quote(spells.time)}), with a large k."
    else:
        remedy = (
            "If runs of rows share a subject or batch, give the noise a term such as (1 | id). If the rows "
            "are in order of time, give it s(t) with a large k, on a column that you add."
        )
    text = (
        f"The noise comes in spells {where}: the size of a residual has a correlation of "
        f"{spells.correlation:.2f} with {before} before. So the intervals are too narrow in a rough spell, "
        f"and too wide in a calm one. {remedy} To forecast a spell, add a column with the mean size of the "
        "last few residuals, and give the noise its log."
    )
    return Finding("spells", "problem", text)


def _of_surface(layout: Layout, surface: MissedSurface) -> Finding:
    text = (
        f"The surface is too stiff: across {listing(surface.inputs, most=5)}, neighbouring residuals have a "
        f"correlation of {surface.correlation:.2f}. What it misses counts as noise. {_supple(layout)}"
    )
    return Finding("surface", "problem", text)


def _supple(layout: Layout) -> str:
    names = surface_inputs(layout)
    term = f"gp({', '.join(map(quote, names))})"
    own = (each.spec for each in layout.mean.terms if each.spec.label.startswith("gp("))
    if whole := next((each for each in own if {one.column for one in each.inputs} >= set(names)), None):
        return f"Raise k of {whole.label}."
    return f"Give the mean the term {term}, which learns which inputs matter."
