"""The report: one HTML file with the verdict, then tables and plots, then how to run it again."""

import os
from pathlib import Path

from bayesnoise._util.files import check_destination, replacing
from bayesnoise.comparison.cross_validation import Comparison
from bayesnoise.comparison.fits import FitComparison
from bayesnoise.comparison.simulation import Study
from bayesnoise.results.fit import Fit, fitted_of

from . import recipe
from .comparison_page import comparison_page, study_page
from .fit_page import fit_page
from .markup import render


def report(result: Fit | Comparison | FitComparison | Study, path: str | os.PathLike[str]) -> Path:
    """Write a report as one HTML file that needs no network.

    The verdict comes first, then tables and plots, then the model, seed and versions that run it again. A
    fit's verdict is that of `diagnose`. The plots show rows of the data, so the file discloses them.

    Args:
        result: A `Fit`, or what `compare`, `compare_fits` or `study` returned.
        path: The file to write, in a folder that exists.

    Returns:
        That path.
    """
    if not isinstance(result, Fit | Comparison | FitComparison | Study):
        raise TypeError(
            f"Can't report on a {type(result).__name__}; pass a Fit, or the result of compare, compare_fits "
            "or study."
        )
    path = Path(path)
    check_destination(path)
    if isinstance(result, Fit):
        page = fit_page(fitted_of(result))
    else:
        page = study_page(result) if isinstance(result, Study) else comparison_page(result)
    text = render("report.html", page=page, versions=recipe.versions())
    with replacing(path) as temporary:
        temporary.write_bytes(text.encode(errors="xmlcharrefreplace"))
    return path
