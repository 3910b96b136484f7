"""From each released format to the next. A step knows only trees, so no change to a class can break it."""

import numpy as np

from .format1 import check_format_1
from .schema import FORMAT_VERSION
from .tree import Node, map_nodes


def upgrade(tree: Node, version: int) -> Node:
    """Convert a tree of format `version` to the present format."""
    for each in range(version, FORMAT_VERSION):
        tree = _STEPS[each](tree)
    return tree


def _from_format_1(fit: Node) -> Node:
    """Convert a tree from format 1 to format 2.

    Format 1 had Gaussian noise on the target as it is, or Student-t noise in a user's own draws.
    """
    fit = map_nodes(_without_underscores, fit)
    check_format_1(fit)
    design, posterior = fit["design"], fit["posterior"]
    raw = Node("Affine", {"offset": design["offset"], "scale": design["scale"]})
    law = Node("Law", {"shape": Node("shape.normal", {}), "target_map": raw})
    floor = Node("Floor", {"least": design["floor"]})
    design = design.without("offset", "scale").having(law=law, raw=raw, floor=floor)
    if posterior.kind == "GaussianPosterior":
        sizes = {"w": len(posterior["w"]), "u": len(posterior["u"]), "theta": 0}
        posterior = posterior.having(
            w_factor=Node("Factor", {"root": posterior["w_factor"]}),
            u_factor=Node("Factor", {"root": posterior["u_factor"]}),
            law_spread=Node("LawSpread", {name: np.empty((size, 0)) for name, size in sizes.items()}),
        )
    elif posterior["nu"] is not None:
        law = law.having(shape=Node("shape.student_t", {"nu": posterior["nu"]}))
    findings = tuple(_finding(each, design["notes"]) for each in fit["warnings"])
    fit = fit.without("warnings").having(findings=findings)
    return fit.having(design=design, posterior=posterior.without("nu").having(law=law))


def _finding(sentence: str, notes: tuple[str, ...]) -> Node:
    """Make a finding of a warning that format 1 holds as a bare sentence.

    The wording of those sentences is past changing, so it can tell their kinds.
    """
    openings = {"The noise collapsed": "collapse", "With only": "few_rows"}
    code = next((code for start, code in openings.items() if sentence.startswith(start)), "convergence")
    return Node(
        "Finding", {"code": "data" if sentence in notes else code, "severity": "warning", "text": sentence}
    )


def _without_underscores(node: Node) -> Node:
    return Node(node.kind, {name.lstrip("_"): each for name, each in node.fields.items()})


def _from_format_2(fit: Node) -> Node:
    """Convert a tree from format 2 to format 3.

    In format 2, `Design.t` had units of its own under heavy tails, and stated errors were not in the spec.
    """
    design = fit["design"]
    design = design.without("errors").having(spec=design["spec"].having(errors=design.fields.get("errors")))
    target_map = design["law"]["target_map"]
    return fit.having(design=design.having(raw=target_map) if target_map.kind == "Affine" else design)


_STEPS = {1: _from_format_1, 2: _from_format_2}
