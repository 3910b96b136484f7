"""The report: one HTML file with the verdict, then tables and plots, then how to run it again."""

import os
from pathlib import Path
from typing import Any

from ..fit import Fit
from ..plots.curves import noise_panel, predictive_panels
from ..summary import facts
from . import recipe
from .markup import Grid, render
from .pictures import Picture


def report(result_or_fit: Any, path: str | os.PathLike[str]) -> Path:
    """Write one HTML file that needs no network, and return its path."""
    result = result_or_fit
    is_fit = isinstance(result, Fit)
    fit = result if is_fit else next(iter(result.fits.values()))
    pictures = [Picture.of(each) for each in (noise_panel(result), *predictive_panels(result))]
    section = {
        "title": "Predictions and noise",
        "text": "",
        "pictures": pictures,
        "glossary": {},
        "folded": False,
    }
    page = {
        "title": f"{fit.design._spec.target} and its noise",
        "subtitle": fit.formula,
        "verdict": f"Converged: {facts(fit)['converged']}." if is_fit else result.verdict,
        "ok": not result.warnings,
        "findings": (),
        "warnings": result.warnings,
        "sections": [section | {"table": None if is_fit else Grid.of(result.table)}],
        "facts": facts(fit),
        "code": recipe.fit_code(fit) if is_fit else recipe.comparison_code(result),
    }
    Path(path).write_text(render("report.html", page=page, versions=recipe.versions()), encoding="utf-8")
    return Path(path)
