"""All the checks of one fit, as a few plain sentences."""

import html
import textwrap
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesnoise._util.findings import Finding, texts
from bayesnoise._util.progress import hushed
from bayesnoise._util.threads import one_blas_thread
from bayesnoise.fitting import health
from bayesnoise.fitting.wild_rows import wild_rows
from bayesnoise.results.fit import Fit, fitted_of
from bayesnoise.results.fitted import Fitted

from . import priors, residuals, rows, shape, sign, structure, tails, trust, variation
from .leave_one_out import coverage_by_region, effective_rows, leave_one_out

_MARKS = {False: ("ok", "#009E73"), True: ("fix", "#E69F00")}
_SHAPE_FIRST = "Skew, heavy tails or a heap can cause this, so mend those first."
_WILD_FIRST = "A wild value can cause this, so mend that first."
_OTHERS_FIRST = "The faults above can cause this, so mend those first."
_STRUCTURE_FIRST = "Dependence or a stiff mean can cause this, so mend that first."


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    """What `diagnose` found. Print it to read the findings.

    Attributes:
        trusted: Whether the fit's predictions, also for new levels, and its σ, group sds, ρ and shape are
            those of the model's exact posterior, near enough. Whether the model suits the data is another
            question, which `problems` answers.
        reasons: Why the fit is not trusted; empty if it is.
        khat: For `"laplace"`, the Pareto shape of the importance weights against the exact posterior at the
            learnt scales. Above 0.67 is poor, or above 0.5 for a model so wide that it gets only 100 draws.
            NaN for other methods, and for a wider model still.
        noise_varies: The probability that the noise varies, against the same mean with constant noise and at
            even prior odds. A fit with constant noise is set against noise with the terms of its mean. Under
            a transform it is the transformed target's noise. NaN for your own draws with Student-t noise,
            and without inputs.
        coverage: The share of rows inside their leave-one-out 90% interval.
        regions: The same for ranges or levels of each input: `input`, `region`, `rows`, `coverage`, and as
            `lower` and `upper` the range that chance keeps 95% of regions in.
        worst_rows: The ten rows that fit worst and the five of most influence, by their labels in the data:
            `target`, `residual`, `log_density`, `influence`, `khat`, `outlier` and `influential`; and
            `censored`, if any row is.
        findings: A sentence or two on each check, the verdict on trust first.
        problems: Those of the findings that call for action. Each ends in its remedy.
    """

    trusted: bool
    reasons: tuple[str, ...]
    khat: float
    noise_varies: float
    coverage: float
    regions: pd.DataFrame
    worst_rows: pd.DataFrame
    findings: tuple[str, ...]
    problems: tuple[str, ...]
    _findings: tuple[Finding, ...] = ()

    def __repr__(self) -> str:
        return "\n".join(
            textwrap.fill(
                each.text,
                100,
                initial_indent=f"{_MARKS[each.is_problem][0]:5}",
                subsequent_indent=" " * 5,
                break_long_words=False,
                break_on_hyphens=False,
            )
            for each in self._findings
        )

    def _repr_html_(self) -> str:
        paragraphs = "".join(
            f'<p style="border-left: 3px solid {colour}; padding-left: 0.6em">'
            f"<strong>{mark}</strong> {html.escape(each.text)}</p>"
            for each in self._findings
            for mark, colour in [_MARKS[each.is_problem]]
        )
        # These classes stop a notebook from typesetting what stands between a user's dollar signs.
        return f'<div class="bayesnoise tex2jax_ignore mathjax_ignore">{paragraphs}</div>'


def diagnose(fit: Fit, *, progress: bool | None = None) -> Diagnosis:
    """Check a fit: its approximation or its draws, whether its noise varies, its intervals and its rows.

    The result is deterministic. A fast fit is checked against a short run of the Gibbs sampler where there is
    room for doubt. A large fit is judged on a sample of its rows, but all are searched for outliers.

    Args:
        fit: The fit, by any method.
        progress: Whether to show a bar. By default, long work shows one on a terminal or in a notebook.
    """
    if not isinstance(fit, Fit):
        raise TypeError(
            f"fit is a {type(fit).__name__}; pass the result of Model.fit, or one of a comparison's .fits."
        )
    return diagnosis_of(fitted_of(fit), progress)


def diagnosis_of(fit: Fitted, progress: bool | None = None) -> Diagnosis:
    layout = fit.layout
    with one_blas_thread(), hushed(progress is False):
        verdict, loo = trust.assess(fit, progress), leave_one_out(fit)
        on_shape = shape.assess(fit, loo)
        first = _SHAPE_FIRST if any(each.is_problem for each in on_shape) else ""
        on_structure = structure.assess(fit, loo, first)
        if any(each.code in ("dependence", "surface") for each in on_structure):
            first = _STRUCTURE_FIRST
        if wild := wild_rows(layout, fit.posterior):  # a larger basis would only hide it
            first = _WILD_FIRST
            on_structure = [each for each in on_structure if each.code != "pattern"]
        worst_rows, on_rows = rows.examine(fit, loo, first)
        on_tails = tails.assess(fit, loo, _OTHERS_FIRST if first or on_structure else "")
        on_sign = sign.assess(fit)
        misshapen = any(each.is_problem and each.code != "heap" for each in [*on_shape, on_rows])
        varies = variation.assess(fit, misshapen=misshapen)
    weights = layout.weights[loo.positions]
    regions = coverage_by_region(fit, loo, residuals.LEVEL)
    share = float(np.average(loo.inside(residuals.LEVEL), weights=weights))
    collapse = health.collapse(layout, fit.posterior)
    checks = [
        verdict.finding,
        *_scope(fit, len(loo.positions)),
        Finding.of_check("variation", varies.sentence, failed=varies.is_problem),
        *(each._replace(severity="problem") for each in [*wild, *collapse]),
        *on_structure,
        residuals.coverage(share, effective_rows(weights), regions, first),
        *on_shape,
        *on_tails,
        *on_sign,
        on_rows,
        *priors.assess(fit),
    ]
    return Diagnosis(
        not verdict.reasons,
        verdict.reasons,
        verdict.khat,
        varies.probability,
        share,
        regions,
        worst_rows,
        texts(checks),
        texts(checks, "problem"),
        tuple(checks),
    )


def _scope(fit: Fitted, examined: int) -> list[Finding]:
    notes = []
    if fit.carried:
        notes.append(
            f"These checks see only the last update's rows, {len(fit.layout):,} of {fit.rows:,.0f}, and "
            "take the earlier posterior as given."
        )
    if examined < len(fit.layout):
        notes.append(
            f"Intervals and residuals were checked on a random {examined:,} of {len(fit.layout):,} rows."
        )
    return [Finding("scope", "ok", each) for each in notes]
