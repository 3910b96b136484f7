"""From a command's flags and file to models and their rows."""

from argparse import Namespace
from collections.abc import Collection
from dataclasses import replace
from importlib import resources
from pathlib import Path
from typing import cast

import pandas as pd

from bayesnoise._util.warnings import warn
from bayesnoise.auto import Plan, plan_for, with_bounds
from bayesnoise.design.data.censoring import as_words, marks_name, read_sides
from bayesnoise.design.data.series import AR1
from bayesnoise.design.formula.spec import Spec
from bayesnoise.design.formula.syntax import quote
from bayesnoise.model import Model, chosen_model, model_of, spec_of
from bayesnoise.results.fitted import Fitted

from .arguments import UsageError
from .reading import Contents, Kind, ReadOptions, read_file

_DEMO_FORMULA = "accel ~ s(times)"
# For what a term needs. Where two models differ on a column, the earlier need decides, as within one model.
_KINDS: dict[str, Kind] = {
    "number": "quantity",
    "text": "text",
    "label": "text",
    "any": "any",
    "group": "text",
    "censoring": "text",
    "error": "number",
    "lower": "end",
    "upper": "end",
}


def models_and_rows(arguments: Namespace) -> tuple[dict[str, Model], pd.DataFrame]:
    """Return the command's models by name, and the rows to fit them on.

    Each model is named by its formula, and by its noise if the command gives several.
    """
    formulas, noises = _listed(arguments.formula), _listed(arguments.noise)
    if len({len(formulas), len(noises)} - {1}) > 1:
        raise UsageError(
            f"There are {len(formulas)} of --formula and {len(noises)} of --noise; give one --noise for all, "
            "or one for each."
        )
    count = max(len(formulas), len(noises))
    pairs = list(zip(formulas * (count // len(formulas)), noises * (count // len(noises)), strict=True))
    specs = [_written(arguments, *pair) for pair in pairs]
    data, censored = _training_rows(arguments, specs)
    models = {}
    for (formula, noise), spec in zip(pairs, specs, strict=True):
        name = spec.formula if len(noises) == 1 else f"{formula or spec.target}; noise {noise}"
        models[name] = _model(arguments, replace(spec, censored=censored), noise, data)
    return models, data


def rows_to_predict(
    arguments: Namespace, fit: Fitted, *, with_target: bool, unread: Collection[str]
) -> Contents:
    """Read the fit's inputs, the columns of --keep and, if asked, the target with its marks.

    `unread` has the labels that are left out of a prediction, or the input that is sought.
    """
    spec, is_sought = fit.layout.spec, arguments.command == "invert"
    inputs = [
        each
        for each in fit.layout.inputs
        if each.name not in unread or not (is_sought or each.kind == "text")
    ]
    if matrix := next((each.name for each in inputs if each.kind == "matrix"), None):
        raise _needs_python(matrix)
    columns = {each.name: cast(Kind, each.kind) for each in inputs}
    others: dict[str | None, Kind] = {spec.errors: "number"}
    if with_target:
        columns[spec.target] = "end" if spec.upper else "number"
        others |= {spec.censored: "text", spec.upper: "end"}
    present = {name: kind for name, kind in others.items() if name and name not in columns}
    columns = columns | present
    optional = [*(each.name for each in inputs if each.is_optional), *present]
    contents = read_file(
        arguments.file,
        columns,
        optional=optional,
        levels={each.name: each.levels for each in fit.layout.inputs if each.kind == "text"},
        totals=False,
        bounded=spec.target,
        keep=list(dict.fromkeys(arguments.keep or ())),
        options=_options(arguments),
    )
    data = contents.frame
    warn(
        f"The file has no column {each.name!r}, so its rows are predicted as those of a new level."
        for each in inputs
        if each.name not in data
    )
    gaps = [line for line in contents.skipped if data.index[0] < line < data.index[-1]]
    if gaps and not arguments.lines:
        line = gaps[0]
        warn([f"Line {line} is not a row of data and gets no output row; --lines shows which row is which."])
    return contents


def merged_sides(marks: pd.Series, bounds: pd.Series) -> pd.Series:
    """Return each row's side, from a column of marks and from the target's own cells such as <0.5."""
    sides = pd.Series(read_sides(marks), marks.index)
    if (clash := (bounds != 0) & marks.notna() & (sides != bounds)).any():
        raise ValueError(
            f"On line {clash.idxmax()}, {bounds.name!r} is a bound but {marks.name!r} does not mark it as "
            "that one; correct one of them."
        )
    return sides.where(bounds == 0, bounds)


def _listed(given: list[str | None] | str | None) -> list[str | None]:
    return given if isinstance(given, list) else [given]


def _is_automatic(arguments: Namespace) -> bool:
    return arguments.formula is None and arguments.target is not None


def _written(arguments: Namespace, formula: str | None, noise: str | None) -> Spec:
    """Return a model's spec, as far as the flags settle it before there are data."""
    target, transform = arguments.target, arguments.transform
    if _is_automatic(arguments):
        if not target.strip():
            raise UsageError("--target is empty; name a column.")
        formula = f"{quote(target)} ~ 1"
    if arguments.ar1 is None and arguments.ar1_by is not None:
        raise UsageError("--ar1-by needs --ar1; name the column of times.")
    if arguments.ar1 is not None and (_is_automatic(arguments) or "auto" in (arguments.family, transform)):
        raise UsageError("--ar1 can't join the search of --target or auto; write the model with --formula.")
    if arguments.skew is not None and _is_automatic(arguments):
        raise UsageError("--skew can't join the search of --target, which tries it itself; use --formula.")
    model = Model(
        _DEMO_FORMULA if formula is None else formula,
        noise,
        family="normal" if arguments.family in (None, "auto") else arguments.family,
        transform=None if transform in ("none", "auto") else transform,
        censored=arguments.censored,
        correlation=None if arguments.ar1 is None else AR1(arguments.ar1, arguments.ar1_by),
        errors=arguments.errors,
        bounds=None if arguments.bounds == "auto" else arguments.bounds,
        upper=arguments.upper,
        skew=arguments.skew,
    )
    if target not in (None, spec_of(model).target):
        raise UsageError(f"--formula predicts {spec_of(model).target!r} but --target {target!r}; keep one.")
    if model.transform and transform == "none":
        raise UsageError("--formula takes a log and --transform is none; keep one.")
    return spec_of(model)


def _model(arguments: Namespace, spec: Spec, noise: str | None, data: pd.DataFrame) -> Model:
    """Return the model, after a search for whatever the flags leave open."""
    open_flags = ("auto", None) if _is_automatic(arguments) else ("auto",)
    family = "auto" if arguments.family in open_flags else spec.family
    transform = "auto" if arguments.transform in open_flags and not spec.transform else spec.transform
    bounds = "auto" if arguments.bounds in open_flags else spec.bounds
    if _is_automatic(arguments):
        if not set(data.columns) - set(spec.kinds):
            warn([f"The file has no column but {spec.target!r}, so its mean and noise are constants."])
        plan = plan_for(data, spec, None, family, transform, bounds, arguments.effort)
        if noise is None:
            return chosen_model(plan, data)
        spec = replace(plan.start, noise=spec.noise)
    elif bounds == "auto":
        spec = with_bounds(spec, data, None, bounds)
    if "auto" in (family, transform):
        return chosen_model(Plan.of(spec, family, transform, sides=()), data)
    return model_of(spec)


def _training_rows(arguments: Namespace, specs: list[Spec]) -> tuple[pd.DataFrame, str | None]:
    """The rows, and the name of the column that marks the censored ones, if there is one."""
    target = specs[0].target
    if other := next((spec.target for spec in specs if spec.target != target), None):
        raise UsageError(
            f"One --formula predicts {target!r} and another {other!r}; give all the same target."
        )
    needs = [each for spec in specs for each in spec.kinds.items()]
    if matrix := next((name for name, need in needs if need == "matrix"), None):
        raise _needs_python(matrix)
    columns: dict[str, Kind] = {
        name: next(kind for need, kind in _KINDS.items() if (name, need) in needs) for name, _ in needs
    }
    columns[target] = "end" if arguments.upper else "number"
    for flag, need in (("group", "text"), ("rolling", "number")):
        if (name := getattr(arguments, flag, None)) is not None:
            columns.setdefault(name, _KINDS[need])
    file = arguments.file or Path(str(resources.files("bayesnoise.datasets") / "mcycle.csv"))
    contents = read_file(
        file, columns, others=_is_automatic(arguments), bounded=target, options=_options(arguments)
    )
    data, sides = contents.frame, contents.sides
    if sides is None or not sides.any():
        return data, arguments.censored
    if arguments.upper:
        raise ValueError(
            f"With --upper, {target!r} can't hold cells such as <0.5; write the ends -inf and 0.5."
        )
    if (name := arguments.censored) is None:
        name = marks_name(target)
        if name in data:
            raise ValueError(f"The file has a column {name!r} already; give it as --censored, or rename it.")
        return data.assign(**{name: as_words(sides)}), name
    return data.assign(**{name: as_words(merged_sides(data[name], sides))}), name


def _options(arguments: Namespace) -> ReadOptions:
    return ReadOptions(
        arguments.encoding, arguments.decimal, arguments.dates, arguments.sheet, arguments.as_typed
    )


def _needs_python(name: str) -> ValueError:
    return ValueError(f"basis({name}) needs a matrix, which a file's column can't hold; use it from Python.")
