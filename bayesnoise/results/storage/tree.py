"""A saved fit apart from any class of ours, and its form as JSON with the arrays set aside.

A tree is made of `Node`s, tuples, dicts with text keys, arrays, row labels, numbers, text and None.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd


@dataclass(frozen=True, eq=False)
class Node:
    """An object, under the names that the file gives to its kind and its fields."""

    kind: str
    fields: Mapping[str, Any]

    def __getitem__(self, name: str) -> Any:
        return self.fields[name]

    def having(self, **fields: Any) -> "Node":
        return Node(self.kind, {**self.fields, **fields})

    def without(self, *names: str) -> "Node":
        return Node(self.kind, {name: each for name, each in self.fields.items() if name not in names})


def map_nodes(change: Callable[[Node], Any], tree: Any) -> Any:
    """Put `change(node)` in the place of each node, from the leaves up."""
    if isinstance(tree, Node):
        return change(Node(tree.kind, map_nodes(change, tree.fields)))
    if isinstance(tree, dict):
        return {key: map_nodes(change, each) for key, each in tree.items()}
    return tuple(map_nodes(change, each) for each in tree) if isinstance(tree, tuple) else tree


def pack(tree: Node) -> tuple[str, dict[str, np.ndarray]]:
    """Return a tree as JSON, in which every object is tagged with its kind, and the arrays that it names."""
    arrays: dict[str, np.ndarray] = {}

    def packed(value: Any, name: str) -> Any:
        if isinstance(value, Node):
            return {value.kind: {key: packed(each, f"{name}.{key}") for key, each in value.fields.items()}}
        if isinstance(value, dict):  # keys are users' text, which a variable's name can't hold
            return {"mapping": {key: packed(value[key], f"{name}.{i}") for i, key in enumerate(value)}}
        if isinstance(value, tuple):
            return [packed(each, f"{name}.{i}") for i, each in enumerate(value)]
        if isinstance(value, pd.Index):
            return {"index": packed(_index_parts(value), name)}
        if not isinstance(value, np.ndarray):
            return value
        if not value.size:  # to netCDF, a length of 0 means unlimited
            return {"empty": value.shape, "dtype": value.dtype.name}
        arrays[name] = value
        return {"array": name}

    return json.dumps(packed(tree, "fit")), arrays


def unpack(structure: str, arrays: Mapping[str, np.ndarray]) -> Node:
    def unpacked(value: Any) -> Any:
        if isinstance(value, list):
            return tuple(map(unpacked, value))
        if not isinstance(value, dict):
            return value
        if "empty" in value:
            return np.empty(0, value.get("dtype", float)).reshape(value["empty"])
        ((kind, content),) = value.items()
        if kind == "array":
            return arrays[content]
        if kind == "index":
            return _index_from(*unpacked(content))
        fields = {key: unpacked(each) for key, each in content.items()}
        return fields if kind == "mapping" else Node(kind, fields)

    return unpacked(json.loads(structure))


def _index_parts(index: pd.Index) -> tuple[str, str | None, Any]:
    """Split an index into its kind, its name and its values, for saving.

    Numbers, durations and dates with no time zone keep their type. Other row labels become text.
    """
    name = None if index.name is None else str(index.name)
    if isinstance(index, pd.RangeIndex):
        return "range", name, (index.start, index.stop, index.step)
    if isinstance(index, pd.MultiIndex):
        return "levels", name, tuple(map(index.get_level_values, range(index.nlevels)))
    if isinstance(index.dtype, np.dtype) and index.dtype.kind in "iufmM":
        values = index.to_numpy()
        return str(index.dtype), name, values.view(np.int64) if index.dtype.kind in "mM" else values
    return "text", name, tuple(map(str, index))


def _index_from(kind: str, name: str | None, values: Any) -> pd.Index:
    if kind == "range":
        return pd.RangeIndex(*values, name=name)
    if kind == "levels":
        return pd.MultiIndex.from_arrays(values)
    return pd.Index(list(values) if kind == "text" else values.view(kind), name=name)
