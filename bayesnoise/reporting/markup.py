"""Templates and tables, shared by the report and the notebook displays. Templates escape all text."""

from dataclasses import dataclass
from functools import cache
from numbers import Integral, Real
from typing import Any

import jinja2
import pandas as pd

from bayesnoise.comparison.names import written

_FORMATS = {
    **dict.fromkeys(("log_density", "median", "worst", "diff", "diff_se", "plug_in", "r_hat"), ".3f"),
    **dict.fromkeys(("coverage90", "mean_coverage90", "noise_coverage90"), ".1%"),
    **dict.fromkeys(("residual", "influence", "khat"), ".2f"),
    **dict.fromkeys(("log_density_se", "noise_bias", "noise_error"), ".3f"),
    "target": ".7g",
    "seconds": ".2f",
    "ess_bulk": ",.0f",
}


@dataclass(frozen=True)
class Grid:
    """A data frame as text. The first cell of each row is its label."""

    header: list[str]
    rows: list[list[str]]
    numeric: list[bool]

    @classmethod
    def of(cls, frame: pd.DataFrame) -> "Grid":
        frame = frame.dropna(axis="columns", how="all")
        names = [str(name) for name in frame.columns]
        rows = [
            [
                written(label),
                *(_cell(value, _FORMATS.get(name, ".4g")) for name, value in zip(names, row, strict=True)),
            ]
            for label, *row in frame.itertuples(name=None)
        ]
        numeric = [False, *(dtype.kind in "iuf" for dtype in frame.dtypes)]
        return cls([", ".join(str(name or "row") for name in frame.index.names), *names], rows, numeric)


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


def _cell(value: Any, form: str) -> str:
    if pd.isna(value):
        return "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return str(value)
    if isinstance(value, Real):
        size = abs(float(value))
        form = form if size < 1e4 or form == _FORMATS["target"] else ",.0f" if size < 1e7 else ".4g"
        return f"{value:{form}}"
    return str(value)


@cache
def _environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
