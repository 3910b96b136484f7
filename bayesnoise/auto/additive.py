"""Which columns are inputs, and the additive model of them. The target's values have no say here."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from bayesnoise.design import limits
from bayesnoise.design.data.columns import Source
from bayesnoise.design.data.kinds import advice_on_labels, doubts_on_kind, kind_of
from bayesnoise.design.formula.spec import Spec
from bayesnoise.design.formula.syntax import quote

from .groups import group_term

_ID_WORD = re.compile(r"(^|[\W_])(id|uuid|key|idx|row_?names?|unnamed: \d+)$|^id[\W_]|^(index|row|)$", re.I)
_UNIT_WORD = re.compile(r"(^|[\W_])(subject|subj|patient|participant|batch|plate)$|^run$", re.I)
_FEWEST_PRESENT = 10  # values, of a column that is mostly missing
_MANY_LEVELS = 150  # text with more levels than this names individuals, and not categories
_ID_SUFFIX = re.compile(r"[a-z]I[dD]$")
_GAPS_FOR_NOISE = 8  # fewer rows than this can't tell a noise level of their own
_FULL_CURVES, _SMALL_CURVES = 40, 150  # with more numeric inputs than these: small curves, then lines


def additive_spec(data: Any, given: Spec, weights: Any) -> tuple[Spec, list[str]]:
    """Return the additive model of the data, and a note on each column left out.

    Each number gets a smooth and each text column a factor. The mean also has a group term for each
    identifier that repeats, and both sides have missing(x) for each input with gaps. `given` has the target,
    and the columns that say how it was measured.
    """
    source, terms, groups, curves, notes = Source(data), [], [], [], []
    has_target = source.series(given.target).notna().to_numpy()
    gaps = dict[str, int]()
    for name in source.names:
        if name in given.kinds or (isinstance(weights, str) and name == weights):
            continue
        role = _role(source, name)
        if role == "curve":  # the fit itself raises any doubts on a plain term
            notes += doubts_on_kind(series := source.series(name), kind_of(series))
        if role in ("plain", "curve", "factor", "group", "gaps") and (
            count := _gaps(source, name, has_target)
        ):
            gaps[f"missing({quote(name)})"] = count
        if role in ("plain", "curve"):
            terms.append(quote(name))
            curves += [len(terms) - 1] if role == "curve" else []
        elif role in ("factor", "basis"):
            terms.append(f"{role}({quote(name)})")
        elif role == "group":
            groups.append(group_term(name))
            if advice := _advice(source, name):
                notes.append(f"{name!r} is text, and was tried as a group; {advice}.")
        elif role == "identifier":
            advice = _advice(source, name)
            notes.append(f"Left out {name!r}, which is text; {advice}." if advice else identifier_note(name))
        elif role != "gaps":
            notes.append(f"Left out {name!r}: {role}.")
    for i in curves if len(curves) <= _SMALL_CURVES else ():
        terms[i] = f"s({terms[i]})" if len(curves) <= _FULL_CURVES else f"s({terms[i]}, k=5)"
    common = [term for term, count in gaps.items() if count >= _GAPS_FOR_NOISE]
    mean, noise = (" + ".join(each) or "1" for each in ([*terms, *gaps, *groups], terms + common))
    return replace(given, formula=f"{quote(given.target)} ~ {mean}", noise=noise, fills_gaps=True), notes


def _gaps(source: Source, name: str, has_target: np.ndarray) -> int:
    lacking = source.series(name).isna().to_numpy()
    return int(np.sum(lacking & has_target)) if len(lacking) == len(has_target) else 0


def identifier_note(name: str) -> str:
    return f"Left out {name!r}, which looks like an identifier; name it in a formula to use it."


def idle_group_note(name: str) -> str:
    return f"Left out {name!r}, an identifier whose rows are no more alike than any others."


def _advice(source: Source, name: str) -> str | None:
    """Return advice on converting a column of dates or numbers stored as text, or None.

    Such a column has as many labels as an identifier.
    """
    is_unit = _is_named_id(name) or _UNIT_WORD.search(name.strip())
    return None if is_unit else advice_on_labels(source.series(name))


def _is_named_id(name: str) -> bool:
    return bool(_ID_WORD.search(name.strip()) or _ID_SUFFIX.search(name))


def _role(source: Source, name: str) -> str:
    """Return a column's role in the model, or else the reason why it is left out.

    The roles are "plain", "curve", "factor", "basis", "group", "gaps" and "identifier".
    """
    if np.ndim(source.raw(name)) > 1:
        return "basis"
    series = source.series(name)
    present = series.dropna()
    rows, distinct, kind = len(present), present.nunique(), kind_of(series)
    if rows < min(_FEWEST_PRESENT, len(series) / 2):
        return "most of its values are missing"
    if distinct == 1:  # then only its gaps can say anything
        return "it is constant" if rows == len(series) else "gaps"
    repeats = limits.FEW_GROUPS < distinct <= 0.9 * rows
    named = _is_named_id(name) or (repeats and bool(_UNIT_WORD.search(name.strip())))
    if kind == "text" or (kind == "number" and named and not (source.learn(name, "any")[1] % 1 > 0).any()):
        if distinct > 0.9 * rows:
            return "identifier"
        if repeats and (named or distinct > min(_MANY_LEVELS, max(0.5 * rows, 20))):
            return "group"
        return "plain" if kind == "text" else "factor"
    return "curve" if distinct > 2 else "plain"
