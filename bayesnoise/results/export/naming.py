"""Named draws as a dataset. Users' names of columns enter it, and may be anything."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import arviz_base
import numpy as np


class Variable(NamedTuple):
    values: np.ndarray  # (chain, draw), or (chain, draw, label)
    dim: str | None = None
    labels: Sequence[str] = ()
    is_grouping: bool = False  # the dimension is named after a column of the data


def dataset(variables: Mapping[str, Variable], fixed: Sequence[str]) -> Any:
    """Return a dataset in which the `fixed` variables are coordinates, and are listed in an attribute."""
    groupings = {each.dim for each in variables.values() if each.is_grouping}
    taken = {"chain", "draw", *variables}

    def dim_of(name: str, variable: Variable) -> str:
        """Name a variable's dimension.

        A grouping keeps its name wherever it can, even one such as "block" that we use too.
        """
        assert variable.dim
        if variable.is_grouping:
            return _storable(f"{variable.dim}_level" if variable.dim in taken else variable.dim)
        return f"{name}_{variable.dim}" if variable.dim in groupings else variable.dim

    values, dims, coords = {}, {}, {}
    for name, each in variables.items():
        values[_storable(name)] = each.values
        if each.dim:
            dims[_storable(name)] = [dim_of(name, each)]
            coords[dim_of(name, each)] = list(each.labels)
    held = [_storable(name) for name in fixed]
    found = arviz_base.dict_to_dataset(values, dims=dims, coords=coords)
    return found.set_coords(held).assign_attrs(fixed=", ".join(held))


def _storable(name: str) -> str:
    """Replace the slashes in a name, which neither netCDF nor xarray's DataTree takes."""
    return name.replace("/", "_")
