"""From a command's flags and file to a model and its rows."""

from argparse import Namespace
from importlib import resources
from pathlib import Path

import pandas as pd

from bayesnoise._util.warnings import warn
from bayesnoise.design.spec import Spec
from bayesnoise.design.syntax import quote
from bayesnoise.model import Model
from bayesnoise.results.fitted import Fitted

from .arguments import UsageError
from .reading import Kind, ReadOptions, read_file

_DEMO_FORMULA = "accel ~ s(times)"
_KINDS: dict[str, Kind] = {"number": "quantity", "text": "text", "any": "any"}  # for what a term needs


def model_and_rows(arguments: Namespace) -> tuple[Model, pd.DataFrame]:
    formula, target, noise = arguments.formula, arguments.target, arguments.noise
    if formula is None and target is None:
        formula = _DEMO_FORMULA
    if formula is not None:
        model = Model(formula, noise)
        if target not in (None, model._spec.target):
            raise UsageError(f"--formula predicts {model._spec.target!r} but --target {target!r}; keep one.")
        return model, _training_rows(arguments, model._spec, others=False)
    if not target.strip():
        raise UsageError("--target is empty; name a column.")
    data = _training_rows(arguments, Model(f"{quote(target)} ~ 1", noise)._spec, others=True)
    if len(data.columns) == 1:
        warn([f"The file has no column but {target!r}, so its mean and noise are constants."])
    if noise is None:
        return Model.auto(data, target), data
    from bayesnoise.auto import additive_spec

    # No search: terms chosen on all the rows would flatter the scores of held-out ones.
    additive, notes = additive_spec(data, target, None)
    warn(notes)
    return Model(additive.formula, noise), data


def rows_to_predict(arguments: Namespace, fit: Fitted) -> pd.DataFrame:
    columns: dict[str, Kind] = {}
    for column in fit.layout.inputs:
        if column.kind == "matrix":
            raise _needs_python(column.name)
        columns[column.name] = "any" if column.kind == "censoring" else column.kind
    levels = {column.name: column.levels for column in fit.layout.inputs if column.kind == "text"}
    contents = read_file(
        arguments.file, columns, others=not columns, levels=levels, totals=False, options=_options(arguments)
    )
    data = contents.frame
    gaps = [line for line in contents.skipped if data.index[0] < line < data.index[-1]]
    if gaps and not arguments.lines:
        line = gaps[0]
        warn([f"Line {line} is not a row of data and gets no output row; --lines shows which row is which."])
    return data


def _training_rows(arguments: Namespace, spec: Spec, *, others: bool) -> pd.DataFrame:
    columns: dict[str, Kind] = {}
    for name, need in spec.kinds.items():
        if need == "matrix":
            raise _needs_python(name)
        columns[name] = "number" if name == spec.target else _KINDS[need]
    file = arguments.file or Path(str(resources.files("bayesnoise.datasets") / "mcycle.csv"))
    return read_file(file, columns, others=others, options=_options(arguments)).frame


def _options(arguments: Namespace) -> ReadOptions:
    return ReadOptions(
        arguments.encoding, arguments.decimal, arguments.dates, arguments.sheet, arguments.as_typed
    )


def _needs_python(name: str) -> ValueError:
    return ValueError(f"basis({name}) needs a matrix, which a file's column can't hold; use it from Python.")
