"""The arguments of a model that can't go together. Each is refused by name, with the way out."""

from typing import TYPE_CHECKING

from bayesnoise.design.data.series import AR1, kinds_of

from .group_formula import parse_groups

if TYPE_CHECKING:
    from .spec import Spec

_ROLES = {"censored": "marks the censored rows", "upper": "holds the upper ends of the target"}


def check_features(spec: "Spec") -> None:
    _check_columns(spec)
    _check_transform(spec)
    if spec.censored and spec.upper:
        raise ValueError(
            "censored= and upper= can't be combined; give a censored row an infinite end instead."
        )
    if spec.correlation is not None:
        _check_correlation(spec, spec.correlation)
    if spec.skew is not None:
        _check_skew(spec, spec.skew)


def _check_columns(spec: "Spec") -> None:
    inputs = {*spec.groupings, *(each.column for each in spec.inputs)}
    if spec.target in inputs:
        raise ValueError(f"The target {spec.target!r} is also an input; remove it from the terms.")
    for argument in ("censored", "upper", "errors"):
        if not isinstance(name := getattr(spec, argument), str | None):
            raise TypeError(f"{argument} is the name of a column, as in Model('y ~ x', {argument}='column').")
        if argument in _ROLES and name in {spec.target, *inputs}:
            raise ValueError(f"{name!r} {_ROLES[argument]}; remove it from the formulas.")
    if spec.errors and spec.errors in (spec.target, spec.censored, spec.upper, *spec.groupings):
        raise ValueError(f"{spec.errors!r} holds the stated errors, and can't have another role too.")


def _check_transform(spec: "Spec") -> None:
    if spec.transform and spec.errors:
        raise ValueError(
            f"errors= can't take transform={spec.transform!r}, since the errors are in the target's own "
            "units. Transform the column and its errors yourself, or drop the transform."
        )
    if spec.transform == "power" and any(term.kind == "offset" for term in spec.terms["mean"]):
        raise ValueError(
            "offset() in the mean can't take transform='power', whose scale is not known before the fit; use "
            "transform='log' with offset(log(z)), or no transform."
        )
    if spec.transform == "logit" and None in (spec.bounds or ()):
        raise ValueError(f"transform='logit' needs two bounds, such as bounds=(0, 100), not {spec.bounds}.")


def _check_correlation(spec: "Spec", correlation: AR1) -> None:
    if not isinstance(correlation, AR1):
        raise TypeError(f"correlation is {correlation!r}; give bn.AR1('date', by='id'), or None.")
    if spec.target in kinds_of(correlation):
        raise ValueError(f"The target {spec.target!r} can't order or label a series; check AR1's columns.")
    if name := next((name for name in kinds_of(correlation) if name in spec.filled), None):
        raise ValueError(f"AR1 needs {name!r} in every row; drop missing({name}).")
    # Under each of these a row no longer depends on the one before it alone. A logit's bounds hold no row.
    for argument in ("censored", "upper", "errors", "skew", *["bounds"] * (spec.transform != "logit")):
        if getattr(spec, argument) is not None:
            raise ValueError(f"AR1 can't take {argument}=; drop one of the two.")


def _check_skew(spec: "Spec", terms: str) -> None:
    if spec.family != "skew_t":
        raise ValueError(f"skew= needs family='skew_t', and the family is {spec.family!r}.")
    refused = [term.label for term in spec.terms["skew"] if term.kind in ("gp", "offset")]
    if refused or parse_groups(terms):
        raise ValueError(
            f"skew= can't take {refused[0] if refused else 'a group term'}; use curves, lines and factors."
        )
