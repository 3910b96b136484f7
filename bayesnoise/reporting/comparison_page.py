"""The reports on a comparison and on a simulation study."""

from collections.abc import Iterable, Mapping
from typing import Any

from bayesnoise._util.findings import Finding, as_warnings
from bayesnoise.comparison.cross_validation import Comparison
from bayesnoise.comparison.fits import FitComparison
from bayesnoise.comparison.simulation import Study
from bayesnoise.fitting.registry import method_of
from bayesnoise.plots.curves import noise_panel, predictive_panels
from bayesnoise.plots.panels import NotApplicable
from bayesnoise.plots.ranking import score_panel
from bayesnoise.plots.studies import study_panels
from bayesnoise.results.description import describe_law, facts
from bayesnoise.results.fit import Fit, fitted_of
from bayesnoise.results.fitted import Fitted

from . import content, recipe
from .content import Page, Section, optional, pictures, tabulated

_MOST_BANDS = 8
_COUNTS = ("failed_folds", "refits", "high_khat")  # shown unless all are 0
_COLUMNS = {
    "log_density": "The score: the mean log probability density given to unseen rows. Higher is better.",
    "median": "The score of the middle row.",
    "worst": "The score of the row that was predicted worst.",
    "diff": "The gap to the best score. A gap of 0.01 is a density that is 1% lower.",
    "diff_se": "The standard error of that gap. Chance can explain a gap of twice this, or more if it counts "
    "only a few folds.",
    "coverage90": "The share of unseen rows inside their 90% interval. Near 90% is right.",
    "plug_in": "The score if the fitted mean and noise are taken as certain.",
    "seconds": "The time of one fit.",
    "failed_folds": "The folds on which the fit failed. With any, it gets no score.",
    "mean_error": "The root mean square distance of the fitted mean from the true one.",
    "noise_bias": "The mean log ratio of the fitted noise variance to the true one. Below 0 is too low.",
    "noise_error": "The root mean square of that log ratio.",
    "crps": "A second score, in the units of the target: a typical error that allows for the intervals. "
    "Lower is better.",
    "scored_by": "How rows were held out: a test set, importance sampling (psis), refits (loo), folds, or a "
    "formula (one step).",
    "refits": "How many refits that took.",
    "high_khat": "The rows for which importance sampling failed, and that were not refitted.",
    "reliable": "Whether the score can be relied on. If not, the verdict says why.",
}
_STUDY_COLUMNS = _COLUMNS | {
    "log_density_se": "Its Monte Carlo error.",
    "median": "The score of the middle run.",
    "worst": "The score of the worst run.",
    "mean_coverage90": "How often the 90% interval for the mean holds the true mean.",
    "noise_coverage90": "How often the 90% interval for the noise holds the true noise.",
    "failed_runs": "The runs on which the method failed. With any, it gets no score.",
}


def comparison_page(result: Comparison | FitComparison) -> Page:
    layouts = [fitted_of(fit).layout for fit in result.fits.values()]
    count = len(result.table)
    widest = max(layouts, key=lambda each: len(each.inputs), default=None)
    kind = result.table.index.name if result.table.index.name in ("method", "model") else "fit"
    title = f"{count} {kind}{'s compared' if count > 1 else ' scored'}"
    verdict, *rest = result._findings
    return Page(
        f"{widest.spec.target}: {title}" if widest else title,
        f"Each {kind} predicts {content.subject(widest) if widest else 'the target'}, together with how "
        f"widely it scatters. All are scored on the same {len(result.scores):,} rows, which were held out "
        "from the fitting.",
        verdict.text,
        not result.warnings,
        rest,
        [_scores(result), *_curves(result)],
        _comparison_facts(result) if isinstance(result, Comparison) else {},
        recipe.comparison_code(result) if isinstance(result, Comparison) else recipe.fits_code(result),
    )


def study_page(study: Study) -> Page:
    table, repeats = study.table, len(study.runs) // len(study.table)
    ranked = table.dropna(subset="log_density").sort_values("log_density", ascending=False, kind="stable")
    lines = [
        f"{method!r} scores {'best, ' * (place == 0 and len(ranked) > 1)}{line.log_density:.3g} ± "
        f"{line.log_density_se:.2g} a row, and its 90% intervals hold {line.coverage90:.0%} of new rows."
        for place, (method, line) in enumerate(ranked.iterrows())
    ] or ["Every method failed."]
    shown = table[[name for name in table if name in _STUDY_COLUMNS]]
    curves = pictures(study_panels(study).values())
    return Page(
        f"A simulation study of {study.generator.name}",
        f"Each method was fitted on the same {repeats:,} simulated sets of {study.n:,} rows, and measured "
        "against the truth that made them.",
        lines[0],
        not study.warnings,
        [*(Finding("ranking", "note", each) for each in lines[1:]), *as_warnings("study", study.warnings)],
        [
            Section(
                "Scores",
                "Averages over the runs.",
                **tabulated(shown, _STUDY_COLUMNS),
                key=_methods(table.index),
            ),
            Section("Against the truth", content.NOISE_TEXT, curves),
        ],
        {},
        recipe.study_code(study),
    )


def _scores(result: Comparison | FitComparison) -> Section:
    text = (
        "The score, log_density, rewards intervals that are narrow and still hold the row. Higher is better."
    )
    try:
        plot = pictures([score_panel(result)])
        text += " In the plot, a bar that reaches zero is a gap that chance could explain."
    except NotApplicable:
        plot = []
    if result.table.index.name == "method":
        key = _methods(result.table.index)
    else:
        key = _formulas(result.fits)
        key |= _methods(fit.method for fit in result.fits.values() if fit.method not in key)
    empty = [name for name in _COUNTS if name in result.table and not result.table[name].any()]
    return Section("Scores", text, plot, **tabulated(result.table.drop(columns=empty), _COLUMNS), key=key)


def _curves(result: Comparison | FitComparison) -> list[Section]:
    bands = content.BAND_TEXT
    if len(result.fits) > _MOST_BANDS:
        bands += f" These are the first {_MOST_BANDS} of {len(result.fits)}."
    return [
        *optional(
            "Noise",
            f"{content.NOISE_TEXT} Curves that agree lie on top of each other.",
            lambda: [noise_panel(result, x) for x in content.leading_inputs(result, "noise", 4)],
        ),
        *optional("Predictions", bands, lambda: predictive_panels(result)[:_MOST_BANDS]),
        *(content.approximation_section(result.fits) if isinstance(result, Comparison) else []),
    ]


def _comparison_facts(result: Comparison) -> dict[str, str]:
    found = next((facts(fitted_of(fit)) for fit in result.fits.values()), {})
    own = ("method", "converged") if result.table.index.name == "method" else set(found) - {"rows"}
    return {name: text for name, text in found.items() if name not in own}


def _methods(methods: Iterable[str]) -> dict[str, str]:
    return {method: method_of(method).description for method in methods}


def _formulas(fits: Mapping[Any, Fit]) -> dict[str, str]:
    """Describe each model in one line, however many methods fitted it."""

    def described(fit: Fitted, *, alone: bool) -> str:
        parts = [fit.formula, f"with noise ~ {fit.noise}", describe_law(fit), f"on {fit.rows:,.10g} rows"]
        return f"{', '.join(filter(None, parts))}{f', by {fit.method}' * alone}."

    return {
        name if isinstance(name, str) else name[0]: described(fitted_of(fit), alone=isinstance(name, str))
        for name, fit in fits.items()
    }
