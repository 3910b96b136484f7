"""Many trees of one shape, saved as one tree of stacked arrays.

The parts of a mixture hold hundreds of small arrays between them, and netCDF takes milliseconds for each.
"""

from typing import Any

import numpy as np

from .tree import Node

STACK = "Stack"  # the kind of such a node, whose fields are "count" and "each"


def stacked(trees: tuple[Node, ...]) -> Node:
    return Node(STACK, {"count": len(trees), "each": _joined(trees)})


def unstacked(node: Node) -> Any:
    """Return the trees of a stack. Any other node stays as it is."""
    return tuple(_taken(node["each"], k) for k in range(node["count"])) if node.kind == STACK else node


def _joined(values: tuple[Any, ...]) -> Any:
    """Stack the matching values of several trees into one.

    Arrays gain a first axis, and so do numbers that differ. Anything else is the same in all the trees.
    """
    first = values[0]
    if isinstance(first, Node):
        return Node(
            first.kind, {name: _joined(tuple(each[name] for each in values)) for name in first.fields}
        )
    if isinstance(first, np.ndarray) or any(each != first for each in values):
        return np.array(values)
    return first


def _taken(value: Any, k: int) -> Any:
    if isinstance(value, Node):
        return Node(value.kind, {name: _taken(each, k) for name, each in value.fields.items()})
    if isinstance(value, np.ndarray):
        return value[k] if value.ndim > 1 else value[k].item()
    return value
