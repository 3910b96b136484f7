"""The table that `invert` writes: the input behind each reading of a file."""

from argparse import Namespace

import pandas as pd

from bayesnoise.results.fitted import Fitted
from bayesnoise.results.inversion import invert, sought_input

from .inputs import rows_to_predict
from .predictions import announce


def inversions(arguments: Namespace, fit: Fitted, level: float) -> pd.DataFrame:
    """Return one row for each row of the file, indexed by its line."""
    sought_input(fit.layout, arguments.x, {})  # a misspelt name is refused before the file is read
    contents = rows_to_predict(arguments, fit, with_target=True, unread=[arguments.x])
    data, target = contents.frame, fit.layout.spec.target
    assert contents.sides is not None
    announce(contents.sides != 0, "hold only a limit, and have empty answers")
    at = {name: data[name] for name in fit.unconditional.layout.readable if name in data}
    frame = invert(fit, data[target].where(contents.sides == 0), arguments.x, at, level)
    announce(frame["ambiguous"], f"are ambiguous: two values of {arguments.x!r} fit, or one beyond the range")
    return pd.concat(
        [contents.kept.rename(columns={name: f"{name} (input)" for name in frame}), frame], axis=1
    )
