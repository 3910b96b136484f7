"""From a model's description and its training rows to a `Layout`."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from bayesnoise.design import limits
from bayesnoise.design.data.series import History
from bayesnoise.design.data.table import Table, learn_table
from bayesnoise.design.formula.spec import SIDES, Spec
from bayesnoise.design.formula.syntax import Input
from bayesnoise.design.terms.builder import TermBuilder, Training
from bayesnoise.design.terms.groups import build_groups
from bayesnoise.inference.rows.series import STARTING_RHO

from .layout import Layout, within_limits
from .mismarking import doubts_on_marks
from .side import Side
from .summer_time import doubts_on_cycles
from .support import find_supports
from .target import check_informative, check_targets, scale_target


def read_training(spec: Spec, data: Any, weights: Any = None, missing: str = "drop") -> Training:
    training = Training(*learn_table(data, spec.kinds, weights, missing, spec.filled))
    if training.columns[spec.target].kind != "number":
        raise ValueError(f"The target {spec.target!r} holds dates; convert it to a number, such as days.")
    check_enough_rows(training.table, training.notes)
    training.notes += doubts_on_marks(spec, data, training.table)
    return training


def check_enough_rows(table: Table, notes: Iterable[str] = ()) -> None:
    if table.total_weight < limits.MIN_ROWS:
        counted = "complete rows" if table.weights is None else "rows by their weights, which are frequencies"
        problem = f"There are {table.total_weight:g} {counted}; a fit needs at least {limits.MIN_ROWS}."
        raise ValueError(" ".join([problem, *notes]))


def build_layout(spec: Spec, training: Training) -> Layout:
    check_enough_rows(training.table)
    check_targets(spec, training.table)
    check_informative(spec, training.table)
    target = training.distribution(Input(spec.target))
    if target.is_constant:
        raise ValueError(
            f"The target {spec.target!r} is constant, so there is no noise to estimate; check the column."
        )
    law, floor, raw = scale_target(spec, training)
    offset, scale = law.target_map.offset, law.target_map.scale
    mean, noise = (
        TermBuilder(training, side, spec.terms[side], spec.standardize, spec.priors).build() for side in SIDES
    )
    skew = _skew_side(spec, training)
    groups, notes = build_groups(spec, training)
    history = History.of(spec.correlation, training.table, training.columns) if spec.correlation else None
    layout = Layout(
        replace(law, rho=STARTING_RHO, least_rho=history.least_rho) if history else law,
        floor,
        raw,
        spec,
        training.columns,
        Side.assemble("mean", mean, spec, offset, scale, groups["mean"]),
        Side.assemble("noise", noise, spec, -2 * math.log(scale), 1.0, groups["noise"], skew),
        find_supports(training, spec.inputs, mean + noise + (skew.terms if skew else ())),
        training.table,
        (*training.notes, *notes, *doubts_on_cycles(spec, training.columns, training.table)),
        history=history,
    )
    return within_limits(layout)


def _skew_side(spec: Spec, training: Training) -> Side | None:
    """Build the side for the terms of `skew=`, or return None if there are none.

    Its columns average zero over the rows, so that the law's own `skew` is the average one.
    """
    table = training.table
    builder = TermBuilder(training, "skew", spec.terms["skew"], spec.standardize, spec.priors)
    terms = [replace(term, shift=None) for term in builder.build()]
    centred = tuple(replace(each, shift=np.average(each.matrix(table), 0, table.weights)) for each in terms)
    return Side.assemble("skew", centred, spec, 0.0, 1.0) if centred else None
