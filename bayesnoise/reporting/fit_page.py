"""The report on one fit."""

from bayesnoise.design.formula.spec import SIDES
from bayesnoise.diagnostics.diagnosis import Diagnosis, diagnosis_of
from bayesnoise.diagnostics.leave_one_out import leave_one_out
from bayesnoise.fitting.registry import method_of
from bayesnoise.plots.checks import check_panels
from bayesnoise.plots.curves import noise_panel, predictive_panels
from bayesnoise.plots.groups import group_panels
from bayesnoise.plots.parameters import main_parameters, prior_panels
from bayesnoise.plots.reference import centile_panels
from bayesnoise.plots.terms import effect_panels, effects_of, largest
from bayesnoise.results.description import facts
from bayesnoise.results.fitted import Fitted
from bayesnoise.results.summary import summarise

from . import content, recipe
from .content import Page, Section, optional, pictures, tabulated

_MOST_EFFECTS, _MOST_PARAMETERS, _MOST_PRIORS = 12, 300, 4
_ROW_COLUMNS = {
    "target": "The value observed.",
    "residual": "Its distance from what the other rows predict, in standard deviations. Beyond ±3 is rare.",
    "log_density": "How probable the other rows make that value. Lower is more surprising.",
    "influence": "How far the row moves its own prediction. Above 1 is a lot.",
    "khat": "Above 0.7, or less with under 2,200 draws, the row's figures are rough.",
    "outlier": "Whether it lies further out than chance allows among this many rows.",
    "influential": "Whether its influence is above 1.",
    "censored": "Whether the target is only a bound: the truth is below it if left, and above it if right.",
}
_PARAMETER_COLUMNS = {
    "mean": "The estimate.",
    "sd": "Its uncertainty, as a posterior standard deviation.",
    "lower": "The lower end of its 90% interval.",
    "upper": "The upper end.",
    "r_hat": "Whether the sampler's chains agree. It should be at most 1.01.",
    "ess_bulk": "How many independent draws they are worth. It should be at least 400.",
    "measures": "What the parameter acts on. A higher log precision means less noise.",
    "unit": "The unit of the numbers in its row.",
}


def fit_page(fit: Fitted) -> Page:
    checks, target = diagnosis_of(fit), fit.layout.spec.target
    checked = {each.code for each in checks._findings}
    findings = [each for each in checks._findings if each.is_problem]
    findings += [each for each in fit.findings if each.code not in checked]
    findings += [each for each in checks._findings if not each.is_problem]
    sections = [_prediction(fit), *_centiles(fit), *_effects(fit), _checks(fit), _rows(checks), *_priors(fit)]
    return Page(
        f"{target}: its mean and its noise",
        f"A regression on {fit.rows:,.10g} rows. It predicts {content.subject(fit.layout)}, and how widely "
        "it scatters.",
        _verdict(checks),
        not checks.problems,
        findings,
        [*sections, *content.approximation_section(fit), _parameters(fit)],
        facts(fit) | {"method": f"{fit.method}. {method_of(fit.method).description}"},
        recipe.fit_code(fit),
    )


def _verdict(checks: Diagnosis) -> str:
    if not checks.trusted:
        return "Don't rely on this fit yet. The first point below says why, and what to do."
    coverage = f"Its 90% intervals hold {checks.coverage:.0%} of the rows, each predicted from the others."
    if count := len(checks.problems):
        which = "one check calls" if count == 1 else f"{count} checks call"
        return f"This fit was computed reliably, but {which} for attention. {coverage}"
    return f"This fit passed every check. {coverage}"


def _prediction(fit: Fitted) -> Section:
    panels = [predictive_panels(fit, x)[0] for x in content.leading_inputs(fit, "mean", 2)]
    panels += [noise_panel(fit, x) for x in content.leading_inputs(fit, "noise", 2)]
    return Section("Predictions and noise", f"{content.BAND_TEXT} {content.NOISE_TEXT}", pictures(panels))


