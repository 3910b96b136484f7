"""What the rows of a table of scores are called."""

from collections.abc import Iterable

import pandas as pd

Name = str | tuple[str, str]  # a method, a model or a fit; or a model and a method


def spoken(name: Name) -> str:
    """Return a name as a sentence gives it, such as "'log' by gibbs"."""
    return repr(name) if isinstance(name, str) else f"{name[0]!r} by {name[1]}"


def written(name: object) -> str:
    """Return a name as a legend or a table gives it, such as "log, gibbs"."""
    return ", ".join(map(str, name)) if isinstance(name, tuple) else str(name)


def index_of(names: Iterable[Name], kind: str) -> pd.Index:
    """Return the names as a table's index. It is called `kind`, unless they are (model, method) pairs."""
    index = pd.Index(list(names))
    return index.set_names(["model", "method"] if index.nlevels > 1 else [kind])
