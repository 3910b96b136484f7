"""How fits and comparisons show in a notebook: text and tables in the notebook's own colours."""

from typing import Any

from bayesnoise._util.findings import texts
from bayesnoise.results.description import facts
from bayesnoise.results.fitted import Fitted

from .markup import Grid, render


def fit_html(fit: Fitted) -> str:
    return render(
        "notebook.html", title="Fit", verdict="", facts=facts(fit), table=None, warnings=fit.warnings
    )


def comparison_html(result: Any) -> str:
    """Return the notebook display of a `Comparison` or a `FitComparison`."""
    table = Grid.of(result.table)
    return render(
        "notebook.html",
        title="Comparison",
        verdict=result.verdict,
        facts={},
        table=table,
        warnings=texts(result._findings, "warning"),
    )
