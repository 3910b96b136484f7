"""What a model says its likelihood is, and what that claim means for a design.

The claim is the one label of a dimension, which PyMC copies into the run's `constant_data`.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from bayesnoise.design.data.columns import Column
from bayesnoise.design.layout.layout import Layout
from bayesnoise.design.layout.untransformed import with_raw_target
from bayesnoise.inference.rows.law import Law
from bayesnoise.inference.rows.shapes import StudentT

from .run import Run

DIMENSION = "declared_noise"
OWN = "the design's own"  # its family, transform and censoring. Any other label names a PyMC distribution
KNOWN = ("Normal", "StudentT", OWN)


def declared(run: Run, model: Any) -> str | None:
    for coords in getattr(model, "coords", {}), run.constant_data.coords:
        if DIMENSION in coords:
            return str(np.asarray(coords[DIMENSION]).item())
    return None


def readings(layout: Layout, run: Run, noise: str) -> Iterator[tuple[Layout, Law]]:
    """The layouts and laws that a run with this noise may stand for."""
    layout = layout if noise == OWN else with_raw_target(layout)
    law = replace(layout.law, shape=StudentT()) if noise == "StudentT" else layout.law
    if not all(run.has_number(each.name) for each in law.learnt):
        return
    values = {each.name: run.draws(each.name, 1)[..., 0] for each in law.learnt}
    if values and not any(map(np.ptp, values.values())):
        law = replace(law, held=True)
        values = {name: each.item(0) for name, each in values.items()}
    rho = values.get("rho", 0.5)
    if np.all(values.get("nu", 1) > 0) and np.all((rho > law.least_rho) & (rho < 1)):
        yield layout, law.with_values(values)
        if law.is_affine and not law.is_series and (stated := _with_stated_errors(layout, run)):
            yield stated, law.with_values(values)


def _with_stated_errors(layout: Layout, run: Run) -> Layout | None:
    """Return the layout with the run's stated errors as a column, or None if the run has none to add."""
    errors = run.constant_data.get("errors")
    if errors is None or layout.spec.errors or errors.size != len(layout):
        return None
    name = str(errors["error_column"].item()) if "error_column" in errors.coords else "error"
    values, table = errors.to_numpy().astype(float).ravel(), layout.table
    if not np.array_equal(table.values.get(name, values), values):
        raise ValueError(f"The stated errors are called {name!r}, as is another column; rename them.")
    return replace(
        layout,
        spec=replace(layout.spec, errors=name),
        columns={name: Column(name, "error", is_optional=True), **layout.columns},
        table=replace(table, values={**table.values, name: values}),
    )
