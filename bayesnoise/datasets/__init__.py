"""Two small public data sets whose noise depends on the input.

- `mcycle`: head acceleration (`accel`, in g) against time after impact (`times`, in ms) in a simulated
  motorcycle crash. 133 rows, from Silverman (1985), as distributed in R's MASS package.
- `engel`: food expenditure (`foodexp`) against `income` of Belgian households, in francs. 235 rows, from
  Engel (1857) by way of Koenker and Bassett (1982), as distributed in R's quantreg package.
"""

from importlib import resources

import pandas as pd

from bayesnoise._util.checks import one_of

__all__ = ["load"]


def load(name: str) -> pd.DataFrame:
    """Return `"mcycle"` or `"engel"` as a data frame."""
    with (
        resources.files(__name__)
        .joinpath(one_of("name", name, ("mcycle", "engel")) + ".csv")
        .open("rb") as file
    ):
        return pd.read_csv(file)