def _centiles(fit: Fitted) -> list[Section]:
    """Return the section of centile curves, or none for Gaussian noise on the target as it is.

    The predictive band already implies the centiles of such noise.
    """
    if fit.posterior.law.is_plain:
        return []
    text = (
        "Each curve has that share of new rows below it. The noise is not Gaussian in the target's units, so "
        "the curves need not be evenly spaced, nor the middle one the mean."
    )
    return optional("Centiles", text, lambda: centile_panels(fit))


def _effects(fit: Fitted) -> list[Section]:
    """Return the section on the effects of the terms and the groups, if there are any to draw.

    With one input and no cycle, the predictive and noise curves already show the terms' effects.
    """
    inputs, terms = fit.layout.inputs, fit.layout.mean.terms + fit.layout.noise.terms
    is_shown = len(inputs) == 1 and inputs[0].kind != "matrix" and not any(t.spec.period for t in terms)
    found = effects_of(fit) if terms and not is_shown else []
    panels = effect_panels(largest(found, _MOST_EFFECTS)) if found else []
    groups = [panel for _, panel in group_panels(fit, SIDES, 0.9)]
    if not panels + groups:
        return []
    text = (
        "Each term's effect, against its average over the rows, with a 90% interval. An effect on the mean "
        "adds to it. An effect on the noise multiplies it, so 2 is twice the scatter."
    )
    if len(found) > _MOST_EFFECTS:
        text += f" These are the {_MOST_EFFECTS} largest of {len(found)}."
    if groups:
        text += " A group's levels are ranked by their own effects; a higher log precision is less scatter."
    return [Section("What each input does", text, pictures(panels + groups))]


def _checks(fit: Fitted) -> Section:
    text = (
        "Each row is predicted from all the others. If the model is right, the residuals form an even cloud "
        "and follow the diagonal, the bars are level, and about 19 marks in 20 stay within the grey."
    )
    regions = 3 if len(fit.layout.inputs) > 2 else 2
    return Section("Do the intervals hold?", text, pictures(check_panels(fit, leave_one_out(fit), regions)))


def _rows(checks: Diagnosis) -> Section:
    text = "The rows that fit worst or sway the fit most, by their labels in the data. Look here for typos."
    return Section("Rows to look at", text, **tabulated(checks.worst_rows, _ROW_COLUMNS))


def _priors(fit: Fitted) -> list[Section]:
    """Return the section of prior against posterior, for the priors that the user set.

    `main_parameters` lists their parameters first.
    """
    if not (count := min(len(fit.layout.priors), _MOST_PRIORS)):
        return []
    text = "Grey is what was assumed before seeing the data. Where the two match, the data added little."
    return optional("Prior against posterior", text, lambda: prior_panels(fit, main_parameters(fit)[:count]))


def _parameters(fit: Fitted) -> Section:
    table = summarise(fit, 0.9)
    text = "In the units of the data. A smooth's coefficients mean little one by one; read its plot instead."
    levels = [
        label
        for side in (fit.layout.mean, fit.layout.noise)
        for term in side.terms
        if term.factors and term.spec.kind == "product"
        for label in side.block_called(term.spec.label).labels
    ]
    if levels:
        text += (
            " A factor's levels are departures from their average, which the intercept and the slopes hold."
        )
    if not fit.layout.law.is_affine:
        text += f" Coefficients are on the scale of {fit.layout.subject}."
    if len(table) > _MOST_PARAMETERS:
        kept = list(dict.fromkeys([*main_parameters(fit), *levels, *table.index]))[:_MOST_PARAMETERS]
        text += f" These are {_MOST_PARAMETERS} of the {len(table):,} in fit.summary()."
        table = table[table.index.isin(kept)]
    return Section("Parameters", text, **tabulated(table, _PARAMETER_COLUMNS), folded=len(table) > 10)
