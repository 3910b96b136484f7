"""Format 1 has checksums on its arrays alone, so its structure is tested for sense before it is used.

Every size must agree with an array that the file really holds, and a number stored twice with its copy.
"""

import math
from collections import defaultdict

import numpy as np

from .tree import Node, map_nodes

_MAX_COLUMNS = 3_000  # of a side, in the release that wrote this format
_MAX_RAW_COLUMNS = 2 * _MAX_COLUMNS  # of a term, before its constraints
_SPLINE_ORDER = 4


def check_format_1(fit: Node) -> None:
    design = fit["design"]
    widths = _side_width(design["mean"]), _side_width(design["noise"])
    _check_posterior(fit["posterior"], *widths)
    _check_table(design["table"], design["columns"])
    _check_target(design)
    _check_ranges(design)


def _require(holds: object, what: str) -> None:
    if not holds:
        raise ValueError(f"There is no sense in {what}.")


def _side_width(side: Node) -> int:
    width = 0
    for block in side["blocks"]:
        _require(block["start"] == width, "the start of a block")
        width += len(block["labels"])
    sizes = [_term_size(term) for term in side["terms"]]
    _require(width == 1 + sum(size for _, size in sizes) <= _MAX_COLUMNS, "the number of columns")
    _require(all(raw <= _MAX_RAW_COLUMNS for raw, _ in sizes), "the size of the bases")
    return width


def _term_size(term: Node) -> tuple[int, int]:
    """Return a term's number of columns before and after its transform, checking that they agree with it."""
    size = math.prod(map(_basis_width, term["bases"])), sum(len(part["names"]) for part in term["parts"])
    transform = term["transform"]
    _require(size == ((size[1], size[1]) if transform is None else transform.shape), "the size of a term")
    return size


def _basis_width(basis: Node) -> int:
    match basis.kind:
        case "Line":
            width = 1
        case "Levels":
            width = len(basis["values"])
        case "Matrix":
            width = len(basis["centre"])
        case "Surface":
            width = len(basis["orders"])
        case "Spline":
            knots = basis["knots"]
            width = len(knots) - _SPLINE_ORDER
            _require(width >= _SPLINE_ORDER and (np.diff(knots) >= 0).all(), "the knots of a curve")
        case _:
            width = basis["width"]
    _require(isinstance(width, int) and width >= 0, "the size of a basis")
    return width


def _check_posterior(posterior: Node, m: int, k: int) -> None:
    if posterior.kind == "GaussianPosterior":
        shapes = {"w": (m,), "u": (k,), "w_factor": (m, m), "u_factor": (k, k)}
    else:
        chains, draws, _ = posterior["w"].shape
        shapes = {"w": (chains, draws, m), "u": (chains, draws, k)}
    _require(all(posterior[name].shape == shape for name, shape in shapes.items()), "the posterior's size")


def _check_table(table: Node, columns: dict[str, Node]) -> None:
    rows = len(table["index"])
    _require(table["values"].keys() == columns.keys(), "the names of the columns")
    for name, column in columns.items():
        _require(column["name"] == name, "the name of a column")
        width = column["width"]
        shapes = [(rows, width)] if column["kind"] == "matrix" else [(rows,)] * (width == 1)
        _require(table["values"][name].shape in shapes, "the size of a column")
    _require(table["weights"] is None or table["weights"].shape == (rows,), "the number of weights")


def _check_target(design: Node) -> None:
    """Check the target's offset and scale against their copies in the intercepts, and check the floor."""
    mean, noise = design["mean"]["blocks"][0], design["noise"]["blocks"][0]
    _require((design["offset"], design["scale"]) == (mean["offset"], mean["unit"]), "the target's units")
    _require(math.isclose(noise["offset"], -2 * math.log(design["scale"])), "the noise's units")
    _require(0 <= design["floor"] < math.inf, "the floor of the noise")


def _check_ranges(design: Node) -> None:
    """Check that the copies of an input's training range, which each of its curves holds, all agree."""
    ranges = defaultdict(set)

    def note(node: Node) -> Node:
        if node.kind in ("Axis", "Polynomials") or (node.kind == "Range" and node["period"] is None):
            ranges[node["input"]["column"], node["input"]["wrapper"]].add((node["lo"], node["hi"]))
        return node

    map_nodes(note, design)
    _require(all(len(found) == 1 for found in ranges.values()), "the range of an input")
