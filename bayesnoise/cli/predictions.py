"""The table that `predict` writes: the file's own columns, the predictions, and the targets' scores."""

from argparse import Namespace

import numpy as np
import pandas as pd
from scipy.special import ndtr

from bayesnoise._util.warnings import warn
from bayesnoise.design.data.censoring import marks_name
from bayesnoise.design.data.columns import listing
from bayesnoise.design.formula.spec import Spec
from bayesnoise.results.fitted import Fitted
from bayesnoise.results.prediction import Prediction

from .inputs import merged_sides, rows_to_predict
from .reading import Contents


def predictions(arguments: Namespace, fit: Fitted, level: float) -> pd.DataFrame:
    """Return one row for each row of the file, indexed by its line."""
    contents = rows_to_predict(arguments, fit, with_target=arguments.scores, unread=arguments.exclude or ())
    data, own = contents.frame, contents.kept
    inputs = [column.name for column in fit.layout.inputs if column.name in data]
    prediction = fit.predict(fit.layout.read(data, arguments.exclude, arguments.new_levels))
    quantiles = {f"q{each}": prediction.quantile(each) for each in arguments.quantiles or ()}
    frame = prediction.to_frame(level).assign(**quantiles)
    announce(frame["extrapolated"], "lie outside the training data and are extrapolated")
    lacking = [name for name in inputs if data[name].isna().any()]
    announce(frame["mean"].isna(), f"lack a value in {listing(lacking)}, and have empty predictions")
    if arguments.scores:
        frame = frame.assign(**_scores(prediction, fit.layout.spec, contents))
    if arguments.inputs:
        own = pd.concat([own, data[[name for name in inputs if name not in own]]], axis=1)
    taken = [*frame, *(["line"] if arguments.lines else [])]
    return pd.concat([own.rename(columns={name: f"{name} (input)" for name in taken}), frame], axis=1)


def _scores(prediction: Prediction, spec: Spec, contents: Contents) -> dict[str, pd.Series]:
    """Return the columns of --scores. A censored target has no score, only a bound on its centile."""
    target, sides = contents.frame[spec.target], _sides(spec, contents)
    if spec.upper in contents.frame:
        is_interval = contents.frame[spec.upper] > target
        announce(is_interval, "are known only to an interval, and have empty scores")
        sides = sides.mask(is_interval, 2)  # neither exact nor a bound
    z = pd.Series(prediction.z_score(target), target.index)
    centile, is_bound = 100 * ndtr(z), sides.abs() == 1
    announce(target.isna(), f"lack a value in {spec.target!r}, and have empty scores")
    announce(target.notna() & sides.isna(), f"lack a mark in {spec.censored!r}, and have empty scores")
    announce(is_bound & z.notna(), "are censored, and have a centile_bound in place of scores")
    announce(np.isinf(z), "have a target that the model can't give, and an infinite z_score")
    scores = {"z_score": z.where(sides == 0), "centile": centile.where(sides == 0)}
    if spec.censored or is_bound.any():
        limits = centile[is_bound].dropna().map(repr).astype(object)
        scores["centile_bound"] = sides[limits.index].map({-1: "<", 1: ">"}).astype(object) + limits
    return scores


def _sides(spec: Spec, contents: Contents) -> pd.Series:
    assert contents.sides is not None
    if spec.censored in contents.frame:
        return merged_sides(contents.frame[spec.censored], contents.sides)
    if spec.censored not in (None, marks_name(spec.target)):
        warn([f"The file has no column {spec.censored!r}, so a target without < or > is scored as exact."])
    return contents.sides


def announce(rows: pd.Series, what: str) -> None:
    if rows.any():
        warn([f"{rows.sum():,} of {len(rows):,} rows {what}; the first is line {rows.idxmax()}."])
