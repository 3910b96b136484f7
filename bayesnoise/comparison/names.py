"""What the rows of a table of scores are called."""

from collections.abc import Iterable

import pandas as pd

Name = str | tuple[str, str]  # a method, a model or a fit; or a model and a method


def spoken(name: Name) -> str:
    """For a sentence."""
    return repr(name) if isinstance(name, str) else f"{name[0]!r} by {name[1]}"


def written(name: object) -> str:
    """For a legend or a table."""
    return ", ".join(map(str, name)) if isinstance(name, tuple) else str(name)


def index_of(names: Iterable[Name], kind: str) -> pd.Index:
    """`kind` says what a single name is of."""
    index = pd.Index(list(names))
    return index.set_names(["model", "method"] if index.nlevels > 1 else [kind])
