"""Rows whose value in one column lies far from all the others, as a code such as −999 or a slip does.

One such input can decide a slope alone, and its row then fits well, so no residual gives it away.
"""

import re

import numpy as np
from scipy import special

from bayesnoise._util.findings import Finding
from bayesnoise.design.formula.syntax import Input, quote
from bayesnoise.design.layout.layout import Layout
from bayesnoise.inference.posterior.base import Posterior

_LEAST_OTHERS = 8  # rows, to say what is usual
_SAMPLE = 5_000  # rows, from which the usual range starts and on which the fit is judged
_FEW = 0.05  # of the rows; more than this far out are a part of the design, unless they hold a code
# A value's distance from the others, over their range. A code is named from 1.
_SUSPECT = 3  # from here, a value is named if it bends the fit; a scale that doubles stays below this
_ABSURD = 100  # from here, it is named whatever it does to the fit
_CHANCE, _EXPLAINED = 0.001, 0.02  # a trend in the other rows' residuals must be this plain, and this large
_CODE = re.compile(r"-9|-?9{2,}[89]?(\.9+)?")  # the usual spellings of a missing value
_NAMED = 5


def wild_rows(layout: Layout, posterior: Posterior) -> list[Finding]:
    """Name the far rows that hold a code, are absurdly far, or bend the fit away from all the others."""
    numbers = [
        each
        for each in layout.spec.inputs
        if each.wrapper != "factor" and layout.columns[each.column].kind in ("number", "date")
    ]
    found: dict[str, Finding] = {}
    for each in [*numbers, Input(layout.spec.target)]:
        values = layout.table.of(each)
        lo, hi = _usual_range(values)
        far = (values < lo) | (values > hi)
        if not far.any() or np.sum(~far) < max(_LEAST_OTHERS, far.sum()):
            continue
        named = _codes(layout.table.values[each.column], far)
        distance = np.maximum(lo - values, values - hi)
        is_target = each.column == layout.spec.target
        if far.sum() <= max(1, _FEW * len(far)):
            suspect = distance > _SUSPECT * (hi - lo)
            if suspect.any() and not is_target and _is_bent(layout, posterior, values, np.flatnonzero(~far)):
                named |= suspect
            elif not is_target or layout.law.is_plain:  # the other laws are meant for far targets
                stated = layout.table.values[layout.spec.errors] if is_target and layout.spec.errors else 0
                named |= distance > _ABSURD * (hi - lo) + _SUSPECT * stated
        if named.any():
            found.setdefault(each.column, Finding("wild_rows", "warning", _text(layout, each, named, ~far)))
    return list(found.values())


def _usual_range(values: np.ndarray) -> tuple[float, float]:
    """Return the range of the usual values.

    It grows from the narrowest half of the distinct values, until the next value is further away than the
    range is wide.
    """
    distinct = np.unique(values[:: len(values) // _SAMPLE + 1])
    least, most, half = values.min(), values.max(), len(distinct) // 2
    if len(distinct) < 3:
        return least, most
    start = np.argmin(distinct[half:] - distinct[:-half])
    lo, hi = distinct[start], distinct[start + half]
    for candidates in (distinct, values):  # the sample does most of the growing, at less cost
        while least < 2 * lo - hi or most > 2 * hi - lo:
            near = candidates[(candidates >= 2 * lo - hi) & (candidates <= 2 * hi - lo)]
            if near.min() >= lo and near.max() <= hi:
                break
            lo, hi = min(lo, near.min()), max(hi, near.max())
        else:
            return least, most
    return lo, hi


def _codes(values: np.ndarray, far: np.ndarray) -> np.ndarray:
    """Mark the far rows that hold a code for a missing value.

    Among several other far values, such a number is just a part of a long tail.
    """
    distinct = np.unique(values[far])
    codes = [each for each in distinct if _CODE.fullmatch(f"{each:.12g}")] if len(distinct) <= _NAMED else []
    return far & np.isin(values, codes)


def _is_bent(layout: Layout, posterior: Posterior, values: np.ndarray, others: np.ndarray) -> bool:
    """Whether the residuals of the other rows, or their sizes, follow a line or a parabola in this input."""
    others = others[:: len(others) // _SAMPLE + 1]
    table, (w, u, law) = layout.table.take(others), posterior.centre
    residual = law.target_map.forward(layout.target[others])[0] - layout.mean.times(table, w)
    residual *= np.exp(layout.noise.times(table, u) / 2)
    # A bound stands for the mean of a Gaussian beyond it.
    if (side := layout.readings.take(others).sides).any():
        beyond = side * np.sqrt(2 / np.pi) / special.erfcx(side * residual / np.sqrt(2))
        residual = np.where(side == 0, residual, beyond)
    from scipy import stats  # it is slow to import, and most fits have no wild row

    curves = np.vander(stats.rankdata(values[others]) / len(others), 3)
    for signal in (residual, np.abs(residual - np.median(residual))):
        ranks = stats.rankdata(signal) - (len(signal) + 1) / 2
        share = ranks @ curves @ np.linalg.lstsq(curves, ranks)[0] / max(ranks @ ranks, 1e-12)
        if share > _EXPLAINED and stats.beta.sf(share, 1, (len(ranks) - 3) / 2) < _CHANCE:
            return True
    return False


def _text(layout: Layout, each: Input, named: np.ndarray, usual: np.ndarray) -> str:
    column, values = layout.columns[each.column], layout.table.values[each.column]

    def spelled(stored: np.ndarray) -> list[str]:
        return [f"{one:%Y-%m-%d}" if column.kind == "date" else f"{one:.6g}" for one in column.decode(stored)]

    labels = [
        repr(one) if isinstance(one, str) else str(one) for one in layout.index[named][:_NAMED].tolist()
    ]
    more = f" and {named.sum() - _NAMED:,} more" if named.sum() > _NAMED else ""
    noun = str(layout.index.name or "row").capitalize()
    rows = f"{noun} {labels[0]} has" if len(labels) == 1 else f"{noun}s {', '.join(labels)}{more} have"
    lo, hi = spelled(np.array([values[usual].min(), values[usual].max()]))
    curves = [term.spec.inputs for term in layout.mean.terms if term.spec.kind in ("s", "gp")]
    if each.column == layout.spec.target:
        if_right = "family='student_t' limits its pull" if layout.law.is_normal else "keep it"
    elif any(each in inputs for inputs in curves):
        if_right = "keep it"
    else:
        if_right = f"a curve, such as s({quote(each.column)}), limits its pull"
    return (
        f"{rows} {each.column!r} = {', '.join(spelled(np.unique(values[named])[:_NAMED]))}, far from the "
        f"other rows, which run from {lo} to {hi}. Such a value can decide the fit alone. If it is a slip or "
        f"a code for a missing value, correct it or leave it empty. If it is right, {if_right}."
    )
