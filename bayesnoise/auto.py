"""`Model.auto`: the additive model of a table, and the search beyond it."""

from .design.columns import Source, kind_of
from .design.spec import Spec
from .design.syntax import quote


def additive_spec(data, target, weights):
    source = Source(data)
    terms = [
        quote(n) if kind_of(source.series(n)) == "text" else f"s({quote(n)})"
        for n in source.names
        if n != target
    ]
    right = " + ".join(terms) or "1"
    return Spec(f"{quote(target)} ~ {right}", right), []


def search(spec, training, progress=False):
    return spec
